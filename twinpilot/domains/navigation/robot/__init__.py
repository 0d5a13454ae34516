"""A real rover, car or drone: states from its sensors, and setpoints as its speeds and turns."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.model.body import ACKERMANN, body_from, drive_of
from twinpilot.domains.navigation.robot.ranges import RangeTopics, TfUse
from twinpilot.domains.navigation.robot.states import NavigationStates
from twinpilot.domains.navigation.robot.tracks import TrackTopic
from twinpilot.domains.navigation.safety.heights import SAG_M
from twinpilot.domains.navigation.sensors import TRACKS
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.standard_readings import VELOCITY, forward_speed_mps
from twinpilot.runtime.types import Point, Readings, Setpoint
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Motion, MotionLimits, car_motion
from twinpilot.vehicles.robot import BodySpec, RateLimits
from twinpilot.vehicles.settings import VehicleSettings, shared_settings
from twinpilot.vehicles.topics.transforms import TF, plain


class NavigationRobot:
    """The side of the navigation domain that faces a real vehicle."""

    def __init__(self, settings: NavigationSettings) -> None:
        self._settings, self.body = settings, _body_spec(settings)

    def drivetrain(self, vehicle: VehicleSettings) -> BodyDrivetrain:
        return BodyDrivetrain(self._settings)

    def motion_limits(self, vehicle: VehicleSettings) -> MotionLimits:
        body = body_from(self._settings)
        forward_mps, reverse_mps = body.max_speed_mps, body.max_reverse_mps
        if body.kind == ACKERMANN:
            largest = car_motion(max(forward_mps, reverse_mps), body.max_turn, body.wheelbase_m)
            return MotionLimits(largest._replace(forward_mps=forward_mps), reverse_mps)
        left_mps = forward_mps if self.body.flies else 0.0
        largest = Motion(forward_mps, left_mps, body.max_climb_mps, body.max_turn)
        return MotionLimits(largest, reverse_mps)

    def states(self, context: VehicleContext) -> NavigationStates:
        if self._settings.by_rates:
            raise SettingError(
                "domain.rates",
                "ROS has no standard message for thrust and body rates, nor for an autopilot's "
                "hold; use vehicle.name: mavlink, or a simulator",
            )
        return NavigationStates(self._settings, context, self.range_sensors(context))

    def range_sensors(self, context: VehicleContext) -> RangeTopics:
        settings, vehicle = self._settings, shared_settings(context.block)
        if vehicle.odometry_wheelbase and settings.body != "racecar":
            raise SettingError(
                "vehicle.odometry_wheelbase", "it is for a body that steers; set it to null"
            )
        tracks = TrackTopic(vehicle.frames[1]) if TRACKS in vehicle.topics else None
        wheelbase_m, scanners = vehicle.odometry_wheelbase, vehicle.scanners
        if scanners and context.states_mount:
            problem = "several scanners are each placed by TF; remove mount and upside_down"
            raise SettingError("domain.scan", problem)
        is_read = bool(context.has_tf or settings.frame or scanners or TF in vehicle.topics)
        tf = TfUse(plain(vehicle.frames[1]), is_read, places_sensors=not context.states_mount)
        sensors = wheelbase_m, tracks, tf, scanners, vehicle.topics
        return RangeTopics(settings, context.oldest_s, vehicle.jump, *sensors)

    def goal_at(self, position: Point, yaw: float | None = None) -> Point:
        x_m, y_m, z_m = position
        # A car cannot turn on the spot, and so arrives facing the way that it came.
        heading = () if yaw is None or self.body.kind == "racecar" else (yaw,)
        if not self.body.flies:
            return (x_m, y_m, 0.0, *heading) if heading else (x_m, y_m)
        # RViz always says 0, which must not land the drone; a height below the ground does.
        return x_m, y_m, self.body.cruise_height_m if z_m == 0 else max(z_m, 0.0), *heading

    def speed_mps(self, readings: Readings) -> float:
        return forward_speed_mps(readings)

    def differences(self, setpoint: Setpoint, motion: Motion, driven: Readings) -> dict[str, float]:
        *velocity, yaw_rate = driven[VELOCITY].tolist()
        # Steering is judged at the driver's speed, or a slower policy would seem to turn less.
        ours = motion.curvature * velocity[0] if motion.curvature else motion.yaw_rate
        return {
            "speed_difference_mps": float(np.linalg.norm(np.subtract(motion[:3], velocity))),
            "yaw_rate_difference": abs(ours - yaw_rate),
        }


def _body_spec(settings: NavigationSettings) -> BodySpec:
    return BodySpec(
        kind=settings.body,
        period_s=settings.period,
        max_speed_mps=settings.max_speed,
        max_turn_rate=settings.max_turn_rate,
        braking_mps2=settings.braking,
        climb_mps2=settings.climb_acceleration or settings.acceleration,
        turn_acceleration=settings.turn_acceleration,
        response_s=settings.response,
        lowest_flight_m=settings.height_band[0] - SAG_M,
        cruise_height_m=settings.cruise_height,
        scan_mount=settings.scan.mount,
        scan_upside_down=settings.scan.upside_down,
        has_scan=settings.scan.source != "none",
        has_vertical_rangers=settings.vertical_range is not None,
        has_headroom=settings.headroom is not None,
        has_surveyed_area=settings.surveyed is not None,
        has_marks=bool(settings.fence or settings.no_go or settings.surveyed or settings.places),
        site_frame=settings.frame and plain(settings.frame),
        rates=_rate_limits(settings),
    )


def _rate_limits(settings: NavigationSettings) -> RateLimits | None:
    if (rates := settings.rates) is None or not settings.by_rates:
        return None
    return RateLimits(rates.max_thrust, rates.max_rate, rates.rate_acceleration)


class BodyDrivetrain:
    """Passes a setpoint on as it is, except that a car's speed is ramped up."""

    period_s = math.inf

    def __init__(self, settings: NavigationSettings) -> None:
        self._body = body_from(settings)
        self.steers = self._body.kind == ACKERMANN
        self._speed_mps, self._sent_ns = 0.0, 0

    def motion(self, setpoint: Setpoint, now_ns: int) -> Motion:
        forward, left, up, turn = drive_of(setpoint)
        if not self.steers:
            return Motion(forward, left, up, turn)
        return car_motion(self._ramped(forward, now_ns), turn, self._body.wheelbase_m)

    def _ramped(self, wanted_mps: float, now_ns: int) -> float:
        """Limit a rise in speed to the declared acceleration. Braking is never held back.

        A car's motor controller takes a step at full torque, which the gate does not expect.
        """
        body, gap_s = self._body, max((now_ns - self._sent_ns) * 1e-9, 0.0)
        elapsed_s = min(gap_s, 2 * body.period_s)
        # For the rest of a longer gap, as in a takeover, the car is taken to have braked.
        lost_mps = body.braking_mps2 * (gap_s - elapsed_s)
        before_mps = math.copysign(max(abs(self._speed_mps) - lost_mps, 0.0), self._speed_mps)
        from_mps = abs(before_mps) if before_mps * wanted_mps > 0 else 0.0
        most_mps = from_mps + body.acceleration_mps2 * elapsed_s
        sent_mps = math.copysign(min(abs(wanted_mps), most_mps), wanted_mps)
        # One tick of braking does not stop the car, so the next ramp must not begin at rest.
        slowest_mps = max(abs(before_mps) - body.braking_mps2 * elapsed_s, 0.0)
        rolling_mps = math.copysign(slowest_mps, before_mps)
        slowing = (rolling_mps - sent_mps) * rolling_mps > 0
        self._speed_mps, self._sent_ns = rolling_mps if slowing else sent_mps, now_ns
        return sent_mps
