"""An occupancy map of a square that rolls along with the vehicle, so its memory never grows.

An occupied cell also keeps where in it the obstacle was seen, since ten centimetres decide whether
a gap can be taken. A cell is cleared as soon as a scan sees through that place.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import body_from
from twinpilot.domains.navigation.model.limits import rules_from
from twinpilot.domains.navigation.model.shortest_paths import CELL_M, beside
from twinpilot.domains.navigation.perception import views
from twinpilot.domains.navigation.perception.cleaning import ECHOES
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import FREE, OCCUPIED, UNKNOWN, SiteMap
from twinpilot.runtime.types import FloatArray, Point, Readings

Cells = NDArray[np.int8]
SIDE_M = 64.0
MAPPED_REACH_M = 10.0
SEEN_THROUGH_M = 0.15


@compiled
def _clear(cells: Cells, spots: FloatArray, corner: FloatArray, view: FloatArray) -> None:
    x, y = view[views.EYE_X] - corner[0], view[views.EYE_Y] - corner[1]
    reach = math.ceil(MAPPED_REACH_M / CELL_M)
    middle_row, middle_column = round(y / CELL_M), round(x / CELL_M)
    for row in range(max(middle_row - reach, 0), min(middle_row + reach, len(cells))):
        for column in range(max(middle_column - reach, 0), min(middle_column + reach, len(cells))):
            if cells[row, column] == OCCUPIED:
                spot = spots[row, column]
                if views.clear_beyond_m(view, spot[0], spot[1], 1) > SEEN_THROUGH_M:
                    cells[row, column] = FREE
    for beam in range(views.BINS):
        cos, sin = math.cos(beam * views.BIN), math.sin(beam * views.BIN)
        for step in range(int(view[views.CLEAR + beam] / CELL_M)):
            row, column = round(y / CELL_M + step * sin), round(x / CELL_M + step * cos)
            if 0 <= row < len(cells) and 0 <= column < len(cells) and cells[row, column] == UNKNOWN:
                cells[row, column] = FREE


@compiled
def _mark(cells: Cells, spots: FloatArray, corner: FloatArray, points: FloatArray) -> None:
    for x, y in points:
        row, column = round((y - corner[1]) / CELL_M), round((x - corner[0]) / CELL_M)
        if 0 <= row < len(cells) and 0 <= column < len(cells):
            spot = spots[row, column]
            share = 0.3 if cells[row, column] == OCCUPIED else 1.0  # averages the noise away
            spot[0], spot[1] = spot[0] + share * (x - spot[0]), spot[1] + share * (y - spot[1])
            cells[row, column] = OCCUPIED


class OccupancyMap:
    """`corner` is the middle of cell [0, 0]. One that is `fixed_at` a place does not roll."""

    def __init__(
        self, settings: NavigationSettings, side_m: float = SIDE_M, fixed_at: Point = ()
    ) -> None:
        self._body = body_from(settings)
        self._rules = rules_from(settings, self._body)._replace(reach_m=MAPPED_REACH_M)
        self._view = np.zeros(views.VIEW_SIZE)
        count = round(side_m / CELL_M)
        self.cells = np.full((count, count), UNKNOWN, np.int8)
        self._spots = np.zeros((count, count, 2))
        self.corner = np.array(fixed_at or (0.0, 0.0)) - (count // 2) * CELL_M
        self._rolls = not fixed_at

    @property
    def bounds(self) -> FloatArray:
        """The lowest and the highest corner."""
        return np.array([self.corner, self.corner + (len(self.cells) - 1) * CELL_M])

    def observe(self, readings: Readings) -> None:
        """Take in readings whose scan has been cleaned."""
        pose, scan, geometry = readings[POSE], readings[SCAN], readings[GEOMETRY]
        if self._rolls:
            self.follow(pose)
        views.look(self._rules, pose, scan, geometry, 0.0, self._view)
        _clear(self.cells, self._spots, self.corner, self._view)
        points = views.returns(self._body, self._rules, self._view, readings[ECHOES], geometry)
        _mark(self.cells, self._spots, self.corner, points)

    def follow(self, pose: FloatArray) -> None:
        """Centre the square again once the vehicle is a quarter of its side from the middle."""
        count = len(self.cells)
        cell = np.rint((pose[:2] - self.corner) / CELL_M).astype(int)
        columns, rows = (cell - count // 2).tolist()
        if max(abs(rows), abs(columns)) > count // 4:
            self.cells = _shifted(self.cells, rows, columns, UNKNOWN)
            self._spots = _shifted(self._spots, rows, columns, 0)
            self.corner = self.corner + CELL_M * np.array([columns, rows])

    def obstacles(self) -> FloatArray:
        """One x and y for each occupied cell."""
        return self._spots.reshape(-1, 2).take(np.flatnonzero(self.cells == OCCUPIED), axis=0)

    def site_map(self) -> SiteMap:
        x, y = (self.corner - CELL_M / 2).tolist()
        return SiteMap(self.cells.copy(), CELL_M, (x, y, 0.0))


def _shifted(grid: NDArray[np.generic], rows: int, columns: int, fill: int) -> NDArray[Any]:
    shifted, count = np.full_like(grid, fill), len(grid)
    if max(abs(rows), abs(columns)) < count:
        new, old = (
            tuple(slice(max(sign * by, 0), count + min(sign * by, 0)) for by in (rows, columns))
            for sign in (-1, 1)
        )
        shifted[new] = grid[old]
    return shifted


def walls_of(site: SiteMap) -> FloatArray:
    """Points on the edge of a given map's free space. What it does not know counts as solid."""
    cells = site.explored
    free = (cells >= FREE) & (cells < OCCUPIED / 2)
    rows, columns = np.nonzero(beside(free) & ~free)
    x, y, yaw = site.origin
    along, across = (columns + 0.5) * site.resolution_m, (rows + 0.5) * site.resolution_m
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.column_stack([x + cos * along - sin * across, y + sin * along + cos * across])
