"""A real body's setpoint as `AckermannDriveStamped`, `Twist` or `TwistStamped`."""

from __future__ import annotations

import math
from typing import Any

from twinpilot.nodes.messages import message_class
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Setpoint
from twinpilot.vehicles.drivetrain import Drivetrain, Motion
from twinpilot.vehicles.topics.commands import COMMAND_FORMS
from twinpilot.vehicles.topics.fields import BODY_FRAME

CREEP_MPS = 0.001
WEAKEST_BRAKING_MPS2 = 1.0


class Drives:
    def __init__(self, drivetrain: Drivetrain, command: str) -> None:
        if command == "ackermann" and not drivetrain.steers:
            raise SettingError("vehicle.command", "ackermann is for a body that steers")
        self._drivetrain, self.form = drivetrain, COMMAND_FORMS[command]
        self.topic = self.form.topic
        self.message_type = message_class(self.form.message_type, "vehicle.command")
        self._message = self.message_type()  # filled anew for each command, which is quicker
        if hasattr(self._message, "header"):
            self._message.header.frame_id = BODY_FRAME
        self._creep_mps, self._rolls_until_s = 0.0, 0.0

    def encode(self, setpoint: Setpoint, stamp_ns: int, now_ns: int, *, last: bool) -> Any:
        """The message is good until the next call.

        The `last` may stand for ever, so it is a true stop even if that straightens a car.
        """
        motion = Motion(*map(float, self._drivetrain.motion(setpoint, now_ns)))
        if hasattr(message := self._message, "header"):
            stamp = message.header.stamp
            stamp.sec, stamp.nanosec = divmod(stamp_ns, 1_000_000_000)
        if hasattr(message, "drive"):
            message.drive.speed, message.drive.steering_angle = motion.forward_mps, motion.steering
        else:
            twist = getattr(message, "twist", message)
            values = motion[:4] if last else self._twist(motion, now_ns * 1e-9)
            twist.linear.x, twist.linear.y, twist.linear.z, twist.angular.z = values
        return message

    def _twist(self, motion: Motion, now_s: float) -> tuple[float, ...]:
        """A twist of zero would straighten a braking car's wheels, off the arc that was checked."""
        if speed_mps := motion.forward_mps:
            rolls_until_s = now_s + abs(speed_mps) / WEAKEST_BRAKING_MPS2
            self._rolls_until_s = max(self._rolls_until_s, rolls_until_s)
            self._creep_mps = math.copysign(CREEP_MPS, speed_mps)
        elif motion.curvature and now_s < self._rolls_until_s:
            return self._creep_mps, 0.0, 0.0, self._creep_mps * motion.curvature
        return motion[:4]
