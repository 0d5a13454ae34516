"""The highway's training world is random traffic on the motion model, with realistic sensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.escape.envelope import HighwayEnvelope
from twinpilot.domains.highway.escape.features import (
    SIZE,
    Features,
    fill_neighbours,
)
from twinpilot.domains.highway.escape.hypotheses import draw_world, observe
from twinpilot.domains.highway.escape.model import (
    RIGHT_LANE_WEIGHT,
    SPEED_WEIGHT,
    right_share,
    speed_share,
)
from twinpilot.domains.highway.escape.traffic import (
    CAR,
    LANE_CHANGE_PERIOD_S,
    World,
    act,
    drive,
    find_ego,
)
from twinpilot.domains.highway.kinematics import SENSOR_RANGE_M
from twinpilot.domains.highway.road import (
    CAR_LENGTH_M,
    CAR_WIDTH_M,
    LEFT,
    RIGHT,
    Road,
    lane_centre,
    nearest_speed,
)
from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.training_world import OVERRIDE, Flags, RewardTerm, TrainingStep
from twinpilot.runtime.types import FloatArray, Setpoint, Situation

TERMS = (
    RewardTerm("speed", "each second at top speed", SPEED_WEIGHT),
    RewardTerm("right_lane", "each second in the rightmost lane", RIGHT_LANE_WEIGHT),
    RewardTerm("lane_change", "each change of lane", -0.03),
    RewardTerm("crash", "hitting or nearly hitting a car", -25.0),
    RewardTerm(OVERRIDE, "each action that the gate has to change", -8.0),
)
SPEED, RIGHT_LANE, LANE_CHANGE, CRASH = range(4)
TERM_COUNT = len(TERMS)

OTHER_CARS = 20
SEEN_CARS = 14
EPISODE_S = 30.0
START_SPEED_MPS = 25.0
MARGIN_M = 1.5  # a near miss counts as a crash, so that the policy learns to leave room
RESTARTED_S = 15.0  # before long it would be among cars that were never seen
NUDGE_M = 0.5  # so that a moment cannot be learned by heart
CLOSEST_M = 10.0


@compiled
def _scatter(road: Road, world: World, density: float, rng: np.random.Generator) -> None:
    """Line the cars up ahead of the ego in random lanes, spaced the way highway-env does it."""
    x_m = 0.0
    for row in range(len(world)):
        car = world[len(world) - 1 - row]
        speed = rng.uniform(road.traffic_low_mps, road.traffic_high_mps)
        x_m += (12 + speed) * math.exp(-road.lanes / 8) * rng.uniform(0.9, 1.1) / density
        car.row, car.x, car.heading, car.acceleration = row, x_m, 0.0, 0.0
        car.length, car.width, car.astray = CAR_LENGTH_M, CAR_WIDTH_M, False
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
    return seen[:, :4].copy(), (float(ego.target_lane), ego.target_speed)


@compiled
def _features(road: Road, worlds: World) -> Features:
    out = np.empty((len(worlds), SIZE), np.float32)
    for index in range(len(worlds)):
        cars, setpoint = _sense(worlds[index])
        fill_neighbours(road, cars, setpoint, out[index])
    return out


@compiled
def _step(road: Road, worlds: World, actions: NDArray[np.int64]) -> FloatArray:
    terms = np.zeros((len(worlds), TERM_COUNT))
    for index, action in enumerate(actions):
        world = worlds[index]
        act(road, world, action)
        if drive(road, world, road.period_s) < math.inf:
            terms[index, CRASH] = 1.0
            continue
        ego = world[find_ego(world)]
        terms[index, SPEED] = speed_share(road, ego) * road.period_s
        terms[index, RIGHT_LANE] = right_share(road, ego) * road.period_s
        terms[index, LANE_CHANGE] = action in (LEFT, RIGHT)
    return terms


@compiled
def _continued(road: Road, seen: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Take the nearest cars that were seen, move them a little, and add more ahead like them."""
    nearest = np.argsort(np.abs(seen[:, 0] - seen[0, 0]), kind="mergesort")[: OTHER_CARS + 1]
    cars, count = np.zeros((OTHER_CARS + 1, 4)), len(nearest)
    cars[:count] = seen[nearest]
    cars[1:count, 0] += rng.uniform(-NUDGE_M, NUDGE_M, count - 1)
    front_m, rear_m = cars[:count, 0].max(), cars[:count, 0].min()
    apart_m = max((front_m - rear_m) / (count - 1), CLOSEST_M) if count > 1 else SENSOR_RANGE_M
    for row in range(count, len(cars)):
        front_m += apart_m * rng.uniform(0.9, 1.1)
        cars[row, 0], cars[row, 1] = front_m, lane_centre(float(rng.integers(0, road.lanes)))
        cars[row, 2] = rng.uniform(road.traffic_low_mps, road.traffic_high_mps)
    return cars


class HighwayTrainingWorld:
    """Steps many episodes at once, in random traffic or from recorded `starts`."""

    def __init__(
        self, road: Road, density: float, episodes: int, seed: int, starts: Sequence[Situation] = ()
    ) -> None:
        # A recorded moment is judged as it was when deployed, for it may be a near miss already.
        self._road = road if starts else road._replace(margin_m=max(road.margin_m, MARGIN_M))
        self._density, self.envelope = density, HighwayEnvelope(self._road)
        self._rng, self._starts = np.random.default_rng(seed), starts
        self._worlds = np.zeros((episodes, OTHER_CARS + 1), CAR)
        self._ticks = np.zeros(episodes, np.int64)
        self._most_ticks = round((RESTARTED_S if starts else EPISODE_S) / road.period_s)
        self.restart(np.ones(episodes, np.bool_))

    def restart(self, which: Flags) -> None:
        road, rng = self._road, self._rng
        for index in np.flatnonzero(which):
            if self._starts:
                start = self._starts[int(rng.integers(len(self._starts)))]
                cars = _continued(road, start.readings[CARS], rng)
                self._worlds[index] = draw_world(road, cars, start.setpoint, rng)
            else:
                _scatter(road, self._worlds[index], self._density, rng)
        self._ticks[which] = 0

    def step(self, actions: NDArray[np.int64]) -> TrainingStep:
        terms = _step(self._road, self._worlds, actions)
        self._ticks += 1
        crashed = terms[:, CRASH] > 0
        lasted = (self._ticks >= self._most_ticks) & ~crashed
        return TrainingStep(terms, lasted, crashed, terminated=crashed, truncated=lasted)

    def features(self) -> Features:
        return _features(self._road, self._worlds)

    def situation(self, index: int) -> Situation:
        cars, setpoint = _sense(self._worlds[index])
        return Situation({CARS: cars}, setpoint)
