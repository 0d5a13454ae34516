"""Plane geometry: worlds of upright prisms with rays cast among them, and polygons for areas.

A row of `cylinders` is x, y, radius, bottom, top. A row of `boxes` is x, y, yaw, length, width,
bottom, top. Only prisms that reach into the heights from `low_m` to `high_m` count. A polygon, such
as a fence or a no-go zone, has one row of x and y for each corner.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.settings import Area, NavigationSettings
from twinpilot.runtime.types import FloatArray, Mission


class Fan(NamedTuple):
    """Describes beams from one point, anticlockwise: beam i has the bearing `first + i * step`."""

    x: float
    y: float
    first: float
    step: float
    reach_m: float


@inlined
def bearing_of(x: float, y: float) -> float:
    """Approximate atan2 to 2e-5 rad, at a fraction of its cost (Abramowitz and Stegun, 4.4.47)."""
    slope = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + 1e-300)
    s = slope * slope
    angle = slope * (0.999866 + s * (-0.3302995 + s * (0.180141 + s * (-0.085133 + s * 0.0208351))))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)


@inlined
def _beams(fan: Fan, x: float, y: float, radius_m: float, count: int) -> tuple[float, float]:
    """Return the span of beams that may meet a circle. It can run past a whole turn."""
    distance_m = math.sqrt((x - fan.x) ** 2 + (y - fan.y) ** 2)
    if distance_m - radius_m > fan.reach_m:
        return 1.0, 0.0
    if distance_m <= radius_m:
        return 0.0, float(count)
    half = bearing_of(math.sqrt(distance_m**2 - radius_m**2), radius_m) + 1e-4
    start = bearing_of(x - fan.x, y - fan.y) - half - fan.first
    start -= math.tau * math.floor(start / math.tau)
    return start / fan.step, (start + 2 * half) / fan.step


@inlined
def _to_cylinder(fan: Fan, cos: float, sin: float, row: FloatArray) -> float:
    x, y = row[0] - fan.x, row[1] - fan.y
    along = x * cos + y * sin
    inside = row[2] ** 2 - (x * x + y * y - along * along)
    if inside < 0 or along + math.sqrt(inside) < 0:
        return math.inf
    return float(max(along - math.sqrt(inside), 0.0))


@inlined
def _to_box(x: float, y: float, dx: float, dy: float, row: FloatArray) -> float:
    """Return the range to a box along a ray that is given in the box's own frame."""
    middle_x, middle_y = -x / (dx + 1e-12), -y / (dy + 1e-12)
    half_x, half_y = row[3] / 2 / abs(dx + 1e-12), row[4] / 2 / abs(dy + 1e-12)
    enters = max(middle_x - half_x, middle_y - half_y, 0.0)
    return float(enters) if enters <= min(middle_x + half_x, middle_y + half_y) else math.inf


@compiled
def cast(
    cylinders: FloatArray, boxes: FloatArray, fan: Fan, low_m: float, high_m: float, out: FloatArray
) -> None:
    """Write each beam's range into `out`, or infinity past the fan's reach.

    A prism is tested only against the beams that point near it.
    """
    count, turn = len(out), math.tau / fan.step
    bearings = fan.first + fan.step * np.arange(count)
    cos, sin = np.cos(bearings), np.sin(bearings)
    out[:] = math.inf
    for row in cylinders:
        if row[3] <= high_m and row[4] >= low_m:
            start, end = _beams(fan, row[0], row[1], row[2], count)
            for shift in (0.0, turn):
                for i in range(
                    max(math.ceil(start - shift), 0), min(math.floor(end - shift) + 1, count)
                ):
                    out[i] = min(out[i], _to_cylinder(fan, cos[i], sin[i], row))
    for row in boxes:
        if row[5] <= high_m and row[6] >= low_m:
            start, end = _beams(fan, row[0], row[1], math.hypot(row[3], row[4]) / 2, count)
            c, s = math.cos(row[2]), math.sin(row[2])
            x, y = rotated(fan.x - row[0], fan.y - row[1], c, -s)
            for shift in (0.0, turn):
                for i in range(
                    max(math.ceil(start - shift), 0), min(math.floor(end - shift) + 1, count)
                ):
                    dx, dy = rotated(cos[i], sin[i], c, -s)
                    out[i] = min(out[i], _to_box(x, y, dx, dy, row))
    for i in range(count):
        if out[i] > fan.reach_m:
            out[i] = math.inf


@inlined
def rotated(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    return cos * x - sin * y, sin * x + cos * y


def placed(pose: Sequence[float], ahead_m: float, left_m: float) -> tuple[float, float]:
    """Return a point on the body in the odometry's frame."""
    x, y, _, yaw = pose
    cos, sin = math.cos(yaw), math.sin(yaw)
    return x + cos * ahead_m - sin * left_m, y + sin * ahead_m + cos * left_m


@compiled
def distances(cylinders: FloatArray, boxes: FloatArray, x: float, y: float) -> FloatArray:
    """Return a point's distance to each prism from above, cylinders first, negative inside."""
    out = np.empty(len(cylinders) + len(boxes))
    for i, row in enumerate(cylinders):
        out[i] = math.sqrt((row[0] - x) ** 2 + (row[1] - y) ** 2) - row[2]
    for i, row in enumerate(boxes):
        along, across = rotated(x - row[0], y - row[1], math.cos(row[2]), -math.sin(row[2]))
        along, across = abs(along) - row[3] / 2, abs(across) - row[4] / 2
        outside_m = math.sqrt(max(along, 0.0) ** 2 + max(across, 0.0) ** 2)
        out[len(cylinders) + i] = outside_m + min(max(along, across), 0.0)
    return out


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


KeepOuts = Callable[[Mission | None], Site]


def site_from(settings: NavigationSettings) -> Site:
    fences = [outline(settings.fence)] if settings.fence else []
    zones = [outline(zone) for zone in settings.no_go.values()]
    return _site(fences, zones, outline(settings.surveyed))


def zones_round(settings: NavigationSettings, avoid: tuple[str, ...]) -> list[Area]:
    """Return a mission's keep-out zones. The name of a no-go zone adds none."""
    places = [settings.places[name] for name in avoid if name in settings.places]
    discs = [Area(centre=(x, y), radius=settings.keep_clear) for x, y, *_ in places]
    return discs + [settings.areas[name] for name in avoid if name in settings.areas]


def keep_outs(settings: NavigationSettings) -> KeepOuts:
    """Return a cached function from a mission to its zones, and the areas that it stays in."""

    @lru_cache(maxsize=8)
    def site_for(avoid: tuple[str, ...], within: tuple[str, ...]) -> Site:
        fences = [outline(settings.areas[name]) for name in within]
        return _site(fences, [*map(outline, zones_round(settings, avoid))], outline(None))

    return lambda mission: site_for(mission.avoid, mission.within) if mission else NO_SITE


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


NO_SITE = _site([], [], outline(None))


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
