"""The ROS messages of a simulated rover, car or drone, which are those that a real one has."""

from __future__ import annotations

import math
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, TwistStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import BatteryState, LaserScan, Range

from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    action_of,
    body_from,
    drive_of,
    velocity_of,
)
from twinpilot.domains.navigation.robot.ranges import VERTICAL_TOPICS
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, TILT, VELOCITY, VERTICAL
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.nodes.messages import SimulatedMessages, header
from twinpilot.runtime.standard_readings import BATTERY
from twinpilot.runtime.types import FloatArray, Readings, Setpoint
from twinpilot.vehicles.frames import levelling
from twinpilot.vehicles.topics.battery import BATTERY_TOPIC
from twinpilot.vehicles.topics.messages import BODY_FRAME

SCAN_FRAME = "laser"


def messages(settings: NavigationSettings) -> SimulatedMessages:
    return OdometryScan(settings), Twists(settings)


def odometry_of(readings: Readings, stamp_ns: int) -> Odometry:
    """Return the pose, tilt and velocity as `Odometry`, whose twist is in the body's frame."""
    (x_m, y_m, z_m, yaw), (roll, pitch) = readings[POSE].tolist(), readings[TILT].tolist()
    to_body = levelling(roll, pitch).T
    message = Odometry(header=header(stamp_ns), child_frame_id=BODY_FRAME)
    message.pose.pose = pose_at(x_m, y_m, z_m, yaw, roll, pitch)
    message.twist.twist.linear = _vector(to_body @ readings[VELOCITY][:3])
    message.twist.twist.angular = _vector(to_body[:, 2] * readings[VELOCITY][3])
    return message


def pose_at(x: float, y: float, z: float, yaw: float, roll: float = 0, pitch: float = 0) -> Pose:
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a / 2), math.sin(a / 2)) for a in (roll, pitch, yaw))
    orientation = Quaternion(
        x=sr * cp * cy - cr * sp * sy,
        y=cr * sp * cy + sr * cp * sy,
        z=cr * cp * sy - sr * sp * cy,
        w=cr * cp * cy + sr * sp * sy,
    )
    return Pose(position=Point(x=float(x), y=float(y), z=float(z)), orientation=orientation)


def _vector(values: FloatArray) -> Vector3:
    x, y, z = values.tolist()
    return Vector3(x=x, y=y, z=z)


def laser_scan_of(readings: Readings, stamp_ns: int) -> LaserScan:
    first, step, nearest_m, farthest_m = readings[GEOMETRY].tolist()
    return LaserScan(
        header=header(stamp_ns, SCAN_FRAME),
        angle_min=first,
        angle_max=first + step * (len(readings[SCAN]) - 1),
        angle_increment=step,
        range_min=nearest_m,
        range_max=farthest_m,
        ranges=array("f", readings[SCAN].astype(np.float32).tobytes()),
    )


def range_of(range_m: float, farthest_m: float, frame: str, stamp_ns: int) -> Range:
    return Range(
        header=header(stamp_ns, frame),
        radiation_type=Range.INFRARED,
        max_range=float(farthest_m),
        range=float(range_m),
    )


def battery_state_of(share: float, stamp_ns: int) -> BatteryState:
    unmeasured = ("voltage", "temperature", "current", "charge", "capacity", "design_capacity")
    return BatteryState(
        header=header(stamp_ns, BODY_FRAME),
        percentage=float(share),
        power_supply_status=BatteryState.POWER_SUPPLY_STATUS_DISCHARGING,
        present=True,
        **dict.fromkeys(unmeasured, math.nan),
    )


class Twists:
    """Carries a setpoint as a `TwistStamped`, level with the ground and along the heading."""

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


class OdometryScan:
    """Shows a simulator's state as the messages that a robot's drivers would give."""

    def __init__(self, settings: NavigationSettings) -> None:
        self.topics = {"odom": Odometry, "scan": LaserScan}
        self._vertical_range_m = settings.vertical_range
        if settings.vertical_range:
            self.topics |= dict.fromkeys(VERTICAL_TOPICS, Range)
        self.topics[BATTERY_TOPIC] = BatteryState

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]:
        sent = {
            "odom": odometry_of(readings, stamp_ns),
            "scan": laser_scan_of(readings, stamp_ns),
        }
        if self._vertical_range_m:
            for topic, range_m in zip(VERTICAL_TOPICS, readings[VERTICAL], strict=True):
                sent[topic] = range_of(range_m, self._vertical_range_m, topic, stamp_ns)
        if BATTERY in readings:
            sent[BATTERY_TOPIC] = battery_state_of(readings[BATTERY][0], stamp_ns)
        return sent
