"""Builds worlds from readings, under a hypothesis about the other drivers, and reads them back.

Sensors show where the other cars are, but not how fast their drivers want to go or when each will
next think of changing lane. A hypothesis fills in both:

LIKELY    each driver wants the speed that best explains the gap that it keeps
RESTLESS  a little faster, and taking any lane change the moment that it pays: cut-ins
SQUEEZE   those ahead a little slower and those alongside or behind faster: being boxed in
SLOWING   everyone slows down

A car that stands or crawls may have broken down, or be a tractor. Only a restless one pulls away.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.escape.traffic import (
    CAR,
    COMFORT_MPS2,
    LANE_CHANGE_PERIOD_S,
    NOBODY,
    Car,
    World,
    braking_for,
    drive,
    find_ego,
    neighbour,
)
from twinpilot.domains.highway.road import (
    CAR_LENGTH_M,
    CAR_WIDTH_M,
    LANE_WIDTH_M,
    LIKELY,
    RESTLESS,
    Road,
    lane_centre,
    nearest_lane,
)
from twinpilot.domains.highway.sensors import CARS, SIZES, readings_of, sized
from twinpilot.runtime.types import FloatArray, Readings, Setpoint, Situation

# By hypothesis. A thought that is long overdue is had again on each of the next steps.
_NEXT_THOUGHT_S = (0.5, -7.9, 1.0, 0.3)
_AHEAD_WISH_MPS = (0.0, 0.6, -0.6, -1.0)
_BEHIND_WISH_MPS = (0.0, 0.6, 0.6, -1.0)

_CHANGING_LANE_MPS = 0.3
_OFF_THE_LANES_M = 0.6 * LANE_WIDTH_M
_WRONG_WAY_MPS = 8.0  # in a jam highway-env's drivers back more slowly than this
# These three were chosen so that positions 8 s ahead are unbiased in the training world.
_GAP_TRUST = 0.75
_RECOVERY_SHARE = 0.2
_TYPICAL_ACCELERATION_MPS2 = 0.06


def cars_of(road: Road, readings: Readings) -> FloatArray:
    """Return the rows that `place` takes, which have sizes unless all are ordinary cars."""
    own_size = road.length_m, road.width_m
    is_ordinary = SIZES not in readings and own_size == (CAR_LENGTH_M, CAR_WIDTH_M)
    return readings[CARS] if is_ordinary else sized(readings, own_size)


@compiled
def place(road: Road, cars: FloatArray, setpoint: Setpoint) -> World:
    """Build a world from rows of x, y, vx, vy and perhaps a size, with nothing guessed yet."""
    world = np.empty(len(cars), CAR)
    for index, row in enumerate(np.argsort(-cars[:, 0], kind="mergesort")):  # which is stable
        car, vx, vy = world[index], cars[row, 2], cars[row, 3]
        car.row, car.x, car.y = row, cars[row, 0], cars[row, 1]
        car.speed = car.target_speed = math.copysign(math.sqrt(vx * vx + vy * vy), vx)
        car.heading = math.atan(vy / vx) if vx != 0 and vy != 0 else 0.0
        car.lane = nearest_lane(road, car.y)
        car.target_lane = _heading_for(road, car, vy)
        car.acceleration, car.timer, car.wrecked = 0.0, 0.0, False
        car.length, car.width = CAR_LENGTH_M, CAR_WIDTH_M
        if cars.shape[1] > 4:
            car.length, car.width = cars[row, 4], cars[row, 5]
        is_off = abs(car.y - lane_centre(car.lane)) > _OFF_THE_LANES_M
        car.astray = row != 0 and (is_off or vx < -_WRONG_WAY_MPS)
    ego = world[find_ego(world)]
    ego.target_lane, ego.target_speed = int(setpoint[0]), setpoint[1]
    return world


@inlined
def assume(road: Road, world: World, hypothesis: int) -> None:
    """Fill in each other driver's desired speed and lane-change timer, by a hypothesis."""
    ahead_m = world[find_ego(world)].x + CAR_LENGTH_M
    for index in range(len(world)):
        car = world[index]
        if car.row != 0:
            offsets = _AHEAD_WISH_MPS if car.x > ahead_m else _BEHIND_WISH_MPS
            car.target_speed = _likely_desired_speed(road, world, index) + offsets[hypothesis]
            car.timer = LANE_CHANGE_PERIOD_S - _NEXT_THOUGHT_S[hypothesis]


@inlined
def assume_with_crawlers(road: Road, world: World, hypothesis: int) -> None:
    """Do as `assume` does, and also keep the cars that crawl from speeding up.

    In a jam crawling is the rule, so there the drawn worlds say which cars stay slow.
    """
    assume(road, world, hypothesis)
    if road.in_jams or hypothesis == RESTLESS:
        return
    for index in range(len(world)):
        car = world[index]
        if car.row != 0 and car.speed <= road.crawl_mps:
            braking_mps2 = braking_for(world, index, neighbour(world, index, car.lane, -1))
            car.target_speed = min(car.target_speed, _desired_speed_behind(car.speed, braking_mps2))


@compiled
def observe(world: World) -> FloatArray:
    """Return the rows that exact sensors would give, in the order that they first came in."""
    cars = np.empty((len(world), 6))
    for index in range(len(world)):
        car = world[index]
        cars[car.row, 0], cars[car.row, 1] = car.x, car.y
        cars[car.row, 2] = car.speed * math.cos(car.heading)
        cars[car.row, 3] = car.speed * math.sin(car.heading)
        cars[car.row, 4], cars[car.row, 5] = car.length, car.width
    return cars


@inlined
def _heading_for(road: Road, car: Car, vy_mps: float) -> int:
    """Return a car's target lane, which is the next one if it moves away from its own centre."""
    lane: int = car.lane
    if abs(vy_mps) > _CHANGING_LANE_MPS and (car.y - lane_centre(lane)) * vy_mps > 0:
        return min(max(lane + (-1 if vy_mps > 0 else 1), 0), road.lanes - 1)
    return lane


@inlined
def _desired_speed_behind(speed_mps: float, braking_mps2: float) -> float:
    """Solve the following law for the desired speed at which a car that brakes so holds speed."""
    return speed_mps / math.sqrt(math.sqrt(max(1.0 - braking_mps2 / COMFORT_MPS2, 0.05)))


@inlined
def _likely_desired_speed(road: Road, world: World, index: int) -> float:
    speed: float = world[index].speed
    leader = neighbour(world, index, world[index].lane, -1)
    if leader == NOBODY:
        # Slow with nobody in sight ahead, it is most likely held up by somebody out of sight.
        return speed + max(road.traffic_low_mps - speed, 0.0) * _RECOVERY_SHARE
    at_ease = _desired_speed_behind(
        speed, braking_for(world, index, leader) + _TYPICAL_ACCELERATION_MPS2
    )
    typical = (road.traffic_low_mps + road.traffic_high_mps) / 2
    wish = typical + (at_ease - typical) * _GAP_TRUST
    return max(min(max(wish, road.traffic_low_mps), road.traffic_high_mps), speed)


# Counterfactuals: how a recorded moment might have gone on, with the other drivers drawn at random.

WISH_SPREAD_MPS = 0.6


@compiled
def _world_from(road: Road, cars: FloatArray, setpoint: Setpoint, draws: FloatArray) -> World:
    """Build a world in which `draws` gives each car's offset in desired speed, and its timer."""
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


class HighwayCounterfactual:
    """Plays a recorded situation on in one randomly drawn world, to see whether it collides."""

    def __init__(self, road: Road, situation: Situation, rng: np.random.Generator) -> None:
        self._road, self._setpoint = road, situation.setpoint
        self._world = draw_world(road, cars_of(road, situation.readings), situation.setpoint, rng)

    def situation(self) -> Situation:
        return Situation(readings_of(observe(self._world)), self._setpoint)

    def collides(self, setpoint: Setpoint) -> bool:
        self._setpoint = setpoint
        return _collides(self._road, self._world, setpoint)
