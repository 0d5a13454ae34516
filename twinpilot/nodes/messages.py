"""States and commands as standard ROS messages, by the kinds that a domain declares.

Every message is filled here, with Python floats: rclpy sends a numpy scalar or an int in a float
field as garbage, and says nothing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
from builtin_interfaces.msg import Time
from nav_msgs.msg import Odometry
from sensor_msgs.msg import JointState, PointCloud2, PointField
from std_msgs.msg import Header

from twinpilot.runtime.types import FloatArray, Readings, Setpoint

WORLD_FRAME = "odom"
BODY_FRAME = "base_link"


def header(stamp_ns: int, frame: str = WORLD_FRAME) -> Header:
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame)


def stamp_ns_of(message: Any) -> int:
    return int(message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec)


class StateMessages(Protocol):
    """A state is one message on each topic, all with the same stamp."""

    topics: ClassVar[Mapping[str, type]]

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]: ...

    def decode(self, messages: Mapping[str, Any]) -> Readings: ...


class CommandMessages(Protocol):
    """A command carries the stamp of the last state that the gate saw."""

    message_type: ClassVar[type]

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any: ...

    def decode(self, message: Any) -> Setpoint: ...


class Traffic:
    """The car's own odometry, and a point with a velocity for every other car."""

    topics: ClassVar[Mapping[str, type]] = {"odom": Odometry, "tracks": PointCloud2}
    _FIELDS = ("x", "y", "z", "vx", "vy")
    _PLANAR = (0, 1, 3, 4)

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]:
        cars = readings["cars"]
        return {"odom": _odometry(cars[0], stamp_ns), "tracks": self._cloud(cars[1:], stamp_ns)}

    def decode(self, messages: Mapping[str, Any]) -> Readings:
        return {"cars": np.vstack([_own_row(messages["odom"]), self._rows(messages["tracks"])])}

    def _cloud(self, cars: FloatArray, stamp_ns: int) -> PointCloud2:
        points = np.zeros((len(cars), len(self._FIELDS)), "<f4")
        points[:, self._PLANAR] = cars
        return PointCloud2(
            header=header(stamp_ns),
            height=1,
            width=len(points),
            fields=[
                PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
                for index, name in enumerate(self._FIELDS)
            ],
            point_step=4 * len(self._FIELDS),
            row_step=points.nbytes,
            data=points.tobytes(),
            is_dense=True,
        )

    def _rows(self, cloud: PointCloud2) -> FloatArray:
        fields = {field.name: field for field in cloud.fields}
        order = ">" if cloud.is_bigendian else "<"
        formats = {PointField.FLOAT32: f"{order}f4", PointField.FLOAT64: f"{order}f8"}
        names = [self._FIELDS[index] for index in self._PLANAR]
        point = np.dtype(
            {
                "names": names,
                "formats": [formats[fields[name].datatype] for name in names],
                "offsets": [fields[name].offset for name in names],
                "itemsize": cloud.point_step,
            }
        )
        points = np.frombuffer(cloud.data, point, cloud.width * cloud.height)
        return np.column_stack([points[name] for name in names]).astype(np.float64)


def _odometry(car: FloatArray, stamp_ns: int) -> Odometry:
    x_m, y_m, vx, vy = car.tolist()
    yaw = math.atan2(vy, vx)
    message = Odometry(header=header(stamp_ns), child_frame_id=BODY_FRAME)
    pose = message.pose.pose
    pose.position.x, pose.position.y = x_m, y_m
    pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    message.twist.twist.linear.x = math.hypot(vx, vy)
    return message


def _own_row(odometry: Odometry) -> list[float]:
    """Odometry gives its twist in the body's frame, and the readings want it in the road's."""
    pose, body = odometry.pose.pose, odometry.twist.twist.linear
    q = pose.orientation
    yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
    cos, sin = math.cos(yaw), math.sin(yaw)
    return [
        pose.position.x,
        pose.position.y,
        cos * body.x - sin * body.y,
        sin * body.x + cos * body.y,
    ]


class LaneSpeed:
    """No standard message means "this lane at this speed", but JointState carries named values."""

    message_type: ClassVar[type] = JointState
    _NAMES = ("lane", "speed")

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any:
        values = [float(value) for value in setpoint]
        return JointState(header=header(stamp_ns), name=list(self._NAMES), position=values)

    def decode(self, message: Any) -> Setpoint:
        values = dict(zip(message.name, message.position, strict=False))
        setpoint = tuple(float(values.get(name, math.nan)) for name in self._NAMES)
        return setpoint if all(map(math.isfinite, setpoint)) else ()


STATE_MESSAGES: dict[str, StateMessages] = {"traffic": Traffic()}
COMMAND_MESSAGES: dict[str, CommandMessages] = {"lane_speed": LaneSpeed()}
