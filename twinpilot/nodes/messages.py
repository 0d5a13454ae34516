"""The standard ROS messages that serve any domain's states and commands.

Messages are filled with Python floats: rclpy sends a numpy scalar or an int in a float
field as garbage, and says nothing.
"""

from __future__ import annotations

import importlib
import math
from array import array
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Readings, Setpoint
from twinpilot.vehicles.drivetrain import Drivetrain, Motion
from twinpilot.vehicles.topics.messages import BODY_FRAME, COMMAND_FORMS, WORLD_FRAME


def message_class(kind: type | str, key: str) -> type:
    """Import a message type by its name. `key` is the setting to blame if it is missing."""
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


def set_pose(pose: Any, x_m: float, y_m: float, z_m: float, yaw: float) -> None:
    """Fill in a new `geometry_msgs/Pose`, which is level."""
    pose.position.x, pose.position.y, pose.position.z = x_m, y_m, z_m
    pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)


class SimulatedStates(Protocol):
    """Shows a simulator's states to ROS tools, as one message on each of `topics`."""

    topics: dict[str, type]

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]: ...


class SimulatedCommands(Protocol):
    """Carries the gate's setpoints to a simulator."""

    topic: str
    message_type: type

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any: ...

    def decode(self, message: Any) -> Setpoint:
        """Return the message's setpoint, which is empty if it holds none."""


SimulatedMessages = tuple[SimulatedStates, SimulatedCommands]


class Arrays:
    """Shows any readings as a JointState: all values in `position`, and `name:shape` in `name`."""

    def __init__(self) -> None:
        self.topics = {"state": JointState}

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]:
        names = [f"{name}:{'x'.join(map(str, each.shape))}" for name, each in readings.items()]
        values = array("d")
        for each in readings.values():
            values.frombytes(np.asarray(each, np.float64).tobytes())
        return {"state": JointState(header=header(stamp_ns), name=names, position=values)}


class Values:
    """Carries any setpoint as a JointState's `position`, stamped like the gate's last state."""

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


CREEP_MPS = 0.001
WEAKEST_BRAKING_MPS2 = 1.0


class Drives:
    """Sends a real body's setpoint as `AckermannDriveStamped`, `Twist` or `TwistStamped`."""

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
        """Fill in the message, which is good until the next call.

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
        """Let a braking car creep, since a twist of zero would take it off the checked arc."""
        if speed_mps := motion.forward_mps:
            rolls_until_s = now_s + abs(speed_mps) / WEAKEST_BRAKING_MPS2
            self._rolls_until_s = max(self._rolls_until_s, rolls_until_s)
            self._creep_mps = math.copysign(CREEP_MPS, speed_mps)
        elif motion.curvature and now_s < self._rolls_until_s:
            return self._creep_mps, 0.0, 0.0, self._creep_mps * motion.curvature
        return motion[:4]
