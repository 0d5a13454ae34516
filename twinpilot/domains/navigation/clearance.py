"""How far each cell of a grid is from the nearest of some points."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.wayfinding import CELL_M, Grid
from twinpilot.runtime.types import FloatArray


@compiled
def clearance_among(points: FloatArray, rows: int, columns: int, most_m: float) -> Grid:
    """Up to `most_m`. The points are measured from cell [0, 0]."""
    clearance, reach = np.full((rows, columns), most_m**2, np.float32), math.ceil(most_m / CELL_M)
    for x, y in points:
        row, column = round(y / CELL_M), round(x / CELL_M)
        for r in range(max(row - reach, 0), min(row + reach + 1, rows)):
            for c in range(max(column - reach, 0), min(column + reach + 1, columns)):
                squared = (c * CELL_M - x) ** 2 + (r * CELL_M - y) ** 2
                clearance[r, c] = min(clearance[r, c], squared)
    return np.sqrt(clearance)
