"""Worlds drawn at random, for a car that is slow enough to follow traffic into a jam.

In a jam the cars in sight reach less far than the car needs to brake, and who cuts in where turns
on fractions of a second. Four hypotheses do not bracket that. So the traffic is continued out of
sight, and each driver's mind is drawn many times. The draws are fixed, so that runs replay.
"""

from __future__ import annotations

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.drivers import (
    COMFORT_MPS2,
    JAM_DISTANCE_M,
    LANE_CHANGE_PERIOD_S,
    World,
    braking_for,
    neighbour,
)
from twinpilot.domains.highway.hypotheses import LIKELY, assume, place
from twinpilot.domains.highway.road import CAR_LENGTH_M, Road, lane_centre
from twinpilot.domains.highway.sensors import MAX_ROWS
from twinpilot.runtime.types import FloatArray, Setpoint

WORLDS = 32
CROWD = 8  # with fewer other cars than this in sight, the sensors are taken to have missed none
UNSEEN_CARS = 10
UNSEEN_APART_M = CAR_LENGTH_M + 1.0  # at the least
UNSEEN_HEADWAY_S = 2.0  # traffic that is closer than this is about to brake
WISH_RANGE_MPS = 2.0
STUBBORN_SHARE = 0.25  # of the worlds
HELD_BACK_MPS2 = COMFORT_MPS2 / 2  # braking for a leader that explains why a car is slow
THOUGHT, WISH, LANE = range(3)


def _even_draws() -> FloatArray:
    """Shares from 0 to 1 by world, car and question. Over the worlds, each covers that evenly."""
    # Unlike a Generator's, a RandomState's numbers are the same in every release of NumPy.
    ranks = np.random.RandomState(0).rand(WORLDS, MAX_ROWS + UNSEEN_CARS, 3).argsort(axis=0)
    return np.ascontiguousarray((ranks + 0.5) / WORLDS)


DRAWS = _even_draws()


@compiled
def _continued(road: Road, cars: FloatArray) -> FloatArray:
    """With more cars ahead, beyond the farthest in sight, and as close together as those."""
    others = len(cars) - 1
    if others < CROWD:
        return cars
    along_m = cars[:, 0] - cars[0, 0]
    apart_m = max((along_m.max() - along_m.min()) / others, UNSEEN_APART_M)
    unseen = np.zeros((UNSEEN_CARS, 4))
    unseen[:, 0] = cars[0, 0] + np.abs(along_m).max() + apart_m * np.arange(1, UNSEEN_CARS + 1)
    at_ease_mps = max(apart_m * road.lanes - JAM_DISTANCE_M, 0.0) / UNSEEN_HEADWAY_S
    unseen[:, 2] = min(cars[1:, 2].mean(), at_ease_mps)
    return np.concatenate((cars, unseen))


@compiled
def likely_jam(road: Road, cars: FloatArray, setpoint: Setpoint) -> World:
    """The unseen cars have no lanes yet, so the others' wishes are judged without them."""
    world = place(road, _continued(road, cars), setpoint)
    unseen = len(world) - len(cars)
    assume(road, world[unseen:], LIKELY)
    for index in range(unseen):
        world[index].target_speed = (road.traffic_low_mps + road.traffic_high_mps) / 2
    return world


@compiled
def _keep_slow(road: Road, world: World, index: int) -> None:
    """A car that is slow with nothing to hold it back may have broken down, or be a tractor."""
    car = world[index]
    braking_mps2 = braking_for(world, index, neighbour(world, index, car.lane, -1))
    if car.speed < road.traffic_low_mps and braking_mps2 < HELD_BACK_MPS2:
        car.target_speed = car.speed / (1.0 - braking_mps2 / COMFORT_MPS2) ** 0.25


@compiled
def drawn_jam(road: Road, likely: World, seen: int, draws: FloatArray) -> World:
    """One of the worlds round `likely`, of whose cars `seen` were seen. `draws` is one of DRAWS."""
    world = likely.copy()
    for index in range(len(world)):
        car = world[index]
        if car.row != 0:
            car.timer = draws[car.row, THOUGHT] * LANE_CHANGE_PERIOD_S
            car.target_speed += (draws[car.row, WISH] - 0.5) * WISH_RANGE_MPS
        if car.row >= seen:
            car.lane = car.target_lane = int(draws[car.row, LANE] * road.lanes)
            car.y = lane_centre(car.lane)
        if car.row != 0 and draws[0, WISH] < STUBBORN_SHARE:
            _keep_slow(road, world, index)
    return world
