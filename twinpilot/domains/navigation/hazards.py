"""What the collision predictor is shown in navigation: the gaps that each action would leave.

The action is played out twice: kept up, and kept for a moment before a stop. Along each path the
gap is taken at even times, to what stands still and to what moves, where that will be by then.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.body import Body, Drive, drive_of, gap_m, limited
from twinpilot.domains.navigation.counterfactual import Encounter, surroundings
from twinpilot.domains.navigation.features import Features
from twinpilot.domains.navigation.geometry import rotated
from twinpilot.domains.navigation.memory import POINTS, VIEWS
from twinpilot.domains.navigation.motion import Motion, advance, measured
from twinpilot.domains.navigation.rules import Rules
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.domains.navigation.views import MOVING, STAMP, WARY_UNTIL
from twinpilot.runtime.types import Action, FloatArray, Situation

HORIZON_S, HOLD_S = 1.0, 0.25
LOOKS, STEPS_A_LOOK = 5, 3  # one look for each HOLD_S
FAR_M, LONGEST_S = 2.0, 5.0
PER_STATE, PER_PATH = 19, 2 * LOOKS
SIZE = PER_STATE + 4 + 2 * PER_PATH


@inlined
def _nearness(gap: float) -> float:
    """Steepest at contact, and still rising inside the body."""
    return 1 - math.copysign(math.sqrt(min(abs(gap), FAR_M) / FAR_M), gap)


@inlined
def _gaps_m(body: Body, motion: Motion, near: FloatArray, after_s: float) -> tuple[float, float]:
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
    for look in range(LOOKS):
        acting = drive if look < looks_kept else (0.0, 0.0, 0.0, 0.0)
        for _ in range(STEPS_A_LOOK):
            motion = advance(body, motion, acting, HOLD_S / STEPS_A_LOOK)
        still_m, moving_m = _gaps_m(body, motion, near, (look + 1) * HOLD_S)
        out[look], out[LOOKS + look] = _nearness(still_m), _nearness(moving_m)


@inlined
def _fill_state(
    body: Body, motion: Motion, view: FloatArray, near: FloatArray, out: Features
) -> None:
    out[body.kind] = 1.0
    out[3], out[4], out[5] = motion.forward, motion.left, motion.turn
    out[6] = max(view[WARY_UNTIL] - view[STAMP], 0.0)
    still_m, moving_m = _gaps_m(body, motion, near, 0.0)
    out[7], out[8] = _nearness(still_m), _nearness(moving_m)
    cos, sin = math.cos(motion.yaw), math.sin(motion.yaw)
    for point in near:  # the nearest of each kind: its bearing, velocity, and if it is in sight
        ahead_m, left_m = rotated(point[0] - motion.x, point[1] - motion.y, cos, -sin)
        if gap_m(body, ahead_m, left_m) <= (moving_m if point[MOVING] else still_m) + 1e-9:
            slot, range_m = out[9 if point[MOVING] else 14 :], math.hypot(ahead_m, left_m) + 1e-9
            slot[0], slot[1] = ahead_m / range_m, left_m / range_m
            slot[2], slot[3] = rotated(point[4], point[5], cos, -sin)
            slot[4] = min(view[STAMP] - point[2], 1.0)


@compiled
def _features(
    body: Body,
    views: FloatArray,
    points: FloatArray,
    pose: FloatArray,
    velocity: FloatArray,
    steering: float,
    drives: FloatArray,
) -> Features:
    motion, near = measured(body, pose, velocity, steering), surroundings(body, views, points)
    out = np.zeros((len(drives), SIZE), np.float32)
    _fill_state(body, motion, views[0], near, out[0])
    for row, asked in enumerate(drives):
        drive = limited(body, (asked[0], asked[1], asked[2], asked[3]), velocity[0], steering)
        own = out[row, PER_STATE:]
        out[row, :PER_STATE] = out[0, :PER_STATE]
        own[0], own[1], own[2], own[3] = drive
        _fill_path(body, motion, near, drive, LOOKS, own[4:])
        _fill_path(body, motion, near, drive, 1, own[4 + PER_PATH :])
    return out


@compiled
def _time_to_collision_s(body: Body, motion: Motion, near: FloatArray, drive: Drive) -> float:
    for step in range(1, round(LONGEST_S / 0.02)):
        motion = advance(body, motion, drive, 0.02)
        if min(_gaps_m(body, motion, near, step * 0.02)) <= 0:
            return step * 0.02
    return math.inf


class NavigationHazards:
    name, horizon_s, hold_s = "navigation-1", HORIZON_S, HOLD_S

    def __init__(self, body: Body, rules: Rules) -> None:
        self._body, self._rules = body, rules

    def features(self, situation: Situation, actions: Sequence[Action]) -> Features:
        readings, drives = situation.readings, np.array([drive_of(each) for each in actions])
        sensed = readings[VIEWS], readings[POINTS], readings[POSE], readings[VELOCITY]
        return _features(self._body, *sensed, float(situation.setpoint[-1]), drives)

    def time_to_collision_s(self, situation: Situation, action: Action) -> float:
        body, readings, steering = self._body, situation.readings, float(situation.setpoint[-1])
        motion = measured(body, readings[POSE], readings[VELOCITY], steering)
        near = surroundings(body, readings[VIEWS], readings[POINTS])
        return _time_to_collision_s(body, motion, near, drive_of(action))

    def imagine(self, situation: Situation, rng: np.random.Generator) -> Encounter:
        return Encounter(self._body, self._rules, situation, rng)
