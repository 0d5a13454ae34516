"""What the collision predictor is shown of the highway: how much room each action leaves.

The envelope asks whether there is an escape. Here the same search is made with no margin, and with
a wide one for longer, which tells a narrow escape from an easy one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.escape.envelope import time_to_contact, without_stragglers
from twinpilot.domains.highway.escape.features import Features
from twinpilot.domains.highway.escape.hypotheses import (
    HighwayCounterfactual,
    assume,
    cars_of,
    place,
)
from twinpilot.domains.highway.escape.traffic import NOBODY, World, act, find_ego, neighbour
from twinpilot.domains.highway.hazards import (
    FEATURES_NAME,
    HOLD_S,
    HORIZON_S,
    PER_TRAFFIC,
    SEARCHES,
    SIZE,
    note_contact,
)
from twinpilot.domains.highway.road import (
    CAR_LENGTH_M,
    CAR_WIDTH_M,
    Road,
    lane_centre,
    setpoint_after,
)
from twinpilot.domains.highway.sensors import CARS, ego_speed
from twinpilot.runtime.types import Action, FloatArray, Setpoint, Situation

WIDE_M = 4.0


@inlined
def _holding_up(road: Road, world: World, ego: int, lane: int) -> float:
    """Measure how much slow cars ahead in a lane hold the ego up, weighing near ones most."""
    index, worst = neighbour(world, ego, lane, -1), 0.0
    while index != NOBODY:
        slowness = max(road.min_speed_mps + 2.0 - world[index].speed, 0.0) / 2
        worst = max(worst, slowness * math.exp((world[ego].x - world[index].x) / 100))
        index = neighbour(world, index, lane, -1)
    return min(worst, 4.0)


@inlined
def _fill_traffic(road: Road, world: World, out: Features) -> None:
    index = find_ego(world)
    ego, best = world[index], math.inf
    out[0] = (ego.speed - road.min_speed_mps) / 5
    out[1] = (ego.target_speed - road.min_speed_mps) / 5
    out[2] = _holding_up(road, world, index, ego.target_lane)
    for lane in range(road.lanes):
        holding_up = _holding_up(road, world, index, lane)
        best = min(best, holding_up)
        out[3] += holding_up / road.lanes
    out[4] = best
    for ahead in range(index):
        out[5] += math.exp((ego.x - world[ahead].x) / 60) / road.lanes


@compiled
def _features(
    narrow: Road, wide: Road, cars: FloatArray, setpoint: Setpoint, actions: NDArray[np.int64]
) -> Features:
    out = np.zeros((len(actions), SIZE), np.float32)
    seen = without_stragglers(narrow, place(narrow, cars, setpoint))
    for row, action in enumerate(actions):
        world = seen.copy()
        act(narrow, world, action)
        _fill_traffic(narrow, world, out[row])
        for search in range(len(SEARCHES)):
            (is_wide, hypothesis, horizon_s), world = SEARCHES[search], seen.copy()
            road = wide if is_wide else narrow
            assume(road, world, hypothesis)
            contact_s = time_to_contact(road, world, action, 0.0, HOLD_S, horizon_s)
            note_contact(contact_s, out[row, PER_TRAFFIC + 2 * search :])
    return out


class HighwayHazards:
    """Gives the collision predictor its features, and simulated futures to learn from."""

    name, horizon_s, hold_s = FEATURES_NAME, HORIZON_S, HOLD_S

    def __init__(self, road: Road) -> None:
        self._narrow, self._wide = road._replace(margin_m=0.0), road._replace(margin_m=WIDE_M)

    def features(self, situation: Situation, actions: Sequence[Action]) -> Features:
        cars = cars_of(self._narrow, situation.readings)
        choices = np.array(actions, np.int64)[:, 0].copy()
        return _features(self._narrow, self._wide, cars, situation.setpoint, choices)

    def time_to_collision_s(self, situation: Situation, action: Action) -> float:
        """Return the time to collision in the lane and at the speed that the action leads to."""
        readings, setpoint = situation.readings, situation.setpoint
        lane, speed_mps = setpoint_after(
            self._narrow, setpoint[0], setpoint[1], ego_speed(readings), int(action[0])
        )
        soonest_s = math.inf
        for x_m, y_m, vx_mps, _ in readings[CARS][1:].tolist():
            ahead_m = x_m - readings[CARS][0, 0]
            closing_mps = math.copysign(1.0, ahead_m) * (speed_mps - vx_mps)
            if abs(y_m - lane_centre(lane)) < CAR_WIDTH_M and closing_mps > 0:
                soonest_s = min(soonest_s, max(abs(ahead_m) - CAR_LENGTH_M, 0.0) / closing_mps)
        return soonest_s

    def imagine(self, situation: Situation, rng: np.random.Generator) -> HighwayCounterfactual:
        return HighwayCounterfactual(self._narrow, situation, rng)
