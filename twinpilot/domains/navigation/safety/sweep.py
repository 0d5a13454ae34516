"""The path that a command commits the body to, and what lies in its way.

The path runs through the commands in flight, then the new one for as long as it may stand, then a
full stop. Harm is in square metres: how deep the body intrudes, times how far it goes on doing so.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import (
    Body,
    Motion,
    Rules,
    advance,
    box_gap_m,
    extent_m,
    gap_m,
    rim_of,
    standing,
    swing_m,
    yaw_rate,
)
from twinpilot.domains.navigation.model.geometry import Site, depth_m, leeway_m, rotated
from twinpilot.domains.navigation.perception.views import seen_free
from twinpilot.runtime.types import FloatArray

# The columns of a path. TRAVEL is that of the outline's fastest point.
X, Y, Z, YAW, TIME, TRAVEL = range(6)
STEP_S = 0.04
MOST_STEPS = 600
AT_REST = 0.02  # m/s and rad/s
DRIFT = 0.05  # the motion model's error, in metres for each metre
UNSEEN_DEPTH_M = 0.02  # what may be there weighs less than what is
OUTLINE_STEP_M = 0.105
INCHING_M, EASING_M = 0.06, 0.15
LEAST_GAP_M = 0.015
TIGHTEST_EASING = 2.0  # radians for each metre
NOISIEST_M = 0.025
BETWEEN_BEAMS_M = 5e-4  # with no straight side, the nearest point of a wall lies between returns


@inlined
def _note(body: Body, path: FloatArray, row: int, motion: Motion, dt_s: float) -> None:
    step_m = math.sqrt((motion.x - path[row - 1, X]) ** 2 + (motion.y - path[row - 1, Y]) ** 2)
    swung_m = abs(motion.yaw - path[row - 1, YAW]) * swing_m(body)
    path[row, X], path[row, Y], path[row, Z] = motion.x, motion.y, motion.z
    path[row, YAW], path[row, TIME] = motion.yaw, path[row - 1, TIME] + dt_s
    path[row, TRAVEL] = path[row - 1, TRAVEL] + step_m + swung_m


@inlined
def _is_moving(body: Body, motion: Motion) -> bool:
    speeds = (abs(motion.forward), abs(motion.left), abs(motion.up), abs(yaw_rate(body, motion)))
    return max(speeds) > AT_REST


@compiled
def follow(
    body: Body, motion: Motion, schedule: FloatArray, path: FloatArray
) -> tuple[Motion, int]:
    """Roll the body out under a schedule into `path`, and return its motion and the rows used.

    Each row of `schedule` is a drive, as of the first heading, and until when it stands.
    """
    rows = 1
    path[0, X], path[0, Y], path[0, Z], path[0, YAW] = motion.x, motion.y, motion.z, motion.yaw
    path[0, TIME] = path[0, TRAVEL] = 0.0
    for leg in schedule:
        drive, until_s = (leg[0], leg[1], leg[2], leg[3]), leg[4]
        while until_s - path[rows - 1, TIME] > 1e-6 and rows < MOST_STEPS:
            dt_s = min(until_s - path[rows - 1, TIME], STEP_S)
            motion = advance(body, motion, standing(body, drive, motion.yaw - path[0, YAW]), dt_s)
            _note(body, path, rows, motion, dt_s)
            rows += 1
    return motion, rows


@compiled
def sweep(body: Body, motion: Motion, schedule: FloatArray) -> FloatArray:
    """Roll the body out under a schedule and then a stop, and return its path."""
    path = np.empty((MOST_STEPS, 6))
    motion, rows = follow(body, motion, schedule, path)
    while _is_moving(body, motion) and rows < MOST_STEPS:
        motion = advance(body, motion, (0.0, 0.0, 0.0, 0.0), STEP_S)
        _note(body, path, rows, motion, STEP_S)
        rows += 1
    return path[:rows]


@inlined
def span(path: FloatArray, column: int) -> tuple[float, float]:
    least, most = math.inf, -math.inf
    for row in range(len(path)):
        least, most = min(least, path[row, column]), max(most, path[row, column])
    return least, most


@inlined
def _gap_at_m(body: Body, pose: FloatArray, cos: float, sin: float, x: float, y: float) -> float:
    ahead_m, left_m = rotated(x - pose[X], y - pose[Y], cos, -sin)
    return gap_m(body, ahead_m, left_m)


@inlined
def least_gap_m(margin_m: float) -> float:
    """Return how much of the margin is kept while easing off a wall."""
    return min(margin_m / 3, LEAST_GAP_M)


@inlined
def _from_start(path: FloatArray, x: float, y: float) -> tuple[float, float]:
    """Return how far ahead and to the left of the path's start a place is."""
    return rotated(x - path[0, X], y - path[0, Y], math.cos(path[0, YAW]), -math.sin(path[0, YAW]))


@inlined
def _eases_off(body: Body, path: FloatArray, x: float, y: float) -> bool:
    """Say whether the path is a short and gentle curve away from a place beside a cornered body."""
    way_m, _ = _from_start(path, path[-1, X], path[-1, Y])
    _, left_m = _from_start(path, x, y)
    turned = path[-1, YAW] - path[0, YAW]
    gentle = path[-1, TRAVEL] < EASING_M and abs(turned) < TIGHTEST_EASING * abs(way_m)
    return bool(swing_m(body) > 0 and gentle and turned * way_m * left_m < 0)


@compiled
def _noise_m(near: list[tuple[float, float, float]], index: int) -> float:
    """Return how much nearer a point is than its neighbours, as far as their scatter explains."""
    first_m = second_m = third_m = -math.inf  # the widest of five gaps, down to their median
    for other in range(max(index - 2, 0), min(index + 3, len(near))):
        gap = near[other][2]
        third_m, second_m = max(third_m, min(second_m, gap)), max(second_m, min(first_m, gap))
        first_m = max(first_m, gap)
    return max(min(third_m - near[index][2], 3 * (first_m - third_m), NOISIEST_M), 0.0)


@compiled
def _swings_m(rules: Rules, path: FloatArray, near: list[tuple[float, float, float]]) -> FloatArray:
    """Return how near the trailing end may swing to each point."""
    least_m, (way_m, _) = np.full(len(near), math.inf), _from_start(path, path[-1, X], path[-1, Y])
    for i, (x, y, _) in enumerate(near):
        if way_m * (_from_start(path, x, y)[0] - way_m) < 0:
            least_m[i] = least_gap_m(rules.margin_m) - _noise_m(near, i)
    return least_m


@compiled
def harm_from_obstacles(body: Body, rules: Rules, path: FloatArray, points: FloatArray) -> float:
    """Return the harm of a path that comes inside the margin of any point.

    The points of a mover count too, since it may stop dead, or the tracker may be wrong about it.
    A point that is already too near may stay so, as long as it comes no nearer.

    A body with a wall inside its margin may also inch along it, and swing its trailing end a little
    nearer as it curves away, or it could never leave.
    """
    around_m, near = extent_m(body) + rules.margin_m + DRIFT * path[-1, TRAVEL], []
    (west, east), (south, north) = span(path, X), span(path, Y)
    cos, sin = math.cos(path[0, YAW]), math.sin(path[0, YAW])
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        if max(west - x, x - east, south - y, y - north) < around_m:
            near.append((x, y, _gap_at_m(body, path[0], cos, sin, x, y)))
    nearest_m, eases, harm = rules.margin_m, False, 0.0
    for x, y, now_m in near:
        if now_m < nearest_m:
            nearest_m, eases = now_m, _eases_off(body, path, x, y)
    inches = eases or (nearest_m < rules.margin_m and path[-1, TRAVEL] < INCHING_M)
    nearest_m -= BETWEEN_BEAMS_M if body.is_round or body.corner_count else 0.0
    nearest_m = max(nearest_m, least_gap_m(rules.margin_m) if eases else rules.margin_m / 3)
    swings_m = _swings_m(rules, path, near) if eases else np.full(len(near), math.inf)
    for row in range(1, len(path)):
        kept_m = nearest_m if inches else rules.margin_m + DRIFT * path[row, TRAVEL]
        pose, deepest_m = path[row], 0.0
        cos, sin = math.cos(pose[YAW]), math.sin(pose[YAW])
        for i, (x, y, now_m) in enumerate(near):
            needed_m = min(kept_m, now_m, swings_m[i])
            ahead_m, left_m = rotated(x - pose[X], y - pose[Y], cos, -sin)
            if box_gap_m(body, ahead_m, left_m) < needed_m:
                deepest_m = max(deepest_m, needed_m - gap_m(body, ahead_m, left_m) - 1e-9)
        harm += deepest_m * (pose[TRAVEL] - path[row - 1, TRAVEL])
    return harm


@compiled
def harm_from_the_unseen(
    body: Body, rules: Rules, path: FloatArray, views: FloatArray, surveyed: FloatArray
) -> float:
    """Return the harm of a path through space that is neither seen free nor surveyed."""
    outline, harm = rim_of(body, OUTLINE_STEP_M), 0.0
    for row in range(1, len(path)):
        step_m = path[row, TRAVEL] - path[row - 1, TRAVEL]
        if step_m == 0:
            continue
        heading = path[row if swing_m(body) else 0, YAW]  # a disc turns within itself
        cos, sin = math.cos(heading), math.sin(heading)
        for point in outline:
            x, y = rotated(point.real, point.imag, cos, sin)
            x, y = x + path[row, X], y + path[row, Y]
            if not (depth_m(surveyed, x, y) > 0 or seen_free(body, rules, views, x, y)):
                harm += UNSEEN_DEPTH_M * step_m
                break
    return harm


@compiled
def harm_from_trespass(site: Site, body: Body, path: FloatArray) -> float:
    """Return the harm of going farther beyond a limit, so that a body can only come back.

    On the right side of a limit, its edges count as obstacles.
    """
    needed_m = min(leeway_m(site, path[0, X], path[0, Y]), body.half_width_m + body.radius_m)
    depth = needed_m - leeway_m(site, path[-1, X], path[-1, Y])
    return float(max(depth, 0.0) * path[-1, TRAVEL])
