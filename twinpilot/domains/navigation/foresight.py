"""Where moving things are about to be. Shown that as a wall, a policy that has only ever met walls
keeps out of their way, rather than stopping in it. The gate does not rely on this."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.body import Body, extent_m
from twinpilot.domains.navigation.movers import ONE_THING_M
from twinpilot.domains.navigation.views import (
    BIN,
    BINS,
    CLEAR,
    EYE_X,
    EYE_Y,
    MOVING,
    RECENT,
    SEEN,
    STAMP,
    X,
    Y,
)
from twinpilot.runtime.types import FloatArray

AHEAD_S, STEPS = 3.0, 12
SEARCH_M = 0.8  # how far from a thing it may have been, a moment ago
FASTEST_MPS = 1.5
EVERY_M = 0.08
MOST_POINTS = 1000


@inlined
def _was_at(view: FloatArray, x: float, y: float) -> tuple[float, float]:
    """The middle of what an earlier view met near a place; the place itself if nothing."""
    sum_x = sum_y = count = 0.0
    for each in range(BINS):
        clear_m = view[CLEAR + each]
        met_x = view[EYE_X] + clear_m * math.cos(each * BIN)
        met_y = view[EYE_Y] + clear_m * math.sin(each * BIN)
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
    """The rows of `points` at which each one in the present scan begins and ends."""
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
def foreseen(body: Body, views: FloatArray, points: FloatArray) -> FloatArray:
    """More rows for `points`."""
    out, count = np.empty((MOST_POINTS, 4)), 0
    for first, end in _moving_things(views, points):
        count += _trail(body, views, points[first:end], out[count:])
    return out[:count]


@compiled
def velocities(views: FloatArray, points: FloatArray) -> FloatArray:
    """A row for each point; zero for what stands still or is out of sight."""
    out = np.zeros((len(points), 2))
    for first, end in _moving_things(views, points):
        out[first:end, 0], out[first:end, 1] = _velocity(views, points[first:end])
    return out
