"""A simulator's pose, tilt and velocity as `Odometry`, whose twist is in the body's frame."""

from __future__ import annotations

import math

from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from nav_msgs.msg import Odometry

from twinpilot.domains.navigation.sensors import POSE, TILT, VELOCITY
from twinpilot.nodes.messages import header
from twinpilot.runtime.types import FloatArray, Readings
from twinpilot.vehicles.frames import levelling
from twinpilot.vehicles.topics.fields import BODY_FRAME


def odometry_of(readings: Readings, stamp_ns: int) -> Odometry:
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
