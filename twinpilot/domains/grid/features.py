"""What the policy, guidance and a language model are shown of the lake.

The policy's `surroundings` are the holes and shore near by, the way to the goal, and the footing.
Everything is relative to the agent, so one policy runs on lakes of any size.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.grid.lake import (
    ACTION_NAMES,
    CELL,
    GOAL,
    HOLE,
    ICE,
    MAP,
    MOVES,
    SHORE,
    Integers,
    Lake,
    beside,
    goals_of,
    slips,
)
from twinpilot.runtime.domain import Quantities
from twinpilot.runtime.types import FloatArray, Situation

Features = NDArray[np.float32]

SIGHT = 3
SIZE = 2 * (2 * SIGHT + 1) ** 2 + 3
CELLS_PER_UNIT = 2.0
SLIPPERY = 7.0  # the footing is that of every cell in sight, so it weighs as much as all 49


def surroundings(tiles: FloatArray, cells: Integers, slippery: bool) -> Features:
    """Return one row of features for each of many lakes."""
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
        np.full((count, 1), SLIPPERY if slippery else 0.0),
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


class Surroundings:
    """Fills in the `surroundings` feature set for one situation."""

    shape = (SIZE,)

    def __init__(self, slippery: bool) -> None:
        self._slippery = slippery

    def fill(self, situation: Situation, out: Features) -> None:
        tiles, cell = situation.readings[MAP], situation.readings[CELL].astype(np.int64)
        slippery = slips(self._slippery, situation.readings)
        out[...] = surroundings(tiles[None], cell[None], slippery)[0]


# Guidance is shown a few numbers: where the goal lies, and which neighbours are holes.


def _measure_quantities(situation: Situation) -> tuple[float, ...]:
    lake = Lake.of(situation.readings)
    (row, column), (goal_row, goal_column) = lake.cell, lake.goal
    holes = [float(lake.tile(beside(lake.cell, way)) == HOLE) for way in range(len(MOVES))]
    return goal_row - row, goal_column - column, *holes


QUANTITIES = Quantities(
    ("goal_down", "goal_right", *(f"hole_{name}" for name in ACTION_NAMES)), _measure_quantities
)


_TILE_NAMES = {ICE: "ice", HOLE: "hole", GOAL: "goal", SHORE: "wall"}
_TILE_LETTERS = {ICE: "F", HOLE: "H", GOAL: "G"}


class GridWording:
    """Puts the lake into words for a language model.

    A proposer is told of the eight cells round the agent and the way to the goal. Scenes this small
    come up again and again, so most answers are remembered ones. A model that writes whole plans is
    shown the whole map.
    """

    instructions = "Avoid the holes and reach the goal.\n"
    legend = (
        "You are crossing a frozen lake, one cell a move. On the map, A is you, F is ice, H is a "
        "hole and G is the goal. Reach the goal, and never step on a hole."
    )
    words = ACTION_NAMES

    def describe(self, situation: Situation) -> str:
        lake = Lake.of(situation.readings)
        (row, column), (goal_row, goal_column) = lake.cell, lake.goal
        names = [
            [_TILE_NAMES[lake.tile((row + down, column + right))] for right in (-1, 0, 1)]
            for down in (-1, 0, 1)
        ]
        names[1][1] = "you"
        nearer = (goal_column < column, goal_row > row, goal_column > column, goal_row < row)
        ways = " ".join(word for word, is_so in zip(self.words, nearer, strict=True) if is_so)
        return "\n".join([*map(" ".join, names), f"Goal {ways or 'here'}. Go"])

    def spell_out(self, situation: Situation) -> str:
        lake = Lake.of(situation.readings)
        letters = [[_TILE_LETTERS[int(tile)] for tile in row] for row in lake.tiles]
        letters[lake.cell[0]][lake.cell[1]] = "A"
        return "\n".join(map(" ".join, letters))
