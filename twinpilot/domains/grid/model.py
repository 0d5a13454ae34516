"""The motion model that the search uses, in which every move goes as intended."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.grid.lake import (
    GOAL,
    HOLE,
    MOVES,
    Integers,
    Lake,
    goals_of,
    moved,
    tiles_at,
)
from twinpilot.runtime.domain import Futures, Outcome
from twinpilot.runtime.types import Situation, Step

ARRIVAL_REWARD = 100.0  # for every tick on the goal, so that the shortest way wins
COST_PER_CELL = 0.1  # from the goal, holes aside: it draws the beam that way


class GridModel:
    def imagine(self, situation: Situation) -> Futures:
        lake = Lake.of(situation.readings)
        row = [
            ("tiles", np.int8, lake.tiles.shape),
            ("cell", np.int64, 2),
            ("steps_left", np.int64),
            ("setpoint", np.float64, 2),
        ]
        return np.array([(*lake, situation.setpoint)], row)

    def advance(self, futures: Futures, actions: Integers) -> Outcome:
        tiles, after = futures["tiles"], futures.copy()
        cells = after["cell"] = moved(tiles, futures["cell"], actions)
        after["setpoint"] = futures["cell"] + np.array(MOVES)[actions]
        after["steps_left"] = np.maximum(futures["steps_left"] - 1, 0)
        underfoot, away = tiles_at(tiles, cells), np.abs(goals_of(tiles) - cells).sum(axis=1)
        rewards = ARRIVAL_REWARD * (underfoot == GOAL) - COST_PER_CELL * away
        return Outcome(after, rewards, underfoot == HOLE, cells @ (tiles.shape[2], 1))

    def situation(self, future: Futures) -> Situation:
        lake = Lake(future["tiles"], tuple(future["cell"]), int(future["steps_left"]))
        return Situation(lake.readings, self.step(future))

    def step(self, future: Futures) -> Step:
        return tuple(future["setpoint"].tolist())
