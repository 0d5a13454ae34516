"""Fences, no-go zones and surveyed floors, as polygons: one row of x and y for each corner."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.settings import Area, NavigationSettings
from twinpilot.runtime.types import FloatArray

CIRCLE_CORNERS = 64
EDGE_SPACING_M = 0.04


class Site(NamedTuple):
    """Holds a site's fence and zones, and its surveyed area, for compiled code.

    Limit i has the corners from `starts[i]` to `starts[i + 1]`, and the side to keep to: 1 for
    inside, as of a fence, and -1 for outside.
    """

    corners: FloatArray
    starts: NDArray[np.int64]
    sides: FloatArray
    surveyed: FloatArray

    @property
    def has_limits(self) -> bool:
        return len(self.sides) > 0


KeepOuts = Callable[[tuple[str, ...]], Site]


def site_from(settings: NavigationSettings) -> Site:
    fences = [outline(settings.fence)] if settings.fence else []
    zones = [outline(zone) for zone in settings.no_go.values()]
    return _site(fences, zones, outline(settings.surveyed))


def zones_round(settings: NavigationSettings, avoid: tuple[str, ...]) -> list[Area]:
    """Return a mission's keep-out zones. The name of a no-go zone adds none."""
    places = [settings.places[name] for name in avoid if name in settings.places]
    return [Area(centre=(x, y), radius=settings.keep_clear) for x, y, *_ in places]


def keep_outs(settings: NavigationSettings) -> KeepOuts:
    """Return a cached function from the places that a mission avoids to their zones."""

    @lru_cache(maxsize=8)
    def site_for(avoid: tuple[str, ...]) -> Site:
        return _site([], [*map(outline, zones_round(settings, avoid))], outline(None))

    return site_for


def _site(fences: list[FloatArray], zones: list[FloatArray], surveyed: FloatArray) -> Site:
    return Site(
        np.concatenate([outline(None), *fences, *zones]),
        np.cumsum([0, *map(len, fences + zones)]),
        np.array([1.0] * len(fences) + [-1.0] * len(zones)),
        surveyed,
    )


def outline(area: Area | None) -> FloatArray:
    """Return an area's corners, or none if there is no area."""
    if area is None:
        return np.empty((0, 2))
    if area.box is not None:
        (x0, y0), (x1, y1) = area.box
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], np.float64)
    if area.radius is not None:
        angles = np.arange(CIRCLE_CORNERS) * math.tau / CIRCLE_CORNERS
        ring = np.column_stack([np.cos(angles), np.sin(angles)])
        return np.asarray(area.radius * ring + np.array(area.centre))
    return np.array(area.polygon, np.float64)


@inlined
def depth_m(polygon: FloatArray, x: float, y: float) -> float:
    """Return how far inside the polygon a point is, which is negative outside."""
    nearest_m2, inside = math.inf, False
    for i in range(len(polygon)):
        x0, y0 = polygon[i - 1, 0] - x, polygon[i - 1, 1] - y
        dx, dy = polygon[i, 0] - x - x0, polygon[i, 1] - y - y0
        share = min(max(-(x0 * dx + y0 * dy) / (dx * dx + dy * dy + 1e-18), 0.0), 1.0)
        nearest_m2 = min(nearest_m2, (x0 + share * dx) ** 2 + (y0 + share * dy) ** 2)
        if (y0 > 0) != (y0 + dy > 0) and x0 - y0 * dx / dy > 0:
            inside = not inside
    return math.sqrt(nearest_m2) * (1.0 if inside else -1.0)


@compiled
def leeway_m(site: Site, x: float, y: float) -> float:
    """Return how far a point is from the nearest limit, which is negative on its wrong side."""
    least_m = math.inf
    for i, side in enumerate(site.sides):
        polygon = site.corners[site.starts[i] : site.starts[i + 1]]
        least_m = min(least_m, side * depth_m(polygon, x, y))
    return least_m


@compiled
def _along(polygon: FloatArray, x: float, y: float, reach_m: float) -> list[tuple[float, float]]:
    """Return points along the polygon's edges, as far as they run within reach."""
    points = []
    for i in range(len(polygon)):
        x0, y0 = polygon[i - 1, 0], polygon[i - 1, 1]
        dx, dy = polygon[i, 0] - x0, polygon[i, 1] - y0
        length_m = math.hypot(dx, dy) + 1e-9
        abreast_m = ((x - x0) * dx + (y - y0) * dy) / length_m
        first = max(math.floor((abreast_m - reach_m) / EDGE_SPACING_M), 0)
        for step in range(first, math.ceil(min(abreast_m + reach_m, length_m) / EDGE_SPACING_M)):
            share = step * EDGE_SPACING_M / length_m
            if math.hypot(x0 + share * dx - x, y0 + share * dy - y) <= reach_m:
                points.append((x0 + share * dx, y0 + share * dy))
    return points


@compiled
def limit_points(site: Site, x: float, y: float, reach_m: float) -> FloatArray:
    """Return points along the limits, except any that x, y is beyond and must cross again."""
    kept = [(x, y)][:0]  # empty, with the type that numba needs
    for i, side in enumerate(site.sides):
        polygon = site.corners[site.starts[i] : site.starts[i + 1]]
        if 0 < side * depth_m(polygon, x, y) < reach_m:
            kept.extend(_along(polygon, x, y, reach_m))
    points = np.empty((len(kept), 2))
    for i, point in enumerate(kept):
        points[i, 0], points[i, 1] = point
    return points
