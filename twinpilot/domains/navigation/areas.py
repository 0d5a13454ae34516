"""Fences, no-go zones and surveyed floors, as polygons: one row of x and y for each corner."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import inlined
from twinpilot.domains.navigation.settings import Area
from twinpilot.runtime.types import FloatArray

CIRCLE_CORNERS = 64


def outline(area: Area | None) -> FloatArray:
    """No area has no corners."""
    if area is None:
        return np.empty((0, 2))
    if area.box is not None:
        (x0, y0), (x1, y1) = area.box
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], np.float64)
    if area.radius is not None:
        angles = np.arange(CIRCLE_CORNERS) * math.tau / CIRCLE_CORNERS
        ring = np.column_stack([np.cos(angles), np.sin(angles)])
        return np.array(area.centre) + area.radius * ring
    return np.array(area.polygon, np.float64)


@inlined
def depth_m(polygon: FloatArray, x: float, y: float) -> float:
    """How far inside the polygon a point is; negative outside."""
    nearest_m2, inside = math.inf, False
    for i in range(len(polygon)):
        x0, y0 = polygon[i - 1, 0] - x, polygon[i - 1, 1] - y
        dx, dy = polygon[i, 0] - x - x0, polygon[i, 1] - y - y0
        share = min(max(-(x0 * dx + y0 * dy) / (dx * dx + dy * dy + 1e-18), 0.0), 1.0)
        nearest_m2 = min(nearest_m2, (x0 + share * dx) ** 2 + (y0 + share * dy) ** 2)
        if (y0 > 0) != (y0 + dy > 0) and x0 - y0 * dx / dy > 0:
            inside = not inside
    return math.sqrt(nearest_m2) * (1.0 if inside else -1.0)
