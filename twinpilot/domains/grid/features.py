"""The `surroundings` feature set: holes and shore near by, the way to the goal, and the footing.

Everything is relative to the agent, so one policy runs on lakes of any size.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.grid.lake import CELL, HOLE, MAP, SHORE, Integers, goals_of, slips
from twinpilot.runtime.types import FloatArray, Situation

Features = NDArray[np.float32]

SIGHT = 3
SIZE = 2 * (2 * SIGHT + 1) ** 2 + 3
CELLS_PER_UNIT = 2.0
SLIPPERY = 7.0  # the footing is that of every cell in sight, so it weighs as much as all 49


def surroundings(tiles: FloatArray, cells: Integers, slippery: bool) -> Features:
    """One row for each of many lakes."""
    count, height, width = tiles.shape
    offsets = np.arange(-SIGHT, SIGHT + 1)
    rows = cells[:, 0, None, None] + offsets[:, None]
    columns = cells[:, 1, None, None] + offsets
    shore = (rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)
    seen = tiles[np.arange(count)[:, None, None], rows % height, columns % width]
    parts = [
        ((seen == HOLE) & ~shore).reshape(count, -1),
        (shore | (seen == SHORE)).reshape(count, -1),
        (goals_of(tiles) - cells) / CELLS_PER_UNIT,
        np.full((count, 1), SLIPPERY * slippery),
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


class Surroundings:
    shape = (SIZE,)

    def __init__(self, slippery: bool) -> None:
        self._slippery = slippery

    def fill(self, situation: Situation, out: Features) -> None:
        tiles, cell = situation.readings[MAP], situation.readings[CELL].astype(np.int64)
        slippery = slips(self._slippery, situation.readings)
        out[...] = surroundings(tiles[None], cell[None], slippery)[0]
