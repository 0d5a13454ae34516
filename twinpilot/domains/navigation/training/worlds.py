"""Cluttered squares to practise in, each with the ways to a few goals worked out beforehand."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.geometry import distances
from twinpilot.domains.navigation.model.shortest_paths import CELL_M, Grid, Passage, costs_of, flood
from twinpilot.runtime.types import FloatArray

GOALS = 3
MOST_CYLINDERS, MOST_BOXES = 90, 24
HEIGHTS_M, WALL_M = (0.0, 100.0), 0.3


class Worlds(NamedTuple):
    """The first axis is the world. `counts` says how many of its cylinders and boxes are in use.

    `corners` has the place of each world's cell [0, 0].
    """

    cylinders: FloatArray
    boxes: FloatArray
    counts: NDArray[np.int64]
    clearances: Grid
    goals: FloatArray
    fields: Grid
    corners: FloatArray


def side_of(passage: Passage) -> float:
    return 3 + 4.5 * passage.farthest_aim_m


def empty_worlds(count: int, side_m: float, cylinders: int, boxes: int) -> Worlds:
    cells = round(side_m / CELL_M)
    return Worlds(
        np.zeros((count, cylinders, 5)),
        np.zeros((count, boxes, 7)),
        np.zeros((count, 2), np.int64),
        np.zeros((count, cells, cells), np.float32),
        np.zeros((count, GOALS, 2)),
        np.zeros((count, GOALS, cells, cells), np.float32),
        np.zeros((count, 2)),
    )


def outer_walls(side_m: float) -> list[tuple[float, ...]]:
    middle_m = side_m / 2
    across = [(middle_m, y, 0.0, side_m, WALL_M, *HEIGHTS_M) for y in (0.0, side_m)]
    return [*across, *((x, middle_m, 0.0, WALL_M, side_m, *HEIGHTS_M) for x in (0.0, side_m))]


def mild_costs(clearance: Grid, passage: Passage) -> Grid:
    """Milder than the planner's, since progress is paid in this coin, which is mostly metres."""
    return (1 + (costs_of(clearance, passage) - 1) / 3).astype(np.float32)


def make_worlds(count: int, passage: Passage, rng: np.random.Generator) -> Worlds:
    side_m = side_of(passage)
    worlds = empty_worlds(count, side_m, MOST_CYLINDERS, MOST_BOXES)
    for index in range(count):
        while not _furnish(worlds, index, side_m, passage, rng):
            pass
    return worlds


def _furnish(
    worlds: Worlds, index: int, side_m: float, passage: Passage, rng: np.random.Generator
) -> bool:
    """False if too little of the square can be reached."""
    cylinders, boxes = _clutter(side_m, rng)
    worlds.cylinders[index, : len(cylinders)], worlds.boxes[index, : len(boxes)] = cylinders, boxes
    worlds.counts[index] = len(cylinders), len(boxes)
    clearance = worlds.clearances[index]
    _measure(cylinders, boxes, clearance)
    costs = mild_costs(clearance, passage)
    roomy = open_cells = clearance > passage.needed_m + 2 * CELL_M
    for goal, field in zip(worlds.goals[index], worlds.fields[index], strict=True):
        if open_cells.mean() < 0.1:
            return False
        row, column = rng.choice(np.argwhere(open_cells))
        goal[:], field[:] = (column * CELL_M, row * CELL_M), math.inf
        field[row, column] = 0.0
        flood(field, clearance, costs, passage.needed_m + CELL_M / 3, (-1, -1))
        open_cells = roomy & np.isfinite(field)
    return True


def _clutter(side_m: float, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Poles, trunks, blocks and walls, in a mix that differs from one square to the next."""
    count = rng.integers(MOST_CYLINDERS // 8, MOST_CYLINDERS) // rng.choice([1, 1, 1, 8])
    radii_m = rng.uniform(0.06, side_m * rng.uniform(0.012, 0.035), count)
    cylinders = [(*rng.uniform(0, side_m, 2), radius_m, *HEIGHTS_M) for radius_m in radii_m]
    boxes = outer_walls(side_m)
    longest_m, square = side_m * rng.uniform(0.08, 0.45), rng.random() < 0.5
    for _ in range(rng.integers(0, MOST_BOXES - 4)):
        yaw = rng.integers(2) * math.pi / 2 if square else rng.uniform(0, math.pi)
        size_m = rng.uniform(0.3, longest_m), rng.uniform(0.15, 0.5)
        boxes.append((*rng.uniform(0, side_m, 2), yaw, *size_m, *HEIGHTS_M))
    return np.array(cylinders).reshape(-1, 5), np.array(boxes)


@compiled
def _measure(cylinders: FloatArray, boxes: FloatArray, clearance: Grid) -> None:
    for row in range(clearance.shape[0]):
        for column in range(clearance.shape[1]):
            nearest_m = distances(cylinders, boxes, column * CELL_M, row * CELL_M).min()
            clearance[row, column] = max(nearest_m, 0.0)
