"""The grid's monitor notices that ice which was declared firm is slippery."""

from __future__ import annotations

from twinpilot.domains.grid.lake import MOVES, Cell, Lake, action_toward
from twinpilot.runtime.domain import Monitor, Sent
from twinpilot.runtime.types import Readings, Setpoint

SLIPPED = (1.0,)
FINDING = (
    "the walker slipped, although the lake is declared firm, so it is taken to be slippery from "
    "now on. Set domain.slippery to true, or give FrozenLake is_slippery=False"
)


class GridMonitor(Monitor):
    """Looks for a slip: a step aside, onto a cell that the walker was never sent to or seen on.

    Late commands and late readings lead only to such cells as it was. Staying put proves nothing,
    since that is also what a lost command does.
    """

    def __init__(self, delay_s: float, measured: tuple[float, ...]) -> None:
        super().__init__(delay_s, measured)
        self._before: Lake | None = None
        self._accounted_for: set[Cell | Setpoint] = set()

    def check(self, readings: Readings, sent: Sent, stamp_s: float, now_s: float) -> str:
        lake = Lake.of(readings)
        before, self._before = self._before, lake
        self._accounted_for.update(setpoint for _, setpoint in sent)
        unforeseen = lake.cell not in self._accounted_for
        if before and sent and unforeseen and _went_sideways(before, sent[-1][1], lake):
            self.measured, self.findings = SLIPPED, (FINDING,)
        self._accounted_for.add(lake.cell)
        return ""


def _went_sideways(before: Lake, target: Setpoint, after: Lake) -> bool:
    meant, went = action_toward(before.cell, target), action_toward(before.cell, after.cell)
    if meant is None or went is None or before.steps_left - after.steps_left not in (0, 1):
        return False
    return (went - meant) % len(MOVES) in (1, 3)
