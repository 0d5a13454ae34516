"""The highway's motion model, which the planner searches, and how the pilot follows a plan."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.escape.hypotheses import (
    assume_with_crawlers,
    cars_of,
    observe,
    place,
)
from twinpilot.domains.highway.escape.traffic import (
    CAR,
    Car,
    World,
    act,
    copy_world,
    drive,
    find_ego,
)
from twinpilot.domains.highway.road import (
    HYPOTHESES,
    LIKELY,
    Road,
    action_toward,
    as_measured,
    setpoint_after,
)
from twinpilot.domains.highway.sensors import ego_speed, readings_of
from twinpilot.runtime.domain import Futures, Outcome
from twinpilot.runtime.types import (
    MEASURED,
    Action,
    FloatArray,
    Readings,
    Setpoint,
    Situation,
    Step,
)

SPEED_WEIGHT = 0.8
RIGHT_LANE_WEIGHT = 0.2
REWARDED_RANGE_MPS = 10.0  # from highway-env's least reward for speed to its most


@inlined
def speed_share(road: Road, ego: Car) -> float:
    """Return the ego's speed as a share of the way from its lowest to its highest."""
    forward_mps = ego.speed * math.cos(ego.heading)
    share = (forward_mps - road.min_speed_mps) / (road.max_speed_mps - road.min_speed_mps)
    return min(max(float(share), 0.0), 1.0)


@inlined
def right_share(road: Road, ego: Car) -> float:
    """Return the ego's target lane as a share, from 0 at the left to 1 at the right."""
    share: float = ego.target_lane / max(road.lanes - 1, 1)
    return share


@inlined
def driving_reward(road: Road, ego: Car) -> float:
    """Rate a tick from 0 to 1, weighing speed and keeping right as highway-env does.

    A wider range of speeds makes each m/s worth less, and so keeping right must be worth less too.
    """
    dilution = max((road.max_speed_mps - road.min_speed_mps) / REWARDED_RANGE_MPS, 1.0)
    right = right_share(road, ego) / dilution
    return SPEED_WEIGHT * speed_share(road, ego) + RIGHT_LANE_WEIGHT * right


# The motion model. A row of futures holds one world for each hypothesis.

CELL_M = 4.0
# For each hypothesis. It is mild, because a plan cannot react to the world and the car will.
WRECK_COST = 1.0


@compiled
def _initial_futures(road: Road, cars: FloatArray, setpoint: Setpoint) -> Futures:
    futures = np.empty((1, HYPOTHESES, len(cars)), CAR)
    seen = place(road, cars, setpoint)
    for hypothesis in range(HYPOTHESES):
        copy_world(seen, futures[0, hypothesis])
        assume_with_crawlers(road, futures[0, hypothesis], hypothesis)
    return futures


@inlined
def _wrecks(road: Road, world: World, action: int) -> bool:
    """Drive one tick, and say whether the ego was wrecked in it. A wreck stays where it is."""
    if world[find_ego(world)].wrecked:
        return False
    act(road, world, action)
    wrecked = drive(road, world, road.period_s) < math.inf
    world[find_ego(world)].wrecked = wrecked
    return wrecked


@inlined
def _cell(ego: Car) -> int:
    cell: int = (round(ego.x / CELL_M) * 64 + ego.target_lane) * 1024 + round(ego.target_speed * 10)
    return cell


@compiled
def _advance(
    road: Road, futures: Futures, actions: NDArray[np.int64]
) -> tuple[Futures, FloatArray, NDArray[np.bool_], NDArray[np.int64]]:
    after = np.empty_like(futures)
    rewards = np.zeros(len(after))
    collided = np.empty(len(after), np.bool_)
    cells = np.empty(len(after), np.int64)
    for row, action in enumerate(actions):
        for hypothesis, world in enumerate(after[row]):
            copy_world(futures[row, hypothesis], world)
            if _wrecks(road, world, action):
                rewards[row] -= WRECK_COST
        ego = after[row, LIKELY, find_ego(after[row, LIKELY])]
        rewards[row] += driving_reward(road, ego) * road.period_s
        collided[row], cells[row] = ego.wrecked, _cell(ego)
    return after, rewards, collided, cells


@compiled
def _setpoint(future: Futures) -> Setpoint:
    ego = future[LIKELY, find_ego(future[LIKELY])]
    return float(ego.target_lane), ego.target_speed


class HighwayModel:
    """Predicts the traffic for the search, under every hypothesis at once."""

    def __init__(self, road: Road) -> None:
        self._declared = self._road = road
        self._measured: Readings = {}

    def imagine(self, situation: Situation) -> Futures:
        """Start the futures from a situation, and go by what the gate had measured in it."""
        readings = situation.readings
        self._road = as_measured(self._declared, readings)
        self._measured = {MEASURED: readings[MEASURED]} if MEASURED in readings else {}
        return _initial_futures(self._road, cars_of(self._road, readings), situation.setpoint)

    def advance(self, futures: Futures, actions: NDArray[np.int64]) -> Outcome:
        return Outcome(*_advance(self._road, futures, actions))

    def situation(self, future: Futures) -> Situation:
        return Situation(
            {**readings_of(observe(future[LIKELY])), **self._measured}, _setpoint(future)
        )

    def step(self, future: Futures) -> Step:
        return _setpoint(future)


# A plan is one setpoint for each tick, so it still means the same after a detour.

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
    """Turns a plan's steps into actions, and checks that they still avoid the traffic."""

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
            road, cars_of(road, situation.readings), situation.setpoint, np.array(checked)
        )

    def stalled(self, situation: Situation) -> bool:
        return situation.setpoint[1] <= self._road.min_speed_mps
