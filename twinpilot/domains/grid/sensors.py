"""The lake's readings: `map` (0 ice, 1 hole, 2 goal), `cell` (row, column) and `steps_left`."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from twinpilot.domains.grid.lake import (
    CELL,
    GOAL,
    HOLE,
    ICE,
    LONGEST_SIDE,
    MAP,
    MOST_STEPS,
    SHORTEST_SIDE,
    STEPS_LEFT,
    Cell,
    Lake,
)
from twinpilot.runtime.domain import Reading
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Readings

READINGS = {
    MAP: Reading((LONGEST_SIDE, LONGEST_SIDE)),
    CELL: Reading((2,), unit="cells"),
    STEPS_LEFT: Reading((1,), unit="steps"),
}
_TILES = {"S": ICE, "F": ICE, "H": HOLE, "G": GOAL}
_SIDES = range(SHORTEST_SIDE, LONGEST_SIDE + 1)
_SHAPE = f"{SHORTEST_SIDE} to {LONGEST_SIDE} rows and columns"
_EXPECTED = "give {'map': env.unwrapped.desc, 'cell': observation, 'steps_left': a count}"


def tiles_from(rows: Any) -> FloatArray:
    """Read a map in Gymnasium's letters, as strings or as its `desc`, or raise `ValueError`."""
    try:
        fits = len(rows) in _SIDES and len(rows[0]) in _SIDES
        fits = fits and all(len(row) == len(rows[0]) for row in rows)
    except (TypeError, LookupError):
        fits = False
    if not fits:
        raise ValueError(f"should be a list of equally long rows of letters, with {_SHAPE}")
    try:
        tiles = np.array([[_TILES[_text(letter)] for letter in row] for row in rows], np.float64)
    except KeyError as error:
        raise ValueError(f"should have the letters S, F, H and G, not {error!s:.20}") from None
    if np.count_nonzero(tiles == GOAL) != 1:
        raise ValueError("should have one G")
    return tiles


def _text(letter: object) -> str:
    return letter.decode(errors="replace") if isinstance(letter, bytes) else str(letter)


class GridSensors:
    """Turns a FrozenLake observation into readings, and checks them."""

    def read(self, observation: Any) -> Readings:
        if not isinstance(observation, Mapping) or set(observation) != {MAP, CELL, STEPS_LEFT}:
            raise InputError(f"the observation is not that of a lake; {_EXPECTED}")
        try:
            tiles = tiles_from(observation[MAP])
        except ValueError as error:
            raise InputError(f"the observation's map {error}") from None
        index, steps_left = observation[CELL], observation[STEPS_LEFT]
        if not (isinstance(index, Integral) and 0 <= int(index) < tiles.size):
            raise InputError(f"the observation's cell should be an index below {tiles.size}")
        if not (isinstance(steps_left, Integral) and int(steps_left) >= 0):
            raise InputError("the observation's steps_left should be a whole number, 0 or more")
        cell = divmod(int(index), tiles.shape[1])
        return Lake(tiles, cell, min(int(steps_left), MOST_STEPS)).readings

    def fault(self, readings: Readings) -> str:
        tiles, cell, steps_left = (
            readings.get(name, np.empty(0)) for name in (MAP, CELL, STEPS_LEFT)
        )
        if tiles.ndim != 2 or not all(side in _SIDES for side in tiles.shape):
            return f"the state has no map of {_SHAPE}"
        if not _counts_below(tiles, GOAL + 1) or np.count_nonzero(tiles == GOAL) != 1:
            return "the map is not ice and holes with one goal"
        if cell.shape != (2,) or not _counts_below(cell, tiles.shape):
            return "the cell is not on the map"
        if steps_left.shape != (1,) or not _counts_below(steps_left, MOST_STEPS + 1):
            return f"the steps left are not a count from 0 to {MOST_STEPS}"
        return ""

    def example(self) -> Readings:
        return self.read({MAP: ["SFF", "FHF", "FFG"], CELL: 0, STEPS_LEFT: 10})


def _counts_below(values: FloatArray, limit: int | tuple[int, ...]) -> bool:
    return bool(np.all((values >= 0) & (values < limit) & (values == np.floor(values))))


BEEN_HERE = "been_here"


class GridMemory:
    """Remembers the cells that were stood on. Back on one, a policy with no memory is looping."""

    def __init__(self) -> None:
        self._visited: set[Cell] = set()

    def forget(self) -> None:
        self._visited.clear()

    def recall(self, readings: Readings, stamp_s: float) -> Readings:
        cell = Lake.of(readings).cell
        been_here = cell in self._visited
        self._visited.add(cell)
        return {**readings, BEEN_HERE: np.array([float(been_here)])}
