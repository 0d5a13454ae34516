"""Finds the cheapest route for one request, and for a drone the height to fly it at.

If the rolling map holds no route to the goal, a way is found across the whole site. The route then
leads to where that way leaves the map.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.model.shortest_paths import Passage
from twinpilot.domains.navigation.routes.costmap import Costmap, Route, Toll
from twinpilot.domains.navigation.routes.guide import Guide
from twinpilot.domains.navigation.routes.occupancy import LayeredMap, is_inside
from twinpilot.domains.navigation.routes.overlay import Overlay
from twinpilot.domains.navigation.routes.ways import WAY_TOLERANCE_M, Effort
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.runtime.types import FloatArray, GoalFate, Point, Request

CLIMB_COST_M = 14.0  # the top is unseen, and likely as shut as the level below


class Choice(NamedTuple):
    """Holds a route, with the costmap that it crosses and the `solid` points that a scan meets."""

    costmap: Costmap
    solid: FloatArray
    target: Point  # at the height to travel at
    tolerance_m: float
    route: Route

    def route_from(self, start: Point, tolls: list[Toll]) -> Route | None:
        return self.costmap.route(start, self.target, self.tolerance_m, tolls)


@dataclass(frozen=True)
class RouteSearch:
    """Searches from `start` at the `levels` that are in reach, of which the usual one is first."""

    request: Request
    start: Point
    toll: Toll
    tolerance_m: float
    passage: Passage
    levels: list[float]
    present_m: float
    sensed: LayeredMap
    overlay: Overlay
    guide: Guide
    effort: Effort

    def choice(self) -> Choice | GoalFate:
        """Keep to the way in hand, or else make straight for the goal. Failing that, find a way."""
        if self.overlay.bars(self.request.goal):
            return GoalFate.FORBIDDEN
        if isinstance(choice := self._onward(), Choice):
            return choice
        if isinstance(choice := self._find_way() or self._onward(), GoalFate):
            self.guide.drop_way()
        return choice

    def _onward(self) -> Choice | GoalFate:
        bounds = self._bounds(self.present_m)
        if self.guide.has_way:
            places = self.guide.onward(bounds, self.overlay.fitted)
            if not (len(places) and self.guide.is_at_end):
                choice = self._cheapest(places, WAY_TOLERANCE_M)
                return choice if isinstance(choice, Choice) else GoalFate.UNREACHABLE
        places = np.array(self.overlay.places_of(self.request.goal))
        return self._cheapest(places[is_inside(places, bounds)], self.tolerance_m)

    def _find_way(self) -> GoalFate | None:
        """Give the guide a way across the whole site, or say why there is none."""
        overlay, seen = self.overlay, self.sensed.obstacles(self.present_m)
        met = self.guide.all_met(seen, self._bounds(self.present_m), overlay.fitted)
        goals, may_fly_over = overlay.places_of(self.request.goal), len(self.levels) > 1
        for sensed in (met, met[:0]) if may_fly_over else (met,):
            solid = overlay.solid(sensed)
            chart = overlay.chart(solid, self.start, self.request.mission, self.passage)
            goal = next((at for at in goals if chart.has_room(at, self.tolerance_m)), goals[0])
            if way := chart.way(goal, self.tolerance_m, self.effort):
                self.guide.follow(way, overlay.fitted)
                return None
        return GoalFate.BLOCKED if self._is_tight(chart.clearance_m(goal)) else GoalFate.UNREACHABLE

    def _cheapest(self, places: FloatArray, tolerance_m: float) -> Choice | GoalFate:
        """Choose a route to the first of these places that has room."""
        best, least_m, verdict = None, math.inf, GoalFate.UNREACHABLE
        for level_m in sorted(self.levels, key=lambda each: each != self.present_m):
            change_m = 0.0 if level_m == self.present_m else CLIMB_COST_M
            if not len(places) or math.dist(self.start, places[0]) + change_m >= least_m:
                continue
            costmap, solid = self._costmap(level_m, places)
            targets = ((x, y, level_m) for x, y in places.tolist())
            target = next((each for each in targets if costmap.has_room(each, tolerance_m)), None)
            if target is None:
                if level_m == self.levels[0]:
                    return GoalFate.BLOCKED
                continue
            route = costmap.route(self.start, target, tolerance_m, [self.toll])
            if route is None and self._is_tight(costmap.clearance_m(target)):
                verdict = GoalFate.BLOCKED
            if route is not None and route.cost_m + change_m < least_m:
                best = Choice(costmap, solid, target, tolerance_m, route)
                least_m = route.cost_m + change_m
        return best or verdict

    def _costmap(self, level_m: float, places: FloatArray) -> tuple[Costmap, FloatArray]:
        bounds = self._bounds(level_m)
        solid = self.overlay.solid(self.sensed.obstacles(level_m))
        obstacles = self.overlay.within(bounds, solid, self.start, self.request.mission)
        return Costmap(obstacles, np.vstack([self.start, places]), bounds, self.passage), solid

    def _bounds(self, level_m: float) -> FloatArray:
        return self.sensed.bounds_round(level_m, self.request.readings[POSE])

    def _is_tight(self, clearance_m: float) -> bool:
        """Say whether a place with no route may be inside something thicker than the body."""
        return clearance_m < self.passage.liked_m - 1e-3
