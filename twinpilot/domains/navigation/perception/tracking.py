"""Tracks moving obstacles. A point moves if it is where, a moment ago, a scan saw through.

In a row of `points`, MOVING holds the seconds for which that is still believed.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body, extent_m
from twinpilot.domains.navigation.perception.views import (
    BIN,
    BINS,
    CLEAR,
    LEVEL_M,
    MOVING,
    RECENT,
    SEEN,
    SENSOR_X,
    SENSOR_Y,
    STAMP,
    WARY_UNTIL,
    X,
    Y,
    Z,
    clear_beyond_m,
)
from twinpilot.runtime.types import FloatArray

REACH_M, MOVED_M, NOISE_M = 4.5, 0.08, 0.05
BELIEVED_S, WARY_FOR_S = 1.5, 3.0
ONE_THING_M, LARGEST_THING_M = 0.3, 1.0


@inlined
def _has_moved(then: FloatArray, x: float, y: float, beam_step: float) -> bool:
    """Say whether a point lies where an earlier view was clear.

    An edge that noise has shifted has not, nor has a corner that was between two beams.
    """
    range_m = math.sqrt((x - then[SENSOR_X]) ** 2 + (y - then[SENSOR_Y]) ** 2)
    needed_m = MOVED_M + range_m * beam_step / 2
    if range_m > REACH_M or clear_beyond_m(then, x, y, 0) <= needed_m:
        return False
    return clear_beyond_m(then, x, y, math.ceil(NOISE_M / max(range_m, 0.2) / BIN) + 1) > needed_m


@inlined
def _carry_over(earlier: FloatArray, since_s: float, points: FloatArray) -> None:
    """Mark the points near earlier movers, since a sparse scan shows motion only now and then."""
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
    """Mark the rest of a thing as moving, up to a size, since only its leading edge shows that."""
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
    """Mark which of the present view's `points` move. `earlier` are those of `since_s` ago."""
    now, then = views[0], views[RECENT]
    if abs(then[Z] - now[Z]) <= LEVEL_M:
        for point in points:
            if _has_moved(then, point[0], point[1], beam_step):
                point[MOVING], now[WARY_UNTIL] = BELIEVED_S, now[STAMP] + WARY_FOR_S
    if now[STAMP] < now[WARY_UNTIL]:
        _spread(points, 1)
        _spread(points, -1)
        _carry_over(earlier, since_s, points)


# Where moving things are about to be. Shown that as a wall, a policy that has only ever met walls
# keeps out of their way, rather than stopping in it. The gate does not rely on this.
AHEAD_S, STEPS = 3.0, 12
SEARCH_M = 0.8  # how far from a thing it may have been, a moment ago
FASTEST_MPS = 1.5
EVERY_M = 0.08
MOST_POINTS = 1000


@inlined
def _was_at(view: FloatArray, x: float, y: float) -> tuple[float, float]:
    """Return the middle of what an earlier view met near a place, or else the place itself."""
    sum_x = sum_y = count = 0.0
    for each in range(BINS):
        clear_m = view[CLEAR + each]
        met_x = view[SENSOR_X] + clear_m * math.cos(each * BIN)
        met_y = view[SENSOR_Y] + clear_m * math.sin(each * BIN)
        if clear_m > 0 and (met_x - x) ** 2 + (met_y - y) ** 2 < SEARCH_M**2:
            sum_x, sum_y, count = sum_x + met_x, sum_y + met_y, count + 1
    return (sum_x / count, sum_y / count) if count else (x, y)


@inlined
def _velocity(views: FloatArray, thing: FloatArray) -> tuple[float, float]:
    x = y = 0.0
    for point in thing:
        x, y = x + point[0] / len(thing), y + point[1] / len(thing)
    (was_x, was_y), since_s = _was_at(views[RECENT], x, y), views[0, STAMP] - views[RECENT, STAMP]
    since_s = max(since_s, math.hypot(x - was_x, y - was_y) / FASTEST_MPS)
    return (x - was_x) / since_s, (y - was_y) / since_s


@inlined
def _trail(body: Body, views: FloatArray, thing: FloatArray, out: FloatArray) -> int:
    """Fill `out` with the thing's points at times to come, but for those on the body itself."""
    (vx, vy), count, last = _velocity(views, thing), 0, 0
    for row in range(len(thing)):
        if (
            row
            and math.hypot(thing[row, 0] - thing[last, 0], thing[row, 1] - thing[last, 1]) < EVERY_M
        ):
            continue
        last = row
        for step in range(1, STEPS + 1):
            x, y = (
                thing[row, 0] + vx * AHEAD_S * step / STEPS,
                thing[row, 1] + vy * AHEAD_S * step / STEPS,
            )
            if math.hypot(x - views[0, X], y - views[0, Y]) < extent_m(body) + 0.3:
                break
            if count < len(out):
                out[count, 0], out[count, 1], out[count, SEEN], out[count, MOVING] = x, y, 0.0, 0.0
                count += 1
    return count


@compiled
def _moving_things(views: FloatArray, points: FloatArray) -> list[tuple[int, int]]:
    """Return the rows of `points` at which each moving thing in this scan begins and ends."""
    things, first = [], 0
    for row in range(1, len(points) + 1):
        same = row < len(points) and points[row, MOVING] > 0 and points[row - 1, MOVING] > 0
        if (
            same
            and math.hypot(points[row, 0] - points[row - 1, 0], points[row, 1] - points[row - 1, 1])
            < ONE_THING_M
        ):
            continue
        if points[first, MOVING] and points[first, SEEN] == views[0, STAMP]:
            things.append((first, row))
        first = row
    return things


@compiled
def predicted_points(body: Body, views: FloatArray, points: FloatArray) -> FloatArray:
    """Predict where the moving things are about to be, as more rows for `points`."""
    out, count = np.empty((MOST_POINTS, 4)), 0
    for first, end in _moving_things(views, points):
        count += _trail(body, views, points[first:end], out[count:])
    return out[:count]


@compiled
def velocities(views: FloatArray, points: FloatArray) -> FloatArray:
    """Return each point's velocity, which is zero for what stands still or is out of sight."""
    out = np.zeros((len(points), 2))
    for first, end in _moving_things(views, points):
        out[first:end, 0], out[first:end, 1] = _velocity(views, points[first:end])
    return out
