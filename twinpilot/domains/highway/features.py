"""The `neighbours` feature set: the nearest cars in the ego's lane and two lanes to either side.

Everything is relative to the ego, so one policy runs on roads with any number of lanes and on
observations with any number of rows.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.drivers import NOBODY, World, clip, neighbour
from twinpilot.domains.highway.hypotheses import place
from twinpilot.domains.highway.road import LANE_WIDTH_M, Road, lane_centre
from twinpilot.domains.highway.sensors import CARS
from twinpilot.domains.highway.traffic import find_ego
from twinpilot.runtime.types import FloatArray, Setpoint, Situation

Features = NDArray[np.float32]

SIDE_LANES = 2
CARS_AHEAD = 3
PER_EGO = 6
PER_CAR = 4
PER_LANE = 1 + (CARS_AHEAD + 1) * PER_CAR
SIZE = PER_EGO + (2 * SIDE_LANES + 1) * PER_LANE


@inlined
def _fill_car(world: World, ego: int, index: int, out: Features) -> None:
    """Nearness on two scales, speed and intent. A missing car is all zeros, like a far one."""
    if index == NOBODY:
        return
    car = world[index]
    gap_m = abs(car.x - world[ego].x)
    nearness = max(1.0 - gap_m / 200.0, 0.0)
    out[0] = nearness
    out[1] = max(1.0 - gap_m / 30.0, 0.0)
    out[2] = nearness * clip((car.speed - world[ego].speed) / 8.0, 3.0)
    out[3] = nearness * (lane_centre(car.target_lane) - car.y) / LANE_WIDTH_M


@inlined
def _fill_lane(world: World, ego: int, lane: int, out: Features) -> None:
    out[0] = 1.0
    _fill_car(world, ego, neighbour(world, ego, lane, 1), out[1:])
    index = ego
    for rank in range(1, CARS_AHEAD + 1):
        index = neighbour(world, index, lane, -1)
        if index == NOBODY:
            return
        _fill_car(world, ego, index, out[1 + rank * PER_CAR :])


@compiled
def fill_neighbours(road: Road, cars: FloatArray, setpoint: Setpoint, out: Features) -> None:
    world = place(road, cars, setpoint)
    index = find_ego(world)
    ego = world[index]
    out[:] = 0.0
    out[0] = (ego.speed - 25.0) / 5.0
    out[1] = (ego.target_speed - ego.speed) / 5.0
    out[2] = ego.target_speed < road.max_speed_mps
    out[3] = ego.target_speed > road.min_speed_mps
    out[4] = (lane_centre(ego.target_lane) - ego.y) / LANE_WIDTH_M
    out[5] = ego.heading * 5.0
    for slot in range(2 * SIDE_LANES + 1):
        lane = ego.target_lane + slot - SIDE_LANES
        if 0 <= lane < road.lanes:
            _fill_lane(world, index, lane, out[PER_EGO + slot * PER_LANE :])


class Neighbours:
    shape = (SIZE,)

    def __init__(self, road: Road) -> None:
        self._road = road

    def fill(self, situation: Situation, out: Features) -> None:
        fill_neighbours(self._road, situation.readings[CARS], situation.setpoint, out)
