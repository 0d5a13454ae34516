"""Cuts a scan's returns into segments, each of which may be one thing, and fits discs to them."""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.perception.views import SENSOR_X, SENSOR_Y, clear_beyond_m
from twinpilot.runtime.types import FloatArray

JOINED_M, JOINED_BEAMS = 0.12, 1.5  # returns this far apart, plus so many beams, are one surface
CUSP_M = 0.06  # a surface that recedes and comes forward by this much is two things side by side
WIDEST_M, PIECE_M = 1.2, 0.6  # a wider surface is cut into pieces
NEARER_M = 0.1  # a neighbour that is this much nearer hides a segment's end
ARC_DEPTH = math.pi / 4  # how far the returns from a disc lie before its middle, in radii
FITTING_STEPS, FITTING_PRIOR = 3, 0.3


class Segment(NamedTuple):
    """Describes the returns from row `first` up to row `end`, which may wrap round.

    `x` and `y` are their mean, and `away_x` and `away_y` point there from the sensor. `spacing_m`
    is how far apart the beams are. It is `whole` unless it is a piece of a wide surface, and
    `occluded` if one of its ends is behind something nearer, or out of the field.
    """

    first: int
    end: int
    x: float
    y: float
    away_x: float
    away_y: float
    width_m: float
    spacing_m: float
    whole: bool
    occluded: bool


@inlined
def _range_m(view: FloatArray, points: FloatArray, row: int) -> float:
    x, y = points[row % len(points), 0], points[row % len(points), 1]
    return math.sqrt((x - view[SENSOR_X]) ** 2 + (y - view[SENSOR_Y]) ** 2)


@inlined
def _apart_m(points: FloatArray, row: int, other: int) -> float:
    row, other = row % len(points), other % len(points)
    x, y = points[row, 0] - points[other, 0], points[row, 1] - points[other, 1]
    return math.sqrt(x * x + y * y)


@inlined
def _begins_surface(points: FloatArray, row: int, spacing_m: float) -> bool:
    return _apart_m(points, row, row - 1) > JOINED_M + JOINED_BEAMS * spacing_m


@compiled
def _cuts(view: FloatArray, points: FloatArray, beam_step: float) -> list[int]:
    """Return the rows at which a new thing begins, once round the scan and then the first again."""
    start = 0  # not simply the first beam, which may point at the middle of a thing on a ring
    while start < len(points) and not _begins_surface(
        points, start, beam_step * _range_m(view, points, start)
    ):
        start += 1
    cuts, nearest_m, cusp, cusp_m = [start], math.inf, start, 0.0
    for row in range(start, start + len(points)):
        range_m = _range_m(view, points, row)
        if row > start and _begins_surface(points, row, beam_step * range_m):
            cuts.append(row)
            nearest_m = math.inf
        elif cusp_m - CUSP_M > max(nearest_m, range_m):
            cuts.append(cusp)
            nearest_m = math.inf
        if range_m < nearest_m or range_m > cusp_m:
            nearest_m, cusp, cusp_m = min(nearest_m, range_m), row, range_m
    cuts.append(start + len(points))
    return cuts


@inlined
def _hides(view: FloatArray, points: FloatArray, other: int, row: int, beam_step: float) -> bool:
    """Say whether the return `other` is on the next beam or so from `row`, and nearer."""
    other_m, range_m = _range_m(view, points, other), _range_m(view, points, row)
    aside_m2 = _apart_m(points, row, other) ** 2 - (range_m - other_m) ** 2
    return other_m < range_m - NEARER_M and aside_m2 < other_m * range_m * (2.5 * beam_step) ** 2


@inlined
def _is_by_the_blind(view: FloatArray, points: FloatArray, row: int) -> bool:
    point = points[row % len(points)]
    return clear_beyond_m(view, point[0], point[1], 2) <= 1e-6 - _range_m(view, points, row)


@compiled
def _segment(
    view: FloatArray, points: FloatArray, first: int, end: int, beam_step: float, whole: bool
) -> Segment:
    x = y = 0.0
    for row in range(first, end):
        x, y = x + points[row % len(points), 0], y + points[row % len(points), 1]
    x, y = x / (end - first), y / (end - first)
    range_m = math.sqrt((x - view[SENSOR_X]) ** 2 + (y - view[SENSOR_Y]) ** 2) + 1e-9
    away_x, away_y = (x - view[SENSOR_X]) / range_m, (y - view[SENSOR_Y]) / range_m
    spacing_m = range_m * beam_step
    # From close by, less than half of a disc shows.
    chord_m, side_m = _apart_m(points, first, end - 1), _range_m(view, points, first) + 1e-9
    width_m = chord_m / math.sqrt(max(1 - (chord_m / 2 / side_m) ** 2, 0.5)) + spacing_m
    before = _hides(view, points, first - 1, first, beam_step)
    after = _hides(view, points, end, end - 1, beam_step)
    before |= _is_by_the_blind(view, points, first) or _is_by_the_blind(view, points, end - 1)
    return Segment(first, end, x, y, away_x, away_y, width_m, spacing_m, whole, before or after)


@compiled
def segments_of(view: FloatArray, points: FloatArray, beam_step: float) -> list[Segment]:
    """Cut the returns of one scan, which are in the order of their beams, into segments."""
    cuts, segments = _cuts(view, points, beam_step), []
    for index in range(len(cuts) - 1):
        first, end = cuts[index], cuts[index + 1]
        middle = (first + end) // 2
        if first == end:
            continue
        whole = max(_apart_m(points, first, end - 1), _apart_m(points, first, middle)) < WIDEST_M
        for row in range(first + 1, end + 1):
            if row == end or (not whole and _apart_m(points, first, row) > PIECE_M):
                segments.append(_segment(view, points, first, row, beam_step, whole))
                first = row
    return segments


@inlined
def rough_middle(segment: Segment, radius_m: float) -> tuple[float, float]:
    depth_m = ARC_DEPTH * radius_m
    return segment.x + segment.away_x * depth_m, segment.y + segment.away_y * depth_m


@compiled
def fitted_middle(segment: Segment, points: FloatArray, radius_m: float) -> tuple[float, float]:
    """Return the middle of the disc of that radius which fits best, by Gauss-Newton steps.

    The mean of the returns would shift as a thing goes behind another, and that looks like motion.
    """
    x, y = rough_middle(segment, radius_m)
    for _ in range(FITTING_STEPS):
        xx = yy = FITTING_PRIOR
        xy = pull_x = pull_y = 0.0
        for row in range(segment.first, segment.end):
            dx, dy = points[row % len(points), 0] - x, points[row % len(points), 1] - y
            apart_m = math.sqrt(dx * dx + dy * dy) + 1e-9
            dx, dy, off_m = dx / apart_m, dy / apart_m, apart_m - radius_m
            xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
            pull_x, pull_y = pull_x + dx * off_m, pull_y + dy * off_m
        determinant = xx * yy - xy * xy
        x += (yy * pull_x - xy * pull_y) / determinant
        y += (xx * pull_y - xy * pull_x) / determinant
    return x, y
