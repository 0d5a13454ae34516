"""A body's latest poses, which say where it was at another sensor's stamp."""

from __future__ import annotations

from collections import deque
from itertools import pairwise

import numpy as np

from twinpilot.runtime.types import FloatArray
from twinpilot.vehicles.frames import wrapped


class PoseTrack:
    """Keeps `poses`, each a stamp with an x, y, z and yaw, the oldest first."""

    def __init__(self) -> None:
        self.poses: deque[tuple[int, FloatArray]] = deque()

    def extend(self, stamp_ns: int, pose: FloatArray, kept_ns: int) -> None:
        """Add a pose, and drop any that are not needed to cover the last `kept_ns`."""
        poses = self.poses
        while poses and poses[-1][0] >= stamp_ns:
            poses.pop()
        poses.append((stamp_ns, pose))
        while len(poses) > 1 and poses[1][0] <= stamp_ns - kept_ns:
            poses.popleft()

    def covers(self, stamp_ns: int) -> bool:
        return self.poses[0][0] <= stamp_ns <= self.poses[-1][0]

    def at(self, stamp_ns: int) -> FloatArray:
        for (from_ns, start), (to_ns, end) in pairwise(self.poses):
            if stamp_ns < to_ns:
                change = end - start
                change[3] = wrapped(change[3])
                return start + change * (stamp_ns - from_ns) / (to_ns - from_ns)
        return self.poses[-1][1]

    def during(self, end_ns: int, lasts_ns: int, count: int) -> FloatArray:
        """Return `count` poses, evenly spread over the time that ends at `end_ns`."""
        ago_ns = [end_ns - stamp_ns for stamp_ns, _ in reversed(self.poses)]
        track = np.array([pose for _, pose in reversed(self.poses)])
        track[:, 3] = np.unwrap(track[:, 3])
        wanted_ns = np.linspace(lasts_ns, 0, count)
        return np.column_stack([np.interp(wanted_ns, ago_ns, column) for column in track.T])
