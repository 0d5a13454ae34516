"""Carries a scan from where it was taken to where the body is now, in a world that stands still."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.scan_watch import sensor_at
from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN
from twinpilot.domains.navigation.settings import FARTHEST_M, ScanSettings
from twinpilot.runtime.types import FloatArray, Readings


def carried(seen: Readings, then: FloatArray, now: FloatArray, scan: ScanSettings) -> FloatArray:
    """The ranges that `seen`, taken at the pose `then`, implies for the same beams at `now`.

    What has only come into view since then is unknown.
    """
    first, step, nearest_m, farthest_m = seen[GEOMETRY].tolist()
    ranges = seen[SCAN]
    usable = np.isfinite([*then, *now, first, step, nearest_m]).all() and farthest_m > 0
    if not usable or abs(step) < 1e-6:
        return ranges  # the gate refuses a pose or angles that make no sense
    if scan.upside_down:
        first, step = -first, -step
    old_place, old_heading = sensor_at(then.tolist(), scan)
    place, heading = sensor_at(now.tolist(), scan)
    rays = np.exp(1j * (first + step * np.arange(len(ranges))))
    known = ~np.isnan(ranges) & (ranges != 0)
    reached_m = ranges[known].clip(nearest_m, min(farthest_m, FARTHEST_M))
    ends = (old_place + old_heading * rays[known] * reached_m - place) / heading
    too_close, clear = ranges[known] < nearest_m, ranges[known] >= farthest_m
    lengths_m = np.select([too_close, clear], [-np.inf, np.inf], np.abs(ends))

    moved = np.full(len(ranges) + 1, np.nan)  # the last is for what has left the field of view
    np.fmin.at(moved, _beams(ends, first, step, len(ranges)), lengths_m)
    moved[-1] = np.nan
    # As a wall comes nearer its points spread out, and some beams fall between two of them.
    looked = np.append(known, False)[_beams(rays * heading / old_heading, first, step, len(ranges))]
    beside = np.fmin(np.roll(moved, 1), np.roll(moved, -1))[:-1]
    return np.where(np.isnan(moved[:-1]) & looked, beside, moved[:-1])


def _beams(ends: NDArray[np.complex128], first: float, step: float, count: int) -> NDArray[np.intp]:
    """The beam that points at each end, or `count` if none does."""
    around = (math.copysign(1, step) * (np.angle(ends) - first) + abs(step) / 2) % math.tau
    return np.minimum(around / abs(step), count).astype(np.intp)
