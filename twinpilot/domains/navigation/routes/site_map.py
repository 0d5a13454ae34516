"""All that the planner knows of the site: its own map, any given map, the fence and the zones.

A drone keeps two maps. One is for the height of its goal, and one for the top of its height band,
which is where it goes to cross what it cannot get round.
"""

from __future__ import annotations

import numpy as np

from twinpilot.domains.navigation.model.areas import keep_outs, limit_points, site_from
from twinpilot.domains.navigation.routes.occupancy import OccupancyMap
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import FloatArray, Readings

SAME_LEVEL_M = 0.25
BELOW_THE_TOP_M = 0.35


class SiteMap:
    def __init__(self, settings: NavigationSettings, side_m: float, walls: FloatArray) -> None:
        self._settings, self._side_m, self._walls = settings, side_m, walls
        self._site, self._flies = site_from(settings), settings.body == "uav"
        self._keep_outs = keep_outs(settings)
        self._maps: dict[float, OccupancyMap] = {}
        self._caught_up_ns: int | None = None
        self.top_m = settings.height_band[1] - BELOW_THE_TOP_M

    def keep_levels(self, usual_m: float) -> list[float]:
        """Forget the maps of all heights but the usual one and the top, and give those."""
        levels = [usual_m] if self._flies else [0.0]
        if self._flies and self.top_m > usual_m + 2 * SAME_LEVEL_M:
            levels.append(self.top_m)
        self._maps = {level: self._map_at(level) for level in levels}
        return levels

    def observe(self, readings: Readings) -> None:
        for level_m, each in self._maps.items():
            if not self._flies or abs(readings[POSE][2] - level_m) <= SAME_LEVEL_M:
                each.observe(readings)

    def catch_up(self, stamp_ns: int, readings: Readings) -> None:
        """Take in a request's own scan, for a map that is new; but only once, so plans repeat."""
        if stamp_ns != self._caught_up_ns:
            self._caught_up_ns = stamp_ns
            self.observe(readings)

    def sensed(self, level_m: float) -> FloatArray:
        """What a scan at that height would meet."""
        return np.concatenate([self._maps[level_m].obstacles(), self._walls])

    def around(
        self, level_m: float, pose: FloatArray, avoid: tuple[str, ...]
    ) -> tuple[FloatArray, FloatArray]:
        """Everything to keep away from, and the lowest and highest corner of what is mapped."""
        own = self._maps[level_m]
        own.follow(pose)
        bounds = own.bounds
        sites = (self._site, self._keep_outs(avoid))
        limits = [limit_points(site, pose[0], pose[1], 1.5 * self._side_m) for site in sites]
        points = np.concatenate([self.sensed(level_m), *limits])
        return points[((points >= bounds[0]) & (points <= bounds[1])).all(axis=1)], bounds

    def _map_at(self, level_m: float) -> OccupancyMap:
        known = (each for at_m, each in self._maps.items() if abs(at_m - level_m) < SAME_LEVEL_M)
        return next(known, None) or OccupancyMap(self._settings, self._side_m)
