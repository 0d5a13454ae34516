"""The predictor's features `navigation-1`: the gaps that each action would leave.

The action is played out twice: kept up, and kept for a moment before a stop. Along each path the
gap is taken at even times, to what stands still and to what moves, where that will be by then.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.features import Features
from twinpilot.domains.navigation.model.body import (
    Body,
    Drive,
    Motion,
    advance,
    gap_m,
    limited,
    measured,
)
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.perception.movers import ON_IT_M, VX, VY, is_within
from twinpilot.domains.navigation.perception.views import (
    MOVING,
    SEEN,
    STAMP,
    WARY_FOR_S,
    WARY_UNTIL,
    X,
    Y,
)
from twinpilot.runtime.types import FloatArray

APART_M, BEYOND_M = 0.05, 2.5
HOLD_S = 0.25
LOOKS, STEPS_A_LOOK = 5, 3  # one look for each HOLD_S
FAR_M, DEEP_M = 2.0, 0.1
PER_STATE, PER_PATH = 10, 3 * LOOKS
SIZE = PER_STATE + 2 * PER_PATH


@compiled
def surroundings(
    body: Body, views: FloatArray, points: FloatArray, movers: FloatArray
) -> FloatArray:
    """Return the points that matter within a second, thinned, with two columns of velocity."""
    out, count, reach_m = np.zeros((len(points), 6)), 0, body.max_speed_mps + BEYOND_M
    for row in range(len(points)):
        x, y = points[row, 0], points[row, 1]
        range_m = math.sqrt((x - views[0, X]) ** 2 + (y - views[0, Y]) ** 2)
        apart_m = abs(x - out[count - 1, 0]) + abs(y - out[count - 1, 1]) if count else math.inf
        if range_m < reach_m and apart_m > APART_M * max(range_m, 1.0):
            for column in range(4):
                out[count, column] = points[row, column]
            for index in range(len(movers) if points[row, MOVING] else 0):
                if is_within(movers[index : index + 1], x, y, ON_IT_M):
                    out[count, 4], out[count, 5] = movers[index, VX], movers[index, VY]
            count += 1
    return out[:count]


@inlined
def _nearness(gap: float) -> float:
    """Map a gap to a nearness that is steepest at contact, and still rises inside the body."""
    return (1 - math.copysign(math.sqrt(min(abs(gap), FAR_M) / FAR_M), gap)) ** 2


@inlined
def gaps_at_m(body: Body, motion: Motion, near: FloatArray, after_s: float) -> tuple[float, float]:
    cos, sin, still_m, moving_m = math.cos(motion.yaw), math.sin(motion.yaw), FAR_M, FAR_M
    for row in range(len(near)):
        x, y = near[row, 0] + near[row, 4] * after_s, near[row, 1] + near[row, 5] * after_s
        ahead_m, left_m = rotated(x - motion.x, y - motion.y, cos, -sin)
        if near[row, MOVING]:
            moving_m = min(moving_m, gap_m(body, ahead_m, left_m))
        else:
            still_m = min(still_m, gap_m(body, ahead_m, left_m))
    return still_m, moving_m


@inlined
def _fill_path(
    body: Body, motion: Motion, near: FloatArray, drive: Drive, looks_kept: int, out: Features
) -> None:
    """Write the gaps along one path.

    A closed gap stays closed, or a body that is through a wall would be clear of it.
    """
    still_m = moving_m = FAR_M
    for step in range(LOOKS * STEPS_A_LOOK):
        look, step_s = step // STEPS_A_LOOK, HOLD_S / STEPS_A_LOOK
        acting = drive if look < looks_kept else (0.0, 0.0, 0.0, 0.0)
        motion = advance(body, motion, acting, step_s)
        gaps_m = gaps_at_m(body, motion, near, (step + 1) * step_s)
        still_m = min(still_m, gaps_m[0]) if still_m <= 0 else gaps_m[0]
        moving_m = min(moving_m, gaps_m[1]) if moving_m <= 0 else gaps_m[1]
        out[look], out[LOOKS + look] = _nearness(still_m), _nearness(moving_m)
        # The envelope comes near to what stands still all the time, so contact is a sign apart.
        out[2 * LOOKS + look] = min(max(-still_m / DEEP_M, 0.0), 1.0) * 3


@inlined
def _fill_state(
    body: Body, motion: Motion, view: FloatArray, near: FloatArray, out: Features
) -> None:
    """Write the body's kind and speed, and whether anything that moves is in or out of sight."""
    out[body.kind] = 1.0
    out[3], out[4] = math.hypot(motion.forward, motion.left) / body.max_speed_mps, 1.0
    out[4] -= out[3]  # one that is slow cannot get out of the way
    out[5] = max(view[WARY_UNTIL] - view[STAMP], 0.0) / WARY_FOR_S
    still_m, moving_m = gaps_at_m(body, motion, near, 0.0)
    out[6], out[7] = _nearness(still_m), _nearness(moving_m)
    cos, sin = math.cos(motion.yaw), math.sin(motion.yaw)
    for point in near:
        if point[MOVING]:
            ahead_m, left_m = rotated(point[0] - motion.x, point[1] - motion.y, cos, -sin)
            nearness = _nearness(gap_m(body, ahead_m, left_m))
            closing_mps = point[4] * (motion.x - point[0]) + point[5] * (motion.y - point[1])
            closing_mps /= math.hypot(ahead_m, left_m) + 1e-9
            if point[SEEN] < view[STAMP]:
                out[8] = max(out[8], nearness)
            out[9] = max(out[9], nearness * closing_mps)


@compiled
def gap_features(
    body: Body,
    sensed: tuple[FloatArray, FloatArray, FloatArray],
    pose: FloatArray,
    velocity: FloatArray,
    steering: float,
    drives: FloatArray,
) -> Features:
    motion, near = measured(body, pose, velocity, steering), surroundings(body, *sensed)
    out = np.zeros((len(drives), SIZE), np.float32)
    _fill_state(body, motion, sensed[0][0], near, out[0])
    for row, asked in enumerate(drives):
        drive = limited(body, (asked[0], asked[1], asked[2], asked[3]), velocity[0], steering)
        out[row, :PER_STATE] = out[0, :PER_STATE]
        _fill_path(body, motion, near, drive, LOOKS, out[row, PER_STATE:])
        _fill_path(body, motion, near, drive, 1, out[row, PER_STATE + PER_PATH :])
    return out
