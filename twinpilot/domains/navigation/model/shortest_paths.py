"""Shortest paths across a grid of clearances, for the planner and the training world alike.

Grids are indexed by row, then column. A `field` holds each cell's cost to the goal, in metres.
"""

from __future__ import annotations

import heapq
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body, extent_m
from twinpilot.runtime.types import FloatArray

Grid = NDArray[np.float32]
Cell = tuple[int, int]
CELL_M = 0.1
SQUEEZE_COST = 4.0  # what a metre at the least clearance costs, over one in the open


class Passage(NamedTuple):
    """Holds the clearance that a body needs and that it prefers, and how far ahead it aims."""

    needed_m: float
    liked_m: float
    nearest_aim_m: float
    farthest_aim_m: float


def passage_of(body: Body, margin_m: float) -> Passage:
    needed_m = body.half_width_m + body.radius_m + margin_m + CELL_M / 3
    nearest_m = max(2 * extent_m(body), 0.6)
    farthest_m = max(min(0.9 * body.max_speed_mps, 3.0), 2 * nearest_m)
    return Passage(needed_m, needed_m + 0.3 + 0.1 * body.max_speed_mps, nearest_m, farthest_m)


@compiled
def clearance_among(points: FloatArray, rows: int, columns: int, most_m: float) -> Grid:
    """Return each cell's distance to the nearest point, up to `most_m`.

    The points are measured from cell [0, 0].
    """
    clearance, reach = np.full((rows, columns), most_m**2, np.float32), math.ceil(most_m / CELL_M)
    for x, y in points:
        row, column = round(y / CELL_M), round(x / CELL_M)
        for r in range(max(row - reach, 0), min(row + reach + 1, rows)):
            for c in range(max(column - reach, 0), min(column + reach + 1, columns)):
                squared = (c * CELL_M - x) ** 2 + (r * CELL_M - y) ** 2
                clearance[r, c] = min(clearance[r, c], squared)
    return np.sqrt(clearance)


def beside(cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the cells that share a side with one of those given."""
    around = np.pad(cells, 1)
    return around[:-2, 1:-1] | around[2:, 1:-1] | around[1:-1, :-2] | around[1:-1, 2:]


@compiled
def costs_of(clearance: Grid, passage: Passage) -> Grid:
    costs = np.empty_like(clearance)
    for row in range(clearance.shape[0]):
        for column in range(clearance.shape[1]):
            short_m = max(passage.liked_m - clearance[row, column], 0.0)
            squeeze = short_m / (passage.liked_m - passage.needed_m)
            costs[row, column] = 1 + SQUEEZE_COST * squeeze * squeeze
    return costs


@inlined
def _apart_m(row: int, column: int, target: Cell) -> float:
    rows, columns = abs(row - target[0]), abs(column - target[1])
    return CELL_M * (max(rows, columns) + 0.414 * min(rows, columns)) if target[0] >= 0 else 0.0


@compiled
def flood(field: Grid, clearance: Grid, costs: Grid, needed_m: float, target: Cell) -> None:
    """Spread from the field's finite cells until `target` is reached; all over if its row is -1.

    The flood runs into tight places but not through them, so a body in one is led out.
    """
    rows, columns = field.shape
    seeds = np.flatnonzero(field < math.inf)
    queue = [(field.flat[i] + _apart_m(i // columns, i % columns, target), i) for i in seeds]
    heapq.heapify(queue)
    done = np.zeros(field.shape, np.bool_)
    while queue:
        row, column = divmod(heapq.heappop(queue)[1], columns)
        if (row, column) == target:
            return
        if done[row, column]:
            continue
        done[row, column] = True
        for r in range(max(row - 1, 0), min(row + 2, rows)):
            for c in range(max(column - 1, 0), min(column + 2, columns)):
                here_m = clearance[row, column]
                if done[r, c] or (here_m < needed_m and clearance[r, c] >= here_m):
                    continue
                step_m = CELL_M * (1.0 if r == row or c == column else math.sqrt(2))
                cost_m = field[row, column] + step_m * costs[r, c]
                if cost_m < field[r, c]:
                    field[r, c] = cost_m
                    heapq.heappush(queue, (cost_m + _apart_m(r, c, target), r * columns + c))


@inlined
def downhill(field: Grid, cell: Cell) -> Cell:
    """Return the neighbour down the steepest slope or, at the goal, the cell itself."""
    best, steepest = cell, 0.0
    for r in range(max(cell[0] - 1, 0), min(cell[0] + 2, field.shape[0])):
        for c in range(max(cell[1] - 1, 0), min(cell[1] + 2, field.shape[1])):
            slope = (field[cell] - field[r, c]) * (1.0 if r == cell[0] or c == cell[1] else 0.72)
            if slope > steepest:
                best, steepest = (r, c), slope
    return best


@inlined
def may_aim(clearance: Grid, passage: Passage, start: Cell, end: Cell) -> bool:
    """Say whether a body at `start` may aim at `end`, which has to be close or in plain sight."""
    rows, columns = end[0] - start[0], end[1] - start[1]
    apart_m = CELL_M * math.sqrt(rows * rows + columns * columns)
    if apart_m > passage.farthest_aim_m:
        return False
    steps = max(abs(rows), abs(columns)) if apart_m > passage.nearest_aim_m else 0
    for step in range(2, steps, 2):
        row, column = start[0] + rows * step / steps, start[1] + columns * step / steps
        if clearance[int(row + 0.5), int(column + 0.5)] < passage.needed_m:
            return False
    return True
