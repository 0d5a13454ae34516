"""The three messages that ROS bases and cars take."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from twinpilot.vehicles.topics.fields import xyz


class CommandForm(NamedTuple):
    topic: str
    message_type: str
    speed_of: Callable[[Any], float]

    def moves(self, message: Any) -> bool:
        """Whether the message asks for any motion. A car's steering alone is none."""
        if hasattr(message, "drive"):
            return bool(self.speed_of(message))
        twist = getattr(message, "twist", message)
        return any((*xyz(twist.linear), *xyz(twist.angular)))


def _level_mps(twist: Any) -> float:
    """Negative in reverse. A drone may also be told to go sideways."""
    return math.copysign(math.hypot(twist.linear.x, twist.linear.y), twist.linear.x)


COMMAND_FORMS = {
    "twist_stamped": CommandForm(
        "cmd_vel", "geometry_msgs/TwistStamped", lambda stamped: _level_mps(stamped.twist)
    ),
    "twist": CommandForm("cmd_vel", "geometry_msgs/Twist", _level_mps),
    "ackermann": CommandForm(
        "drive", "ackermann_msgs/AckermannDriveStamped", attrgetter("drive.speed")
    ),
}
"""By `vehicle.command`."""
