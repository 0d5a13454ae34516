"""The motion model that the planner searches. A row holds one world per hypothesis."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.drivers import CAR, Car, World
from twinpilot.domains.highway.hypotheses import (
    HYPOTHESES,
    LIKELY,
    assume_with_crawlers,
    observe,
    place,
)
from twinpilot.domains.highway.reward import driving_reward
from twinpilot.domains.highway.road import Road, as_measured
from twinpilot.domains.highway.sensors import CARS
from twinpilot.domains.highway.traffic import act, copy_world, drive, find_ego
from twinpilot.runtime.domain import Futures, Outcome
from twinpilot.runtime.types import MEASURED, FloatArray, Readings, Setpoint, Situation, Step

CELL_M = 4.0
# For each hypothesis. It is mild, because a plan cannot react to the world and the car will.
WRECK_COST = 1.0


@compiled
def _imagine_all(road: Road, cars: FloatArray, setpoint: Setpoint) -> Futures:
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
            rewards[row] -= WRECK_COST * _wrecks(road, world, action)
        ego = after[row, LIKELY, find_ego(after[row, LIKELY])]
        rewards[row] += driving_reward(road, ego) * road.period_s
        collided[row], cells[row] = ego.wrecked, _cell(ego)
    return after, rewards, collided, cells


@compiled
def _setpoint(future: Futures) -> Setpoint:
    ego = future[LIKELY, find_ego(future[LIKELY])]
    return float(ego.target_lane), ego.target_speed


class HighwayModel:
    def __init__(self, road: Road) -> None:
        self._declared = self._road = road
        self._measured: Readings = {}

    def imagine(self, situation: Situation) -> Futures:
        """From now on, the futures go by what the gate had measured in this situation."""
        readings = situation.readings
        self._road = as_measured(self._declared, readings)
        self._measured = {MEASURED: readings[MEASURED]} if MEASURED in readings else {}
        return _imagine_all(self._road, readings[CARS], situation.setpoint)

    def advance(self, futures: Futures, actions: NDArray[np.int64]) -> Outcome:
        return Outcome(*_advance(self._road, futures, actions))

    def situation(self, future: Futures) -> Situation:
        return Situation({CARS: observe(future[LIKELY]), **self._measured}, _setpoint(future))

    def step(self, future: Futures) -> Step:
        return _setpoint(future)
