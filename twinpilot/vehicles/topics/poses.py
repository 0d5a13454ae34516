"""Pose, tilt and velocity, from `Odometry`, from `PoseStamped` or from TF."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from twinpilot.runtime.standard_readings import POSE, TILT, VELOCITY
from twinpilot.runtime.types import FloatArray, nanoseconds
from twinpilot.vehicles.frames import angles, levelled, levelling, turning, wrapped, yaw_rate
from twinpilot.vehicles.settings import VehicleSettings
from twinpilot.vehicles.topics.messages import stamp_ns_of, xyz, xyzw

DIFFERENCE_S = 0.08
POSES_KEPT = 200
MOST_FRAMES = 1000
OLDEST_LINK_S = 2.0  # a localiser's correction may be slow, but must not have stopped


class Fix(NamedTuple):
    """Holds one pose of a robot. `readings` has `pose`, `tilt` and `velocity`."""

    stamp_ns: int
    frame: str
    readings: dict[str, FloatArray]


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
    def __init__(self) -> None:
        self.types = {"odom": "nav_msgs/Odometry"}

    def receive(self, topic: str, message: Any) -> Fix:
        return Fix(stamp_ns_of(message), message.header.frame_id, read_odometry(message))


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
    def __init__(self) -> None:
        self.types = {"pose": "geometry_msgs/PoseStamped"}
        self._differences = _Differences()

    def receive(self, topic: str, message: Any) -> Fix:
        *tilt, yaw = angles(xyzw(message.pose.orientation))
        pose, stamp_ns = np.array([*xyz(message.pose.position), yaw]), stamp_ns_of(message)
        velocity = self._differences.velocity(stamp_ns, pose)
        readings = {POSE: pose, TILT: np.array(tilt), VELOCITY: velocity}
        return Fix(stamp_ns, message.header.frame_id, readings)


class _Link(NamedTuple):
    """Holds a frame's place in its parent. A static one has no stamp."""

    parent: str
    transform: Any
    stamp_ns: int | None


class _Transforms:
    """Reads poses from TF.

    The moving link nearest to the body sets the pace and gives the velocity, so that a localiser's
    corrections further up do not pass for motion.
    """

    def __init__(self, world: str, body: str) -> None:
        self.types = dict.fromkeys(("/tf", "/tf_static"), "tf2_msgs/TFMessage")
        self._world, self._body = world.lstrip("/"), body.lstrip("/")
        self._links: dict[str, _Link] = {}
        self._differences, self._stamp_ns = _Differences(), -1

    def receive(self, topic: str, message: Any) -> Fix | None:
        for each in message.transforms:
            child, stamp_ns = each.child_frame_id.lstrip("/"), stamp_ns_of(each)
            if child in self._links or len(self._links) < MOST_FRAMES:
                parent = each.header.frame_id.lstrip("/")
                self._links[child] = _Link(
                    parent, each.transform, stamp_ns if topic == "/tf" else None
                )
        chain = self._chain()
        moving = [(i, link.stamp_ns) for i, link in enumerate(chain) if link.stamp_ns is not None]
        if not moving or moving[0][1] == self._stamp_ns:
            return None
        nearest, self._stamp_ns = moving[0]
        if self._stamp_ns - min(stamp for _, stamp in moving) > nanoseconds(OLDEST_LINK_S):
            return None
        pose, tilt = _composed(chain)
        velocity = self._differences.velocity(self._stamp_ns, _composed(chain[: nearest + 1])[0])
        return Fix(self._stamp_ns, self._world, {POSE: pose, TILT: tilt, VELOCITY: velocity})

    def _chain(self) -> list[_Link]:
        """Return the links from the body up to the world, or none while there is no such way."""
        chain: list[_Link] = []
        frame = self._body
        while frame != self._world:
            if frame not in self._links or len(chain) > len(self._links):
                return []
            chain.append(self._links[frame])
            frame = chain[-1].parent
        return chain


def _composed(chain: Sequence[_Link]) -> tuple[FloatArray, FloatArray]:
    place, axes = np.zeros(3), np.eye(3)
    for link in chain:
        roll, pitch, yaw = angles(xyzw(link.transform.rotation))
        rotation = turning(yaw) @ levelling(roll, pitch)
        place, axes = rotation @ place + xyz(link.transform.translation), rotation @ axes
    tilt = math.atan2(axes[2, 1], axes[2, 2]), math.atan2(-axes[2, 0], math.hypot(*axes[2, 1:]))
    return np.array([*place, math.atan2(axes[1, 0], axes[0, 0])]), np.array(tilt)


def poses_for(vehicle: VehicleSettings) -> Poses:
    """Make the reader of poses that `vehicle.pose` asks for."""
    if vehicle.pose == "tf":
        return _Transforms(*vehicle.frames)
    return _Odometry() if vehicle.pose == "odom" else _StampedPoses()
