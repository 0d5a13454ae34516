"""Tells a scan that is stuck, or garbage, from one that has good reason to look so.

A scan without noise repeats at rest, in an empty world and along a corridor. So a repeat is in
doubt only if the body has moved in a way that the scan's own returns would have shown.
"""

from __future__ import annotations

import cmath
import math

import numpy as np

from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN
from twinpilot.domains.navigation.settings import FARTHEST_M, ScanSettings
from twinpilot.runtime.types import FloatArray, Readings

SHOWS_M, SHOWS_RAD = 0.02, 0.02  # less motion than this may be the pose's own noise
JAGGED_M, JAGGED_SHARE, PAIRS_SAMPLED = 0.3, 0.75, 48
ASTRAY_SHARE = 1 / 3  # of garbage, about 0.6 lies where the last scan had no surface


def sensor_at(pose: FloatArray, scan: ScanSettings) -> tuple[complex, complex]:
    """Its place and its heading, as complex numbers. A heading is of length 1."""
    x_m, y_m, _, yaw = pose.tolist()
    ahead_m, left_m, turned = scan.mount
    place = complex(x_m, y_m) + cmath.rect(1, yaw) * complex(ahead_m, left_m)
    return place, cmath.rect(1, yaw + turned)


class ScanWatch:
    """`first` has the scan that was last believed, with the pose at which it first came."""

    def __init__(self, scan: ScanSettings) -> None:
        self._scan, self._stuck = scan, False
        self.first: Readings = {}

    def is_stuck(self, readings: Readings, *, moving: bool) -> bool:
        """Once it is, it stays so at rest, until the scan changes."""
        if not (self._repeats(readings) and _has_moved(self.first[POSE], readings[POSE])):
            self._stuck = False
        elif moving and not self._stuck:
            self._stuck = self._astray(readings, self.first, SHOWS_M) > 0
        return self._stuck

    def disagree(self, now: Readings, then: Readings) -> bool:
        return self._astray(now, then, JAGGED_M) > ASTRAY_SHARE

    def believe(self, readings: Readings) -> None:
        if not self._repeats(readings):
            self.first = readings

    def _repeats(self, readings: Readings) -> bool:
        return bool(self.first) and readings[SCAN].tobytes() == self.first[SCAN].tobytes()

    def _astray(self, now: Readings, then: Readings, play_m: float) -> float:
        """The share of the returns of `now` that are off the surfaces which `then` showed."""
        place, heading = sensor_at(now[POSE], self._scan)
        old_place, old_heading = sensor_at(then[POSE], self._scan)
        first, step, nearest_m, farthest_m = self._geometry(now)
        beams = np.flatnonzero((nearest_m < now[SCAN]) & (now[SCAN] < farthest_m))
        rays = now[SCAN][beams] * np.exp(1j * (first + step * beams))
        ends = (place + heading * rays - old_place) / old_heading

        first, step, _, farthest_m = self._geometry(then)
        around = (math.copysign(1, step) * (np.angle(ends) - first)) % math.tau
        # A zero is unknown. So is all past the last beam, and no comparison with NaN holds.
        old_m = np.append(np.where(then[SCAN] == 0, np.nan, then[SCAN]), np.nan)
        before = np.minimum(around / abs(step), len(old_m) - 2).astype(np.intp)
        sides_m = np.minimum([old_m[before], old_m[before + 1]], farthest_m)
        ranges_m = np.minimum(np.abs(ends), farthest_m)
        off = (ranges_m < sides_m.min(axis=0) - play_m) | (ranges_m > sides_m.max(axis=0) + play_m)
        return float(off.sum() / max(len(off), 1))

    def _geometry(self, readings: Readings) -> tuple[float, float, float, float]:
        first, step, nearest_m, farthest_m = readings[GEOMETRY].tolist()
        spin = -1 if self._scan.upside_down else 1
        return spin * first, spin * step, nearest_m, min(farthest_m, FARTHEST_M)


def _has_moved(then: FloatArray, now: FloatArray) -> bool:
    turned = math.remainder(now[3] - then[3], math.tau)
    return math.dist(then[:2], now[:2]) > SHOWS_M or abs(turned) > SHOWS_RAD


def is_jagged(ranges_m: FloatArray) -> bool:
    stride = max(len(ranges_m) // PAIRS_SAMPLED, 1)
    pairs = list(zip(ranges_m[:-1:stride].tolist(), ranges_m[1::stride].tolist(), strict=True))
    return sum(abs(one - other) > JAGGED_M for one, other in pairs) > JAGGED_SHARE * len(pairs)
