"""The topic `tracks`: a `PointCloud2` from the user's own tracker, with a point for each mover.

Whatever is wrong with it, the state is still good, and has a notice in place of the tracks.
"""

from __future__ import annotations

import cmath
import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from twinpilot.domains.navigation.given_tracks import (
    AGE,
    COLUMNS,
    MOST_AHEAD_S,
    OLDEST_S,
    PLACE,
    VELOCITY,
    notice_reading,
    track_readings,
)
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Readings, nanoseconds
from twinpilot.vehicles.topics.messages import WORLD_FRAME, cloud_rows, stamp_ns_of
from twinpilot.vehicles.topics.site import SiteFrame
from twinpilot.vehicles.topics.transforms import plain

FIELDS, OPTIONAL_FIELD = ("x", "y", "vx", "vy"), "radius"
MOST_POINTS = 20_000

Frame = tuple[complex, complex]
"""A frame's origin and x axis, in the frame of the states."""


class _Cloud(NamedTuple):
    """Holds a message's rows in its own frame. `stamp_ns` is on the poses' clock."""

    stamp_ns: int
    frame: str
    rows: FloatArray


class TrackTopic:
    """Keeps the last message, and gives its tracks to each state with their age at that time.

    They are in the poses' frame, in the site's, or in the body's as it was at their stamp. In all,
    a velocity is over the ground.
    """

    def __init__(self, body_frame: str) -> None:
        self._world, self._body, self._child = WORLD_FRAME, plain(body_frame), ""
        self._poses: deque[tuple[int, float, float, float]] = deque()  # stamp, x, y and yaw
        self._offset_ns: int | None = None  # of the poses' clock from the messages' own
        self._cloud: _Cloud | None = None
        self._unreadable = ""
        self._site: SiteFrame | None = None

    def note_frames(self, world: str, child: str, site: SiteFrame) -> None:
        """Take the frames that a pose names. An odometry's `child` is a name for the body too."""
        self._world, self._child, self._site = world, child, site

    def note_clock(self, message: Any, stamp_ns: int) -> None:
        """Tie the clocks by a range sensor's message, since an autopilot's is not ROS's."""
        own_ns = stamp_ns_of(message)
        self._offset_ns = stamp_ns - own_ns if own_ns else None

    def note_pose(self, stamp_ns: int, pose: list[float]) -> None:
        poses = self._poses
        while poses and poses[-1][0] >= stamp_ns:
            poses.pop()
        poses.append((stamp_ns, pose[0], pose[1], pose[3]))
        while len(poses) > 1 and poses[1][0] < stamp_ns - nanoseconds(OLDEST_S):
            poses.popleft()

    def receive(self, message: Any, stamp_ns: int) -> None:
        """Take a message. `stamp_ns` stands in for its own while the clocks are not tied."""
        if self._offset_ns is not None:
            stamp_ns = stamp_ns_of(message) + self._offset_ns
        try:
            frame = plain(message.header.frame_id)
            self._cloud, self._unreadable = _Cloud(stamp_ns, frame, _rows_of(message)), ""
        except InputError as error:
            self._cloud, self._unreadable = None, str(error)

    def readings(self, stamp_ns: int, pose: FloatArray, odometry: Frame) -> Readings:
        """Return a state's tracks. `odometry` is where the robot's own frame lies among states."""
        try:
            return track_readings(self._rows_at(stamp_ns, odometry), pose)
        except InputError as error:
            return notice_reading(f"the vehicle does without the topic of tracks: {error}")

    def _rows_at(self, stamp_ns: int, odometry: Frame) -> FloatArray:
        if self._unreadable:
            raise InputError(self._unreadable)
        if (cloud := self._cloud) is None:
            if self._poses and stamp_ns - self._poses[0][0] > nanoseconds(OLDEST_S):
                raise InputError("no message has come; check vehicle.topics.tracks")
            return np.empty((0, COLUMNS))
        age_s = (stamp_ns - cloud.stamp_ns) * 1e-9
        if age_s > OLDEST_S:
            raise InputError(
                f"its last message is stamped {age_s:.2f} s before the pose, and may be up to "
                f"{OLDEST_S:g} s; the tracker is silent, slow or on another clock"
            )
        if age_s < -MOST_AHEAD_S:
            raise InputError(
                f"its last message is stamped {-age_s:.2f} s after the pose; use one clock for both"
            )
        rows = cloud.rows.copy()
        if len(rows):
            _move_out_of(self._frame_of(cloud, odometry), rows)
            rows[:, AGE] = max(age_s, 0.0)
        return rows

    def _frame_of(self, cloud: _Cloud, odometry: Frame) -> Frame:
        if cloud.frame == self._world:
            return odometry
        if self._site is not None and self._site.is_site(cloud.frame):
            return self._site.among_states(cloud.frame).planar
        if cloud.frame not in (self._body, self._child or self._body):
            raise InputError(
                f"it is in the frame {cloud.frame!r:.80}, and should be in the pose's, "
                f"{self._world!r:.80}, or the body's, {self._child or self._body!r:.80}"
            )
        if not self._poses:
            raise InputError("there is no pose to place it by")
        # Counted from the cloud's stamp, since a float cannot hold a date to the nanosecond.
        since_ns, *pose = np.array([(at - cloud.stamp_ns, *rest) for at, *rest in self._poses]).T
        x_m, y_m, yaw = (np.interp(0, since_ns, each) for each in (*pose[:2], np.unwrap(pose[2])))
        return complex(x_m, y_m), cmath.rect(1, yaw)


def _rows_of(cloud: Any) -> FloatArray:
    if not stamp_ns_of(cloud):
        raise InputError("its stamp is 0; stamp it with the time at which the tracks were seen")
    count = cloud.width * cloud.height
    if count > MOST_POINTS:
        raise InputError(f"it has {count:,} points, and may have {MOST_POINTS:,}")
    rows = np.full((count, COLUMNS), math.nan)
    if count:  # with nobody in sight, a tracker may not list its fields
        sized = any(field.name == OPTIONAL_FIELD for field in cloud.fields)
        names = (*FIELDS, OPTIONAL_FIELD) if sized else FIELDS
        rows[:, : len(names)] = cloud_rows(cloud, names)
    return rows


def _move_out_of(frame: Frame, rows: FloatArray) -> None:
    origin, axis = frame
    turn = np.array([[axis.real, axis.imag], [-axis.imag, axis.real]])
    with np.errstate(over="ignore", invalid="ignore"):  # such rows are left out afterwards
        rows[:, PLACE] = rows[:, PLACE] @ turn + (origin.real, origin.imag)
        rows[:, VELOCITY] = rows[:, VELOCITY] @ turn
