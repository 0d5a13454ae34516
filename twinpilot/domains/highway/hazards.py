"""What the collision predictor is shown of the highway, and how a recorded moment might go on."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.drivers import LANE_CHANGE_PERIOD_S, NOBODY, World, clip, neighbour
from twinpilot.domains.highway.features import Features
from twinpilot.domains.highway.hypotheses import LIKELY, assume, observe, place
from twinpilot.domains.highway.road import CAR_LENGTH_M, LANE_WIDTH_M, Road, lane_centre
from twinpilot.domains.highway.sensors import CARS
from twinpilot.domains.highway.traffic import act, drive, find_ego
from twinpilot.runtime.types import Action, FloatArray, Setpoint, Situation

HORIZON_S = 10.0
WISH_SPREAD_MPS = 0.6
SIZE = 1


@compiled
def _draw_world(road: Road, cars: FloatArray, setpoint: Setpoint, draws: FloatArray) -> World:
    """`draws` has a wish for speed and a time since the last thought, for each car."""
    world = place(road, cars, setpoint)
    assume(road, world, LIKELY)
    for index in range(len(world)):
        if world[index].row != 0:
            world[index].target_speed += draws[0, index]
            world[index].timer = draws[1, index]
    return world


@compiled
def _collides(road: Road, world: World, setpoint: Setpoint) -> bool:
    ego = world[find_ego(world)]
    ego.target_lane, ego.target_speed = int(setpoint[0]), setpoint[1]
    return drive(road, world, road.period_s) < math.inf


class _Traffic:
    def __init__(self, road: Road, situation: Situation, rng: np.random.Generator) -> None:
        self._road, self._setpoint = road._replace(margin_m=0.0), situation.setpoint
        cars = situation.readings[CARS]
        wishes_mps = rng.normal(0.0, WISH_SPREAD_MPS, len(cars))
        draws = np.array([wishes_mps, rng.uniform(0.0, LANE_CHANGE_PERIOD_S, len(cars))])
        self._world = _draw_world(road, cars, situation.setpoint, draws)

    def situation(self) -> Situation:
        return Situation({CARS: observe(self._world)}, self._setpoint)

    def collides(self, setpoint: Setpoint) -> bool:
        self._setpoint = setpoint
        return _collides(self._road, self._world, setpoint)


class HighwayHazards:
    name, horizon_s = "highway-1", HORIZON_S

    def __init__(self, road: Road) -> None:
        self._road, self.hold_s = road, road.period_s

    def features(self, situation: Situation, actions: Sequence[Action]) -> Features:
        return np.zeros((len(actions), SIZE), np.float32)

    def time_to_collision_s(self, situation: Situation, action: Action) -> float:
        return math.inf

    def imagine(self, situation: Situation, rng: np.random.Generator) -> _Traffic:
        return _Traffic(self._road, situation, rng)
