"""A highway plan is one setpoint for each tick, so it still means the same after a detour."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.hypotheses import LIKELY, assume_with_crawlers, place
from twinpilot.domains.highway.road import Road, action_toward, as_measured, setpoint_after
from twinpilot.domains.highway.sensors import CARS, ego_speed
from twinpilot.domains.highway.traffic import act, drive, find_ego
from twinpilot.runtime.types import Action, FloatArray, Setpoint, Situation, Step

CHECKED_STEPS = 5
OUT_OF_REACH = -1


@inlined
def _action_for(road: Road, setpoint: Setpoint, speed_mps: float, step: Step) -> int:
    action = action_toward(road, setpoint, speed_mps, step)
    lane, target_mps = setpoint_after(road, setpoint[0], setpoint[1], speed_mps, action)
    return action if lane == step[0] and abs(target_mps - step[1]) < 0.01 else OUT_OF_REACH


@compiled
def _holds(road: Road, cars: FloatArray, setpoint: Setpoint, steps: FloatArray) -> bool:
    world = place(road, cars, setpoint)
    assume_with_crawlers(road, world, LIKELY)
    for step in steps:
        ego = world[find_ego(world)]
        present = (float(ego.target_lane), ego.target_speed)
        action = _action_for(road, present, ego.speed, (step[0], step[1]))
        if action == OUT_OF_REACH:
            return False
        act(road, world, action)
        if drive(road, world, road.period_s) < math.inf:
            return False
    return True


class HighwayCourse:
    def __init__(self, road: Road) -> None:
        self._road = road

    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        return round(age_s / self._road.period_s)

    def action(self, situation: Situation, step: Step) -> Action | None:
        if len(step) != 2:
            return None
        action = _action_for(self._road, situation.setpoint, ego_speed(situation.readings), step)
        return None if action == OUT_OF_REACH else (float(action),)

    def holds(self, situation: Situation, steps: Sequence[Step]) -> bool:
        road, checked = as_measured(self._road, situation.readings), steps[:CHECKED_STEPS]
        return all(len(step) == 2 for step in checked) and _holds(
            road, situation.readings[CARS], situation.setpoint, np.array(checked)
        )

    def stalled(self, situation: Situation) -> bool:
        return situation.setpoint[1] <= self._road.min_speed_mps
