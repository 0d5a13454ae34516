"""The motion model that the planner searches on any road, and how the pilot follows a plan."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import Record
from twinpilot.domains.highway.lanes.network import Network
from twinpilot.domains.highway.road import (
    HYPOTHESES,
    LEFT,
    LIKELY,
    RIGHT,
    action_toward,
)
from twinpilot.domains.highway.rss.duties import PULL_OUT_M
from twinpilot.domains.highway.rss.envelope import RssEnvelope
from twinpilot.domains.highway.rss.hypotheses import imagine
from twinpilot.domains.highway.rss.rules import Rules, as_measured, target_after
from twinpilot.domains.highway.rss.survey import vehicles_of
from twinpilot.domains.highway.rss.traffic import act, drive, observe, setpoint_of
from twinpilot.domains.highway.sensors import ego_speed, readings_of
from twinpilot.runtime.domain import Futures, Outcome, Timing
from twinpilot.runtime.types import (
    MEASURED,
    Action,
    FloatArray,
    Readings,
    Setpoint,
    Situation,
    Step,
)

MODELLED_VEHICLES = 16
LANE_CHANGE_COST = 0.05  # as much as this many seconds at top speed
WRONG_LANE_M = 350.0  # before its end, for each change that is needed, a lane begins to cost
WRECK_COST = 1.0  # for each hypothesis. It is mild, since a plan cannot react and the car will
CELL_M = 2.0


@inlined
def lane_urgency(network: Network, path: int, station_m: float) -> float:
    """Rate from 0 to 1 how pressing it is to leave a lane that does not lead on."""
    changes, left_m = abs(network.paths[path].changes), network.paths[path].length - station_m
    return (
        min(max(1.0 - (left_m - PULL_OUT_M) / (changes * WRONG_LANE_M), 0.0), 1.0)
        if changes
        else 0.0
    )


@inlined
def driving_reward(rules: Rules, network: Network, car: Record) -> float:
    """Rate a second of driving: 1 at top speed, and less in a lane that has to be left."""
    lane = network.lanes[car.lane]
    return float(
        car.speed / rules.max_speed_mps
        - lane_urgency(network, lane.path, lane.path_m + car.station) / 2
    )


@compiled
def _advance(
    rules: Rules, network: Network, futures: Futures, moves: NDArray[np.int64]
) -> tuple[Futures, FloatArray, NDArray[np.bool_], NDArray[np.int64]]:
    after, rewards = futures.copy(), np.zeros(len(futures))
    collided, cells = np.empty(len(after), np.bool_), np.empty(len(after), np.int64)
    for row, move in enumerate(moves):
        for world in after[row]:
            if not world[0].is_wrecked:
                act(rules, network, world[0], move)
                world[0].is_wrecked = (
                    drive(rules, network, world, rules.period_s, rules.margin_m / 4) < math.inf
                )
                rewards[row] -= WRECK_COST * world[0].is_wrecked
        car = after[row, LIKELY, 0]
        rewards[row] += driving_reward(rules, network, car) * rules.period_s
        rewards[row] -= LANE_CHANGE_COST * (move in (LEFT, RIGHT))
        collided[row] = car.is_wrecked
        cells[row] = (round(car.station / CELL_M) * 8192 + car.lane) * 512 + round(
            car.wish_mps * 10
        )
    return after, rewards, collided, cells


class RssModel:
    """Predicts the traffic for the search. A row of futures has a world for each hypothesis."""

    def __init__(self, envelope: RssEnvelope) -> None:
        self._envelope, self._network, self._rules = envelope, envelope.network, envelope.rules
        self._moves = np.array(envelope.moves)
        self._measured: Readings = {}

    def imagine(self, situation: Situation) -> Futures:
        """Start the futures from a situation, and go by what the gate had measured in it."""
        readings, network = situation.readings, self._network
        self._rules = as_measured(self._envelope.rules, readings)
        self._measured = {MEASURED: readings[MEASURED]} if MEASURED in readings else {}
        vehicles = vehicles_of(network, self._envelope.cars(readings))
        worlds = [
            imagine(self._rules, network, vehicles, situation.setpoint, MODELLED_VEHICLES, draw)
            for draw in range(HYPOTHESES)
        ]
        return np.stack(worlds, dtype=worlds[0].dtype)[None]

    def advance(self, futures: Futures, actions: NDArray[np.int64]) -> Outcome:
        return Outcome(*_advance(self._rules, self._network, futures, self._moves[actions]))

    def situation(self, future: Futures) -> Situation:
        readings = readings_of(observe(future[LIKELY], self._rules.sight_m))
        return Situation({**readings, **self._measured}, self.step(future))

    def step(self, future: Futures) -> Step:
        return setpoint_of(self._network, future[LIKELY, 0])


def move_toward(rules: Rules, present: Setpoint, speed_mps: float, wanted: Setpoint) -> int:
    """Return what `action_toward` does, unless the car's slowest move comes closer."""
    nearest = action_toward(rules, present, speed_mps, wanted)
    moves = (nearest,) if nearest in (LEFT, RIGHT) else (nearest, rules.slowest_move)
    return min(
        moves, key=lambda move: abs(target_after(rules, present[1], speed_mps, move) - wanted[1])
    )


class RssCourse:
    """Turns a plan's steps, a setpoint for each tick, into actions while they are still safe."""

    def __init__(self, envelope: RssEnvelope) -> None:
        self._envelope, self._rules = envelope, envelope.rules

    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        return round(age_s / self._rules.period_s)

    def action(self, situation: Situation, step: Step) -> Action | None:
        if len(step) != 2:
            return None
        move = move_toward(self._rules, situation.setpoint, ego_speed(situation.readings), step)
        if move not in self._envelope.moves:
            return None
        action = self._envelope.action(move)
        lane, speed_mps = self._envelope.setpoint(situation, action)
        # Speeds step from the present one, so a small error in that can shift them by a step.
        is_near = lane == step[0] and abs(speed_mps - step[1]) < self._rules.speed_step_mps + 0.01
        return action if is_near else None

    def holds(self, situation: Situation, steps: Sequence[Step]) -> bool:
        action, timing = self.action(situation, steps[0]), Timing(0.0, self._rules.period_s)
        return action is not None and self._envelope.risk(situation, action, timing) == 0

    def stalled(self, situation: Situation) -> bool:
        return situation.setpoint[1] <= self._rules.min_speed_mps
