"""Lays what is known of the site over what is sensed, in the odometry's frame.

Between two corrections a localiser may be half a metre out, and a known wall that far from its
sensed twin would shut a door. So the known map is moved to fit what is sensed nearby. It loses no
wall, since one that the scan sees through may be glass. Zones and masks stay where `site` has them.
"""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.limits import limits_in_odometry
from twinpilot.domains.navigation.model.geometry import KeepOuts, Site, limit_points
from twinpilot.domains.navigation.model.shortest_paths import CELL_M, Passage, clearance_among
from twinpilot.domains.navigation.routes.known_map import KnownMap
from twinpilot.domains.navigation.routes.occupancy import MAPPED_REACH_M, is_inside
from twinpilot.domains.navigation.routes.ways import Chart
from twinpilot.domains.navigation.sensors import POSE, SITE
from twinpilot.runtime.site_frame import in_odometry, on_site, rows_in_odometry
from twinpilot.runtime.types import FloatArray, Mission, Point, Readings

SLIDE_STEP_M, SLIDE_STEPS = 0.1, 7  # to each side
TURN_STEP, TURN_STEPS = 0.02, 4
MISFIT_M = 0.3  # a sensed point that is farther from any wall is something else
MOST_FITTED = 400
MOVE_COST = 1.0  # in sensed points, so that a bare corridor is not slid along
EXIT_M = 1.5  # of a mask's edges, beyond the nearest, which are opened to a body that is inside


class _Fit(NamedTuple):
    """Holds how the known map is slid, after it is turned round `here`."""

    here: FloatArray
    slide: FloatArray
    turn: float = 0.0

    def moved(self, points: FloatArray) -> FloatArray:
        """Move points. The turn fades out beyond the scan's reach, since afar it would be large."""
        moved, half_m = points + self.slide, 2 * MAPPED_REACH_M
        is_near = is_inside(points, np.array([self.here - half_m, self.here + half_m]))
        arms = points[is_near] - self.here
        turns = self.turn * np.clip(2 - np.hypot(*arms.T) / MAPPED_REACH_M, 0, 1)
        moved[is_near] += _turned(arms, turns) - arms
        return moved


def _turned(arms: FloatArray, turns: FloatArray) -> FloatArray:
    (x, y), cos, sin = arms.T, np.cos(turns), np.sin(turns)
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def _best_fit(walls: FloatArray, sensed: FloatArray, here: FloatArray) -> _Fit:
    """Find the move that best lays the walls on what is sensed, in whole steps and then halves."""
    half_m = MAPPED_REACH_M + 2 * SLIDE_STEPS * SLIDE_STEP_M + MISFIT_M
    corner, count = here - half_m, math.ceil(2 * half_m / CELL_M)
    near = walls[is_inside(walls, np.array([corner, here + half_m]))]
    misfit_m = clearance_among(near - corner, count, count, MISFIT_M)
    arms = sensed[np.hypot(*(sensed - here).T) < MAPPED_REACH_M] - here
    arms = arms[:: len(arms) // MOST_FITTED + 1]

    def best_of(moves: FloatArray) -> FloatArray:
        slides, turns = moves[:, :2], moves[:, 2:]
        on_the_map = _turned(arms, -turns) - slides[:, None] + half_m
        columns, rows = np.rint(on_the_map / CELL_M).astype(int).T
        moved_m = np.hypot(*slides.T) + MAPPED_REACH_M * abs(turns[:, 0])
        return np.asarray(moves[(misfit_m[rows, columns].sum(0) + MOVE_COST * moved_m).argmin()])

    steps = np.array([SLIDE_STEP_M, SLIDE_STEP_M, TURN_STEP])
    counts = (range(-most, most + 1) for most in (SLIDE_STEPS, SLIDE_STEPS, TURN_STEPS))
    move = best_of(steps * [*product(*counts)])
    move = best_of(move + steps * [*product((-0.5, 0, 0.5), repeat=3)])
    return _Fit(here, move[:2], move[2])


class Overlay:
    """Places the known map, the mask, the fence and the zones for one request or instruction.

    `fitted` are the readings with the `site` by which the known map fits what is `sensed`. With no
    localiser, the map is taken as it is.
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
        self._readings = self.fitted = readings
        self._mask, here = known.mask(readings), readings[POSE][:2]
        self._walls = rows_in_odometry(readings, known.walls(readings).edges)
        self._fit = _Fit(here, np.zeros(2))
        if SITE in readings and len(self._walls):
            self._fit = _best_fit(self._walls, sensed, here)
            self._walls = self._fit.moved(self._walls)
            origin = on_site(readings, tuple(-self._fit.slide))
            self.fitted = {**readings, SITE: np.array([*origin, readings[SITE][2]])}

    def bars(self, goal: Point) -> bool:
        """Say whether a place in the site's frame is inside the mask."""
        return bool(self._mask.grid.is_occupied(*goal[:2]))

    def on_the_map(self, place: Point) -> Point:
        """Return where a place in the site's frame is on the fitted map."""
        rows = rows_in_odometry(self._readings, np.array([place[:2]], float))
        return tuple(self._fit.moved(rows)[0].tolist())

    def places_of(self, goal: Point) -> list[Point]:
        """Return where a goal is by the localiser, and then where it is on the fitted map."""
        return [*dict.fromkeys([in_odometry(self._readings, goal[:2]), self.on_the_map(goal)])]

    def solid(self, sensed: FloatArray) -> FloatArray:
        """Add the known map's walls to what is sensed."""
        return np.concatenate([sensed, self._walls])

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
        return [limits_in_odometry(self._readings, each) for each in sites]

    def _barred(self, start: Point) -> FloatArray:
        edges = rows_in_odometry(self._readings, self._mask.edges)
        if not self.bars(on_site(self._readings, start)):
            return edges
        apart_m = np.hypot(*(edges - start[:2]).T)
        return np.asarray(edges[apart_m > apart_m.min() + EXIT_M])
