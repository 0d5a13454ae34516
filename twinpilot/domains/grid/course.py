"""A plan's step is a cell to step onto, spent after a tick, or a table, which is never spent.

A table has an action for every cell, row by row.
"""

from __future__ import annotations

from collections.abc import Sequence

from twinpilot.domains.grid.lake import HOLE, MOVES, PERIOD_S, Lake, action_toward
from twinpilot.domains.grid.memory import BEEN_HERE
from twinpilot.runtime.types import Action, Situation, Step

CHECKED_STEPS = 5


def is_table(step: Step) -> bool:
    return len(step) > 2


def action_for(lake: Lake, step: Step) -> int | None:
    if not is_table(step):
        return action_toward(lake.cell, step)
    action = step[lake.index_of(lake.cell)] if len(step) == lake.tiles.size else None
    return int(action) if action is not None and action in range(len(MOVES)) else None


class GridCourse:
    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        """A table holds wherever the agent is, so whatever comes before it has had its turn."""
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
