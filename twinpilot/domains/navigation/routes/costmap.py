"""A costmap says how much room there is in each cell of a map, and finds routes across it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import ACKERMANN, Body
from twinpilot.domains.navigation.model.geometry import placed
from twinpilot.domains.navigation.model.shortest_paths import (
    CELL_M,
    SQUEEZE_COST,
    Cell,
    Grid,
    Passage,
    clearance_among,
    costs_of,
    downhill,
    flood,
    may_aim,
)
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.runtime.plans import MAX_PLAN_STEPS
from twinpilot.runtime.types import FloatArray, Point, Readings, Step

CELLS_PER_STEP, SET_OFF_CELLS, OPEN_COST = 2, 2, 1.01
SURROUND_M = 3.0  # beyond everything known, so that there is a way round it


class Route(NamedTuple):
    """Holds a route's subgoals, and its cost in metres."""

    steps: tuple[Step, ...]
    cost_m: float


class Toll(NamedTuple):
    """Marks a disc in which each metre costs `extra` metres more."""

    x: float
    y: float
    radius_m: float
    extra: float


@compiled
def _subgoals(field: Grid, clearance: Grid, passage: Passage, start: Cell) -> FloatArray:
    """Return rows of x, y and reach. Each is spent from where the next comes into plain sight."""
    cells = [start]
    while len(cells) < MAX_PLAN_STEPS - 2:
        cell = cells[-1]
        for _ in range(CELLS_PER_STEP):
            cell = downhill(field, cell)
        if cell == cells[-1]:
            break
        cells.append(cell)
    subgoals = np.zeros((len(cells), 3))
    for i, (row, column) in enumerate(cells):
        back = i
        while 0 < back < len(cells) and may_aim(
            clearance, passage, cells[back - 1], cells[min(i + 1, len(cells) - 1)]
        ):
            back -= 1
        apart = math.hypot(cells[back][0] - row, cells[back][1] - column)
        subgoals[i, 0], subgoals[i, 1] = column * CELL_M, row * CELL_M
        subgoals[i, 2] = max(apart * CELL_M, passage.nearest_aim_m - CELLS_PER_STEP * CELL_M)
    return subgoals


def _is_open(costs: Grid, start: FloatArray, end: FloatArray) -> bool:
    """Say whether a straight line costs no more than its length, past the first few cells."""
    along = np.linspace(start, end, math.ceil(math.dist(start, end) / CELL_M) + 1)
    columns, rows = np.rint(along[SET_OFF_CELLS:] / CELL_M).astype(int).T
    return len(rows) > 0 and bool(costs[rows, columns].max() < OPEN_COST)


class Costmap:
    """Searches a grid that covers the obstacles, vehicle and goal, as far as `bounds` allow.

    A goal out of bounds is made for by way of the nearest edge. Unknown space counts as free.
    """

    def __init__(
        self, obstacles: FloatArray, ends: FloatArray, bounds: FloatArray, passage: Passage
    ) -> None:
        covered = np.concatenate([obstacles, ends])
        low = np.maximum(covered.min(axis=0) - SURROUND_M, bounds[0])
        high = np.minimum(covered.max(axis=0) + SURROUND_M, bounds[1])
        self._corner, self._passage = np.floor(low / CELL_M) * CELL_M, passage
        columns, rows = (np.ceil((high - self._corner) / CELL_M).astype(int) + 1).tolist()
        self._clearance = clearance_among(obstacles - self._corner, rows, columns, passage.liked_m)
        self._costs = costs_of(self._clearance, passage)
        self._x = self._corner[0] + CELL_M * np.arange(columns)[None, :]
        self._y = self._corner[1] + CELL_M * np.arange(rows)[:, None]

    def clearance_m(self, place: Point) -> float:
        cell = self._cell(place)
        return math.inf if cell is None else float(self._clearance[cell])

    def has_room(self, goal: Point, tolerance_m: float) -> bool:
        return bool(np.isfinite(self._arrivals(goal, tolerance_m)).any())

    def route(
        self, start: Point, goal: Point, tolerance_m: float, tolls: list[Toll]
    ) -> Route | None:
        """Return the cheapest route, or None if every way is shut. `goal` has the height to fly."""
        cell, needed_m = self._cell(start), self._passage.needed_m
        if cell is None:
            return None
        costs = self._costs.copy()
        for toll in tolls:
            costs[self._apart_m(toll[:2]) < toll.radius_m] += toll.extra
        field = self._arrivals(goal, tolerance_m)
        flood(field, self._clearance, costs, needed_m, cell)
        if math.isinf(field[cell]):
            return None
        rows = _subgoals(field, self._clearance, self._passage, cell)
        if _is_open(costs, rows[0, :2], rows[-1, :2]):  # the grid's way would be a dog-leg
            rows[:, :2] = np.linspace(rows[0, :2], rows[-1, :2], len(rows))
            rows[:, 2] = self._passage.farthest_aim_m
        rows[:, :2] += self._corner
        steps = [(x, y, goal[2], reach_m) for x, y, reach_m in rows.round(3).tolist()]
        # The last is never spent: it is the pilot who decides that the goal is reached.
        steps[-1] = (*steps[-1][:3], 0.0)
        return Route(tuple(steps), float(field[cell]))

    def _arrivals(self, goal: Point, tolerance_m: float) -> Grid:
        """Give each cell in which a route may end the cost that is left from there to the goal."""
        left_m = self._apart_m(goal)
        if self._cell(goal) is None:
            ends = np.ones(left_m.shape, np.bool_)
            ends[1:-1, 1:-1] = False
        else:
            ends, left_m = left_m <= max(tolerance_m - CELL_M, CELL_M), SQUEEZE_COST * left_m
        ends &= self._clearance >= self._passage.needed_m
        return np.where(ends, left_m, np.inf).astype(np.float32)

    def _apart_m(self, place: Point) -> NDArray[np.float64]:
        return np.asarray(np.sqrt((self._x - place[0]) ** 2 + (self._y - place[1]) ** 2))

    def _cell(self, place: Point) -> Cell | None:
        column, row = np.rint((np.array(place[:2]) - self._corner) / CELL_M).astype(int).tolist()
        rows, columns = self._clearance.shape
        return (row, column) if 0 <= row < rows and 0 <= column < columns else None


def middle_of(body: Body, readings: Readings) -> Point:
    """Return the middle of the body's outline, which is where a route begins."""
    return placed(readings[POSE].tolist(), body.centre_m, 0.0)


def turning_back(body: Body, readings: Readings) -> Toll:
    """Return a toll on turning back, or two equal ways would be tried in turn for ever."""
    (x, y), yaw = middle_of(body, readings), readings[POSE][3]
    forward, left = readings[VELOCITY][:2].tolist()
    speed_mps, steers = math.hypot(forward, left), body.kind == ACKERMANN
    heading = yaw if steers or speed_mps < 0.3 else yaw + math.atan2(left, forward)
    radius_m = 1.5
    behind = x - radius_m * math.cos(heading), y - radius_m * math.sin(heading)
    return Toll(*behind, radius_m, 0.3 + 0.3 * speed_mps + (1.0 if steers else 0.0))
