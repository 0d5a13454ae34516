"""Tells what moves from what stands still: it is where, a moment ago, a scan saw through.

In a row of `points`, MOVING holds the seconds for which that is still believed.
"""

from __future__ import annotations

import math

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.views import (
    BIN,
    EYE_X,
    EYE_Y,
    LEVEL_M,
    MOVING,
    RECENT,
    STAMP,
    WARY_UNTIL,
    Z,
    clear_beyond_m,
)
from twinpilot.runtime.types import FloatArray

REACH_M, MOVED_M, NOISE_M = 4.5, 0.08, 0.05
BELIEVED_S, WARY_FOR_S = 1.5, 3.0
ONE_THING_M, LARGEST_THING_M = 0.3, 1.0


@inlined
def _has_moved(then: FloatArray, x: float, y: float, beam_step: float) -> bool:
    """An edge that noise has shifted has not, nor has a corner that was between two beams."""
    range_m = math.sqrt((x - then[EYE_X]) ** 2 + (y - then[EYE_Y]) ** 2)
    needed_m = MOVED_M + range_m * beam_step / 2
    if range_m > REACH_M or clear_beyond_m(then, x, y, 0) <= needed_m:
        return False
    return clear_beyond_m(then, x, y, math.ceil(NOISE_M / max(range_m, 0.2) / BIN) + 1) > needed_m


@inlined
def _carry_over(earlier: FloatArray, since_s: float, points: FloatArray) -> None:
    """A sparse scan shows motion only now and then."""
    last = -1
    for row in range(len(earlier)):
        was = earlier[row]
        if was[MOVING] <= since_s:
            continue
        if last >= 0 and abs(was[0] - earlier[last, 0]) + abs(was[1] - earlier[last, 1]) < 0.1:
            continue
        last = row
        for point in points:
            if (point[0] - was[0]) ** 2 + (point[1] - was[1]) ** 2 < ONE_THING_M**2:
                point[MOVING] = max(point[MOVING], was[MOVING] - since_s)


@inlined
def _spread(points: FloatArray, way: int) -> None:
    """Only the leading edge of a thing shows that it moves. Say so of the rest, up to a size."""
    left_m = 0.0
    for step in range(len(points)):
        row = step if way > 0 else len(points) - 1 - step
        if left_m > 0:
            x, y = points[row, 0] - points[row - way, 0], points[row, 1] - points[row - way, 1]
            apart_m = math.sqrt(x * x + y * y)
            left_m = left_m - apart_m if apart_m < ONE_THING_M else 0.0
        if points[row, MOVING] == BELIEVED_S:
            left_m = LARGEST_THING_M
        elif left_m > 0:
            points[row, MOVING] = BELIEVED_S - 1e-3


@compiled
def mark_movers(
    views: FloatArray, earlier: FloatArray, since_s: float, beam_step: float, points: FloatArray
) -> None:
    """`points` are the present view's, and `earlier` those of `since_s` ago."""
    now, then = views[0], views[RECENT]
    if abs(then[Z] - now[Z]) <= LEVEL_M:
        for point in points:
            if _has_moved(then, point[0], point[1], beam_step):
                point[MOVING], now[WARY_UNTIL] = BELIEVED_S, now[STAMP] + WARY_FOR_S
    if now[STAMP] < now[WARY_UNTIL]:
        _spread(points, 1)
        _spread(points, -1)
        _carry_over(earlier, since_s, points)
