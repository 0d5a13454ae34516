"""The ROS messages of a simulated highway. Only a node imports this."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import PointCloud2, PointField

from twinpilot.domains.highway.robot import SIZE_FIELDS
from twinpilot.domains.highway.sensors import CARS, SIZES
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.nodes.messages import SimulatedMessages, Values, header
from twinpilot.runtime.types import FloatArray, Readings
from twinpilot.vehicles.topics.messages import BODY_FRAME

_FIELDS = ("x", "y", "z", "vx", "vy", *SIZE_FIELDS)


def messages(settings: HighwaySettings) -> SimulatedMessages:
    # No standard message means "this lane at this speed", but JointState carries named values.
    return Traffic(), Values("lane", "speed")


class Traffic:
    """Shows the car's own odometry, and a point with a velocity for every other car."""

    def __init__(self) -> None:
        self.topics = {"odom": Odometry, "tracks": PointCloud2}

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]:
        cars = readings[CARS]
        others = np.hstack([cars, readings[SIZES]])[1:] if SIZES in readings else cars[1:]
        return {"odom": _odometry(cars[0], stamp_ns), "tracks": _cloud(others, stamp_ns)}


def _odometry(car: FloatArray, stamp_ns: int) -> Odometry:
    x_m, y_m, vx, vy = car.tolist()
    yaw = math.atan2(vy, vx)
    message = Odometry(header=header(stamp_ns), child_frame_id=BODY_FRAME)
    pose = message.pose.pose
    pose.position.x, pose.position.y = x_m, y_m
    pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    message.twist.twist.linear.x = math.hypot(vx, vy)
    return message


def _cloud(cars: FloatArray, stamp_ns: int) -> PointCloud2:
    points = np.insert(cars, _FIELDS.index("z"), 0.0, axis=1).astype("<f4")
    names = _FIELDS[: points.shape[1]]
    return PointCloud2(
        header=header(stamp_ns),
        height=1,
        width=len(points),
        fields=[
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(names)
        ],
        point_step=4 * len(names),
        row_step=points.nbytes,
        data=points.tobytes(),
        is_dense=True,
    )
