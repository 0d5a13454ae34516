"""Keeps fence, places, goals and the ground where they are when the autopilot's frame moves."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.runtime.types import FloatArray
from twinpilot.vehicles.robot import BodySpec

EQUATORIAL_RADIUS_M, ECCENTRICITY_SQUARED = 6_378_137.0, 6.69438e-3  # of WGS 84


class SiteFrame:
    """`offset_m` is added to the autopilot's position, east, north and up.

    The site's frame is the autopilot's as it was when the vehicle was first armed. From then on it
    is `pinned`, and the offset takes up each reset of the estimate and each new origin.
    """

    def __init__(self, body: BodySpec) -> None:
        self._has_marks = body.has_marks
        self.offset_m, self.pinned = np.zeros(3), False
        self._origin: Any = None
        self._origin_before: Any = None  # from a restart until the new origin is known
        self._adrift = False

    @property
    def needs_origin(self) -> bool:
        return self.pinned and self._origin is None

    @property
    def objection(self) -> str:
        if self._origin_before is not None:
            return "the autopilot has restarted, and has not yet said where its origin is"
        if self._adrift and self._has_marks:
            return (
                "the autopilot has restarted, and with no GPS nothing says where the scenario's "
                "areas and places now lie; restart it and twinpilot with the vehicle at the origin"
            )
        return ""

    def on_jump(self, jump_m: FloatArray, *, undoes_drift: bool) -> None:
        """A jump that undoes a drift leaves the autopilot right, and so only the ground moves."""
        if self.pinned and self._origin_before is None:
            self.offset_m = self.offset_m - jump_m * ((0, 0, 1) if undoes_drift else (1, 1, 1))

    def on_reboot(self) -> None:
        if self.pinned:
            self._origin_before = self._origin or self._origin_before
            self._adrift |= self._origin_before is None
        self._origin = None

    def on_origin(self, origin: Any) -> None:
        if origin.latitude == origin.longitude == 0:  # it has none yet
            return
        if self._origin_before is not None:
            self.offset_m = self.offset_m + _displacement_m(self._origin_before, origin)
        self._origin, self._origin_before = origin, None


def _displacement_m(start: Any, end: Any) -> FloatArray:
    """Give the way from one GPS_GLOBAL_ORIGIN to another that is near it."""
    latitude = math.radians(start.latitude * 1e-7)
    north = math.radians((end.latitude - start.latitude) * 1e-7)
    east = math.remainder(math.radians((end.longitude - start.longitude) * 1e-7), math.tau)
    flattened = 1 - ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    across_m = EQUATORIAL_RADIUS_M / math.sqrt(flattened)
    along_m = across_m * (1 - ECCENTRICITY_SQUARED) / flattened
    up_m = (end.altitude - start.altitude) * 1e-3
    return np.array([east * across_m * math.cos(latitude), north * along_m, up_m])
