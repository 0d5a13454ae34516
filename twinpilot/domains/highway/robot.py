"""A real car on a road: states from its pose and tracks, and steering into a lane."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.domains.highway.lanes.geometry import pose_toward
from twinpilot.domains.highway.lanes.network import ANY_NUMBER, Network, locate
from twinpilot.domains.highway.sensors import CARS, MAX_ROWS, ego_speed, readings_of
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.domains.highway.tracker import MOST_STEERING, Ego, steering_toward
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.standard_readings import POSE, VELOCITY
from twinpilot.runtime.types import NO_EPISODE, POSE_JUMPED, FloatArray, Readings, Setpoint, State
from twinpilot.vehicles.clock import Pacer
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Motion, MotionLimits, car_motion
from twinpilot.vehicles.frames import JumpDetector, in_world
from twinpilot.vehicles.settings import VehicleSettings, shared_settings
from twinpilot.vehicles.topics.messages import WORLD_FRAME, cloud_rows, stamp_ns_of
from twinpilot.vehicles.topics.poses import poses_for

TRACKING_PERIOD_S = 0.05
OLDEST_POSE_S = 0.3
OLDEST_TRACKS_S = 0.5
SIZE_FIELDS = ("length", "width")


class HighwayRobot:
    """The side of the highway domain that faces a real car."""

    def __init__(self, settings: HighwaySettings, network: Network) -> None:
        self._settings, self.network = settings, network

    def drivetrain(self, vehicle: VehicleSettings) -> LaneDrivetrain:
        return LaneDrivetrain(self._settings, self.network, vehicle.wheelbase)

    def motion_limits(self, vehicle: VehicleSettings) -> MotionLimits:
        return MotionLimits(car_motion(self._settings.speeds[-1], MOST_STEERING, vehicle.wheelbase))

    def states(self, context: VehicleContext) -> TrafficStates:
        return TrafficStates(context)

    def speed_mps(self, readings: Readings) -> float:
        return ego_speed(readings)

    def differences(self, setpoint: Setpoint, motion: Motion, driven: Readings) -> dict[str, float]:
        x_m, y_m, vx, vy = driven[CARS][0].tolist()
        place = locate(self.network, pose_toward(x_m, y_m, vx, vy), ANY_NUMBER)
        return {
            "speed_difference_mps": abs(setpoint[1] - ego_speed(driven)),
            "lane_difference": abs(setpoint[0] - int(self.network.paths[place.path].number)),
        }


class LaneDrivetrain:
    """Steers by the car's latest pose, which whoever reads the odometry has to `note`."""

    period_s, steers = TRACKING_PERIOD_S, True

    def __init__(self, settings: HighwaySettings, network: Network, wheelbase_m: float) -> None:
        if settings.grip is None:
            problem = "give the car's most sideways acceleration, like 6, or the gate would count "
            raise SettingError("domain.grip", problem + "on swerves that only a simulator can make")
        if settings.envelope == "rss" and not (settings.braking and settings.acceleration):
            problem = "give the car's least braking, like 6, and domain.acceleration, like 2.5"
            raise SettingError("domain.braking", problem)
        self._network, self._wheelbase_m, self._grip_mps2 = network, wheelbase_m, settings.grip
        steering_toward(network, 0, Ego(0.0, 0.0, 0.0, 0.0), wheelbase_m, settings.grip)  # compiles
        self._ego: Ego | None = None
        self._seen_ns = 0

    def note(self, ego: Ego, now_ns: int) -> None:
        if all(map(math.isfinite, ego)):
            self._ego, self._seen_ns = ego, now_ns

    def motion(self, setpoint: Setpoint, now_ns: int) -> Motion:
        if self._ego is None or (now_ns - self._seen_ns) * 1e-9 > OLDEST_POSE_S:
            return Motion()  # blind, no lane can be kept
        (lane, speed_mps), wheelbase_m = setpoint, self._wheelbase_m
        steering = steering_toward(
            self._network, int(lane), self._ego, wheelbase_m, self._grip_mps2
        )
        return car_motion(speed_mps, steering, wheelbase_m) if math.isfinite(steering) else Motion()


class TrafficStates:
    """Makes states from the car's pose on the road, and a point with a velocity for each other."""

    def __init__(self, context: VehicleContext) -> None:
        vehicle = shared_settings(context.block)
        assert isinstance(context.drivetrain, LaneDrivetrain)
        self._poses, self._drivetrain = poses_for(vehicle), context.drivetrain
        self._pacer, self._jumps = Pacer(context.domain.period_s), JumpDetector(vehicle.jump)
        self._clock = context.clock
        self._tracks: Any = None
        self._jumped = False
        self.frame = WORLD_FRAME
        self.topics = self._poses.types | {"tracks": "sensor_msgs/PointCloud2"}

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        if topic == "tracks":
            self._tracks = message
        if topic == "tracks" or not (fix := self._poses.receive(topic, message)):
            return None
        self._clock.note(fix.stamp_ns, now_ns)
        self.frame, pose, velocity = fix.frame, fix.readings[POSE], fix.readings[VELOCITY]
        over_road = in_world(velocity.tolist(), pose[3])
        self._jumps.note(fix.stamp_ns, pose.tolist(), over_road)
        self._jumped |= self._jumps.jumped  # a tick may be longer than a jump's settling
        if not self._jumps.jumped:
            self._drivetrain.note(
                Ego(*pose[[0, 1, 3]].tolist(), *velocity[[0, 3]].tolist()), now_ns
            )
        if not self._pacer.is_tick(fix.stamp_ns):
            return None
        cars, fault = np.array([[*pose[:2], *over_road[:2]]]), ""
        try:
            others = self._others(fix.stamp_ns, pose)
            # A size of 0 stands for the car's declared one.
            cars = np.vstack([np.pad(cars, ((0, 0), (0, others.shape[1] - 4))), others])
        except InputError as error:
            fault = str(error)
        jumped, self._jumped = self._jumped, False
        return State(NO_EPISODE, fix.stamp_ns, readings_of(cars), POSE_JUMPED if jumped else fault)

    def _others(self, stamp_ns: int, pose: FloatArray) -> FloatArray:
        """Return the nearest cars, moved on to where they should be at the pose's stamp."""
        tracks = self._tracks
        age_s = math.inf if tracks is None else (stamp_ns - stamp_ns_of(tracks)) * 1e-9
        if abs(age_s) > OLDEST_TRACKS_S:
            raise InputError(f"no tracks are stamped within {OLDEST_TRACKS_S:g} s of the pose")
        if (frame := tracks.header.frame_id).lstrip("/") != self.frame.lstrip("/"):
            raise InputError(f"tracks are in the frame '{frame}', and the pose in '{self.frame}'")
        has_sizes = any(field.name in SIZE_FIELDS for field in tracks.fields)
        cars = cloud_rows(tracks, ("x", "y", "vx", "vy", *SIZE_FIELDS * has_sizes))
        cars[:, :2] += age_s * cars[:, 2:4]
        return cars[np.argsort(np.hypot(*(cars[:, :2] - pose[:2]).T))[: MAX_ROWS - 1]]
