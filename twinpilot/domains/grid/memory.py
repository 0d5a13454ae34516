"""The cells that have been stood on. Back on one, a policy with no memory is in a loop."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.grid.lake import Cell, Lake
from twinpilot.runtime.types import Readings

BEEN_HERE = "been_here"


class Footprints:
    def __init__(self) -> None:
        self._visited: set[Cell] = set()

    def forget(self) -> None:
        self._visited.clear()

    def recall(self, readings: Readings, stamp_s: float) -> Readings:
        cell = Lake.of(readings).cell
        been_here = cell in self._visited
        self._visited.add(cell)
        return {**readings, BEEN_HERE: np.array([float(been_here)])}
