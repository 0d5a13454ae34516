"""A view says how far one scan found the way clear, for each degree of the odometry's frame.

It is one row: the body's pose, the sensor's position, two times, then 360 distances. A distance of
zero is unknown. Every lidar gives the same kind of row, whatever its beams and mounting.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body, Rules, clip, extent_m, gap_m
from twinpilot.domains.navigation.model.geometry import bearing_of, rotated
from twinpilot.domains.navigation.perception.beams import is_ring
from twinpilot.runtime.types import FloatArray

X, Y, Z, YAW, COS, SIN, SENSOR_X, SENSOR_Y, STAMP, WARY_UNTIL, CLEAR = range(11)
SEEN, MOVING = 2, 3  # the columns of a point, after x and y
BINS = 360
BIN = math.tau / BINS
VIEW_SIZE = CLEAR + BINS
LEVEL_M = 0.1  # a drone is never quite at the height that it was
SIDE_PLAY_M = 0.02  # so that noise does not put a body's tail in its own blind spot
WARY_TRUST_S, WARY_FOR_S, WARY_WITHIN_M = 3.0, 3.0, 4.5
RECENT = 4  # after the present view come this many spaced in time, then the milestones


@inlined
def bin_of(bearing: float) -> int:
    return math.floor(bearing / BIN + 0.5) % BINS


@inlined
def _on_the_body(rules: Rules, geometry: FloatArray) -> tuple[float, float, float, float]:
    """Return the first beam's angle from the heading, the step, and the ranges that count."""
    first, step, nearest_m, farthest_m = geometry[0], geometry[1], geometry[2], geometry[3]
    first = rules.mount_yaw + rules.spin * first
    return first, rules.spin * step, nearest_m, min(farthest_m, rules.reach_m)


@inlined
def _clear_m(range_m: float, nearest_m: float, farthest_m: float) -> float:
    return min(range_m, farthest_m) if range_m >= nearest_m else 0.0


@inlined
def _to_outline_m(body: Body, rules: Rules, angle: float) -> float:
    range_m, cos, sin = 0.0, math.cos(angle), math.sin(angle)
    while gap_m(body, rules.mount_x_m + range_m * cos, rules.mount_y_m + range_m * sin) < 0:
        range_m += 0.005
    return range_m


@inlined
def _place(rules: Rules, pose: FloatArray, stamp_s: float, view: FloatArray) -> None:
    view[X], view[Y], view[Z], view[YAW], view[STAMP] = pose[0], pose[1], pose[2], pose[3], stamp_s
    view[COS], view[SIN] = math.cos(pose[3]), math.sin(pose[3])
    x, y = rotated(rules.mount_x_m, rules.mount_y_m, view[COS], view[SIN])
    view[SENSOR_X], view[SENSOR_Y] = pose[0] + x, pose[1] + y


@compiled
def fill_view(
    rules: Rules,
    pose: FloatArray,
    scan: FloatArray,
    geometry: FloatArray,
    stamp_s: float,
    view: FloatArray,
) -> None:
    """Fill in a view from a clean scan. Between two beams, the shorter one counts."""
    _place(rules, pose, stamp_s, view)
    view[CLEAR:] = 0.0
    first, step, nearest_m, farthest_m = _on_the_body(rules, geometry)
    ring = is_ring(step, len(scan))
    first, step = (view[YAW] + first) / BIN, step / BIN
    for i in range(0 if ring else 1, len(scan)):
        here, before = first + i * step, first + (i - 1) * step
        clear_m = min(
            _clear_m(scan[i], nearest_m, farthest_m), _clear_m(scan[i - 1], nearest_m, farthest_m)
        )
        for each in range(math.ceil(min(here, before)), math.floor(max(here, before)) + 1):
            view[CLEAR + each % BINS] = clear_m
    for i in range(len(scan)):
        if not math.isnan(scan[i]):
            at = CLEAR + math.floor(first + i * step + 0.5) % BINS
            view[at] = min(view[at], _clear_m(scan[i], nearest_m, farthest_m))


@compiled
def returns(
    body: Body, rules: Rules, view: FloatArray, scan: FloatArray, geometry: FloatArray
) -> FloatArray:
    """Return x and y where the scan of `view` met something. What is too close touches the body."""
    points, count = np.empty((len(scan), 2)), 0
    first, step, nearest_m, farthest_m = _on_the_body(rules, geometry)
    cos, sin = math.cos(first - step), math.sin(first - step)
    step_cos, step_sin = math.cos(step), math.sin(step)
    for i, range_m in enumerate(scan):
        cos, sin = rotated(cos, sin, step_cos, step_sin)
        if not range_m < farthest_m:
            continue
        x, y = rules.mount_x_m + range_m * cos, rules.mount_y_m + range_m * sin
        if range_m < nearest_m or gap_m(body, x, y) < 0:
            edge_m = _to_outline_m(body, rules, first + i * step)
            x, y = rules.mount_x_m + edge_m * cos, rules.mount_y_m + edge_m * sin
        x, y = rotated(x, y, view[COS], view[SIN])
        points[count, 0], points[count, 1] = view[X] + x, view[Y] + y
        count += 1
    return points[:count]


@inlined
def clear_beyond_m(view: FloatArray, x: float, y: float, spread: int) -> float:
    """Return how far past a point the view reached, in the worst bin within `spread` of it."""
    x, y = x - view[SENSOR_X], y - view[SENSOR_Y]
    middle, clear_m = bin_of(bearing_of(x, y)), math.inf
    for each in range(middle - spread, middle + spread + 1):
        clear_m = min(clear_m, view[CLEAR + each % BINS])
    return clear_m - math.sqrt(x * x + y * y)


@compiled
def turned_within(views: FloatArray, last_s: float, yaw_rate: float) -> float:
    """Return how far the body has turned in the last `last_s` seconds, by the recent views.

    Before the oldest, it is taken to have turned as it did after that.
    """
    turned = 0.0
    for row in range(1, RECENT + 1):
        apart_s = views[row - 1, STAMP] - views[row, STAMP]
        if 0 < apart_s < math.inf:
            step = (views[row - 1, YAW] - views[row, YAW] + math.pi) % math.tau - math.pi
            yaw_rate, within_s = step / apart_s, min(apart_s, last_s)
            turned, last_s = turned + yaw_rate * within_s, last_s - within_s
    return turned + yaw_rate * last_s


@inlined
def is_trusted(rules: Rules, now: FloatArray, view: FloatArray) -> bool:
    """Say whether a view is from this height, and recent enough."""
    level = abs(view[Z] - now[Z]) <= max(rules.play_m, LEVEL_M)
    return bool(level and now[STAMP] - view[STAMP] <= rules.memory_s)


@inlined
def _had_room_at(body: Body, view: FloatArray, x: float, y: float) -> bool:
    apart_m, wide_m = math.hypot(x - view[SENSOR_X], y - view[SENSOR_Y]), body.radius_m
    spread = math.ceil(math.asin(wide_m / apart_m) / BIN) if apart_m > wide_m else 0
    return clear_beyond_m(view, x, y, spread) > wide_m


@compiled
def heights_seen_from_m(body: Body, rules: Rules, views: FloatArray) -> tuple[float, float]:
    """Return the lowest and highest height at which stacked scans had room for the body here."""
    now, step_m = views[0], max(2 * rules.play_m, 1.5 * LEVEL_M)
    heights_m = [
        view[Z]
        for view in views
        if now[STAMP] - view[STAMP] <= rules.memory_s and _had_room_at(body, view, now[X], now[Y])
    ]
    lowest_m = highest_m = now[Z]
    for _ in heights_m:
        for z in heights_m:
            if lowest_m - step_m <= z <= highest_m + step_m:
                lowest_m, highest_m = min(lowest_m, z), max(highest_m, z)
    return lowest_m, highest_m


@inlined
def _stood_on(body: Body, view: FloatArray, x: float, y: float, play_m: float) -> bool:
    ahead_m, left_m = rotated(x - view[X], y - view[Y], view[COS], -view[SIN])
    return gap_m(body, ahead_m, left_m - clip(left_m, play_m)) < 1e-6


@inlined
def seen_free(body: Body, rules: Rules, views: FloatArray, x: float, y: float) -> bool:
    """Say whether a trusted view saw through this point, or the body stood on it.

    Where things have lately moved, old views count only for the room to turn on the spot.
    """
    now, turning_m = views[0], extent_m(body) + rules.margin_m
    beyond = (x - now[X]) ** 2 + (y - now[Y]) ** 2 > turning_m**2
    since_s = now[STAMP] - WARY_TRUST_S if beyond and now[STAMP] < now[WARY_UNTIL] else -math.inf
    for row in range(len(views)):
        # Play for milestones only: granted on every tick, it would add up.
        play_m = SIDE_PLAY_M if row > RECENT and body.radius_m == 0 else 0.0
        if (views[row, STAMP] >= since_s and is_trusted(rules, now, views[row])) and (
            _stood_on(body, views[row], x, y, play_m) or clear_beyond_m(views[row], x, y, 0) > 0
        ):
            return True
    return False
