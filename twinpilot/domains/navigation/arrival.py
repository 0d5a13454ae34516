"""Brings a rover onto a goal that has a heading, and turns it there.

It creeps well inside the goal's tolerance before it turns, and leaves the turn only if it is moved
much farther out than that. So noise and a small correction do not make it dither. The setpoint in
force tells which of the two it is doing. Every goal here is in the odometry's frame.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.features import aim_of
from twinpilot.domains.navigation.model.body import Body, clip, extent_m
from twinpilot.domains.navigation.perception.memory import POINTS
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.runtime.types import Action, FloatArray, Situation

AT_HEADING, FACING = 0.1, 0.5  # rad
RUN_IN_M = 0.6  # beyond the goal's tolerance, which is as far as a correction may well move it
TURNS_WITHIN, KEEPS_TURNING_WITHIN = 0.35, 0.7  # of the goal's tolerance
LEAST_CREEP_MPS = 0.005  # never 0, which is how a turn to the heading is known
SPARE_M = 0.04  # of room to turn in, and twice that once it turns


def yaw_left(situation: Situation) -> float:
    """Return the turn that is left to the goal's heading, which is 0 if it has none."""
    goal, yaw = situation.goal, situation.readings[POSE][3]
    return math.remainder(goal[3] - yaw, math.tau) if len(goal) > 3 else 0.0


def turn_rate(body: Body, angle: float, settling_s: float) -> float:
    """Return a yaw rate that makes an angle good without swinging past it."""
    return clip(angle / settling_s, body.max_turn / 2)


class Arrival:
    """Drives the end of a rover's way, which a policy does too roughly."""

    def __init__(self, body: Body, margin_m: float, tolerance_m: float) -> None:
        self._body, self._tolerance_m = body, tolerance_m
        self._turning_m = extent_m(body) + margin_m
        self._passing_m = body.half_width_m + margin_m

    def is_due(self, situation: Situation) -> bool:
        """Say whether the goal is within its tolerance, or near and in plain sight."""
        here, points = situation.readings[POSE][:2], situation.readings[POINTS]
        ahead_m, left_m, _ = aim_of(situation)
        apart_m = math.hypot(ahead_m, left_m)
        if not self._tolerance_m < apart_m <= self._tolerance_m + RUN_IN_M:
            return apart_m <= self._tolerance_m
        if abs(math.atan2(left_m, ahead_m)) > FACING and _room_m(points, here) < self._turning_m:
            return False
        way = np.linspace(here, situation.goal[:2], math.ceil(apart_m / self._passing_m) * 2 + 1)
        return min(_room_m(points, each) for each in way) > self._passing_m + SPARE_M

    def action(self, situation: Situation, settling_s: float) -> Action:
        if self.is_in_place(situation):
            return 0.0, turn_rate(self._body, yaw_left(situation), settling_s)
        ahead_m, left_m, _ = aim_of(situation)
        speed_mps = min(max(ahead_m / (2 * settling_s), LEAST_CREEP_MPS), self._body.max_speed_mps)
        return speed_mps, turn_rate(self._body, math.atan2(left_m, ahead_m), settling_s)

    def is_in_place(self, situation: Situation) -> bool:
        """Say whether it is near enough, or would lose the room to turn by coming nearer."""
        here, goal = situation.readings[POSE][:2], np.array(situation.goal[:2])
        apart_m, is_turning = math.dist(here, goal), situation.setpoint[0] == 0
        if apart_m <= self._tolerance_m * (KEEPS_TURNING_WITHIN if is_turning else TURNS_WITHIN):
            return True
        if apart_m > self._tolerance_m:
            return False
        here_m, there_m = (_room_m(situation.readings[POINTS], each) for each in (here, goal))
        spare_m = SPARE_M * (2 if is_turning else 1)
        is_tight = here_m < self._turning_m + spare_m
        return is_tight and there_m < min(here_m, self._turning_m + spare_m) - SPARE_M / 2


def _room_m(points: FloatArray, place: FloatArray) -> float:
    return float(np.hypot(*(points[:, :2] - place).T).min(initial=math.inf))
