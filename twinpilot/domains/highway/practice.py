"""A compiled gym: random traffic on the motion model, seen through sensors like the real ones."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.drivers import CAR, LANE_CHANGE_PERIOD_S, World
from twinpilot.domains.highway.features import SIZE, Features, fill_neighbours
from twinpilot.domains.highway.hypotheses import observe
from twinpilot.domains.highway.reward import driving_reward
from twinpilot.domains.highway.road import LEFT, RIGHT, Road, lane_centre, nearest_speed
from twinpilot.domains.highway.sensors import CARS
from twinpilot.domains.highway.traffic import act, drive, find_ego
from twinpilot.runtime.domain import PracticeStep
from twinpilot.runtime.types import FloatArray, Setpoint, Situation

OTHER_CARS = 20
SEEN_CARS = 14
SENSOR_RANGE_M = 200.0
EPISODE_S = 30.0
START_SPEED_MPS = 25.0
CRASH_PENALTY = 25.0
MARGIN_M = 1.5  # a near miss counts as a crash, so that the policy learns to leave room
LANE_CHANGE_PENALTY = 0.03


@compiled
def _scatter(road: Road, world: World, density: float, rng: np.random.Generator) -> None:
    """Line the cars up ahead of the ego in random lanes, spaced the way highway-env does it."""
    x_m = 0.0
    for row in range(len(world)):
        car = world[len(world) - 1 - row]
        speed = rng.uniform(road.traffic_low_mps, road.traffic_high_mps)
        x_m += (12 + speed) * math.exp(-road.lanes / 8) * rng.uniform(0.9, 1.1) / density
        car.row, car.x, car.heading, car.acceleration = row, x_m, 0.0, 0.0
        car.lane = car.target_lane = rng.integers(0, road.lanes)
        car.y = lane_centre(car.lane)
        car.speed = speed if row else START_SPEED_MPS
        car.target_speed = speed if row else nearest_speed(road, START_SPEED_MPS, 0)
        car.timer = rng.uniform(0, LANE_CHANGE_PERIOD_S)


@compiled
def _sense(world: World) -> tuple[FloatArray, Setpoint]:
    cars, ego = observe(world), world[find_ego(world)]
    distances = np.abs(cars[:, 0] - ego.x)
    nearest = np.argsort(distances, kind="mergesort")[: SEEN_CARS + 1]
    seen = cars[nearest[distances[nearest] < SENSOR_RANGE_M]]
    return seen, (float(ego.target_lane), ego.target_speed)


@compiled
def _features(road: Road, worlds: World) -> Features:
    out = np.empty((len(worlds), SIZE), np.float32)
    for index in range(len(worlds)):
        cars, setpoint = _sense(worlds[index])
        fill_neighbours(road, cars, setpoint, out[index])
    return out


@compiled
def _step(
    road: Road, worlds: World, actions: NDArray[np.int64]
) -> tuple[FloatArray, NDArray[np.bool_]]:
    rewards, crashed = np.empty(len(worlds)), np.empty(len(worlds), np.bool_)
    for index, action in enumerate(actions):
        world = worlds[index]
        act(road, world, action)
        crashed[index] = drive(road, world, road.period_s) < math.inf
        reward = driving_reward(road, world[find_ego(world)]) * road.period_s
        reward -= LANE_CHANGE_PENALTY * (action in (LEFT, RIGHT))
        rewards[index] = -CRASH_PENALTY if crashed[index] else reward
    return rewards, crashed


class HighwayPractice:
    def __init__(
        self, road: Road, density: float, episodes: int, seed: int, margin_m: float = MARGIN_M
    ) -> None:
        self._road, self._density = road._replace(margin_m=margin_m), density
        self._rng = np.random.default_rng(seed)
        self._worlds = np.zeros((episodes, OTHER_CARS + 1), CAR)
        self._ticks = np.zeros(episodes, np.int64)
        self.restart(np.ones(episodes, np.bool_))

    def restart(self, which: NDArray[np.bool_]) -> None:
        for index in np.flatnonzero(which):
            _scatter(self._road, self._worlds[index], self._density, self._rng)
        self._ticks[which] = 0

    def step(self, actions: NDArray[np.int64]) -> PracticeStep:
        rewards, crashed = _step(self._road, self._worlds, actions)
        self._ticks += 1
        out_of_time = self._ticks >= round(EPISODE_S / self._road.period_s)
        return PracticeStep(rewards, crashed, out_of_time & ~crashed)

    def features(self) -> Features:
        return _features(self._road, self._worlds)

    def situation(self, index: int) -> Situation:
        cars, setpoint = _sense(self._worlds[index])
        return Situation({CARS: cars}, setpoint)
