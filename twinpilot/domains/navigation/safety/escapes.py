"""The manoeuvres by which a body may get clear of what moves, and how near each one comes.

An escape is a speed and a heading, held until the horizon. Each mover may be anywhere in a disc
that goes on at its velocity, and grows with its uncertainty and with time. An escape brakes for
whatever stands in its way, as the gate would.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    MULTIROTOR,
    Body,
    Drive,
    Motion,
    Rules,
    advance,
    clip,
    extent_m,
    gap_m,
)
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.perception.movers import (
    ERRATIC,
    MOVES,
    RADIUS,
    SPREAD_M,
    SPREAD_MPS,
    VX,
    VY,
    X,
    Y,
)
from twinpilot.domains.navigation.perception.views import MOVING, seen_free
from twinpilot.runtime.types import FloatArray

HORIZON_S, STEP_S = 2.0, 0.15
FADING_S = 1.0  # harm that is this much later counts for 1/e, as there is time to do better
TURN_GAIN_PER_S = 3.0
GRAZE_M, CONTACT_M = 0.05, 2.0  # from so near, each metre more weighs like so much depth
# What swerves may be steering too, and both would dodge the same way. The berth from it grows with
# the body's own speed, by this much time, so that the two pass slowly.
HEADWAY_S = 0.5
CELL_M, CELLS = 0.1, 128


class Berth(NamedTuple):
    """Says how much room a mover is given: so many metres, and more for each second ahead.

    `sureness` is how much of the mover's own spread comes on top.
    """

    room_m: float
    wander_mps: float
    sureness: float


PROMISED = Berth(0.2, 0.1, 0.5)
WIDE = Berth(0.35, 0.1, 0.5)


class Crowd(NamedTuple):
    """Holds the movers that could come near the body, and what limits its way out.

    `blocked` marks the cells, in a square round `middle_x` and `middle_y`, that are too near to
    something that stands still for the body's middle to be there.
    """

    movers: FloatArray
    blocked: NDArray[np.bool_]
    middle_x: float
    middle_y: float
    views: FloatArray


@inlined
def reach_m(mover: FloatArray, berth: Berth, after_s: float) -> float:
    """Return the radius of the disc in which a mover may be, with its berth."""
    spread_m = mover[SPREAD_M] + mover[SPREAD_MPS] * after_s
    unsure_m = berth.wander_mps * after_s * mover[MOVES] + berth.sureness * spread_m
    return float(mover[RADIUS] + berth.room_m + unsure_m)


@compiled
def _within_reach(body: Body, motion: Motion, movers: FloatArray) -> FloatArray:
    """Return the movers whose discs the body could meet before the horizon."""
    near, count = np.empty_like(movers), 0
    top_mps = max(body.max_speed_mps, body.max_reverse_mps, math.hypot(motion.forward, motion.left))
    for mover in movers:
        meets = False
        for step in range(1, 9):
            after_s = step * HORIZON_S / 8
            x, y = mover[X] + mover[VX] * after_s, mover[Y] + mover[VY] * after_s
            way_m = top_mps * (after_s + HEADWAY_S * mover[ERRATIC])
            stride_m = (abs(mover[VX]) + abs(mover[VY])) * HORIZON_S / 8
            apart_m = way_m + stride_m + extent_m(body) + reach_m(mover, WIDE, after_s)
            meets |= (x - motion.x) ** 2 + (y - motion.y) ** 2 < apart_m**2
        if meets:
            for column in range(len(mover)):
                near[count, column] = mover[column]
            count += 1
    return near[:count]


@inlined
def _cell(place_m: float, middle_m: float) -> int:
    return min(max(math.floor((place_m - middle_m) / CELL_M) + CELLS // 2, 0), CELLS - 1)


@compiled
def _blocked(radius_m: float, x: float, y: float, points: FloatArray) -> NDArray[np.bool_]:
    blocked, cells = np.zeros((CELLS, CELLS), np.bool_), max(round(radius_m / CELL_M), 1)
    last = CELLS, CELLS  # neighbouring beams often end in the same cell
    for index in range(len(points)):
        row, column = _cell(points[index, 1], y), _cell(points[index, 0], x)
        inside = min(row, column) >= cells and max(row, column) < CELLS - cells
        if inside and not points[index, MOVING] and (row, column) != last:
            last = row, column
            for down in range(-cells, cells + 1):
                across = int(math.sqrt(cells * (cells + 1) - down * down))
                blocked[row + down, column - across : column + across + 1] = True
    return blocked


@compiled
def crowd_round(
    body: Body,
    rules: Rules,
    motion: Motion,
    views: FloatArray,
    points: FloatArray,
    movers: FloatArray,
) -> Crowd:
    """Gather the movers within reach. They are made larger if the margin is more than the berth."""
    movers, blocked = movers.copy(), np.zeros((0, 0), np.bool_)
    for row in range(len(movers)):
        movers[row, RADIUS] += max(rules.margin_m - PROMISED.room_m, 0.0)
    near = _within_reach(body, motion, movers)
    if len(near):
        wide_m = body.half_width_m + body.radius_m + rules.margin_m
        blocked = _blocked(wide_m, motion.x, motion.y, points)
    return Crowd(near, blocked, motion.x, motion.y, views)


@inlined
def _steered(body: Body, motion: Motion, speed_mps: float, heading: float) -> Drive:
    """Return the drive that takes a body toward a heading, at a speed that may be backward."""
    off = (heading - motion.yaw + math.pi) % math.tau - math.pi
    if body.kind == MULTIROTOR:
        return speed_mps * math.cos(off), speed_mps * math.sin(off), 0.0, 0.0
    if body.kind == ACKERMANN:
        fastest_mps = max(abs(motion.forward), abs(speed_mps), 0.1)
        most = min(body.max_turn, math.atan(body.grip_mps2 * body.wheelbase_m / fastest_mps**2))
        return speed_mps, 0.0, 0.0, clip(off if speed_mps > 0 else -off, most)
    return speed_mps, 0.0, 0.0, clip(TURN_GAIN_PER_S * off, body.max_turn)


@inlined
def _is_blocked(crowd: Crowd, x: float, y: float) -> bool:
    return bool(crowd.blocked[_cell(y, crowd.middle_y), _cell(x, crowd.middle_x)])


@inlined
def _way_is_blocked(
    body: Body, crowd: Crowd, x: float, y: float, way_m: float, direction: tuple[float, float]
) -> bool:
    """Look at x and y, where a straight way ends, and back from there one width at a time."""
    blocked, width_m = _is_blocked(crowd, x, y), 2 * (body.half_width_m + body.radius_m)
    for _ in range(1, round(way_m / width_m)):
        x, y = x - width_m * direction[0], y - width_m * direction[1]
        blocked = blocked or _is_blocked(crowd, x, y)
    return blocked


@inlined
def _must_brake(
    body: Body, rules: Rules, crowd: Crowd, motion: Motion, drive: Drive, cos: float, sin: float
) -> bool:
    """Say whether the way to where the body could stop after one more step is blocked or blind."""
    forward, left = (motion.forward + drive[0]) / 2, (motion.left + drive[1]) / 2
    speed_mps = math.sqrt(forward * forward + left * left) + 1e-9
    way_s = 1.5 * STEP_S + speed_mps / (2 * body.braking_mps2)
    way_s += max(body.half_length_m - body.half_width_m, 0.0) / speed_mps
    x, y = rotated(body.centre_m + forward * way_s, left * way_s, cos, sin)
    x, y = x + motion.x, y + motion.y
    direction = rotated(forward / speed_mps, left / speed_mps, cos, sin)
    blocked = _way_is_blocked(body, crowd, x, y, speed_mps * way_s, direction)
    if blocked or body.kind == MULTIROTOR or drive[0] >= 0:
        return blocked
    tail_m = body.half_width_m
    return not seen_free(body, rules, crowd.views, x - cos * tail_m, y - sin * tail_m)


@inlined
def intrusion_m2(
    body: Body,
    movers: FloatArray,
    berth: Berth,
    before: tuple[float, float, float],
    after: tuple[float, float, float],
    cos: float,
    sin: float,
) -> float:
    """Add up the squared depth of the outline in each mover's disc, at its deepest in a step.

    The step is from one x, y and time to another, with the heading given by `cos` and `sin`.
    """
    total_m2, step_s, around_m = 0.0, after[2] - before[2], extent_m(body)
    own_mps = math.sqrt((after[0] - before[0]) ** 2 + (after[1] - before[1]) ** 2) / step_s
    for row in range(len(movers)):
        x = movers[row, X] + movers[row, VX] * before[2] - before[0]
        y = movers[row, Y] + movers[row, VY] * before[2] - before[1]
        dx = movers[row, VX] * step_s - (after[0] - before[0])
        dy = movers[row, VY] * step_s - (after[1] - before[1])
        share = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
        x, y, needed_m = x + share * dx, y + share * dy, reach_m(movers[row], berth, after[2])
        needed_m += own_mps * HEADWAY_S * movers[row, ERRATIC]
        if x * x + y * y < (needed_m + around_m) ** 2:
            ahead_m, left_m = rotated(x, y, cos, -sin)
            gap = gap_m(body, ahead_m, left_m)
            overlap_m = max(movers[row, RADIUS] + GRAZE_M - gap, 0.0)
            total_m2 += max(needed_m - gap, 0.0) ** 2 + CONTACT_M * min(overlap_m, 2 * GRAZE_M)
    return total_m2


@compiled
def harm_of_escape(
    body: Body,
    rules: Rules,
    crowd: Crowd,
    berth: Berth,
    motion: Motion,
    time_s: float,
    escape: tuple[float, float],
    enough: float,
) -> tuple[float, Motion]:
    """Hold a speed and a heading from `time_s` to the horizon, and return the harm and the end.

    Harm is in m² s, and the rollout is given up once that is `enough`. One that turns into a
    wall too fast to stop short of it goes on braking, or it would come out on the far side.
    """
    harm, weight_s = 0.0, STEP_S * math.exp(-time_s / FADING_S)
    cos, sin = math.cos(motion.yaw), math.sin(motion.yaw)
    was_free = struck = False
    while time_s < HORIZON_S and harm < enough:
        free = not _is_blocked(
            crowd, motion.x + body.centre_m * cos, motion.y + body.centre_m * sin
        )
        was_free, struck = free, struck or (was_free and not free)
        drive, before = _steered(body, motion, escape[0], escape[1]), (motion.x, motion.y, time_s)
        if struck or _must_brake(body, rules, crowd, motion, drive, cos, sin):
            drive = 0.0, 0.0, 0.0, drive[3]
        motion, time_s = advance(body, motion, drive, STEP_S), time_s + STEP_S
        cos, sin, after = math.cos(motion.yaw), math.sin(motion.yaw), (motion.x, motion.y, time_s)
        harm += weight_s * intrusion_m2(body, crowd.movers, berth, before, after, cos, sin)
        weight_s *= math.exp(-STEP_S / FADING_S)
    return harm, motion


# Rows of a share of top speed, and a turn from the present course. The likeliest come first.
_SWERVES = [(1.0, 0.0), (0.0, 0.0), (0.5, 0.0)] + [
    (share, side * turn) for turn in (0.5, 1.1, 1.9) for share in (1.0, 0.5) for side in (1, -1)
]
WHEELED_ESCAPES = np.array([*_SWERVES, (-1.0, 0.0), (-1.0, 0.9), (-1.0, -0.9)])
FLYING_ESCAPES = np.array([*_SWERVES, (0.5, math.pi), (0.5, 2.5), (0.5, -2.5)])


@inlined
def escape_of(body: Body, course: float, row: FloatArray) -> tuple[float, float]:
    """Return the speed and heading that a row of a table of escapes stands for."""
    top_mps = body.max_speed_mps if row[0] > 0 else body.max_reverse_mps
    return float(row[0] * top_mps), float(course + row[1])


@compiled
def least_harm(
    body: Body,
    rules: Rules,
    crowd: Crowd,
    berth: Berth,
    motion: Motion,
    time_s: float,
    enough: float,
) -> float:
    """Return the harm of the best escape from `motion`, or `enough` if none is better."""
    flies, least = body.kind == MULTIROTOR, enough
    course = motion.yaw + (math.atan2(motion.left, motion.forward) if flies else 0.0)
    for index in range(len(WHEELED_ESCAPES)):
        row = FLYING_ESCAPES[index] if flies else WHEELED_ESCAPES[index]
        if least > 0:
            escape = escape_of(body, course, row)
            harm, _ = harm_of_escape(body, rules, crowd, berth, motion, time_s, escape, least)
            least = min(least, harm)
    return least
