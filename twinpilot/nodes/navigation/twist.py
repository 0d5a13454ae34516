"""A simulated body's setpoint as a `TwistStamped`, level with the ground along its heading."""

from __future__ import annotations

import math
from typing import Any

from geometry_msgs.msg import TwistStamped

from twinpilot.domains.navigation.body import ACKERMANN, action_of, body_from, drive_of, velocity_of
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.nodes.messages import header
from twinpilot.runtime.types import Setpoint
from twinpilot.vehicles.topics.fields import BODY_FRAME


class Twists:
    topic = "command"
    message_type: type = TwistStamped

    def __init__(self, settings: NavigationSettings) -> None:
        self._body = body_from(settings)

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any:
        forward, left, up, turn = velocity_of(self._body, drive_of(setpoint))
        message = TwistStamped(header=header(stamp_ns, BODY_FRAME))
        linear = message.twist.linear
        linear.x, linear.y, linear.z, message.twist.angular.z = forward, left, up, turn
        return message

    def decode(self, message: Any) -> Setpoint:
        linear, turn = message.twist.linear, message.twist.angular.z
        if not all(map(math.isfinite, (linear.x, linear.y, linear.z, turn))):
            return ()
        if self._body.kind == ACKERMANN:
            turn = math.atan(turn * self._body.wheelbase_m / linear.x) if linear.x else 0.0
        return action_of(self._body, (linear.x, linear.y, linear.z, turn))
