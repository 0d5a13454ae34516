"""A view: how far one scan found the way clear, for each degree of the odometry's frame.

It is one row: the body's pose, the sensor's position, the time, then 360 distances. A distance of
zero is unknown. Every lidar gives the same kind of row, whatever its beams and mounting.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.body import Body, gap_m
from twinpilot.domains.navigation.geometry import bearing_of, rotated
from twinpilot.domains.navigation.rules import Rules
from twinpilot.runtime.types import FloatArray

X, Y, Z, YAW, COS, SIN, EYE_X, EYE_Y, STAMP, CLEAR = range(10)
BINS = 360
BIN = math.tau / BINS
VIEW_SIZE = CLEAR + BINS
LEVEL_M = 0.1  # a drone is never quite at the height that it was
SIDE_PLAY_M = 0.01  # or a base with a blind spot behind it could not begin to turn


@inlined
def bin_of(bearing: float) -> int:
    return math.floor(bearing / BIN + 0.5) % BINS


@inlined
def _clear_m(range_m: float, geometry: FloatArray, reach_m: float) -> float:
    """Drivers write zero or NaN for a failed beam, and any large number for no return."""
    if range_m >= geometry[2] and range_m > 0:
        return float(min(range_m, geometry[3], reach_m))
    return 0.0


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
    view[EYE_X], view[EYE_Y] = pose[0] + x, pose[1] + y


@compiled
def look(
    rules: Rules,
    pose: FloatArray,
    scan: FloatArray,
    geometry: FloatArray,
    stamp_s: float,
    view: FloatArray,
) -> None:
    """Fill in a view. Between two beams, the way is clear as far as the shorter one."""
    _place(rules, pose, stamp_s, view)
    view[CLEAR:] = 0.0
    first = (pose[3] + rules.mount_yaw + rules.spin * geometry[0]) / BIN
    step = rules.spin * geometry[1] / BIN
    ring = abs(step) * (len(scan) + 0.5) >= BINS
    for i in range(0 if ring else 1, len(scan)):
        here, before = first + i * step, first + (i - 1) * step
        clear_m = min(
            _clear_m(scan[i], geometry, rules.reach_m),
            _clear_m(scan[i - 1], geometry, rules.reach_m),
        )
        for each in range(math.ceil(min(here, before)), math.floor(max(here, before)) + 1):
            view[CLEAR + each % BINS] = clear_m
    for i in range(len(scan)):
        if scan[i] != 0 and not math.isnan(scan[i]):
            at = CLEAR + math.floor(first + i * step + 0.5) % BINS
            view[at] = min(view[at], _clear_m(scan[i], geometry, rules.reach_m))


@compiled
def returns(
    body: Body, rules: Rules, view: FloatArray, scan: FloatArray, geometry: FloatArray
) -> FloatArray:
    """Where the scan that made `view` met something: x, y. What is too close touches the body."""
    points, count = np.empty((len(scan), 2)), 0
    first, step = rules.mount_yaw + rules.spin * geometry[0], rules.spin * geometry[1]
    cos, sin = math.cos(first - step), math.sin(first - step)
    step_cos, step_sin = math.cos(step), math.sin(step)
    for i, range_m in enumerate(scan):
        cos, sin = rotated(cos, sin, step_cos, step_sin)
        if not range_m < min(geometry[3], rules.reach_m) or range_m == 0:
            continue
        x, y = rules.mount_x_m + range_m * cos, rules.mount_y_m + range_m * sin
        if range_m < geometry[2] or gap_m(body, x, y) < 0:
            edge_m = _to_outline_m(body, rules, first + i * step)
            x, y = rules.mount_x_m + edge_m * cos, rules.mount_y_m + edge_m * sin
        x, y = rotated(x, y, view[COS], view[SIN])
        points[count, 0], points[count, 1] = view[X] + x, view[Y] + y
        count += 1
    return points[:count]


@inlined
def clear_beyond_m(view: FloatArray, x: float, y: float, spread: int) -> float:
    """How far past a point the view reached, in the worst of the bins within `spread` of it."""
    x, y = x - view[EYE_X], y - view[EYE_Y]
    middle, clear_m = bin_of(bearing_of(x, y)), math.inf
    for each in range(middle - spread, middle + spread + 1):
        clear_m = min(clear_m, view[CLEAR + each % BINS])
    return clear_m - math.sqrt(x * x + y * y)


@inlined
def _stood_on(body: Body, view: FloatArray, x: float, y: float) -> bool:
    ahead_m, left_m = rotated(x - view[X], y - view[Y], view[COS], -view[SIN])
    if body.radius_m == 0:
        left_m = max(abs(left_m) - SIDE_PLAY_M, 0.0)
    return gap_m(body, ahead_m, left_m) < 1e-6


@inlined
def seen_free(body: Body, rules: Rules, views: FloatArray, x: float, y: float) -> bool:
    """Whether a view from the present height saw through this point, or the body stood on it."""
    for view in views:
        if abs(view[Z] - views[0, Z]) <= max(rules.play_m, LEVEL_M) and (
            _stood_on(body, view, x, y) or clear_beyond_m(view, x, y, 0) > 0
        ):
            return True
    return False
