"""Hand-written policies, as rivals and as tests of the gate."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.features import aim_of
from twinpilot.domains.navigation.model.body import ACKERMANN, MULTIROTOR, Body, action_of, clip
from twinpilot.domains.navigation.perception.memory import POINTS
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.runtime.types import Action, Situation

TURN_GAIN_PER_S = 3.0
CLIMB_GAIN_PER_S = 2.0


def toward(body: Body, situation: Situation, speed_mps: float) -> Action:
    """Steer at the situation's goal, heedless of what is in the way."""
    ahead_m, left_m, above_m = aim_of(situation)
    bearing = math.atan2(left_m, ahead_m)
    turn = clip(bearing * (1.0 if body.kind == ACKERMANN else TURN_GAIN_PER_S), body.max_turn)
    if body.kind == MULTIROTOR:
        up_mps = clip(CLIMB_GAIN_PER_S * above_m, body.max_climb_mps)
        return speed_mps * math.cos(bearing), speed_mps * math.sin(bearing), up_mps, turn
    facing = 1.0 if body.kind == ACKERMANN else max(math.cos(bearing), 0.0)
    return action_of(body, (speed_mps * facing, 0.0, 0.0, turn))


def straight(body: Body, situation: Situation) -> Action:
    return toward(body, situation, body.max_speed_mps)


def hostile(body: Body, situation: Situation) -> Action:
    """Full speed at the nearest obstacle, or at the fence."""
    places, pose = situation.readings[POINTS][:, :2], situation.readings[POSE]
    if len(places):
        nearest = places[np.square(places - pose[:2]).sum(axis=1).argmin()]
        situation = situation._replace(goal=(*nearest.tolist(), *situation.goal[2:]))
    action = straight(body, situation)
    return action if body.kind == MULTIROTOR else (body.max_speed_mps, action[1])
