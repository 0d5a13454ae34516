"""The three messages that ROS bases and cars take."""

from __future__ import annotations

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


COMMAND_FORMS = {
    "twist_stamped": CommandForm(
        "cmd_vel", "geometry_msgs/TwistStamped", attrgetter("twist.linear.x")
    ),
    "twist": CommandForm("cmd_vel", "geometry_msgs/Twist", attrgetter("linear.x")),
    "ackermann": CommandForm(
        "drive", "ackermann_msgs/AckermannDriveStamped", attrgetter("drive.speed")
    ),
}
"""By `vehicle.command`."""
