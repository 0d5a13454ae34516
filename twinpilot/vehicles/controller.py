"""Reads somebody else's commands as a body's actions, for the gate alone. It needs no ROS."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Action, Setpoint
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Motion, car_motion
from twinpilot.vehicles.settings import shared_settings
from twinpilot.vehicles.topics.messages import COMMAND_FORMS, SITE_FRAME, WORLD_FRAME, xyz
from twinpilot.vehicles.topics.transforms import plain

_TWIST = ("linear.x", "linear.y", "linear.z", "angular.x", "angular.y", "angular.z")
_DRIVE = ("speed", "steering_angle", "steering_angle_velocity", "acceleration", "jerk")
_WORLD_FRAMES = (SITE_FRAME, WORLD_FRAME)  # a drone's twist in these would be flown the wrong way
# By the names of a body's actions, the fields that hold them.
_FIELDS = {
    ("speed", "yaw_rate"): ("linear.x", "angular.z"),
    ("speed", "steering"): ("speed", "steering_angle"),
    ("forward", "left", "up", "yaw_rate"): ("linear.x", "linear.y", "linear.z", "angular.z"),
}


class Wish(NamedTuple):
    """Holds what a message asks for: an `action`, or with none a `fault`.

    `unused` names the fields that are not 0, and that the body has no use for.
    """

    action: Action
    fault: str = ""
    unused: tuple[str, ...] = ()


class ControlledDrivetrain:
    """Turns a controller's messages into actions, and setpoints back into motion, with no ramp.

    `message_types` are those that it reads.
    """

    period_s = math.inf

    def __init__(self, context: VehicleContext) -> None:
        domain, actions = context.domain, context.domain.actions
        if (
            domain.robot is None
            or not isinstance(actions, Continuous)
            or actions.names not in _FIELDS
        ):
            problem = (
                f"a controller's topic has speeds and turns, which '{domain.name}' does not take"
            )
            raise SettingError("policy", f"{problem}; give its actions to Agent.step as `proposal`")
        self._fields, self.steers = _FIELDS[actions.names], "steering" in actions.names
        largest = domain.robot.motion_limits(shared_settings(context.block)).largest
        self._wheelbase_m = math.tan(largest.steering) / largest.curvature if self.steers else 0.0
        self.message_types = [
            form.message_type
            for name, form in COMMAND_FORMS.items()
            if self.steers or name != "ackermann"
        ]

    def read(self, message: Any, topic: str) -> Wish:
        values = _values_in(message)
        for name, value in values.items():
            if not math.isfinite(value):
                return Wish((), f"the controller on {topic} sent {value} as {name}")
        frame = plain(message.header.frame_id) if hasattr(message, "header") else ""
        if "linear.y" in self._fields and frame in _WORLD_FRAMES:
            return Wish((), f"the controller on {topic} sent a twist in '{frame}', not the body's")
        if self.steers and "linear.x" in values:
            # A car at rest cannot turn, so there the yaw rate is left unused.
            speed_mps = values["speed"] = values.pop("linear.x")
            curvature = values.pop("angular.z") / speed_mps if speed_mps else 0.0
            values["steering_angle"] = math.atan(curvature * self._wheelbase_m)
        action = tuple(map(values.pop, self._fields))
        return Wish(action, unused=tuple(filter(values.get, values)))

    def motion(self, setpoint: Setpoint, now_ns: int) -> Motion:
        if self.steers:
            return car_motion(setpoint[0], setpoint[1], self._wheelbase_m)
        return (
            Motion(setpoint[0], yaw_rate=setpoint[1]) if len(setpoint) == 2 else Motion(*setpoint)
        )


def _values_in(message: Any) -> dict[str, float]:
    if hasattr(message, "drive"):
        return {name: float(getattr(message.drive, name)) for name in _DRIVE}
    twist = getattr(message, "twist", message)
    return dict(zip(_TWIST, (*xyz(twist.linear), *xyz(twist.angular)), strict=True))
