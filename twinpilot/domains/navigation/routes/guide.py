"""Leads the rolling map along a way that is longer than the map is wide."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.navigation.routes.occupancy import is_inside
from twinpilot.domains.navigation.routes.ways import Way
from twinpilot.runtime.site_frame import rows_in_odometry, rows_on_site
from twinpilot.runtime.types import FloatArray, Readings

SPACING_M = 0.5
LOOKED_AHEAD_M = 400.0
MOST_OFFERED = 20
MOST_REMEMBERED = 200_000  # points


class Guide:
    """Keeps the way to one goal, and what was in sight each time that a way had to be found.

    Or a shut door would be tried again as soon as it had left the rolling map. Both are kept in
    the site's frame, and come and go in the odometry's by the readings that are passed.
    """

    def __init__(self) -> None:
        self._way: Way | None = None
        self._reached_m, self._met = 0.0, np.empty((0, 2))

    @property
    def has_way(self) -> bool:
        return self._way is not None

    @property
    def is_at_end(self) -> bool:
        """Whether the places that were last offered reach as far as the goal."""
        return self._way is not None and self._reached_m >= self._way.length_m

    def follow(self, way: Way, readings: Readings) -> None:
        self._way, self._reached_m = way._replace(corners=rows_on_site(readings, way.corners)), 0.0

    def drop_way(self) -> None:
        self._way = None

    def all_met(self, sensed: FloatArray, bounds: FloatArray, readings: Readings) -> FloatArray:
        """Note what is sensed within these bounds, and add what was met beyond them."""
        earlier = rows_in_odometry(readings, self._met)
        met = np.concatenate([sensed, earlier[~is_inside(earlier, bounds)]])
        self._met = rows_on_site(readings, met[:MOST_REMEMBERED])
        return met

    def onward(self, bounds: FloatArray, readings: Readings) -> FloatArray:
        """Return the way's last places before it leaves the bounds, farthest first.

        There are none if the bounds have left the way.
        """
        assert self._way is not None
        first_m = max(self._reached_m - MOST_OFFERED * SPACING_M, 0.0)
        along_m = np.arange(first_m, first_m + LOOKED_AHEAD_M, SPACING_M)
        places = rows_in_odometry(readings, self._way.at(along_m))
        inside = is_inside(places, bounds + np.array([[SPACING_M], [-SPACING_M]]))
        count = len(inside) if inside.all() else int(inside.argmin())
        if count:
            self._reached_m = min(float(along_m[count - 1]), self._way.length_m)
        return places[:count][::-1][:MOST_OFFERED]
