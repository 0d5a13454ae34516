"""The `crowd` feature set, which the shipped policies take: `surroundings`, and then the movers.

dangers  how near each of a fan of speeds and headings, about the aim, would come to the movers
way      the speed and heading among those that best trade danger against the way to the aim
nearest  the places and velocities of the nearest movers, in the body's frame

All of these are zero while nothing moves within reach.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation import features as surroundings
from twinpilot.domains.navigation.features import FAR_M, Features, aim_of, fill_surroundings
from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    MULTIROTOR,
    Body,
    Drive,
    Motion,
    Rules,
    drive_of,
    measured,
)
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS
from twinpilot.domains.navigation.perception.movers import MOVERS, VX, VY, X, Y
from twinpilot.domains.navigation.safety.escapes import (
    HORIZON_S,
    TURN_GAIN_PER_S,
    WIDE,
    Crowd,
    crowd_round,
    escape_of,
    harm_of_escape,
)
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.runtime.site_frame import rows_in_odometry
from twinpilot.runtime.types import FloatArray, Situation

# Rows of a share of top speed, and a turn from the aim.
_TURNS = (0.0, 0.2, -0.2, 0.45, -0.45, 0.75, -0.75, 1.15, -1.15, 1.7, -1.7, 2.4, -2.4)
FAN = np.array([(share, turn) for share in (1.0, 0.55) for turn in _TURNS] + [(0, 0), (-1, 0)])
WAYS, AHEAD, NEAREST = len(FAN), 5, 2  # the first few ways lead straight ahead, more or less
CLIMB_MPS = 0.5
SIZE = surroundings.SIZE + WAYS + 4 + 5 * NEAREST
GRAVEST_M2S = 0.25  # the harm that counts as a danger of 1, and as the most
DETOUR_M2S = 0.03  # the harm that is worth standing still for


@compiled
def _fill_ways(
    body: Body, rules: Rules, crowd: Crowd, motion: Motion, bearing: float, out: Features
) -> None:
    best, least = 0, math.inf
    cos, sin = math.cos(motion.yaw + bearing), math.sin(motion.yaw + bearing)
    for row in range(WAYS):
        escape = escape_of(body, motion.yaw + bearing, FAN[row])
        harm, end = harm_of_escape(body, rules, crowd, WIDE, motion, 0.0, escape, GRAVEST_M2S)
        out[row] = math.sqrt(min(harm / GRAVEST_M2S, 1.0))
        gained_m = (end.x - motion.x) * cos + (end.y - motion.y) * sin
        cost = harm - DETOUR_M2S * gained_m / (body.max_speed_mps * HORIZON_S)
        if cost < least:
            best, least = row, cost
    share, turn = FAN[best, 0], FAN[best, 1]
    if body.kind == MULTIROTOR:  # as a change of velocity, which is how a drone is told
        way = bearing + turn
        out[WAYS] = math.cos(bearing) - share * math.cos(way)
        out[WAYS + 1] = share * math.sin(way) - math.sin(bearing)
    else:
        out[WAYS], out[WAYS + 1] = 1 - share, turn
    out[WAYS + 2], out[WAYS + 3] = out[best], 1.0 if best else 0.0


@inlined
def _fill_nearest(motion: Motion, movers: FloatArray, out: Features) -> None:
    """Write each one's nearness, and its direction and velocity weighted by that."""
    ranges_m = np.hypot(movers[:, X] - motion.x, movers[:, Y] - motion.y)
    cos, sin = math.cos(motion.yaw), -math.sin(motion.yaw)
    for first in range(0, 5 * min(NEAREST, len(movers)), 5):
        row = ranges_m.argmin()
        range_m, ranges_m[row] = ranges_m[row] + 1e-9, math.inf
        nearness = out[first] = max(1 - math.sqrt(range_m / FAR_M), 0.0)
        ahead_m, left_m = rotated(movers[row, X] - motion.x, movers[row, Y] - motion.y, cos, sin)
        forward, left = rotated(movers[row, VX], movers[row, VY], cos, sin)
        out[first + 1], out[first + 2] = nearness * ahead_m / range_m, nearness * left_m / range_m
        out[first + 3], out[first + 4] = nearness * forward, nearness * left


@compiled
def fill_crowd(
    body: Body,
    rules: Rules,
    sensed: tuple[FloatArray, FloatArray, FloatArray],
    surveyed: FloatArray,
    aim: tuple[float, float, float],
    pose: FloatArray,
    velocity: FloatArray,
    setpoint: Drive,
    out: Features,
) -> None:
    """Write the policy's input into `out`. `sensed` is views, points and movers."""
    fill_surroundings(body, rules, sensed[0], sensed[1], surveyed, aim, velocity, setpoint, out)
    motion, rest = measured(body, pose, velocity, setpoint[3]), out[surroundings.SIZE :]
    crowd = crowd_round(body, rules, motion, *sensed)
    rest[:] = 0.0
    if len(crowd.movers):
        _fill_ways(body, rules, crowd, motion, math.atan2(aim[1], aim[0]), rest)
        _fill_nearest(motion, crowd.movers, rest[WAYS + 4 :])


def coached(body: Body, features: Features) -> tuple[NDArray[np.bool_], FloatArray]:
    """Say which rows have a mover in the way, and give each row the action that takes its `way`."""
    in_the_way = features[:, surroundings.SIZE : surroundings.SIZE + AHEAD].sum(axis=1) > 0
    first, second = features[:, surroundings.SIZE + WAYS :][:, :2].T
    bearing, top_mps = math.pi * features[:, surroundings.BEARING], body.max_speed_mps
    if body.kind == MULTIROTOR:
        velocity = top_mps * (np.cos(bearing) - first), top_mps * (np.sin(bearing) + second)
        up = features[:, surroundings.BEARING + 2] * CLIMB_MPS
        turn = bearing.clip(-1, 1) * body.max_turn
        return in_the_way, np.column_stack([*velocity, up, turn])
    speed = (1 - first) * np.where(first < 1, top_mps, body.max_reverse_mps)
    off = (bearing + second + math.pi) % math.tau - math.pi
    turn = np.sign(speed) * off if body.kind == ACKERMANN else TURN_GAIN_PER_S * off
    return in_the_way, np.column_stack([speed, turn.clip(-body.max_turn, body.max_turn)])


class CrowdFeatures:
    """Fills in the `crowd` feature set for one situation."""

    shape, begins_with = (SIZE,), "surroundings"

    def __init__(self, body: Body, rules: Rules, surveyed: FloatArray) -> None:
        self._body, self._rules, self._surveyed = body, rules, surveyed

    def fill(self, situation: Situation, out: Features) -> None:
        readings, setpoint = situation.readings, drive_of(situation.setpoint)
        sensed = readings[VIEWS], readings[POINTS], readings[MOVERS]
        state = aim_of(situation), readings[POSE], readings[VELOCITY], setpoint
        surveyed = rows_in_odometry(readings, self._surveyed)
        fill_crowd(self._body, self._rules, sensed, surveyed, *state, out)
