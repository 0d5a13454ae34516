"""From a domain's setpoint to speeds and turns, which is what every real vehicle takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.domains.highway.tracker import Ego, steering_toward
from twinpilot.domains.navigation.model.body import ACKERMANN, body_from, drive_of
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Setpoint
from twinpilot.vehicles.settings import VehicleSettings

TRACKING_PERIOD_S = 0.05
OLDEST_POSE_S = 0.3


class Motion(NamedTuple):
    """Level with the ground and along the body's heading; left and counter-clockwise are positive.

    `steering` is a car's front wheels' angle, and `curvature` that of the arc which it gives. Both
    are 0 on any other body.
    """

    forward_mps: float = 0.0
    left_mps: float = 0.0
    up_mps: float = 0.0
    yaw_rate: float = 0.0
    steering: float = 0.0
    curvature: float = 0.0


def _car(speed_mps: float, steering: float, wheelbase_m: float) -> Motion:
    curvature = math.tan(steering) / wheelbase_m
    return Motion(speed_mps, 0.0, 0.0, speed_mps * curvature, steering, curvature)


class Drivetrain(Protocol):
    """`period_s` is how often a setpoint has to be turned into motion anew; it may be infinite."""

    period_s: float
    steers: bool

    def motion(self, setpoint: Setpoint, now_ns: int) -> Motion: ...


class BodyDrivetrain:
    period_s = math.inf

    def __init__(self, settings: NavigationSettings, _: VehicleSettings) -> None:
        self._body = body_from(settings)
        self.steers = self._body.kind == ACKERMANN
        self._speed_mps, self._sent_ns = 0.0, 0

    def motion(self, setpoint: Setpoint, now_ns: int) -> Motion:
        forward, left, up, turn = drive_of(setpoint)
        if not self.steers:
            return Motion(forward, left, up, turn)
        return _car(self._ramped(forward, now_ns), turn, self._body.wheelbase_m)

    def _ramped(self, wanted_mps: float, now_ns: int) -> float:
        """A car's motor controller takes a step in speed at full torque, which the gate does not
        expect. Braking is never held back."""
        body, before_mps = self._body, self._speed_mps
        elapsed_s = min(max((now_ns - self._sent_ns) * 1e-9, 0.0), 2 * body.period_s)
        from_mps = abs(before_mps) if before_mps * wanted_mps > 0 else 0.0
        most_mps = from_mps + body.acceleration_mps2 * elapsed_s
        sent_mps = math.copysign(min(abs(wanted_mps), most_mps), wanted_mps)
        # One tick of braking does not stop the car, so the next ramp must not begin at rest.
        slowest_mps = max(abs(before_mps) - body.braking_mps2 * elapsed_s, 0.0)
        rolling_mps = math.copysign(slowest_mps, before_mps)
        slowing = (rolling_mps - sent_mps) * rolling_mps > 0
        self._speed_mps, self._sent_ns = rolling_mps if slowing else sent_mps, now_ns
        return sent_mps


class LaneDrivetrain:
    """Steers by the car's latest pose, which whoever reads the odometry has to `note`."""

    period_s, steers = TRACKING_PERIOD_S, True

    def __init__(self, settings: HighwaySettings, vehicle: VehicleSettings) -> None:
        if settings.grip is None:
            problem = "give the car's most sideways acceleration, like 6, or the gate would count "
            raise SettingError("domain.grip", problem + "on swerves that only a simulator can make")
        self._vehicle, self._grip_mps2 = vehicle, settings.grip
        steering_toward(0, Ego(0.0, 0.0, 0.0), vehicle.wheelbase, settings.grip)  # compiled now
        self._ego: Ego | None = None
        self._seen_ns = 0

    def note(self, ego: Ego, now_ns: int) -> None:
        if all(map(math.isfinite, ego)):
            self._ego, self._seen_ns = ego, now_ns

    def motion(self, setpoint: Setpoint, now_ns: int) -> Motion:
        if self._ego is None or (now_ns - self._seen_ns) * 1e-9 > OLDEST_POSE_S:
            return Motion()  # blind, no lane can be kept
        (lane, speed_mps), wheelbase_m = setpoint, self._vehicle.wheelbase
        steering = steering_toward(lane, self._ego, wheelbase_m, self._grip_mps2)
        return _car(speed_mps, steering, wheelbase_m)


_BY_COMMAND_KIND: dict[str, Callable[[Any, VehicleSettings], Drivetrain]] = {
    "twist": BodyDrivetrain,
    "lane_speed": LaneDrivetrain,
}


def drivetrain_for(domain: Domain, vehicle: VehicleSettings) -> Drivetrain | None:
    make = _BY_COMMAND_KIND.get(domain.command_kind)
    return make(domain.settings, vehicle) if make else None
