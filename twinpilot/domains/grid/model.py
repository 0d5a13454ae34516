"""The grid's motion model, which the planner searches, and how the pilot follows a plan."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from twinpilot.domains.grid.lake import (
    GOAL,
    HOLE,
    MOVES,
    PERIOD_S,
    Integers,
    Lake,
    action_toward,
    goals_of,
    moved,
    tiles_at,
)
from twinpilot.domains.grid.sensors import BEEN_HERE
from twinpilot.runtime.domain import Futures, Outcome
from twinpilot.runtime.types import Action, Situation, Step

ARRIVAL_REWARD = 100.0  # for every tick on the goal, so that the shortest way wins
COST_PER_CELL = 0.1  # from the goal, holes aside: it draws the beam that way


class GridModel:
    """Predicts the lake for the search, taking every move to go as intended."""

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


# A plan's step is a cell to step onto, which is spent after a tick, or a table, which is never
# spent. A table has an action for every cell, row by row.

CHECKED_STEPS = 5


def is_table(step: Step) -> bool:
    return len(step) > 2


def action_for(lake: Lake, step: Step) -> int | None:
    if not is_table(step):
        return action_toward(lake.cell, step)
    action = step[lake.index_of(lake.cell)] if len(step) == lake.tiles.size else None
    return int(action) if action is not None and action in range(len(MOVES)) else None


class GridCourse:
    """Turns a plan's steps into actions, and checks that they still avoid the holes."""

    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        """Count the steps that are past. A table holds anywhere, so all before it are past."""
        tables = (index for index, step in enumerate(steps) if is_table(step))
        return next(tables, round(age_s / PERIOD_S))

    def action(self, situation: Situation, step: Step) -> Action | None:
        action = action_for(Lake.of(situation.readings), step)
        return None if action is None else (float(action),)

    def holds(self, situation: Situation, steps: Sequence[Step]) -> bool:
        lake = Lake.of(situation.readings)
        for step in steps[:CHECKED_STEPS]:
            if (action := action_for(lake, step)) is None:
                return False
            if is_table(step):
                return True  # on ice it may have to head for a hole, in the hope of a slip
            lake = lake._replace(cell=lake.landing(lake.cell, action))
            if lake.tile(lake.cell) == HOLE:
                return False
        return True

    def stalled(self, situation: Situation) -> bool:
        return bool(situation.readings.get(BEEN_HERE, False))
