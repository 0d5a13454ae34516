"""The lake in a few numbers, for guidance: where the goal lies, and which neighbours are holes."""

from __future__ import annotations

from twinpilot.domains.grid.lake import ACTION_NAMES, HOLE, MOVES, Lake, beside
from twinpilot.runtime.domain import Quantities
from twinpilot.runtime.types import Situation


def _measure(situation: Situation) -> tuple[float, ...]:
    lake = Lake.of(situation.readings)
    (row, column), (goal_row, goal_column) = lake.cell, lake.goal
    holes = [float(lake.tile(beside(lake.cell, way)) == HOLE) for way in range(len(MOVES))]
    return goal_row - row, goal_column - column, *holes


QUANTITIES = Quantities(
    ("goal_down", "goal_right", *(f"hole_{name}" for name in ACTION_NAMES)), _measure
)
