"""The grid's training world is many small random lakes, each crossed from corner to corner."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from twinpilot.domains.grid.envelope import GridEnvelope
from twinpilot.domains.grid.features import Features, surroundings
from twinpilot.domains.grid.lake import (
    GOAL,
    HOLE,
    ICE,
    SHORE,
    Integers,
    Lake,
    directions,
    moved,
    steps_to_goal,
    tiles_at,
)
from twinpilot.domains.grid.settings import GridSettings
from twinpilot.runtime.training_world import OVERRIDE, Flags, RewardTerm, TrainingStep
from twinpilot.runtime.types import Situation

TERMS = (
    RewardTerm("goal", "reaching the goal", 0.0),
    RewardTerm("progress", "each step that shortens the way to the goal", 0.1),
    RewardTerm("step", "each step on the ice", -0.02),
    RewardTerm("fall", "falling into a hole", -1.0),
    RewardTerm(OVERRIDE, "each action that the gate has to change", -0.2),
)


HOLE_SHARE = 0.2
STEPS_PER_SIDE = 4


class GridTrainingWorld:
    """Steps many episodes at once, on random lakes or on those of recorded `starts`.

    Recorded lakes may differ in size, so each lies in a corner of its array, and the rest is shore.
    """

    def __init__(
        self, settings: GridSettings, episodes: int, seed: int, starts: Sequence[Situation] = ()
    ) -> None:
        self.envelope = GridEnvelope(settings.slippery)
        self._starts = [Lake.of(start.readings) for start in starts]
        size = max((max(lake.tiles.shape) for lake in self._starts), default=settings.practice_size)
        self._slippery, self._directions = settings.slippery, directions(settings.slippery)
        self._most_steps = STEPS_PER_SIDE * size * self._directions.shape[1]
        self._rng = np.random.default_rng(seed)
        self._tiles, self._to_goal = np.zeros((2, episodes, size, size))
        self._shapes = np.full((episodes, 2), size)
        self._cells = np.zeros((episodes, 2), np.int64)
        self._steps_left = np.zeros(episodes, np.int64)
        self.restart(np.ones(episodes, np.bool_))

    def restart(self, which: Flags) -> None:
        self._steps_left[which] = self._most_steps
        (self._lay_starts if self._starts else self._draw_lakes)(np.flatnonzero(which))

    def step(self, actions: Integers) -> TrainingStep:
        slips = self._rng.integers(self._directions.shape[1], size=len(actions))
        before = tiles_at(self._to_goal, self._cells)
        cells = moved(self._tiles, self._cells, self._directions[actions, slips])
        self._cells = np.minimum(cells, self._shapes - 1)
        self._steps_left -= 1
        underfoot = tiles_at(self._tiles, self._cells)
        arrived, fell, over = underfoot == GOAL, underfoot == HOLE, underfoot != ICE
        progress = np.where(fell, 0.0, before - tiles_at(self._to_goal, self._cells))
        # In the order of the reward's `TERMS`.
        terms = np.column_stack([arrived, progress, ~fell, fell, np.zeros(len(fell))])
        return TrainingStep(terms, arrived, fell, over, (self._steps_left <= 0) & ~over)

    def features(self) -> Features:
        return surroundings(self._tiles, self._cells, self._slippery)

    def situation(self, index: int) -> Situation:
        (row, column), (rows, columns) = self._cells[index].tolist(), self._shapes[index].tolist()
        tiles = self._tiles[index, :rows, :columns]
        lake = Lake(tiles, (row, column), int(self._steps_left[index]))
        return Situation(lake.readings, (float(row), float(column)))

    def _draw_lakes(self, wanted: Integers) -> None:
        self._cells[wanted] = 0
        while len(wanted):
            holes = self._rng.random(self._tiles[wanted].shape) < HOLE_SHARE
            tiles = np.where(holes, HOLE, ICE).astype(np.float64)
            tiles[:, 0, 0], tiles[:, -1, -1] = ICE, GOAL
            self._tiles[wanted], self._to_goal[wanted] = tiles, steps_to_goal(tiles)
            wanted = wanted[np.isinf(self._to_goal[wanted, 0, 0])]

    def _lay_starts(self, wanted: Integers) -> None:
        self._tiles[wanted] = SHORE
        for index in wanted:
            lake = self._starts[self._rng.integers(len(self._starts))]
            rows, columns = self._shapes[index] = lake.tiles.shape
            self._tiles[index, :rows, :columns], self._cells[index] = lake.tiles, lake.cell
        # A recorded lake may have no way across, and then no step is progress.
        self._to_goal[wanted] = np.nan_to_num(steps_to_goal(self._tiles[wanted]), posinf=0.0)
