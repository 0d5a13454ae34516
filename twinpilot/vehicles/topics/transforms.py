"""TF with no `tf2_ros`: the newest of each link, and where that puts one frame in another.

Hundreds of links may come each second, so they are kept as they came, and read only if asked for.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.frames import angles
from twinpilot.vehicles.topics.messages import stamp_ns_of, xyz, xyzw

TF, STATIC_TF = "/tf", "/tf_static"
TF_TOPICS = dict.fromkeys((TF, STATIC_TF), "tf2_msgs/TFMessage")
MOST_FRAMES, MOST_LINKS_UP = 1000, 64
OLDEST_LINK_S = 2.0  # a localiser's correction may be slow, but must not have stopped
MOST_AHEAD_S = 10.0  # AMCL dates its corrections ahead, but this much is another clock


class Transform(NamedTuple):
    """Holds a frame's origin and rotation in another. `outer @ inner` chains two of them."""

    place: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rotation: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 1.0)

    @classmethod
    def level(cls, x_m: float, y_m: float, z_m: float, yaw: float) -> Transform:
        return cls((x_m, y_m, z_m), (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)))

    @property
    def pose(self) -> tuple[float, float, float, float]:
        """These are its x, y, z and yaw."""
        return *self.place, angles(self.rotation)[2]

    @property
    def planar(self) -> tuple[complex, complex]:
        """These are its origin and its x axis from above, as complex numbers."""
        x_m, y_m, _, yaw = self.pose
        return complex(x_m, y_m), cmath.rect(1, yaw)

    def __matmul__(self, inner: Transform) -> Transform:
        (x, y, z, w), (i, j, k, r) = self.rotation, inner.rotation
        rotation = (
            w * i + x * r + y * k - z * j,
            w * j - x * k + y * r + z * i,
            w * k + x * j - y * i + z * r,
            w * r - x * i - y * j - z * k,
        )
        (east, north, up), moved = self.place, self.turned(inner.place)
        return Transform((east + moved[0], north + moved[1], up + moved[2]), rotation)

    def inverse(self) -> Transform:
        (east, north, up), (x, y, z, w) = self
        return Transform(rotation=(-x, -y, -z, w)) @ Transform((-east, -north, -up))

    def turned(self, vector: Sequence[float]) -> tuple[float, float, float]:
        (x, y, z, w), (a, b, c) = self.rotation, vector
        i, j, k = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
        return a + w * i + y * k - z * j, b + w * j + z * i - x * k, c + w * k + x * j - y * i


def normalised(quaternion: Sequence[float]) -> tuple[float, float, float, float]:
    """Scale a quaternion to a length of 1. One of zeros gives NaN."""
    (x, y, z, w), length = quaternion, math.hypot(*quaternion) or math.nan
    return x / length, y / length, z / length, w / length


def plain(frame: str) -> str:
    """Drop the slash that ROS 1 put before a frame's name."""
    return frame.lstrip("/")


class Link(NamedTuple):
    """Holds a `TransformStamped`, which places the frame `child` in its `parent`."""

    parent: str
    child: str
    message: Any
    is_static: bool

    def __str__(self) -> str:
        return f"{self.parent:.80} -> {self.child:.80}"

    @property
    def stamp_ns(self) -> int:
        return stamp_ns_of(self.message)

    def read(self, now_ns: int | None) -> Transform:
        """Return the transform, or raise `InputError` if it is unsound, or stale by `now_ns`."""
        given = self.message.transform
        place, rotation = xyz(given.translation), xyzw(given.rotation)
        if not (math.isfinite(sum(place)) and 0.9 < math.hypot(*rotation) < 1.1):
            raise InputError(f"TF's link {self} is not finite, or has no unit quaternion")
        age_ns = 0 if self.is_static or now_ns is None else now_ns - self.stamp_ns
        if age_ns > nanoseconds(OLDEST_LINK_S):
            raise InputError(
                f"TF's link {self} is stale: it is stamped {age_ns * 1e-9:.1f} s before the pose, "
                f"and may be up to {OLDEST_LINK_S:g} s"
            )
        if -age_ns > nanoseconds(MOST_AHEAD_S):
            raise InputError(
                f"TF's link {self} is stamped {-age_ns * 1e-9:.1f} s after the pose, "
                "and so is on another clock"
            )
        return Transform(place, normalised(rotation))


class TransformTree:
    """Keeps the newest link from each frame to its parent."""

    def __init__(self) -> None:
        self._links: dict[str, Link] = {}

    def __contains__(self, frame: str) -> bool:
        return frame in self._links or any(frame == each.parent for each in self._links.values())

    def receive(self, topic: str, message: Any) -> None:
        links, is_static = self._links, topic == STATIC_TF
        for each in message.transforms:
            parent, child = plain(each.header.frame_id), plain(each.child_frame_id)
            if (old := links.get(child)) is None:
                taken = len(links) < MOST_FRAMES
            else:  # F1TENTH's particle filter claims the lidar for `map`, which is not its mount
                taken = is_static or not old.is_static or parent == old.parent
            if taken:
                links[child] = Link(parent, child, each, is_static)

    def lookup(self, frame: str, within: str, now_ns: int | None = None) -> Transform:
        """Place `frame` in the frame `within`, or raise `InputError` with the link that fails.

        With `now_ns`, which is on the links' clock, all on the way have to be fresh.
        """
        if (way := self._way(frame, within)) is None:
            raise InputError(f"TF has no link {within:.80} -> {frame:.80}")
        inner, outer = (_chained(links, now_ns) for links in way)
        return outer.inverse() @ inner if way[1] else inner

    def carries(self, body: str, frame: str) -> bool:
        """Say whether a frame goes where the body does."""
        way = self._way(frame, body)
        return way is not None and all(link.is_static for link in way[1])

    def nearest_moving(self, frame: str) -> Link | None:
        """Return the first link above a frame that is not static."""
        return next((link for link in self._above(frame) if not link.is_static), None)

    def _above(self, frame: str) -> list[Link]:
        """Return the links from a frame up to its root, and none if they go round in a loop."""
        links: list[Link] = []
        while link := self._links.get(frame):
            if len(links) == MOST_LINKS_UP:
                return []
            links.append(link)
            frame = link.parent
        return links

    def _way(self, frame: str, other: str) -> tuple[list[Link], list[Link]] | None:
        """Return the links from each of two frames up to where they meet, if they do."""
        ours, theirs = self._above(frame), self._above(other)
        if (ours[-1].parent if ours else frame) != (theirs[-1].parent if theirs else other):
            return None
        while ours and theirs and ours[-1] is theirs[-1]:
            del ours[-1], theirs[-1]
        return ours, theirs


def _chained(links: Sequence[Link], now_ns: int | None) -> Transform:
    chained = Transform()
    for link in links:
        chained = link.read(now_ns) @ chained
    return chained
