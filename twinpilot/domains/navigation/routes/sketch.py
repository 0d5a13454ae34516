"""The planner's first choice of route, with no rehearsal, for leading a practice episode."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.navigation.model.body import body_from
from twinpilot.domains.navigation.model.shortest_paths import passage_of
from twinpilot.domains.navigation.routes.costmap import Costmap
from twinpilot.domains.navigation.routes.departure import middle_of, turning_back
from twinpilot.domains.navigation.routes.occupancy import OccupancyMap
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import Point, Readings, Step


class RouteSketch:
    """At one height, and with no fence, zone or given map: those belong to the real site."""

    def __init__(self, settings: NavigationSettings, middle: Point, side_m: float) -> None:
        self._body, self._tolerance_m = body_from(settings), settings.goal_tolerance
        self._passage = passage_of(self._body, settings.margin)
        self._map = OccupancyMap(settings, side_m, fixed_at=middle)

    def observe(self, readings: Readings) -> None:
        self._map.observe(readings)

    def subgoals(self, readings: Readings, goal: Point) -> tuple[Step, ...]:
        start, tolls = middle_of(self._body, readings), [turning_back(self._body, readings)]
        ends = np.array([start, goal[:2]])
        costmap = Costmap(self._map.obstacles(), ends, self._map.bounds, self._passage)
        route = costmap.route(start, (*goal, 0.0)[:3], self._tolerance_m, tolls)
        return route.steps if route else ()
