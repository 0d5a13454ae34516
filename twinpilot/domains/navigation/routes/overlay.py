"""Lays what is known of the site over what is sensed, in the odometry's frame.

Between two corrections a localiser may be half a metre out, and a known wall that far from its
sensed twin would shut a door. So the known map is first slid to fit what is sensed nearby, and then
loses the points that the scan has lately seen through. Zones and masks stay where `site` puts them.
"""

from __future__ import annotations

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.limits import limits_in_odometry
from twinpilot.domains.navigation.model.geometry import KeepOuts, Site, limit_points
from twinpilot.domains.navigation.model.shortest_paths import CELL_M, Passage, clearance_among
from twinpilot.domains.navigation.perception import views
from twinpilot.domains.navigation.perception.memory import VIEWS
from twinpilot.domains.navigation.routes.known_map import KnownMap
from twinpilot.domains.navigation.routes.occupancy import (
    MAPPED_REACH_M,
    SAME_LEVEL_M,
    SEEN_THROUGH_M,
    is_inside,
)
from twinpilot.domains.navigation.routes.ways import Chart
from twinpilot.domains.navigation.sensors import POSE, SITE
from twinpilot.runtime.site_frame import in_odometry, on_site, rows_in_odometry
from twinpilot.runtime.types import FloatArray, Mission, Point, Readings

FARTHEST_SLIDE_M, SLIDE_STEP_M = 0.7, 0.05
MISFIT_M = 0.3  # a sensed point that is farther from any wall is something else
MOST_FITTED = 400
SLIDE_COST = 1.0  # in sensed points, so that a bare corridor is not slid along
EXIT_M = 1.5  # of a mask's edges, beyond the nearest, which are opened to a body that is inside


@compiled
def seen_through(recent: FloatArray, points: FloatArray) -> NDArray[np.bool_]:
    """Say for each point whether any of these views reached past it."""
    gone = np.zeros(len(points), np.bool_)
    for view in recent:
        for i in range(len(points)):
            x, y = points[i, 0], points[i, 1]
            if max(abs(x - view[views.X]), abs(y - view[views.Y])) < MAPPED_REACH_M:
                gone[i] |= views.clear_beyond_m(view, x, y, 1) > SEEN_THROUGH_M
    return gone


def _slide(walls: FloatArray, sensed: FloatArray, here: FloatArray) -> FloatArray:
    """Return the shift that best lays the walls on what is sensed round `here`."""
    half_m = MAPPED_REACH_M + FARTHEST_SLIDE_M + MISFIT_M
    corner, count = here - half_m, math.ceil(2 * half_m / CELL_M)
    near = walls[is_inside(walls, np.array([corner, here + half_m]))]
    misfit_m = clearance_among(near - corner, count, count, MISFIT_M)
    sensed = sensed[np.hypot(*(sensed - here).T) < MAPPED_REACH_M]
    sensed = sensed[:: len(sensed) // MOST_FITTED + 1]
    most = round(FARTHEST_SLIDE_M / SLIDE_STEP_M)
    slides = SLIDE_STEP_M * np.array([*product(range(-most, most + 1), repeat=2)])
    columns, rows = np.rint((sensed - corner - slides[:, None]) / CELL_M).astype(int).T
    costs = misfit_m[rows, columns].sum(axis=0) + SLIDE_COST * np.hypot(*slides.T)
    return np.asarray(slides[costs.argmin()])


class Overlay:
    """Places the known map, the mask, the fence and the zones for one request or instruction.

    `readings` have the remembered views. `fitted` are the same with the `site` by which the known
    map fits what is `sensed`. With no localiser, the map is taken as it is.
    """

    def __init__(
        self,
        known: KnownMap,
        site: Site,
        keep_outs: KeepOuts,
        readings: Readings,
        sensed: FloatArray,
    ) -> None:
        self._site, self._keep_outs = site, keep_outs
        self.readings = self.fitted = readings
        self._mask, edges = known.mask(readings), known.walls(readings).edges
        self._walls = rows_in_odometry(readings, edges)
        self._gone = np.zeros(len(edges), np.bool_)
        if SITE in readings and len(edges):
            slide = _slide(self._walls, sensed, readings[POSE][:2])
            origin = on_site(readings, tuple(-slide))
            self.fitted = {**readings, SITE: np.array([*origin, readings[SITE][2]])}
            self._walls, recent = self._walls + slide, readings[VIEWS]
            level = abs(recent[:, views.Z] - recent[0, views.Z]) <= SAME_LEVEL_M
            self._gone = seen_through(recent[level], self._walls)

    def bars(self, goal: Point) -> bool:
        """Say whether a place in the site's frame is inside the mask."""
        return bool(self._mask.grid.is_occupied(*goal[:2]))

    def places_of(self, goal: Point) -> list[Point]:
        """Return where a goal is by the localiser, and then where it is on the fitted map."""
        return [
            *dict.fromkeys(in_odometry(each, goal[:2]) for each in (self.readings, self.fitted))
        ]

    def solid(self, sensed: FloatArray, level_m: float) -> FloatArray:
        """Return the points that a scan at that height would meet."""
        is_in_view = abs(self.readings[VIEWS][0, views.Z] - level_m) <= SAME_LEVEL_M
        walls = self._walls.compress(~self._gone, axis=0) if is_in_view else self._walls
        return np.concatenate([sensed, walls])

    def within(
        self, bounds: FloatArray, solid: FloatArray, start: Point, mission: Mission
    ) -> FloatArray:
        """Return all the points to keep away from between a lowest and a highest corner."""
        x, y, reach_m = float(start[0]), float(start[1]), math.dist(*bounds)
        limits = [limit_points(each, x, y, reach_m) for each in self._limits(mission)]
        points = np.concatenate([solid, self._barred(start), *limits])
        return points.compress(is_inside(points, bounds), axis=0)

    def chart(self, solid: FloatArray, start: Point, mission: Mission, passage: Passage) -> Chart:
        """Return all that is to be kept away from on the whole site."""
        points = np.concatenate([solid, self._barred(start)])
        return Chart(points, self._limits(mission), start, passage)

    def _limits(self, mission: Mission) -> list[Site]:
        sites = self._site, self._keep_outs(mission)
        return [limits_in_odometry(self.readings, each) for each in sites]

    def _barred(self, start: Point) -> FloatArray:
        edges = rows_in_odometry(self.readings, self._mask.edges)
        if not self.bars(on_site(self.readings, start)):
            return edges
        apart_m = np.hypot(*(edges - start[:2]).T)
        return np.asarray(edges[apart_m > apart_m.min() + EXIT_M])
