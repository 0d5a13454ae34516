"""The three messages that ROS bases and cars take."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple


class CommandForm(NamedTuple):
    topic: str
    message_type: str
    speed_of: Callable[[Any], float]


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
