"""Pose, tilt and velocity as `Odometry`, whose twist is in the body's own, tilted frame."""

from __future__ import annotations

import math

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from nav_msgs.msg import Odometry

from twinpilot.domains.navigation.sensors import POSE, TILT, VELOCITY
from twinpilot.nodes.messages import BODY_FRAME, header
from twinpilot.runtime.types import FloatArray, Readings


def odometry_of(readings: Readings, stamp_ns: int) -> Odometry:
    (x_m, y_m, z_m, yaw), (roll, pitch) = readings[POSE].tolist(), readings[TILT].tolist()
    to_body = _levelling(roll, pitch).T
    message = Odometry(header=header(stamp_ns), child_frame_id=BODY_FRAME)
    message.pose.pose = pose_at(x_m, y_m, z_m, yaw, roll, pitch)
    message.twist.twist.linear = _vector(to_body @ readings[VELOCITY][:3])
    message.twist.twist.angular = _vector(to_body[:, 2] * readings[VELOCITY][3])
    return message


def read_odometry(message: Odometry) -> dict[str, FloatArray]:
    position, twist = message.pose.pose.position, message.twist.twist
    roll, pitch, yaw = _angles(message.pose.pose.orientation)
    level = _levelling(roll, pitch) @ (twist.linear.x, twist.linear.y, twist.linear.z)
    turn = (twist.angular.y * math.sin(roll) + twist.angular.z * math.cos(roll)) / math.cos(pitch)
    return {
        POSE: np.array([position.x, position.y, position.z, yaw]),
        TILT: np.array([roll, pitch]),
        VELOCITY: np.array([*level, turn]),
    }


def pose_at(x: float, y: float, z: float, yaw: float, roll: float = 0, pitch: float = 0) -> Pose:
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a / 2), math.sin(a / 2)) for a in (roll, pitch, yaw))
    orientation = Quaternion(
        x=sr * cp * cy - cr * sp * sy,
        y=cr * sp * cy + sr * cp * sy,
        z=cr * cp * sy - sr * sp * cy,
        w=cr * cp * cy + sr * sp * sy,
    )
    return Pose(position=Point(x=float(x), y=float(y), z=float(z)), orientation=orientation)


def _angles(q: Quaternion) -> tuple[float, float, float]:
    """Roll, pitch and yaw. A quaternion that is no rotation gives NaN, which the gate refuses."""
    length = math.hypot(q.x, q.y, q.z, q.w)
    if not 0.9 < length < 1.1:
        return math.nan, math.nan, math.nan
    x, y, z, w = (each / length for each in (q.x, q.y, q.z, q.w))
    return (
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(min(max(2 * (w * y - z * x), -1.0), 1.0)),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )


def _levelling(roll: float, pitch: float) -> FloatArray:
    """The rotation from the body's frame to the level one with the same heading."""
    cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    return np.array([[cp, sp * sr, sp * cr], [0.0, cr, -sr], [-sp, cp * sr, cp * cr]])


def _vector(values: FloatArray) -> Vector3:
    x, y, z = values.tolist()
    return Vector3(x=x, y=y, z=z)
