"""What the collision predictor is shown in navigation: the gaps that each action would leave.

The action is played out twice: kept up, and kept for a moment before a stop. Along each path the
gap is taken at even times, to what stands still and to what moves, where that will be by then.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.features import Features
from twinpilot.domains.navigation.model.body import Body, Drive, drive_of, gap_m, limited
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.model.limits import Rules
from twinpilot.domains.navigation.model.motion import Motion, advance, measured
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS
from twinpilot.domains.navigation.perception.tracking import WARY_FOR_S
from twinpilot.domains.navigation.perception.views import MOVING, SEEN, STAMP, WARY_UNTIL
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.domains.navigation.training.counterfactual import Encounter, surroundings
from twinpilot.runtime.types import Action, FloatArray, Situation

HORIZON_S, HOLD_S = 1.0, 0.25
LOOKS, STEPS_A_LOOK = 5, 3  # one look for each HOLD_S
FAR_M, DEEP_M, LONGEST_S = 2.0, 0.1, 5.0
PER_STATE, PER_PATH = 10, 3 * LOOKS
SIZE = PER_STATE + 2 * PER_PATH


@inlined
def _nearness(gap: float) -> float:
    """Steepest at contact, and still rising inside the body."""
    return (1 - math.copysign(math.sqrt(min(abs(gap), FAR_M) / FAR_M), gap)) ** 2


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
    """A closed gap stays closed, or a body that is through a wall would be clear of it."""
    still_m = moving_m = FAR_M
    for step in range(LOOKS * STEPS_A_LOOK):
        look, step_s = step // STEPS_A_LOOK, HOLD_S / STEPS_A_LOOK
        acting = drive if look < looks_kept else (0.0, 0.0, 0.0, 0.0)
        motion = advance(body, motion, acting, step_s)
        gaps_m = _gaps_m(body, motion, near, (step + 1) * step_s)
        still_m = min(still_m, gaps_m[0]) if still_m <= 0 else gaps_m[0]
        moving_m = min(moving_m, gaps_m[1]) if moving_m <= 0 else gaps_m[1]
        out[look], out[LOOKS + look] = _nearness(still_m), _nearness(moving_m)
        # The envelope comes near to what stands still all the time, so contact is a sign apart.
        out[2 * LOOKS + look] = min(max(-still_m / DEEP_M, 0.0), 1.0) * 3


@inlined
def _fill_state(
    body: Body, motion: Motion, view: FloatArray, near: FloatArray, out: Features
) -> None:
    """The body's kind and speed, and what moves: whether any was seen, and is now out of sight."""
    out[body.kind] = 1.0
    out[3], out[4] = math.hypot(motion.forward, motion.left) / body.max_speed_mps, 1.0
    out[4] -= out[3]  # one that is slow cannot get out of the way
    out[5] = max(view[WARY_UNTIL] - view[STAMP], 0.0) / WARY_FOR_S
    still_m, moving_m = _gaps_m(body, motion, near, 0.0)
    out[6], out[7] = _nearness(still_m), _nearness(moving_m)
    cos, sin = math.cos(motion.yaw), math.sin(motion.yaw)
    for point in near:
        if point[MOVING]:
            ahead_m, left_m = rotated(point[0] - motion.x, point[1] - motion.y, cos, -sin)
            nearness = _nearness(gap_m(body, ahead_m, left_m))
            closing_mps = point[4] * (motion.x - point[0]) + point[5] * (motion.y - point[1])
            closing_mps /= math.hypot(ahead_m, left_m) + 1e-9
            out[8] = max(out[8], nearness * (point[SEEN] < view[STAMP]))
            out[9] = max(out[9], nearness * closing_mps)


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
        out[row, :PER_STATE] = out[0, :PER_STATE]
        _fill_path(body, motion, near, drive, LOOKS, out[row, PER_STATE:])
        _fill_path(body, motion, near, drive, 1, out[row, PER_STATE + PER_PATH :])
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
