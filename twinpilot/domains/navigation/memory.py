"""What the scans showed moments ago: where the way was clear, and what is now in a blind spot.

It adds two readings. `views` has the present view first. `points` has one obstacle in each row:
x, y, when it was seen, and 1 if it is moving. The edges of the fence and of no-go zones are among
them, so that policy and gate treat those as walls.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.areas import Site, limit_points
from twinpilot.domains.navigation.body import MULTIROTOR, Body, gap_m
from twinpilot.domains.navigation.geometry import bearing_of, rotated
from twinpilot.domains.navigation.rules import Rules
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN
from twinpilot.domains.navigation.views import (
    CLEAR,
    EYE_X,
    EYE_Y,
    LEVEL_M,
    STAMP,
    VIEW_SIZE,
    YAW,
    X,
    Y,
    Z,
    bin_of,
    clear_beyond_m,
    look,
    returns,
)
from twinpilot.runtime.types import FloatArray, Readings

VIEWS, POINTS = "views", "points"
SEEN, MOVING = 2, 3

# After the present view come a few spaced in time, then more spaced along the way.
RECENT, RECENT_EVERY_S = 4, 0.099
MILESTONES, MILESTONE_M, MILESTONE_TURN = 16, 0.3, 0.5
BLIND_REACH_M = 3.0
MOST_BLIND_POINTS = 400
MOVER_REACH_M, MOVED_M = 4.0, 0.1
WARY_WITHIN_M, WARY_FOR_S = 2.0, 1.0


def blank_views() -> FloatArray:
    views = np.zeros((1 + RECENT + MILESTONES, VIEW_SIZE))
    views[:, Z], views[:, STAMP] = math.nan, -math.inf  # with no height, a view matches none
    return views


@inlined
def _push(views: FloatArray, first: int, count: int) -> None:
    for row in range(first + count - 1, first - 1, -1):
        source = views[row - 1 if row > first else 0]
        for column in range(VIEW_SIZE):
            views[row, column] = source[column]


@inlined
def _file_away(views: FloatArray) -> None:
    now, last = views[0], views[1 + RECENT]
    if now[STAMP] - views[1, STAMP] >= RECENT_EVERY_S:
        _push(views, 1, RECENT)
    turned = abs((now[YAW] - last[YAW] + math.pi) % math.tau - math.pi)
    moved_m = math.hypot(now[X] - last[X], now[Y] - last[Y]) + abs(now[Z] - last[Z])
    if not (moved_m < MILESTONE_M and turned < MILESTONE_TURN):
        _push(views, 1 + RECENT, MILESTONES)


@inlined
def _is_moving(views: FloatArray, x: float, y: float, beam_step: float) -> bool:
    """Something is where, a moment ago, the scan saw through. A corner between beams is not."""
    range_m = math.sqrt((x - views[0, X]) ** 2 + (y - views[0, Y]) ** 2)
    if range_m > MOVER_REACH_M or not abs(views[RECENT, Z] - views[0, Z]) <= LEVEL_M:
        return False
    return clear_beyond_m(views[RECENT], x, y, 2) > MOVED_M + range_m * beam_step


@inlined
def _is_hidden(view: FloatArray, point: FloatArray) -> bool:
    x, y = point[0] - view[EYE_X], point[1] - view[EYE_Y]
    return bool(x * x + y * y < BLIND_REACH_M**2 and view[CLEAR + bin_of(bearing_of(x, y))] == 0)


@compiled
def remember(
    body: Body,
    rules: Rules,
    views: FloatArray,
    earlier: FloatArray,
    pose: FloatArray,
    scan: FloatArray,
    geometry: FloatArray,
    stamp_s: float,
) -> FloatArray:
    """Update `views`, and give the scan's points followed by the `earlier` ones it cannot see."""
    look(rules, pose, scan, geometry, stamp_s, views[0])
    if body.kind != MULTIROTOR:
        views[0, Z] = 0.0  # wheels keep to the ground, wherever that goes
    seen = returns(body, rules, views[0], scan, geometry)
    points, count = np.empty((len(seen) + MOST_BLIND_POINTS, 4)), len(seen)
    trusted_s = rules.memory_s
    for i in range(count):
        x, y = seen[i, 0], seen[i, 1]
        moving = rules.obstacle_speed_mps > 0 and _is_moving(views, x, y, abs(geometry[1]))
        points[i, 0], points[i, 1], points[i, SEEN], points[i, MOVING] = x, y, stamp_s, moving
    for point in earlier:
        kept_s = WARY_FOR_S if point[MOVING] else rules.memory_s
        if count < len(points) and stamp_s - point[SEEN] <= kept_s and _is_hidden(views[0], point):
            for column in range(4):
                points[count, column] = point[column]
            count += 1
    for point in points[:count]:
        # With something on the move nearby, what was clear a while ago may no longer be.
        if point[MOVING] and math.hypot(point[0] - pose[0], point[1] - pose[1]) < WARY_WITHIN_M:
            trusted_s = min(trusted_s, WARY_FOR_S)
    _file_away(views)
    for view in views[1:]:
        if stamp_s - view[STAMP] > trusted_s:
            view[Z] = math.nan
    return points[:count]


@compiled
def _limits_as_obstacles(body: Body, rules: Rules, site: Site, pose: FloatArray) -> FloatArray:
    """Less those under the body, which would hold it astride the line."""
    edges = limit_points(site, pose[0], pose[1], rules.reach_m)
    points, count = np.zeros((len(edges), 4)), 0
    cos, sin = math.cos(pose[3]), math.sin(pose[3])
    for x, y in edges:
        ahead_m, left_m = rotated(x - pose[0], y - pose[1], cos, -sin)
        if gap_m(body, ahead_m, left_m) > 0:
            points[count, 0], points[count, 1] = x, y
            count += 1
    return points[:count]


class ScanMemory:
    def __init__(self, body: Body, rules: Rules, site: Site) -> None:
        self._body, self._rules, self._site = body, rules, site
        self._views, self._points = blank_views(), np.empty((0, 4))

    def recall(self, readings: Readings, stamp_s: float) -> Readings:
        pose, scan, geometry = readings[POSE], readings[SCAN], readings[GEOMETRY]
        points = self._points = remember(
            self._body, self._rules, self._views, self._points, pose, scan, geometry, stamp_s
        )
        if len(self._site.starts) > 1:
            edges = _limits_as_obstacles(self._body, self._rules, self._site, pose)
            points = np.concatenate([points, edges])
        return {**readings, VIEWS: self._views, POINTS: points}
