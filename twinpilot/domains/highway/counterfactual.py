"""How a recorded moment might have gone on, with the other drivers' minds drawn at random."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.drivers import LANE_CHANGE_PERIOD_S, World
from twinpilot.domains.highway.hypotheses import LIKELY, assume, observe, place
from twinpilot.domains.highway.road import Road
from twinpilot.domains.highway.sensors import CARS
from twinpilot.domains.highway.traffic import drive, find_ego
from twinpilot.runtime.types import FloatArray, Setpoint, Situation

WISH_SPREAD_MPS = 0.6


@compiled
def _world_from(road: Road, cars: FloatArray, setpoint: Setpoint, draws: FloatArray) -> World:
    """`draws` has a wish for speed and a time since the last thought, for each car."""
    world = place(road, cars, setpoint)
    assume(road, world, LIKELY)
    for index in range(len(world)):
        if world[index].row != 0:
            world[index].target_speed += draws[0, index]
            world[index].timer = draws[1, index]
    return world


def draw_world(road: Road, cars: FloatArray, setpoint: Setpoint, rng: np.random.Generator) -> World:
    wishes_mps = rng.normal(0.0, WISH_SPREAD_MPS, len(cars))
    draws = np.array([wishes_mps, rng.uniform(0.0, LANE_CHANGE_PERIOD_S, len(cars))])
    return _world_from(road, cars, setpoint, draws)


@compiled
def _collides(road: Road, world: World, setpoint: Setpoint) -> bool:
    ego = world[find_ego(world)]
    ego.target_lane, ego.target_speed = int(setpoint[0]), setpoint[1]
    return drive(road, world, road.period_s) < math.inf


class Traffic:
    def __init__(self, road: Road, situation: Situation, rng: np.random.Generator) -> None:
        self._road, self._setpoint = road, situation.setpoint
        self._world = draw_world(road, situation.readings[CARS], situation.setpoint, rng)

    def situation(self) -> Situation:
        return Situation({CARS: observe(self._world)}, self._setpoint)

    def collides(self, setpoint: Setpoint) -> bool:
        self._setpoint = setpoint
        return _collides(self._road, self._world, setpoint)
