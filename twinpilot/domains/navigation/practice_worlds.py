"""Cluttered squares to practise in, each with the ways to a few goals worked out beforehand."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.geometry import distances
from twinpilot.domains.navigation.wayfinding import CELL_M, Grid, Passage, costs_of, flood
from twinpilot.runtime.types import FloatArray

GOALS = 3
MOST_CYLINDERS, MOST_BOXES = 90, 24
HEIGHTS_M = (0.0, 100.0)


class Worlds(NamedTuple):
    """The first axis is the world. `counts` says how many of its cylinders and boxes are in use."""

    cylinders: FloatArray
    boxes: FloatArray
    counts: NDArray[np.int64]
    clearances: Grid
    goals: FloatArray
    fields: Grid


def make_worlds(count: int, passage: Passage, rng: np.random.Generator) -> Worlds:
    side_m = 3 + 4.5 * passage.farthest_aim_m
    cells = round(side_m / CELL_M)
    worlds = Worlds(
        np.zeros((count, MOST_CYLINDERS, 5)),
        np.zeros((count, MOST_BOXES, 7)),
        np.zeros((count, 2), np.int64),
        np.zeros((count, cells, cells), np.float32),
        np.zeros((count, GOALS, 2)),
        np.zeros((count, GOALS, cells, cells), np.float32),
    )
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
    # Milder than the planner's, since progress is paid in this coin and should mostly be metres.
    costs = (1 + (costs_of(clearance, passage) - 1) / 3).astype(np.float32)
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
    middle_m = side_m / 2
    boxes: list[tuple[float, ...]] = [
        (middle_m, y, 0.0, side_m, 0.3, *HEIGHTS_M) for y in (0.0, side_m)
    ]
    boxes += [(x, middle_m, 0.0, 0.3, side_m, *HEIGHTS_M) for x in (0.0, side_m)]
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
