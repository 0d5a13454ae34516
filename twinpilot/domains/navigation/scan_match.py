"""Holds two scans against each other, given how the sensor is supposed to have moved in between."""

from __future__ import annotations

import cmath
import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.body import Body
from twinpilot.domains.navigation.geometry import bearing_of, rotated
from twinpilot.domains.navigation.scan_watch import Sample, sensor_at
from twinpilot.domains.navigation.settings import FARTHEST_M, ScanSettings
from twinpilot.runtime.types import FloatArray

MOST_TESTED = 360  # beams, of a scan that has more
RANGE_NOISE = 0.01  # metres for each metre
POSE_NOISE_M, POSE_NOISE_RAD = 0.02, 0.012
SURELY_IN_RANGE = 0.85  # of the sensor's range
EDGE_RAD = 0.1  # of its field, where a thing may have just left it
FEWEST_MATCHED = 6
ALIKE_SHARE, ALIKE_M, ALIKE_PER_M = 0.6, 0.04, 0.15
ONE_SIDED = 0.9  # the length of the mean of the bearings, for returns within 45° of one bearing

Geometry = tuple[float, float, float, float]
Shift = tuple[float, float, float]
"""Where one sensor is in the frame of another: ahead, to the left, and turned."""


class ScanMatcher:
    """Each comparison takes the sensor to have been where the samples' poses say."""

    def __init__(self, body: Body, scan: ScanSettings) -> None:
        self._scan = scan
        # What is nearer may be the body itself, which goes wherever the sensor does.
        self._own_m = math.hypot(
            abs(scan.mount[0] - body.centre_m) + body.half_length_m + body.radius_m,
            abs(scan.mount[1]) + body.half_width_m,
        )
        # Nothing may be left to compile in mid-drive.
        blank = Sample([0.0] * 4, [], np.ones(2).tobytes(), [0.0, 1.0, 0.0, 2.0], b"", 0.0)
        self.misfits(blank, blank, self.change_m(blank, blank))
        self.outward_shift(blank, blank)
        self.still_in_sight(blank, blank)
        self.returns(blank)

    def geometry(self, sample: Sample) -> Geometry:
        """Give the first beam's angle and the step, anticlockwise from above, and the limits."""
        first, step, nearest_m, farthest_m = sample.geometry
        spin = -1.0 if self._scan.upside_down else 1.0
        return (
            spin * first,
            spin * step,
            max(nearest_m, self._own_m),
            min(float(farthest_m), FARTHEST_M),
        )

    def returns(self, sample: Sample) -> int:
        return _count_returns(sample.ranges_m, self.geometry(sample))

    def nearest_m(self, sample: Sample) -> float:
        ranges_m = sample.ranges_m
        return float(ranges_m.min(initial=math.inf, where=ranges_m > self.geometry(sample)[2]))

    def change_m(self, then: Sample, now: Sample) -> float:
        """Give the median change of a beam's range, which for a scan at rest is its noise."""
        return _median_change_m(then.ranges_m, now.ranges_m, self.geometry(now))

    def misfits(self, then: Sample, now: Sample, play_m: float) -> int:
        """Count the returns of either scan that lie where the other saw through."""
        forth = _count_seen_through(*self._pair(then, now), play_m)
        return forth + _count_seen_through(*self._pair(now, then), play_m)

    def outward_shift(self, then: Sample, now: Sample) -> tuple[float, bool]:
        """Give the median by which surfaces have receded, and whether all round they did alike."""
        return _outward_shift(*self._pair(now, then))

    def still_in_sight(self, then: Sample, now: Sample) -> FloatArray:
        """Give the points on the earlier scan's surfaces that the later one is bound to see."""
        return _surfaces_in_sight(*self._pair(then, now))

    def _pair(
        self, own: Sample, other: Sample
    ) -> tuple[FloatArray, Geometry, FloatArray, Geometry, Shift]:
        place, heading = sensor_at(own.pose, self._scan)
        origin, axis = sensor_at(other.pose, self._scan)
        offset = (place - origin) / axis
        shift = offset.real, offset.imag, cmath.phase(heading / axis)
        return own.ranges_m, self.geometry(own), other.ranges_m, self.geometry(other), shift


@inlined
def _is_return(range_m: float, geometry: Geometry) -> bool:
    return geometry[2] < range_m < geometry[3]


@inlined
def _stride(ranges_m: FloatArray) -> int:
    return (len(ranges_m) - 1) // MOST_TESTED + 1


@inlined
def _end_of(
    beam: int, ranges_m: FloatArray, geometry: Geometry, shift: Shift
) -> tuple[float, float]:
    """Give a beam's end in the other sensor's frame."""
    angle = shift[2] + geometry[0] + beam * geometry[1]
    x, y = rotated(ranges_m[beam], 0.0, math.cos(angle), math.sin(angle))
    return shift[0] + x, shift[1] + y


@inlined
def _beam_at(x: float, y: float, geometry: Geometry) -> float:
    """Give a point's bearing, counted in beams from the first."""
    around = math.copysign(1.0, geometry[1]) * (bearing_of(x, y) - geometry[0])
    return around % math.tau / abs(geometry[1])


@inlined
def _all_reach(ranges_m: FloatArray, beyond_m: float) -> bool:
    for range_m in ranges_m:  # noqa: SIM110, since numba has no generator expressions
        if not range_m > beyond_m:
            return False
    return True


@compiled
def _count_returns(ranges_m: FloatArray, geometry: Geometry) -> int:
    count = 0
    for range_m in ranges_m:
        count += _is_return(range_m, geometry)
    return count


@compiled
def _median_change_m(then_m: FloatArray, now_m: FloatArray, geometry: Geometry) -> float:
    changes_m, count = np.empty(MOST_TESTED), 0
    for beam in range(0, len(now_m) if len(then_m) == len(now_m) else 0, _stride(now_m)):
        if _is_return(then_m[beam], geometry) and _is_return(now_m[beam], geometry):
            changes_m[count] = abs(now_m[beam] - then_m[beam])
            count += 1
    return float(np.median(changes_m[:count])) if count else math.inf


@compiled
def _count_seen_through(
    own_m: FloatArray,
    own: Geometry,
    other_m: FloatArray,
    other: Geometry,
    shift: Shift,
    play_m: float,
) -> int:
    count = 0
    for beam in range(0, len(own_m), _stride(own_m)):
        if _is_return(own_m[beam], own):
            x, y = _end_of(beam, own_m, own, shift)
            at, beyond_m = _beam_at(x, y, other), math.hypot(x, y) * (1 + RANGE_NOISE) + play_m
            spread = (POSE_NOISE_RAD + POSE_NOISE_M / beyond_m) / abs(other[1])
            first, last = math.floor(at - spread), math.ceil(at + spread)
            if first >= 0 and last < len(other_m) and beyond_m < other[3]:
                count += _all_reach(other_m[first : last + 1], beyond_m)
    return count


@compiled
def _outward_shift(
    own_m: FloatArray, own: Geometry, other_m: FloatArray, other: Geometry, shift: Shift
) -> tuple[float, bool]:
    shifts_m, count, sum_x, sum_y = np.empty(MOST_TESTED), 0, 0.0, 0.0
    for beam in range(0, len(own_m), _stride(own_m)):
        if _is_return(own_m[beam], own):
            x, y = _end_of(beam, own_m, own, shift)
            nearest, range_m = int(_beam_at(x, y, other) + 0.5), math.sqrt(x * x + y * y)
            if nearest < len(other_m) and _is_return(other_m[nearest], other):
                shifts_m[count] = range_m - other_m[nearest]
                count, sum_x, sum_y = count + 1, sum_x + x / range_m, sum_y + y / range_m
    if count < FEWEST_MATCHED:
        return 0.0, False
    median_m, alike = float(np.median(shifts_m[:count])), 0
    for shift_m in shifts_m[:count]:
        alike += abs(shift_m - median_m) < ALIKE_M + ALIKE_PER_M * median_m
    return median_m, alike > ALIKE_SHARE * count and math.hypot(sum_x, sum_y) < ONE_SIDED * count


@compiled
def _surfaces_in_sight(
    own_m: FloatArray, own: Geometry, other_m: FloatArray, other: Geometry, shift: Shift
) -> FloatArray:
    """A surface is three returns side by side, since anything narrower may fall between beams."""
    points, count, side_by_side = np.empty((len(own_m), 2)), 0, 0
    ring = abs(other[1]) * (len(other_m) + 0.5) >= math.tau
    edge = 0.0 if ring else EDGE_RAD / abs(other[1])
    for beam in range(len(own_m)):
        side_by_side = side_by_side + 1 if _is_return(own_m[beam], own) else 0
        if side_by_side >= 3:
            x, y = _end_of(beam - 1, own_m, own, shift)
            in_range = 1.5 * other[2] < math.hypot(x, y) < SURELY_IN_RANGE * other[3]
            if in_range and edge <= _beam_at(x, y, other) < len(other_m) - edge:
                points[count, 0], points[count, 1] = x, y
                count += 1
    return points[:count]
