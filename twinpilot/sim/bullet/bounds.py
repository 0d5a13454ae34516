"""Checks the body's true outline against the fence, the no-go zones and the height band."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.areas import depth_m, outline, zones_round
from twinpilot.domains.navigation.model.body import MULTIROTOR, Body, body_from
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import FloatArray

RIM_SPACING_M = 0.02


class Bounds:
    """The space that the body has to stay in. `avoid` names a mission's places to keep clear of."""

    def __init__(self, settings: NavigationSettings, avoid: tuple[str, ...] = ()) -> None:
        body = body_from(settings)
        self._rim, self._radius_m = _rim(body), body.radius_m
        self._top_m = settings.height_band[1] if body.kind == MULTIROTOR else math.inf
        # The sign makes depth positive on the side where the vehicle belongs.
        zones = [*settings.no_go.values(), *zones_round(settings, avoid)]
        self._areas = [(outline(zone), -1.0) for zone in zones]
        if settings.fence is not None:
            self._areas.append((outline(settings.fence), 1.0))
        _least_depth_m(self._rim, 1.0, self._rim, 0.0, 0.0, 0.0)  # compiled before any mission

    def breached(self, x: float, y: float, z: float, yaw: float) -> bool:
        return z > self._top_m or any(
            _least_depth_m(polygon, sign, self._rim, x, y, yaw) < self._radius_m
            for polygon, sign in self._areas
        )

    def has_room(self, x: float, y: float, room_m: float) -> bool:
        return all(sign * depth_m(polygon, x, y) >= room_m for polygon, sign in self._areas)


def _rim(body: Body) -> FloatArray:
    """Return points along the outline's rectangle, in the body's frame."""
    half_m = (body.half_length_m, body.half_width_m)
    corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * half_m + (body.centre_m, 0)
    sides = [
        np.linspace(first, last, math.ceil(math.dist(first, last) / RIM_SPACING_M) + 1)
        for first, last in zip(corners, np.roll(corners, 1, axis=0), strict=True)
    ]
    return np.concatenate(sides)


@compiled
def _least_depth_m(
    polygon: FloatArray, sign: float, rim: FloatArray, x: float, y: float, yaw: float
) -> float:
    least_m, cos, sin = math.inf, math.cos(yaw), math.sin(yaw)
    for point in rim:
        dx, dy = rotated(point[0], point[1], cos, sin)
        least_m = min(least_m, sign * depth_m(polygon, x + dx, y + dy))
    return least_m
