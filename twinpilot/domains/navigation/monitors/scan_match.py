"""Compares two scans, given how the sensor is supposed to have moved between them.

People can fake much of what a failed sensor shows: they vanish, recede and keep pace. What they
cannot fake is a wall, or a change in more surface at once than a group of them has.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body
from twinpilot.domains.navigation.model.geometry import bearing_of, rotated
from twinpilot.domains.navigation.monitors.scan_monitor import Sample, mount_in, sensor_at
from twinpilot.domains.navigation.perception.beams import Mask, is_ring
from twinpilot.domains.navigation.settings import FARTHEST_M, ScanSettings
from twinpilot.runtime.types import FloatArray

MOST_TESTED = 360  # beams, of a scan that has more
RANGE_NOISE = 0.01  # metres for each metre
POSE_NOISE_M, POSE_NOISE_RAD = 0.02, 0.012
SURELY_IN_RANGE = 0.85  # of the sensor's range
EDGE_RAD = 0.1  # of its field, where a thing may have just left it
FEWEST_MATCHED = 6
ALIKE_SHARE, ALIKE_M, ALIKE_PER_M = 0.6, 0.04, 0.15
UNLIKE_SHARE = 0.2  # of the beams, that may differ in a scan which comes a second time
ONE_SIDED = 0.9  # the length of the mean of the bearings, for returns within 45° of one bearing
GROUP_M = 2.2  # more surface than four people show
WIDEST_BEAM_M = 0.25  # that one return counts for, however far apart the beams are
STRIDE_M = 0.3  # how far a person may go between two scans
# A wall is straight for a metre, which neither a row of people nor a small vehicle is.
WALL_M, WALL_PLAY_M, FEWEST_ON_A_WALL = 1.0, 0.06, 6
STEEPEST = 3.0  # the most that its range changes, for each metre across the beams

Points = NDArray[np.complex128]
"""Places in the odometry's frame, as complex numbers."""
Geometry = tuple[float, float, float, float]
Shift = tuple[float, float, float]
"""Where one sensor is in the frame of another: ahead, to the left, and turned."""


class ScanMatcher:
    """Compares samples' scans, taking the sensor to have been where their poses say."""

    def __init__(self, body: Body, scan: ScanSettings) -> None:
        self._body, self._scan = body, scan
        # Nothing may be left to compile in mid-drive.
        blank = Sample([0.0] * 4, [], np.ones(2).tobytes(), [0.0, 1.0, 0.0, 2.0], b"", 0.0)
        self.misfits(blank, blank, self.change_m(blank, blank))
        self.outward_shift(blank, blank)
        self.returns(self.walls(blank))
        self.width_m(self.agreeing([blank], blank, self.gone_m(blank, blank)))
        self.misfits_if(blank, blank, np.zeros((1, 2, 4)), 0.0, 1)
        self.is_alike(blank, blank, 0.0)
        self.have_moved(blank, blank, 0.0)

    def geometry(self, sample: Sample) -> Geometry:
        """Give the first beam's angle and the step, anticlockwise from above, and the limits."""
        first, step, nearest_m, farthest_m = sample.geometry
        spin = -1.0 if self._scan.upside_down else 1.0
        return (
            spin * first,
            spin * step,
            max(nearest_m, self._own_m(sample)),
            min(float(farthest_m), FARTHEST_M),
        )

    def returns(self, sample: Sample) -> int:
        return _count_returns(sample.ranges_m, self.geometry(sample))

    def surfaces(self, sample: Sample) -> Points:
        """Give the returns that have one on each side, since anything narrower may come and go."""
        first, step, nearest_m, farthest_m = self.geometry(sample)
        met = (nearest_m < sample.ranges_m) & (sample.ranges_m < farthest_m)
        beams = 1 + np.flatnonzero(met[:-2] & met[1:-1] & met[2:])
        place, heading = sensor_at(sample, self._scan)
        rays = sample.ranges_m[beams] * np.exp(1j * (first + step * beams))
        return np.asarray(place + heading * rays, np.complex128)

    def walls(self, sample: Sample) -> Sample:
        """Give the sample with every beam unknown that does not end on a wall."""
        return sample._replace(scan=_walls(sample.ranges_m, self.geometry(sample)).tobytes())

    def sightings(self, points: Points, now: Sample) -> tuple[Mask, Mask]:
        """Give which points the scan is bound to see, and toward which it has met anything."""
        first, step, nearest_m, farthest_m = self.geometry(now)
        place, heading = sensor_at(now, self._scan)
        seen, count = (points - place) / heading, len(now.ranges_m)
        at = math.copysign(1, step) * (np.angle(seen) - first) % math.tau / abs(step)
        edge = 0.0 if is_ring(step, count) else EDGE_RAD / abs(step)
        in_range = (1.5 * nearest_m < abs(seen)) & (abs(seen) < SURELY_IN_RANGE * farthest_m)
        in_field = (edge <= at) & (at < count - edge)
        sides = (at.astype(np.intp) + np.array([[0], [1]])) % count
        if now.whole_m is not None:
            in_range &= now.whole_m[sides].max(axis=0) < abs(seen)
        sides_m = now.ranges_m[sides]
        met = ((now.geometry[2] < sides_m) & (sides_m < farthest_m)).any(axis=0)
        return in_field & in_range, in_field & met

    def change_m(self, then: Sample, now: Sample) -> float:
        """Give the median change of a beam's range, which for a scan at rest is its noise."""
        return _median_change_m(then.ranges_m, now.ranges_m, self.geometry(now))

    def is_alike(self, then: Sample, now: Sample, play_m: float) -> bool:
        """Say whether nearly every beam reads the same in both scans."""
        return _is_alike(then.ranges_m, now.ranges_m, self.geometry(now), play_m)

    def misfits(self, then: Sample, now: Sample, play_m: float, most: int = 2 * MOST_TESTED) -> int:
        """Count the returns of either scan that lie where the other saw through, up to `most`."""
        return _count_misfits(*self._pair(now, then), play_m, most)

    def misfits_if(
        self, then: Sample, now: Sample, poses: FloatArray, play_m: float, most: int
    ) -> NDArray[np.int64]:
        """Count the misfits up to `most`, for each pair of poses that the samples might have."""
        own, other = (now.ranges_m, self.geometry(now)), (then.ranges_m, self.geometry(then))
        return _count_misfits_if(*own, *other, poses, mount_in(now, self._scan), play_m, most)

    def newcomers(self, then: Sample, now: Sample, play_m: float) -> int:
        """Count the returns of `now` that lie where `then` saw through."""
        return _count_seen_through(*self._pair(now, then), play_m, MOST_TESTED)

    def have_moved(self, then: Sample, now: Sample, play_m: float) -> int:
        """Count the misfits on things two beams wide, since a thinner one may fall between two."""
        return sum(
            self.newcomers(one, self._solid(other), play_m)
            for one, other in ((then, now), (now, then))
        )

    def agreeing(self, earlier: Sequence[Sample], now: Sample, play_m: float) -> Sample:
        """Give `now` with every beam unknown that does not end where an earlier one did."""
        agreeing_m = np.full(len(now.ranges_m), math.nan)
        for then in earlier:
            _add_agreeing(*self._pair(now, then), play_m, agreeing_m)
        return now._replace(scan=agreeing_m.tobytes())

    def width_m(self, sample: Sample) -> float:
        """Give the width of all the surfaces in a scan."""
        return _total_width_m(sample.ranges_m, self.geometry(sample))

    def gone_m(self, then: Sample, now: Sample) -> float:
        """Give the width of the surfaces of `then` that have no return within a stride in `now`."""
        return _gone_m(*self._pair(then, now))

    def outward_shift(self, then: Sample, now: Sample) -> tuple[float, bool]:
        """Give the median by which surfaces have receded, and whether all round they did alike."""
        return _outward_shift(*self._pair(now, then))

    def _own_m(self, sample: Sample) -> float:
        """Give the range under which a return may be the body, which goes where the sensor does."""
        body, (ahead_m, left_m, _) = self._body, mount_in(sample, self._scan)
        along_m = abs(ahead_m - body.centre_m) + body.half_length_m + body.radius_m
        return math.hypot(along_m, abs(left_m) + body.half_width_m)

    def _solid(self, sample: Sample) -> Sample:
        return sample._replace(scan=_solid(sample.ranges_m).tobytes())

    def _pair(
        self, own: Sample, other: Sample
    ) -> tuple[FloatArray, Geometry, FloatArray, Geometry, Shift]:
        place, heading = sensor_at(own, self._scan)
        origin, axis = sensor_at(other, self._scan)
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
def _is_alike(then_m: FloatArray, now_m: FloatArray, geometry: Geometry, play_m: float) -> bool:
    met = differing = 0
    for beam in range(0, len(now_m) if len(then_m) == len(now_m) else 0, _stride(now_m)):
        if _is_return(then_m[beam], geometry) or _is_return(now_m[beam], geometry):
            nearer_m = min(then_m[beam], now_m[beam])
            met += 1
            differing += abs(now_m[beam] - then_m[beam]) > play_m + RANGE_NOISE * nearer_m
    return differing < UNLIKE_SHARE * met


@compiled
def _count_seen_through(
    own_m: FloatArray,
    own: Geometry,
    other_m: FloatArray,
    other: Geometry,
    shift: Shift,
    play_m: float,
    most: int,
) -> int:
    count = 0
    for beam in range(0, len(own_m), _stride(own_m)):
        if count < most and _is_return(own_m[beam], own):
            x, y = _end_of(beam, own_m, own, shift)
            at = _beam_at(x, y, other)
            beyond_m = math.sqrt(x * x + y * y) * (1 + RANGE_NOISE) + play_m
            spread = (POSE_NOISE_RAD + POSE_NOISE_M / beyond_m) / abs(other[1])
            first, last = math.floor(at - spread), math.ceil(at + spread)
            if first >= 0 and last < len(other_m) and beyond_m < other[3]:
                count += _all_reach(other_m[first : last + 1], beyond_m)
    return count


@compiled
def _count_misfits(
    own_m: FloatArray,
    own: Geometry,
    other_m: FloatArray,
    other: Geometry,
    shift: Shift,
    play_m: float,
    most: int,
) -> int:
    count = _count_seen_through(own_m, own, other_m, other, shift, play_m, most)
    x, y = rotated(-shift[0], -shift[1], math.cos(shift[2]), -math.sin(shift[2]))
    back = x, y, -shift[2]
    return count + _count_seen_through(other_m, other, own_m, own, back, play_m, most - count)


@compiled
def _count_misfits_if(
    own_m: FloatArray,
    own: Geometry,
    other_m: FloatArray,
    other: Geometry,
    poses: FloatArray,
    mount: Shift,
    play_m: float,
    most: int,
) -> NDArray[np.int64]:
    counts = np.empty(len(poses), np.int64)
    for row in range(len(poses)):
        then, now, arm = poses[row, 0], poses[row, 1], complex(mount[0], mount[1])
        swing = arm * (cmath.rect(1.0, now[3]) - cmath.rect(1.0, then[3]))
        way = complex(now[0] - then[0], now[1] - then[1]) + swing
        offset = way * cmath.rect(1.0, -then[3] - mount[2])
        shift = offset.real, offset.imag, now[3] - then[3]
        counts[row] = _count_misfits(own_m, own, other_m, other, shift, play_m, most)
    return counts


@inlined
def _width_m(beam: int, ranges_m: FloatArray, geometry: Geometry) -> float:
    """Give the width of surface that a tested beam stands for."""
    return float(min(ranges_m[beam] * abs(geometry[1]) * _stride(ranges_m), WIDEST_BEAM_M))


@compiled
def _total_width_m(ranges_m: FloatArray, geometry: Geometry) -> float:
    width_m = 0.0
    for beam in range(0, len(ranges_m), _stride(ranges_m)):
        if _is_return(ranges_m[beam], geometry):
            width_m += _width_m(beam, ranges_m, geometry)
    return width_m


@compiled
def _add_agreeing(
    own_m: FloatArray,
    own: Geometry,
    other_m: FloatArray,
    other: Geometry,
    shift: Shift,
    play_m: float,
    agreeing_m: FloatArray,
) -> None:
    for beam in range(len(own_m)):
        if math.isnan(agreeing_m[beam]) and _is_return(own_m[beam], own):
            x, y = _end_of(beam, own_m, own, shift)
            before, range_m = int(_beam_at(x, y, other)), math.sqrt(x * x + y * y)
            within_m = play_m + range_m * RANGE_NOISE + min(range_m * abs(other[1]), WIDEST_BEAM_M)
            for side_m in other_m[before : before + 2]:
                if abs(side_m - range_m) < within_m:
                    agreeing_m[beam] = own_m[beam]


@compiled
def _gone_m(
    own_m: FloatArray, own: Geometry, other_m: FloatArray, other: Geometry, shift: Shift
) -> float:
    width_m = 0.0
    for beam in range(0, len(own_m), _stride(own_m)):
        if _is_return(own_m[beam], own):
            x, y = _end_of(beam, own_m, own, shift)
            at, range_m = _beam_at(x, y, other), math.sqrt(x * x + y * y)
            spread = STRIDE_M / range_m / abs(other[1])
            first, last = math.floor(at - spread), math.ceil(at + spread)
            gone = first >= 0 and last < len(other_m) and range_m < SURELY_IN_RANGE * other[3]
            for side_m in other_m[max(first, 0) : last + 1]:
                gone = gone and not _is_return(side_m, other)
            width_m += _width_m(beam, own_m, own) if gone else 0.0
    return width_m


@compiled
def _solid(ranges_m: FloatArray) -> FloatArray:
    solid_m = np.full(len(ranges_m), math.nan)
    for beam in range(1, len(ranges_m)):
        if ranges_m[beam] < math.inf and abs(ranges_m[beam] - ranges_m[beam - 1]) < STRIDE_M:
            solid_m[beam - 1], solid_m[beam] = ranges_m[beam - 1], ranges_m[beam]
    return solid_m


@compiled
def _walls(ranges_m: FloatArray, geometry: Geometry) -> FloatArray:
    """Keep the ranges of each straight stretch. Half of one that is not may begin the next."""
    walls_m, step = np.full(len(ranges_m), math.nan), abs(geometry[1])
    beams, ends = np.empty(len(ranges_m), np.int64), np.empty(len(ranges_m), np.complex128)
    first, count, way, turn = 0, 0, 1 + 0j, cmath.rect(1.0, step)
    for beam, range_m in enumerate(ranges_m):
        way *= turn
        if not _is_return(range_m, geometry):
            continue
        beams[count], ends[count] = beam, range_m * way
        before = beams[max(count - 1, 0)]
        leaps = abs(range_m - ranges_m[before]) > WALL_PLAY_M + STEEPEST * range_m * step
        if leaps or beam - before > 2:  # one beam may be dropped
            first = count
        chord = ends[count] - ends[first]
        count += 1
        if count - first >= FEWEST_ON_A_WALL and chord.real**2 + chord.imag**2 > WALL_M**2:
            if _is_straight(ends[first:count]):
                for each in beams[first:count]:
                    walls_m[each] = ranges_m[each]
            first = (first + count) // 2
    return walls_m


@inlined
def _is_straight(ends: Points) -> bool:
    unturn, aside_m = abs(ends[-1] - ends[0]) / (ends[-1] - ends[0]), 0.0
    for end in ends:
        aside_m = max(aside_m, abs(((end - ends[0]) * unturn).imag))
    return aside_m < WALL_PLAY_M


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
