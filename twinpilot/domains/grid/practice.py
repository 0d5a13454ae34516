"""The gym: many small random lakes at once, crossed from corner to corner."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.grid.features import Features, surroundings
from twinpilot.domains.grid.lake import GOAL, HOLE, ICE, Integers, Lake, directions, moved, tiles_at
from twinpilot.domains.grid.settings import GridSettings
from twinpilot.runtime.domain import PracticeStep
from twinpilot.runtime.types import FloatArray, Situation

HOLE_SHARE = 0.2
STEPS_PER_SIDE = 4
PROGRESS_REWARD = 0.1  # for each step by which the shortest way gets shorter
STEP_COST = 0.02
FALL_COST = 1.0


def _steps_to_goal(tiles: FloatArray) -> FloatArray:
    """For every cell of many lakes; infinite where there is no way."""
    padded = np.pad(
        np.where(tiles == GOAL, 0.0, np.inf), [(0, 0), (1, 1), (1, 1)], constant_values=np.inf
    )
    steps = padded[:, 1:-1, 1:-1]
    around = [padded[:, :-2, 1:-1], padded[:, 2:, 1:-1], padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]]
    while True:
        by_neighbour = np.minimum.reduce(around) + 1
        shorter = (by_neighbour < steps) & (tiles == ICE)
        if not shorter.any():
            return steps
        steps[shorter] = by_neighbour[shorter]


class GridPractice:
    def __init__(self, settings: GridSettings, episodes: int, seed: int) -> None:
        size, self._slippery = settings.practice_size, settings.slippery
        self._directions = directions(settings.slippery)
        self._most_steps = STEPS_PER_SIDE * size * self._directions.shape[1]
        self._rng = np.random.default_rng(seed)
        self._tiles, self._to_goal = np.zeros((2, episodes, size, size))
        self._cells = np.zeros((episodes, 2), np.int64)
        self._steps_left = np.zeros(episodes, np.int64)
        self.restart(np.ones(episodes, np.bool_))

    def restart(self, which: NDArray[np.bool_]) -> None:
        self._cells[which], self._steps_left[which] = 0, self._most_steps
        wanted = np.flatnonzero(which)
        while len(wanted):
            holes = self._rng.random(self._tiles[wanted].shape) < HOLE_SHARE
            tiles = np.where(holes, HOLE, ICE).astype(np.float64)
            tiles[:, 0, 0], tiles[:, -1, -1] = ICE, GOAL
            self._tiles[wanted], self._to_goal[wanted] = tiles, _steps_to_goal(tiles)
            wanted = wanted[np.isinf(self._to_goal[wanted, 0, 0])]

    def step(self, actions: Integers) -> PracticeStep:
        slips = self._rng.integers(self._directions.shape[1], size=len(actions))
        before = tiles_at(self._to_goal, self._cells)
        self._cells = moved(self._tiles, self._cells, self._directions[actions, slips])
        self._steps_left -= 1
        underfoot = tiles_at(self._tiles, self._cells)
        progress = before - tiles_at(self._to_goal, self._cells)
        rewards = np.where(underfoot == HOLE, -FALL_COST, PROGRESS_REWARD * progress - STEP_COST)
        over = underfoot != ICE
        return PracticeStep(rewards, over, (self._steps_left <= 0) & ~over)

    def features(self) -> Features:
        return surroundings(self._tiles, self._cells, self._slippery)

    def situation(self, index: int) -> Situation:
        row, column = self._cells[index].tolist()
        lake = Lake(self._tiles[index], (row, column), int(self._steps_left[index]))
        return Situation(lake.readings, (float(row), float(column)))
