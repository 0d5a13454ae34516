"""Works out what a run of silent beams means: whether they met nothing, or failed.

Many drivers write the same for open space, for a dark surface and for what is too close. The
returns on either side of the run, and those that were in it a moment ago, tell them apart.
"""

from __future__ import annotations

import cmath
import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body, Rules, gap_m
from twinpilot.domains.navigation.model.geometry import bearing_of
from twinpilot.domains.navigation.perception.beams import (
    Beams,
    Mask,
    Run,
    angle_of,
    beams_in,
    beams_round,
    end_of,
    flanks_m,
    range_at,
    runs_of,
)
from twinpilot.domains.navigation.perception.views import BIN, MOVING, SEEN
from twinpilot.runtime.types import FloatArray

RANGE, AGE, MOVED = range(3)  # the columns of what was on a beam
AT_THE_LIMIT_M = 0.02  # a return this near the shortest range may go on beneath it
RIM, RECEDES_M = math.radians(8), 0.008
NARROW = math.radians(60)
MISSED_WITHIN_M, MISSED_FOR_S = 3.0, 2.0
STRIDE_M = 0.3  # how far a thing may go between two scans
JOINED_M = 0.2
FEWEST_POINTS = 3  # of a thing, where fewer may be dust
COVERED = math.radians(30)
THINNEST_M, LEAST_FILL_M = 0.03, 0.5
SHADOW_M = 0.1  # the width at which a part's shadow could hide something


@compiled
def silent_runs(beams: Beams, ranges: FloatArray) -> list[Run]:
    return runs_of(beams, ~(ranges < beams.farthest_m))


@inlined
def _fill(ranges: FloatArray, run: Run, range_m: float) -> None:
    for beam in range(run.start, run.end):
        ranges[beam % len(ranges)] = range_m


@inlined
def _dips_under(beams: Beams, ranges: FloatArray, flank: int, away: int, narrow: bool) -> bool:
    """Say whether the surface beside a run comes nearer until the sensor cannot measure it."""
    aside = away * beams_in(beams, RIM / 2)
    flank_m, next_m = range_at(beams, ranges, flank), range_at(beams, ranges, flank + away)
    middle_m = range_at(beams, ranges, flank + aside)
    rim_m = range_at(beams, ranges, flank + 2 * aside)
    if not 0 < flank_m < beams.nearest_m + AT_THE_LIMIT_M + min(abs(next_m - flank_m), flank_m / 4):
        return False
    # Along a straight surface the inverse of the range changes evenly, and past a post it leaps.
    straight = abs(1 + flank_m / rim_m - 2 * flank_m / middle_m) < 0.5
    return narrow or (straight and rim_m > flank_m + RECEDES_M)


@compiled
def mark_too_close(beams: Beams, ranges: FloatArray) -> None:
    """Set to -Inf the silent beams on which a surface is too close to measure.

    A flat face fills at most a quarter turn from where it dips under the shortest range.
    """
    quarter = beams_in(beams, math.pi / 2)
    for run in silent_runs(beams, ranges):
        before_m, after_m = flanks_m(beams, ranges, run)
        narrow = angle_of(beams, run) < NARROW and abs(before_m - after_m) < AT_THE_LIMIT_M
        if _dips_under(beams, ranges, run.start - 1, -1, narrow):
            _fill(ranges, Run(run.start, min(run.start + quarter, run.end)), -math.inf)
        if _dips_under(beams, ranges, run.end, 1, narrow):
            _fill(ranges, Run(max(run.end - quarter, run.start), run.end), -math.inf)


@compiled
def missed_on(
    rules: Rules, beams: Beams, count: int, pose: FloatArray, stamp_s: float, earlier: FloatArray
) -> FloatArray:
    """Return the range, age and motion of the nearest earlier point on each beam."""
    missed, heading = np.full((count, 3), math.inf), cmath.rect(1.0, pose[3])
    sensor = complex(pose[0], pose[1]) + heading * complex(rules.mount_x_m, rules.mount_y_m)
    unturn = cmath.rect(1.0, -pose[3] - beams.first)
    for point in earlier:
        ray = (complex(point[0], point[1]) - sensor) * unturn
        range_m = math.sqrt(ray.real**2 + ray.imag**2)
        if range_m < min(MISSED_WITHIN_M, 0.9 * beams.farthest_m):
            beam = int(beams_round(beams.step, bearing_of(ray.real, ray.imag)))
            if beam < count and range_m < missed[beam, RANGE]:
                missed[beam, RANGE], missed[beam, AGE] = range_m, stamp_s - point[SEEN]
                missed[beam, MOVED] = point[MOVING]
    return missed


@inlined
def _flanks(rules: Rules, beams: Beams, ranges: FloatArray, run: Run) -> tuple[complex, complex]:
    """Locate the returns on either side of a run. A missing one is at no finite distance."""
    before_m, after_m = flanks_m(beams, ranges, run)
    return end_of(rules, beams, run.start - 1, before_m), end_of(rules, beams, run.end, after_m)


@inlined
def _is_hole(body: Body, beams: Beams, run: Run, before: complex, after: complex) -> bool:
    """Say whether a gap is too narrow for the body, and so may be taken for failed beams."""
    width_m = 2 * (body.half_width_m + body.radius_m)
    return abs(after - before) < width_m and angle_of(beams, run) < math.pi / 2


@inlined
def _was_wall_to_wall(
    body: Body, rules: Rules, beams: Beams, missed: FloatArray, ranges: FloatArray, run: Run
) -> bool:
    """Say whether a surface ran across a wide run, from one flanking return to the other."""
    before, after = _flanks(rules, beams, ranges, run)
    from_before = from_after = False
    for beam in range(run.start, run.end):
        point = missed[beam % len(ranges)]
        if point[AGE] < MISSED_FOR_S and not point[MOVED]:
            place = end_of(rules, beams, beam, point[RANGE])
            from_before = from_before or abs(place - before) < JOINED_M
            from_after = from_after or abs(place - after) < JOINED_M
    return from_before and from_after and not _is_hole(body, beams, run, before, after)


@inlined
def _is_by_the_blind_zone(point: FloatArray, blind_m: float) -> bool:
    return bool(point[RANGE] < blind_m + STRIDE_M)


@inlined
def _has_room_unseen(body: Body, rules: Rules, beams: Beams, beam: int, blind_m: float) -> bool:
    """Say whether the blind zone reaches past the outline, so that someone could step into it."""
    edge = end_of(rules, beams, beam, blind_m)
    return gap_m(body, edge.real, edge.imag) > 0


@inlined
def _stepped_aside(beams: Beams, ranges: FloatArray, beam: int, range_m: float) -> bool:
    """Say whether what was on a beam may be beside it, behind something, or out of the field."""
    stride = beams_in(beams, min(STRIDE_M / range_m, math.pi / 4))
    for other in range(beam - stride, beam + stride + 1):
        if 0 < range_at(beams, ranges, other) < range_m + STRIDE_M:
            return True
    at_the_edge = not (beams.ring or stride <= beam < len(ranges) - stride)
    return bool(at_the_edge and ranges[beam] > 0)


@compiled
def hide_missed(
    body: Body, rules: Rules, beams: Beams, missed: FloatArray, blind_m: float, ranges: FloatArray
) -> Mask:
    """Make unknown the beams on which a thing has vanished, so that its points are remembered.

    A thing that vanished beside the blind zone may be in it, for however long. If it was moving,
    or if a wide stretch of the surroundings went at once, it counts as touching. Any other thing
    that was moving has gone on its way, and is left to the tracker.
    """
    hidden, count = np.zeros(len(ranges), np.bool_), len(ranges)
    for run in silent_runs(beams, ranges):
        points = near = 0
        for beam in range(run.start, run.end):
            points += missed[beam % count, RANGE] < math.inf
            near += _is_by_the_blind_zone(missed[beam % count], blind_m)
        if points == 0:
            continue
        whole = 2 * points > run.end - run.start
        whole = whole and _was_wall_to_wall(body, rules, beams, missed, ranges, run)
        for beam in range(run.start, run.end):
            point = missed[beam % count]
            if point[RANGE] == math.inf:
                continue
            if not whole and _stepped_aside(beams, ranges, beam, point[RANGE]):
                continue
            by_it = _is_by_the_blind_zone(point, blind_m) and near >= FEWEST_POINTS
            if point[MOVED] > 0:
                if by_it and _has_room_unseen(body, rules, beams, beam, blind_m):
                    _hide(beams, run, beam, True, ranges, hidden)
            elif by_it or point[AGE] < MISSED_FOR_S:
                _hide(beams, run, beam, False, ranges, hidden)
        if whole and near == 0 and angle_of(beams, run) > COVERED:
            _fill(ranges, run, -math.inf)
    return hidden


@inlined
def _hide(
    beams: Beams, run: Run, middle: int, touches: bool, ranges: FloatArray, hidden: Mask
) -> None:
    """Make unknown the beams within a degree of `middle`, which is how finely a view is kept."""
    aside = beams_in(beams, BIN)
    for beam in range(max(middle - aside, run.start), min(middle + aside + 1, run.end)):
        at = beam % len(ranges)
        hidden[at], ranges[at] = True, -math.inf if touches or ranges[at] < 0 else math.nan


@compiled
def close_holes(body: Body, rules: Rules, beams: Beams, ranges: FloatArray) -> None:
    """Fill each hole in a surface, so that the way is clear only as far as the surface."""
    for run in silent_runs(beams, ranges):
        before, after = _flanks(rules, beams, ranges, run)
        if _is_hole(body, beams, run, before, after):
            surface_m = min(flanks_m(beams, ranges, run))
            for beam in range(run.start, run.end):
                if not math.isnan(ranges[beam % len(ranges)]):
                    ranges[beam % len(ranges)] = surface_m


@inlined
def _has_any(chosen: Mask, run: Run) -> bool:
    for beam in range(run.start, run.end):  # noqa: SIM110, numba has no generators
        if chosen[beam % len(chosen)]:
            return True
    return False


@compiled
def span_slivers(beams: Beams, shadowed: Mask, hidden: Mask, ranges: FloatArray) -> None:
    """Give unknown beams their neighbours' range, as far as they are too narrow to hide a thing."""
    for run in runs_of(beams, np.isnan(ranges)):
        narrow_m = (SHADOW_M if _has_any(shadowed, run) else THINNEST_M) / angle_of(beams, run)
        before_m, after_m = flanks_m(beams, ranges, run)
        if narrow_m > LEAST_FILL_M and before_m > 0 and after_m > 0 and not _has_any(hidden, run):
            _fill(ranges, run, min(narrow_m, before_m, after_m))
