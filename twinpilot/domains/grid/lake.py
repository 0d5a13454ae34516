"""The lake's rules, which are those of Gymnasium's FrozenLake. Row 0 is at the top."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.types import MEASURED, FloatArray, Readings, Setpoint

Cell = tuple[int, int]
Integers = NDArray[np.int64]

MAP, CELL, STEPS_LEFT = "map", "cell", "steps_left"
ICE, HOLE, GOAL, SHORE = range(4)
ACTION_NAMES = ("left", "down", "right", "up")
MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))
PERIOD_S = 0.25
SHORTEST_SIDE, LONGEST_SIDE = 2, 32
MOST_STEPS = 1000


def slips(declared: bool, readings: Readings) -> bool:
    """Say whether the ice is slippery, as declared or as the gate's monitor has found."""
    return declared or MEASURED in readings


def directions(slippery: bool) -> Integers:
    """Return the equally likely ways that each action may go, with the intended one first."""
    turns = (0, -1, 1) if slippery else (0,)
    return np.add.outer(np.arange(len(MOVES)), turns) % len(MOVES)


def beside(cell: Cell, direction: int) -> Cell:
    """Return the next cell in a direction, which may lie on the shore."""
    return cell[0] + MOVES[direction][0], cell[1] + MOVES[direction][1]


def action_toward(cell: Cell, target: Setpoint) -> int | None:
    return next((way for way in range(len(MOVES)) if beside(cell, way) == tuple(target)), None)


def moved(tiles: FloatArray, cells: Integers, ways: Integers) -> Integers:
    """Make one move on each of many lakes. The shore stops it, and none leaves a hole or goal."""
    on_ice = tiles_at(tiles, cells) == ICE
    after = cells + np.array(MOVES)[ways] * on_ice[:, None]
    landed: Integers = np.clip(after, 0, np.array(tiles.shape[1:]) - 1)
    return landed


def tiles_at(tiles: FloatArray, cells: Integers) -> FloatArray:
    return tiles[np.arange(len(tiles)), cells[:, 0], cells[:, 1]]


def goals_of(tiles: FloatArray) -> Integers:
    indices = (tiles == GOAL).reshape(len(tiles), -1).argmax(axis=1)
    return np.column_stack(np.divmod(indices, tiles.shape[2]))


def steps_to_goal(tiles: FloatArray) -> FloatArray:
    """Count the steps to the goal from every cell of many lakes, or infinity with no way."""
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


class Lake(NamedTuple):
    """Holds what valid readings say. A cell's index counts row by row, as in Gymnasium."""

    tiles: FloatArray
    cell: Cell
    steps_left: int

    @classmethod
    def of(cls, readings: Readings) -> Lake:
        row, column = map(int, readings[CELL])
        return cls(readings[MAP], (row, column), int(readings[STEPS_LEFT][0]))

    @property
    def readings(self) -> Readings:
        values = {MAP: self.tiles, CELL: self.cell, STEPS_LEFT: [self.steps_left]}
        return {name: np.array(each, np.float64) for name, each in values.items()}

    @property
    def goal(self) -> Cell:
        row, column = goals_of(self.tiles[None])[0].tolist()
        return row, column

    def index_of(self, cell: Cell) -> int:
        return int(cell[0] * self.tiles.shape[1] + cell[1])

    def tile(self, cell: Cell) -> int:
        rows, columns = self.tiles.shape
        return int(self.tiles[cell]) if 0 <= cell[0] < rows and 0 <= cell[1] < columns else SHORE

    def landing(self, cell: Cell, direction: int) -> Cell:
        target = beside(cell, direction)
        return target if self.tile(cell) == ICE and self.tile(target) != SHORE else cell

    def landings(self, slippery: bool) -> Integers:
        """Return the indices of the cells that each action may lead to, by a cell's index."""
        cells = np.argwhere(np.ones_like(self.tiles))
        copies = np.broadcast_to(self.tiles, (len(cells), *self.tiles.shape))
        after = [moved(copies, cells, np.full(len(cells), way)) for way in range(len(MOVES))]
        indices: Integers = np.stack(after, axis=1) @ (self.tiles.shape[1], 1)
        return np.ascontiguousarray(indices[:, directions(slippery)])
