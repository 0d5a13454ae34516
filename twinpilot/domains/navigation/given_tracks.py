"""Tracks from the user's own perception, as the readings `tracks` and `tracks_notice`.

A bad track is never a fault, since the scan and the other tracks still hold. It is left out, and
the operator is told why. The words travel in the state, as lines of UTF-8, so that they reach the
gate from any source and a record replays them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.domains.navigation.settings import FARTHEST_M
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Readings

TRACKS, TRACKS_NOTICE = "tracks", "tracks_notice"
PLACE, VELOCITY, RADIUS, AGE, COLUMNS = slice(0, 2), slice(2, 4), 4, 5, 6
MOST_TRACKS, LONGEST_NOTICE_BYTES = 2048, 1024
FASTEST_MPS = 10.0
PERSON_M, LARGEST_M = 0.3, 10.0
OLDEST_S = 1.5
MOST_AHEAD_S = 0.5  # a tracker may be ahead of the odometry, but this much is another clock

_FORM = "in the observation, tracks should be rows of x, y, vx, vy, and perhaps radius and age"


def track_rows(given: Any) -> FloatArray:
    """Read an observation's tracks as rows of all six columns. Those that it lacks are NaN."""
    try:
        rows = np.array([] if given is None else given, np.float64)
    except (OverflowError, TypeError, ValueError):
        raise InputError(f"{_FORM}: all numbers, and as many in each row") from None
    if rows.shape[:1] == (0,):
        return np.empty((0, COLUMNS))
    if rows.ndim != 2 or not RADIUS <= rows.shape[1] <= COLUMNS:
        raise InputError(f"{_FORM}, and not of the shape {rows.shape}")
    return np.hstack([rows, np.full((len(rows), COLUMNS - rows.shape[1]), math.nan)])


def track_readings(rows: FloatArray, pose: FloatArray) -> Readings:
    """Return the rows that can be used from `pose`, with a notice of what is wrong with others."""
    placed = (np.abs(rows[:, PLACE]) <= FARTHEST_M).all(axis=1)
    stale, early = rows[:, AGE] > OLDEST_S, rows[:, AGE] < -MOST_AHEAD_S
    kept = rows[placed & ~stale & ~early]
    with np.errstate(over="ignore"):
        speeds_mps = np.hypot(*kept[:, VELOCITY].T)
    found = {
        "tracks whose x or y is NaN, infinite or out of range are left out": not placed.all(),
        f"tracks that are over {OLDEST_S:g} s old are left out; an age is in seconds": stale.any(),
        "tracks whose age puts them in the future are left out; check their clock": early.any(),
        f"there are over {MOST_TRACKS} tracks, so the farthest are left out": (
            len(kept) > MOST_TRACKS
        ),
        f"a track's speed is over {FASTEST_MPS:g} m/s, so its velocity is taken as unknown": (
            (speeds_mps > FASTEST_MPS).any()
        ),
        f"a track's radius is negative or over {LARGEST_M:g} m, so it is taken as {PERSON_M:g} m": (
            ((kept[:, RADIUS] < 0) | (kept[:, RADIUS] > LARGEST_M)).any()
        ),
    }
    notices = [text for text, applies in found.items() if applies]
    return {TRACKS: _nearest(kept, pose), **notice_reading(*notices)}


def _nearest(rows: FloatArray, pose: FloatArray) -> FloatArray:
    if len(rows) > MOST_TRACKS:
        with np.errstate(over="ignore"):
            ranges_m = np.hypot(*(rows[:, PLACE] - pose[:2]).T)
        rows = rows[np.sort(np.argpartition(ranges_m, MOST_TRACKS)[:MOST_TRACKS])]
    return np.ascontiguousarray(rows)  # another layout would be compiled for in mid-drive


def notice_reading(*notices: str) -> Readings:
    """Return the reading that carries these notices to the gate, or none if there are none."""
    text = "\n".join(notices).encode(errors="replace")[:LONGEST_NOTICE_BYTES]
    return {TRACKS_NOTICE: np.array(bytearray(text), np.uint8)} if notices else {}


def track_notices(readings: Readings) -> list[str]:
    if TRACKS_NOTICE not in readings:
        return []
    return readings[TRACKS_NOTICE].tobytes().decode(errors="replace").splitlines()
