"""The fields of ROS messages that many robots share, and the three forms that a command takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, State

WORLD_FRAME = "odom"
SITE_FRAME = "map"
BODY_FRAME = "base_link"
_FLOATS = {7: "f4", 8: "f8"}  # by PointField's datatype


class StateSource(Protocol):
    """Makes states from a robot's messages. `frame` is that of the last state."""

    frame: str

    @property
    def topics(self) -> Mapping[str, type | str]:
        """The message type of each topic, as a class or as a name like `nav_msgs/Odometry`."""

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        """Return the state that this message completes, if any. It is of no episode yet."""


def stamp_ns_of(message: Any) -> int:
    return int(message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec)


def xyz(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def xyzw(quaternion: Any) -> tuple[float, float, float, float]:
    return quaternion.x, quaternion.y, quaternion.z, quaternion.w


def cloud_rows(cloud: Any, names: Sequence[str]) -> FloatArray:
    """Read a PointCloud2 as one row for each point, with a column for each named field."""
    order = ">" if cloud.is_bigendian else "<"
    formats = {datatype: order + code for datatype, code in _FLOATS.items()}
    fields = {field.name: field for field in cloud.fields if field.datatype in formats}
    if not fields.keys() >= set(names):
        raise InputError(f"a cloud should have the float fields {', '.join(sorted(names))}")
    shape, strides = (cloud.height, cloud.width), (cloud.row_step, cloud.point_step)
    if 0 in shape:
        return np.empty((0, len(names)))
    too_short = InputError("the cloud has less data than its width, height and steps call for")
    if math.prod(shape) * 4 * len(names) > len(cloud.data):
        raise too_short
    try:
        columns = [
            np.ndarray(shape, formats[field.datatype], cloud.data, field.offset, strides).ravel()
            for field in map(fields.__getitem__, names)
        ]
    except (TypeError, ValueError):
        raise too_short from None
    return np.column_stack(columns).astype(np.float64)


def read_range(message: Any) -> float:
    """Read a `Range` in metres. With no return, it is clear only as far as this sensor reaches."""
    range_m = float(message.range)
    if range_m < message.min_range:
        return math.nan if -math.inf < range_m <= 0 else -math.inf
    return float(message.max_range) if range_m > message.max_range else range_m


def type_name(kind: type | str) -> str:
    """Return a message type as `package/Name`, from its class or from that name."""
    return kind if isinstance(kind, str) else f"{kind.__module__.split('.')[0]}/{kind.__name__}"


class CommandForm(NamedTuple):
    """Describes one of the messages that ROS bases and cars take as a command."""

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
    """Return a twist's level speed, which is negative in reverse. A drone's may be sideways."""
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
"""The key is the value of `vehicle.command`."""
