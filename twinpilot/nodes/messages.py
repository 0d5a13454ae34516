"""States and commands as standard ROS messages, by the kinds that a domain declares.

Messages are filled with Python floats: rclpy sends a numpy scalar or an int in a float
field as garbage, and says nothing.
"""

from __future__ import annotations

import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from builtin_interfaces.msg import Time
from nav_msgs.msg import Odometry
from sensor_msgs.msg import JointState, PointCloud2, PointField
from std_msgs.msg import Header

from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import NO_EPISODE, FloatArray, Readings, Setpoint, State
from twinpilot.vehicles.topics.fields import BODY_FRAME, WORLD_FRAME, cloud_rows, stamp_ns_of


def message_class(kind: type | str, key: str) -> type:
    """`key` is the setting that called for it."""
    if not isinstance(kind, str):
        return kind
    package, name = kind.split("/")[0], kind.split("/")[-1]
    try:
        found: type = getattr(importlib.import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError, TypeError, ValueError):
        advice = f"apt install ros-$ROS_DISTRO-{package.replace('_', '-')}"
        advice = advice if "/" in kind else "write it like sensor_msgs/JointState"
        raise SettingError(key, f"'{kind}' is not installed; {advice}") from None
    return found


def header(stamp_ns: int, frame: str = WORLD_FRAME) -> Header:
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame)


class CommandSink(Protocol):
    topic: str
    message_type: type

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any: ...


class SimulatedCommands(CommandSink, Protocol):
    def decode(self, message: Any) -> Setpoint:
        """Empty if the message holds no setpoint."""


class SimulatedStates(ABC):
    """A simulator's state is one message on each topic, all with the same stamp."""

    frame = WORLD_FRAME

    def __init__(self, **topics: type) -> None:
        self.topics = topics
        self._latest: dict[str, Any] = {}

    @abstractmethod
    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]: ...

    @abstractmethod
    def decode(self, messages: Mapping[str, Any]) -> Readings: ...

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        self._latest[topic], stamp_ns = message, stamp_ns_of(message)
        if [stamp_ns_of(each) for each in self._latest.values()] != [stamp_ns] * len(self.topics):
            return None
        try:
            return State(NO_EPISODE, stamp_ns, self.decode(self._latest))
        except (KeyError, ValueError):
            return State(NO_EPISODE, stamp_ns, {})  # which the gate answers with the backup


class Arrays(SimulatedStates):
    """Any readings: `position` has all their values, and `name` has `name:shape` for each."""

    def __init__(self) -> None:
        super().__init__(state=JointState)

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]:
        names = [f"{name}:{'x'.join(map(str, array.shape))}" for name, array in readings.items()]
        values = [float(value) for array in readings.values() for value in array.flat]
        return {"state": JointState(header=header(stamp_ns), name=names, position=values)}

    def decode(self, messages: Mapping[str, Any]) -> Readings:
        readings, values = {}, np.array(messages["state"].position)
        for label in messages["state"].name:
            name, _, sizes = label.rpartition(":")
            shape = [int(size) for size in sizes.split("x") if size]
            own, values = np.split(values, [math.prod(shape)])
            readings[name] = own.reshape(shape)
        return readings


class Traffic(SimulatedStates):
    """The car's own odometry, and a point with a velocity for every other car."""

    _FIELDS = ("x", "y", "z", "vx", "vy")
    _PLANAR = (0, 1, 3, 4)

    def __init__(self) -> None:
        super().__init__(odom=Odometry, tracks=PointCloud2)

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]:
        cars = readings["cars"]
        return {"odom": _odometry(cars[0], stamp_ns), "tracks": self._cloud(cars[1:], stamp_ns)}

    def decode(self, messages: Mapping[str, Any]) -> Readings:
        others = cloud_rows(messages["tracks"], [self._FIELDS[index] for index in self._PLANAR])
        return {"cars": np.vstack([_own_row(messages["odom"]), others])}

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


class Values:
    """Any setpoint, as a JointState's `position`, stamped like the last state that the gate saw."""

    topic = "command"
    message_type: type = JointState

    def __init__(self, *names: str) -> None:
        self._names = list(names)

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any:
        values = [float(value) for value in setpoint]
        return JointState(header=header(stamp_ns), name=self._names, position=values)

    def decode(self, message: Any) -> Setpoint:
        setpoint = tuple(message.position)
        whole = list(message.name) == self._names and len(self._names) in (0, len(setpoint))
        return setpoint if whole and all(map(math.isfinite, setpoint)) else ()
