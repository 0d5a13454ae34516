"""Pose, tilt and velocity, from `Odometry`, from `PoseStamped` or from TF."""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple, Protocol

import numpy as np

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import POSE, TILT, VELOCITY
from twinpilot.runtime.types import FloatArray, nanoseconds
from twinpilot.vehicles.frames import angles, levelled, turning, wrapped, yaw_rate
from twinpilot.vehicles.settings import VehicleSettings
from twinpilot.vehicles.topics.messages import stamp_ns_of, xyz, xyzw
from twinpilot.vehicles.topics.transforms import TF_TOPICS, TransformTree, plain

DIFFERENCE_S = 0.08
POSES_KEPT = 200


class Fix(NamedTuple):
    """Holds one pose of the frame `body` in `frame`, as `pose`, `tilt` and `velocity`."""

    stamp_ns: int
    frame: str
    readings: dict[str, FloatArray]
    body: str


class Poses(Protocol):
    """Reads poses from the topics in `types`."""

    types: dict[str, str]

    def receive(self, topic: str, message: Any) -> Fix | None: ...


def read_odometry(message: Any) -> dict[str, FloatArray]:
    """Read an `Odometry`, whose twist is in the body's own tilted frame, as level readings."""
    pose, twist = message.pose.pose, message.twist.twist
    roll, pitch, yaw = angles(xyzw(pose.orientation))
    level = levelled(xyz(twist.linear), roll, pitch)
    return {
        POSE: np.array([*xyz(pose.position), yaw]),
        TILT: np.array([roll, pitch]),
        VELOCITY: np.array([*level, yaw_rate(roll, pitch, xyz(twist.angular))]),
    }


class _Odometry:
    def __init__(self, body: str) -> None:
        self.types, self._body = {"odom": "nav_msgs/Odometry"}, body

    def receive(self, topic: str, message: Any) -> Fix:
        frame, body = plain(message.header.frame_id), plain(message.child_frame_id) or self._body
        return Fix(stamp_ns_of(message), frame, read_odometry(message), body)


class _Differences:
    """Works out the velocity of a source that has none, with a lag of half the span used."""

    def __init__(self) -> None:
        self._poses: deque[tuple[int, FloatArray]] = deque(maxlen=POSES_KEPT)

    def velocity(self, stamp_ns: int, pose: FloatArray) -> FloatArray:
        poses = self._poses
        if poses and stamp_ns <= poses[-1][0]:
            poses.clear()
        while len(poses) > 1 and poses[1][0] <= stamp_ns - nanoseconds(DIFFERENCE_S):
            poses.popleft()
        poses.append((stamp_ns, pose))
        if len(poses) < 2 or not np.isfinite(change := pose - poses[0][1]).all():
            return np.full(4, math.nan)
        turned = wrapped(change[3])
        moved = turning(pose[3] - turned / 2).T @ change[:3]
        elapsed_s = (stamp_ns - poses[0][0]) * 1e-9
        return np.array([each / elapsed_s for each in (*moved, turned)])


class _StampedPoses:
    def __init__(self, body: str) -> None:
        self.types, self._body = {"pose": "geometry_msgs/PoseStamped"}, body
        self._differences = _Differences()

    def receive(self, topic: str, message: Any) -> Fix:
        *tilt, yaw = angles(xyzw(message.pose.orientation))
        pose, stamp_ns = np.array([*xyz(message.pose.position), yaw]), stamp_ns_of(message)
        velocity = self._differences.velocity(stamp_ns, pose)
        readings = {POSE: pose, TILT: np.array(tilt), VELOCITY: velocity}
        return Fix(stamp_ns, plain(message.header.frame_id), readings, self._body)


class TransformPoses:
    """Reads poses from TF, at the pace of the moving link nearest to the body.

    That link is the odometry, and gives the velocity, so that a localiser's corrections further up
    do not pass for motion. The pose is in the `world`, or with none in that link's parent.
    """

    def __init__(self, tree: TransformTree, world: str | None, body: str) -> None:
        self.types = dict(TF_TOPICS)
        self._tree, self._world, self._body = tree, world, body
        self._differences, self._stamp_ns = _Differences(), -1

    def receive(self, topic: str, message: Any) -> Fix | None:
        self._tree.receive(topic, message)
        link = self._tree.nearest_moving(self._body)
        if link is None or link.stamp_ns == self._stamp_ns:
            return None
        stamp_ns = self._stamp_ns = link.stamp_ns
        try:
            odometry = body = self._tree.lookup(self._body, link.parent)
            if self._world is not None:
                body = self._tree.lookup(self._body, self._world, stamp_ns)
        except InputError:
            return None
        readings = {
            POSE: np.array(body.pose),
            TILT: np.array(angles(body.rotation)[:2]),
            VELOCITY: self._differences.velocity(stamp_ns, np.array(odometry.pose)),
        }
        return Fix(stamp_ns, self._world or link.parent, readings, self._body)


def poses_for(vehicle: VehicleSettings, tree: TransformTree | None = None) -> Poses:
    """Make the reader of poses that `vehicle.pose` asks for.

    A caller that has a `tree` of its own follows corrections itself. Poses from TF then leave those
    out, and their reader feeds that tree.
    """
    world, body = map(plain, vehicle.frames)
    if vehicle.pose == "tf":
        return TransformPoses(tree or TransformTree(), None if tree else world, body)
    return _Odometry(body) if vehicle.pose == "odom" else _StampedPoses(body)
