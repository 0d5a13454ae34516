"""Follows the other cars from one state to a later one. Their rows come in no fixed order."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.drivers import (
    COMFORT_MPS2,
    NOBODY,
    World,
    following_acceleration,
    free_acceleration,
    wanted_gap,
)
from twinpilot.domains.highway.hypotheses import place
from twinpilot.domains.highway.jams import CROWD
from twinpilot.domains.highway.kinematics import RANGE_M
from twinpilot.domains.highway.road import LANE_WIDTH_M, Road
from twinpilot.runtime.types import FloatArray

NOISE_M = 1.0
SURGE_MPS2 = 1.5  # a car that speeds up and then brakes, at 6 m/s², gains this times t²
STEADY_MPS2 = 0.05
FREE_MPS2 = 0.5  # at which a driver who wanted the traffic's speed would be speeding up


@inlined
def unexplained_m(before: FloatArray, after: FloatArray, elapsed_s: float) -> float:
    """How far a car is from anywhere that its speeds could have taken it along the road."""
    moved_m: float = after[0] - before[0]
    least_m, most_m = min(before[2], after[2]) * elapsed_s, max(before[2], after[2]) * elapsed_s
    return max(least_m - moved_m, moved_m - most_m, 0.0)


@inlined
def slack_m(elapsed_s: float) -> float:
    return NOISE_M + SURGE_MPS2 * elapsed_s * elapsed_s


@inlined
def _successor(car: FloatArray, later: FloatArray, elapsed_s: float) -> int:
    """The row of `later` that this car can have become."""
    for row in range(1, len(later)):
        sideways_m = LANE_WIDTH_M / 2 + 2 * (abs(car[3]) + abs(later[row, 3])) * elapsed_s
        beside = abs(later[row, 1] - car[1]) < sideways_m
        if beside and unexplained_m(car, later[row], elapsed_s) < slack_m(elapsed_s):
            return row
    return NOBODY


@compiled
def lost_and_found(earlier: FloatArray, later: FloatArray, elapsed_s: float) -> tuple[int, int]:
    """Of the cars whose speeds keep them in sight, how many are not where those lead, and are."""
    rear_m, front_m = later[:, 0].min(), later[:, 0].max()
    lost = found = 0
    for car in earlier[1:]:
        if _successor(car, later, elapsed_s) != NOBODY:
            found += 1
        elif rear_m < car[0] + car[2] * elapsed_s < front_m:
            lost += 1
    return lost, found


@compiled
def _free_rows(road: Road, cars: FloatArray) -> FloatArray:
    """By row, how fast each car would speed up if its driver wanted the traffic's lowest speed."""
    world: World = place(road, cars, (0.0, 0.0))
    # Whoever holds a car back may be just out of sight, which in a crowd is not far.
    farthest_m = np.abs(cars[:, 0] - cars[0, 0]).max()
    sight_m = farthest_m if len(cars) > CROWD else max(farthest_m, RANGE_M)
    accelerations = np.empty(len(cars))
    for index in range(len(world)):
        car = world[index]
        car.target_speed = road.traffic_low_mps
        crowding = wanted_gap(car, car) / (cars[0, 0] + sight_m - car.x)
        behind_unseen = free_acceleration(car) - COMFORT_MPS2 * crowding * crowding
        accelerations[car.row] = min(following_acceleration(world, index), behind_unseen)
    return accelerations


@compiled
def dawdling_mps(road: Road, earlier: FloatArray, later: FloatArray, elapsed_s: float) -> float:
    """The highest speed that a car has kept to while it was free to speed up, or 0."""
    was_free, is_free = _free_rows(road, earlier), _free_rows(road, later)
    fastest_mps = 0.0
    for row in range(1, len(earlier)):
        same = _successor(earlier[row], later, elapsed_s)
        if (
            same != NOBODY
            and min(was_free[row], is_free[same]) > FREE_MPS2
            and abs(later[same, 2] - earlier[row, 2]) < STEADY_MPS2 * elapsed_s
        ):
            fastest_mps = max(fastest_mps, later[same, 2])
    return fastest_mps
