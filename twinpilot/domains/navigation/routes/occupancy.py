"""The planner's maps. Each is a square that rolls along with the vehicle, so memory never grows.

An occupied cell also keeps where in it the obstacle was seen, since ten centimetres decide whether
a gap can be taken. A cell is cleared as soon as a scan sees through that place. The
`movers` among the readings are left off the map, and clear the cells that they are on.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import LEAST_REACH_M, body_from, rules_from
from twinpilot.domains.navigation.model.shortest_paths import CELL_M
from twinpilot.domains.navigation.perception import views
from twinpilot.domains.navigation.perception.cleaning import ECHOES
from twinpilot.domains.navigation.perception.movers import (
    MOVERS,
    NO_MOVERS,
    ON_IT_M,
    is_within,
)
from twinpilot.domains.navigation.perception.scanners import rules_at
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, SITE
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import FREE, OCCUPIED, UNKNOWN, SiteMap
from twinpilot.runtime.site_frame import on_site
from twinpilot.runtime.types import FloatArray, Point, Readings

Cells = NDArray[np.int8]
SIDE_M = 64.0
MAPPED_REACH_M = LEAST_REACH_M  # as far as the tracker tells who is passing by
SEEN_THROUGH_M = 0.15


@compiled
def _clear(
    cells: Cells, spots: FloatArray, corner: FloatArray, view: FloatArray, movers: FloatArray
) -> None:
    x, y = view[views.SENSOR_X] - corner[0], view[views.SENSOR_Y] - corner[1]
    reach = math.ceil(MAPPED_REACH_M / CELL_M)
    middle_row, middle_column = round(y / CELL_M), round(x / CELL_M)
    for row in range(max(middle_row - reach, 0), min(middle_row + reach, len(cells))):
        for column in range(max(middle_column - reach, 0), min(middle_column + reach, len(cells))):
            if cells[row, column] == OCCUPIED:
                spot = spots[row, column]
                seen_through = views.clear_beyond_m(view, spot[0], spot[1], 1) > SEEN_THROUGH_M
                if seen_through or is_within(movers, spot[0], spot[1], ON_IT_M):
                    cells[row, column] = FREE
    for beam in range(views.BINS):
        cos, sin = math.cos(beam * views.BIN), math.sin(beam * views.BIN)
        for step in range(int(view[views.CLEAR + beam] / CELL_M)):
            row, column = round(y / CELL_M + step * sin), round(x / CELL_M + step * cos)
            if 0 <= row < len(cells) and 0 <= column < len(cells) and cells[row, column] == UNKNOWN:
                cells[row, column] = FREE


@compiled
def _mark(
    cells: Cells, spots: FloatArray, corner: FloatArray, points: FloatArray, movers: FloatArray
) -> None:
    for x, y in points:
        row, column = round((y - corner[1]) / CELL_M), round((x - corner[0]) / CELL_M)
        inside = 0 <= row < len(cells) and 0 <= column < len(cells)
        if inside and not is_within(movers, x, y, ON_IT_M):
            spot = spots[row, column]
            share = 0.3 if cells[row, column] == OCCUPIED else 1.0  # averages the noise away
            spot[0], spot[1] = spot[0] + share * (x - spot[0]), spot[1] + share * (y - spot[1])
            cells[row, column] = OCCUPIED


class OccupancyMap:
    """Maps one height from scans.

    `corner` is the middle of cell [0, 0]. A map that is `fixed_at` a place does not roll.
    """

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
        rules = rules_at(self._rules, readings)
        views.fill_view(rules, pose, scan, geometry, 0.0, self._view)
        movers = readings.get(MOVERS, NO_MOVERS)
        _clear(self.cells, self._spots, self.corner, self._view, movers)
        points = views.returns(self._body, rules, self._view, readings[ECHOES], geometry)
        _mark(self.cells, self._spots, self.corner, points, movers)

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
        """Return one x and y for each occupied cell."""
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
    """Return points on the edge of a given map's free space. Its unknown cells count as solid."""
    cells = site.explored
    return edges_in(site, (cells < FREE) | (cells >= OCCUPIED / 2))


def edges_in(site: SiteMap, solid: NDArray[np.bool_]) -> FloatArray:
    """Return points along the walls, which on a fine map are the middles of their outer cells."""
    return site.edges(solid, CELL_M, inset_m=min(site.resolution_m, CELL_M) / 2)


def is_inside(points: FloatArray, bounds: FloatArray) -> NDArray[np.bool_]:
    """Say for each point whether it lies between a lowest and a highest corner."""
    (x0, y0), (x1, y1), (x, y) = bounds[0], bounds[1], points.T
    return np.asarray((x >= x0) & (x <= x1) & (y >= y0) & (y <= y1))


SAME_LEVEL_M = 0.25
BELOW_THE_TOP_M = 0.35


class LayeredMap:
    """Holds all that the planner has sensed of the site.

    A drone keeps two maps. One is for the height of its goal, and one for the top of its height
    band, which is where it goes to cross what it cannot get round.
    """

    def __init__(self, settings: NavigationSettings, side_m: float) -> None:
        self._settings, self.side_m, self._flies = settings, side_m, settings.body == "uav"
        self._maps: dict[float, OccupancyMap] = {}
        self._caught_up_ns: int | None = None
        self._first: Readings = {}
        self.top_m = settings.height_band[1] - BELOW_THE_TOP_M

    def keep_levels(self, usual_m: float) -> list[float]:
        """Forget the maps of all heights but the usual one and the top, and give those."""
        levels = [usual_m] if self._flies else [0.0]
        if self._flies and self.top_m > usual_m + 2 * SAME_LEVEL_M:
            levels.append(self.top_m)
        self._maps = {level: self._map_at(level) for level in levels}
        return levels

    def observe(self, readings: Readings) -> None:
        if SITE not in self._first:
            self._first = readings
        for level_m, each in self._maps.items():
            if not self._flies or abs(readings[POSE][2] - level_m) <= SAME_LEVEL_M:
                each.observe(readings)

    def catch_up(self, stamp_ns: int, readings: Readings) -> None:
        """Take in a request's own scan, for a map that is new; but only once, so plans repeat."""
        if stamp_ns != self._caught_up_ns:
            self._caught_up_ns = stamp_ns
            self.observe(readings)

    def drift_m(self, readings: Readings) -> float:
        """Return how far a localiser has found the odometry to slip since the map was begun."""
        here = tuple(readings[POSE][:2].tolist())
        return math.dist(on_site(self._first or readings, here), on_site(readings, here))

    def bounds_round(self, level_m: float, pose: FloatArray) -> FloatArray:
        """Roll a height's map to the vehicle, and return its lowest and highest corner."""
        self._maps[level_m].follow(pose)
        return self._maps[level_m].bounds

    def obstacles(self, level_m: float) -> FloatArray:
        """Return what has been seen at a height, which is nothing if no map is kept for it."""
        known = (each for at_m, each in self._maps.items() if abs(at_m - level_m) < SAME_LEVEL_M)
        return next((each.obstacles() for each in known), np.empty((0, 2)))

    def _map_at(self, level_m: float) -> OccupancyMap:
        known = (each for at_m, each in self._maps.items() if abs(at_m - level_m) < SAME_LEVEL_M)
        return next(known, None) or OccupancyMap(self._settings, self.side_m)
