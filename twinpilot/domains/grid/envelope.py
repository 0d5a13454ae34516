"""An action's risk is the chance that it ends in a hole. A setpoint is the cell to step onto.

One step is far enough to look. On firm ice there is always the way back. On slippery ice an action
goes any way but backward, so choosing one is choosing which neighbour to rule out, and ruling out a
hole is never worse than ruling out anything else. The best table therefore takes the least risk on
every step, and the gate has no quarrel with it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from twinpilot.domains.grid.lake import CELL, HOLE, MOVES, Lake, beside, directions, slips
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import Action, Readings, Setpoint, Situation

BACKUP: Action = (0.0,)  # there is no action for standing still, and the gate screens this one


class GridEnvelope:
    """Rates each action by its chance of ending in a hole."""

    def __init__(self, slippery: bool) -> None:
        self.promise: Literal["envelope", "risk"] = "risk" if slippery else "envelope"
        self._slippery = slippery
        self._directions = {each: directions(each).tolist() for each in (False, True)}

    def holding(self, readings: Readings) -> Setpoint:
        return tuple(readings[CELL].tolist())

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        return tuple(map(float, beside(Lake.of(situation.readings).cell, int(action[0]))))

    def risk(self, situation: Situation, action: Action, timing: Timing) -> float:
        lake = Lake.of(situation.readings)
        ways = self._directions[slips(self._slippery, situation.readings)][int(action[0])]
        return sum(lake.tile(lake.landing(lake.cell, way)) == HOLE for way in ways) / len(ways)

    def alternatives(self, situation: Situation, action: Action) -> Iterable[Action]:
        return [((action[0] + turn) % len(MOVES),) for turn in (1, -1, 2)]

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        """Repeat the setpoint: told again to go where it has gone, the vehicle stands still."""
        return BACKUP, setpoint
