"""Tells a scan that repeats exactly, or is garbage, from one that has good reason to look so.

A scan without noise repeats at rest, in an empty world and along a corridor. So a repeat is in
doubt only if the body has moved in a way that the scan's own returns would have shown. A scan that
is frozen but still noisy never repeats, and is left to `scene_monitor`.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.perception.depth_to_scan import IN_VIEW, whole_from_m
from twinpilot.domains.navigation.perception.scanners import SCAN_ORIGIN
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VELOCITY, VERTICAL
from twinpilot.domains.navigation.settings import FARTHEST_M, ScanSettings
from twinpilot.runtime.types import FloatArray, Readings

SHOWS_M, SHOWS_RAD = 0.02, 0.02  # less motion than this may be the pose's own noise
JAGGED_M, SMOOTH_SHARE, PAIRS_SAMPLED = 0.3, 0.25, 48
ASTRAY_SHARE = 1 / 3  # of garbage, about 0.6 lies where the last scan had no surface
SHIFTED_M, SHIFTED_SHARE = 0.05, 0.1  # of a scan's returns, by which it shows that the body moved
NOISIEST_M = 0.1  # the most that is added to a shift for noise, which a sparse ring overstates


class Sample(NamedTuple):
    """Holds a copy of one state's readings that is quick to compare, even with NaN in it."""

    pose: list[float]
    velocity: list[float]
    scan: bytes
    geometry: list[float]
    vertical: bytes
    stamp_s: float
    origin: Sequence[float] = ()  # of the scan on the body, if that is not the declared one
    whole_m: FloatArray | None = None  # from where a camera has all the slice in view, by beam

    @classmethod
    def of(cls, readings: Readings, stamp_s: float) -> Sample:
        return cls(
            readings[POSE].tolist(),
            readings[VELOCITY].tolist(),
            np.asarray(readings[SCAN], np.float64).tobytes(),
            readings[GEOMETRY].tolist(),
            np.asarray(readings[VERTICAL], np.float64).tobytes(),
            stamp_s,
            readings[SCAN_ORIGIN].tolist() if SCAN_ORIGIN in readings else (),
            whole_from_m(readings) if IN_VIEW in readings else None,
        )

    @property
    def ranges_m(self) -> FloatArray:
        return np.frombuffer(self.scan)


def mount_in(sample: Sample, scan: ScanSettings) -> tuple[float, float, float]:
    """Return the x, y and yaw on the body from which a sample's scan was taken."""
    return (sample.origin[0], sample.origin[1], scan.mount[2]) if sample.origin else scan.mount


def sensor_at(sample: Sample, scan: ScanSettings) -> tuple[complex, complex]:
    """Return the sensor's place and its heading of length 1, as complex numbers."""
    x_m, y_m, _, yaw = sample.pose
    ahead_m, left_m, turned = mount_in(sample, scan)
    place = complex(x_m, y_m) + cmath.rect(1, yaw) * complex(ahead_m, left_m)
    return place, cmath.rect(1, yaw + turned)


class ScanMonitor:
    """Finds a scan that repeats while the body moves.

    `first` is the sample in which the scan that was last believed was new.
    """

    def __init__(self, scan: ScanSettings) -> None:
        self._scan, self._stuck = scan, False
        self.first: Sample | None = None

    def is_stuck(self, now: Sample, *, moving: bool) -> bool:
        """Say whether the scan is stuck. Once it is, it stays so at rest, until it changes."""
        first = self.first
        if first is None or now.scan != first.scan or not _has_moved(first.pose, now.pose):
            self._stuck = False
        elif moving and not self._stuck:
            self._stuck = self._astray(now, first, SHOWS_M) > 0
        return self._stuck

    def disagree(self, now: Sample, then: Sample) -> bool:
        return self._astray(now, then, JAGGED_M) > ASTRAY_SHARE

    def believe(self, now: Sample) -> None:
        if self.first is None or now.scan != self.first.scan:
            self.first = now

    def _astray(self, now: Sample, then: Sample, play_m: float) -> float:
        """Return the share of the returns of `now` that are off the surfaces in `then`."""
        place, heading = sensor_at(now, self._scan)
        old_place, old_heading = sensor_at(then, self._scan)
        first, step, nearest_m, farthest_m = self._geometry(now)
        beams = np.flatnonzero((nearest_m < now.ranges_m) & (now.ranges_m < farthest_m))
        rays = now.ranges_m[beams] * np.exp(1j * (first + step * beams))
        ends = (place + heading * rays - old_place) / old_heading

        first, step, _, farthest_m = self._geometry(then)
        around = (math.copysign(1, step) * (np.angle(ends) - first)) % math.tau
        # A zero is unknown. So is all past the last beam, and no comparison with NaN holds.
        old_m = np.append(np.where(then.ranges_m == 0, np.nan, then.ranges_m), np.nan)
        before = np.minimum(around / abs(step), len(old_m) - 2).astype(np.intp)
        sides_m = np.minimum([old_m[before], old_m[before + 1]], farthest_m)
        ranges_m = np.minimum(np.abs(ends), farthest_m)
        off = (ranges_m < sides_m.min(axis=0) - play_m) | (ranges_m > sides_m.max(axis=0) + play_m)
        return float(off.sum() / max(len(off), 1))

    def _geometry(self, sample: Sample) -> tuple[float, float, float, float]:
        first, step, nearest_m, farthest_m = sample.geometry
        spin = -1 if self._scan.upside_down else 1
        return spin * first, spin * step, nearest_m, min(farthest_m, FARTHEST_M)


def is_jagged(sample: Sample) -> bool:
    """Say whether few beams are near their neighbours. A sound scan is told in a dozen pairs."""
    ranges_m = memoryview(sample.scan).cast("d")
    beams = range(1, len(ranges_m), max(len(ranges_m) // PAIRS_SAMPLED, 1))
    allowed = SMOOTH_SHARE * len(beams)
    for beam in beams:
        allowed -= not abs(ranges_m[beam] - ranges_m[beam - 1]) > JAGGED_M
        if allowed <= 0:
            return False
    return True


def has_returns(sample: Sample) -> bool:
    return not np.isnan(_returns_m(sample)).all()


def filled(then: Sample, now: Sample) -> Sample:
    """Fill the beams that had no return from `now`, so that what comes into range counts too."""
    if len(then.scan) != len(now.scan):
        return now
    ranges_m = np.where(np.isnan(_returns_m(then)), now.ranges_m, then.ranges_m)
    return then._replace(scan=ranges_m.tobytes())


def shows_rest(then: Sample, now: Sample) -> bool:
    """Say whether the scan is alive, and its returns are where they were.

    Along a corridor only the few beams on a post may shift, but unlike noise they do so together.
    """
    if then.scan == now.scan or len(then.scan) != len(now.scan):
        return False
    shifts_m = _returns_m(now) - _returns_m(then)
    shifts_m = shifts_m[~np.isnan(shifts_m)]
    # Neighbours move alike, so they differ by their noise. Twice that is rarely exceeded.
    noise_m = 2 * float(np.median(np.abs(np.diff(shifts_m)))) if len(shifts_m) > 1 else 0.0
    ways = np.sign(shifts_m) * (np.abs(shifts_m) > SHIFTED_M + min(noise_m, NOISIEST_M))
    together = np.abs(ways[:-2] + ways[1:-1] + ways[2:]) == 3
    return bool(np.count_nonzero(ways) < SHIFTED_SHARE * len(ways) and not together.any())


def _returns_m(sample: Sample) -> FloatArray:
    """Return the ranges, with NaN for no return and for zero, which is unknown."""
    ranges_m = sample.ranges_m
    return np.where(np.isfinite(ranges_m) & (ranges_m != 0), ranges_m, np.nan)


def _has_moved(then: Sequence[float], now: Sequence[float]) -> bool:
    turned = math.remainder(now[3] - then[3], math.tau)
    return math.dist(then[:2], now[:2]) > SHOWS_M or abs(turned) > SHOWS_RAD
