"""States from a real robot's topics, by the kind that its domain declares."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from twinpilot.domains.highway.sensors import CARS, MAX_ROWS
from twinpilot.domains.highway.tracker import Ego
from twinpilot.domains.navigation.robot.pose_jumps import JumpWatch
from twinpilot.domains.navigation.robot.poses import poses_for
from twinpilot.domains.navigation.robot.ranges import RangeTopics
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.types import NO_EPISODE, POSE_JUMPED, FloatArray, Point, State
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import LaneDrivetrain
from twinpilot.vehicles.frames import in_world
from twinpilot.vehicles.pacing import Pacer
from twinpilot.vehicles.settings import shared_settings
from twinpilot.vehicles.topics.fields import WORLD_FRAME, StateSource, cloud_rows, stamp_ns_of

OLDEST_TRACKS_S = 0.5


def range_topics(context: VehicleContext) -> RangeTopics:
    settings = context.domain.settings
    assert isinstance(settings, NavigationSettings)
    vehicle = shared_settings(context.block)
    if vehicle.odometry_wheelbase and settings.body != "racecar":
        raise SettingError(
            "vehicle.odometry_wheelbase", "it is for a body that steers; set it to null"
        )
    return RangeTopics(settings, context.oldest_s, vehicle.jump, vehicle.odometry_wheelbase)


class NavigationStates:
    def __init__(self, context: VehicleContext) -> None:
        vehicle = shared_settings(context.block)
        self._poses, self._ranges = poses_for(vehicle), range_topics(context)
        self._clock = context.clock
        self.frame = vehicle.frames[0] if vehicle.pose == "tf" else WORLD_FRAME
        self.topics = self._poses.types | self._ranges.types

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        if topic in self._ranges.types:
            self._ranges.receive(topic, message, stamp_ns_of(message))
        elif fix := self._poses.receive(topic, message):
            self.frame = fix.frame
            self._clock.note(fix.stamp_ns, now_ns)
            return self._ranges.fusion.note_odometry(fix.stamp_ns, fix.readings)
        return None

    def placed(self, point: Point) -> Point:
        return self._ranges.fusion.odometry.placed(point)


class TrafficStates:
    """The car's pose in the road's frame, and a point with a velocity for each other car."""

    def __init__(self, context: VehicleContext) -> None:
        vehicle = shared_settings(context.block)
        assert isinstance(context.drivetrain, LaneDrivetrain)
        self._poses, self._drivetrain = poses_for(vehicle), context.drivetrain
        self._pacer, self._jumps = Pacer(context.domain.period_s), JumpWatch(vehicle.jump)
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
            self._drivetrain.note(Ego(pose[1], pose[3], velocity[0], velocity[3]), now_ns)
        if not self._pacer.is_tick(fix.stamp_ns):
            return None
        cars, fault = np.array([[*pose[:2], *over_road[:2]]]), ""
        try:
            cars = np.vstack([cars, self._others(fix.stamp_ns, pose)])
        except InputError as error:
            fault = str(error)
        jumped, self._jumped = self._jumped, False
        return State(NO_EPISODE, fix.stamp_ns, {CARS: cars}, POSE_JUMPED if jumped else fault)

    def _others(self, stamp_ns: int, pose: FloatArray) -> FloatArray:
        """The nearest, moved on to where they should be by now."""
        tracks = self._tracks
        age_s = math.inf if tracks is None else (stamp_ns - stamp_ns_of(tracks)) * 1e-9
        if abs(age_s) > OLDEST_TRACKS_S:
            raise InputError(f"no tracks are stamped within {OLDEST_TRACKS_S:g} s of the pose")
        if (frame := tracks.header.frame_id).lstrip("/") != self.frame.lstrip("/"):
            raise InputError(f"tracks are in the frame '{frame}', and the pose in '{self.frame}'")
        cars = cloud_rows(tracks, ("x", "y", "vx", "vy"))
        cars[:, :2] += age_s * cars[:, 2:]
        return cars[np.argsort(np.abs(cars[:, 0] - pose[0]))[: MAX_ROWS - 1]]


BY_STATE_KIND: dict[str, Callable[[VehicleContext], StateSource]] = {
    "odometry_scan": NavigationStates,
    "traffic": TrafficStates,
}
