"""Finds a route for each leg of a mission before anything moves, and times it by rehearsal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from twinpilot.domains.navigation.model.body import MULTIROTOR, action_of, body_from
from twinpilot.domains.navigation.model.shortest_paths import passage_of
from twinpilot.domains.navigation.routes.costmap import Costmap, Route
from twinpilot.domains.navigation.routes.occupancy import LayeredMap
from twinpilot.domains.navigation.routes.rehearsal import Rehearsal
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import FloatArray, Mission, Point, Readings, Request, Trigger

REHEARSED_S = 10.0  # of each leg; the rest is taken to go at the same pace
CLIMB_USED = 0.7  # of the body's fastest


class LegSurvey:
    """Answers for legs that begin anywhere. A leg is open if it is so on any of the `maps`."""

    def __init__(
        self,
        settings: NavigationSettings,
        maps: Sequence[LayeredMap],
        rehearsal: Rehearsal,
        readings: Readings,
    ) -> None:
        self._settings, self._maps = settings, maps
        self._rehearsal, self._readings = rehearsal, readings
        self._body = body_from(settings)
        self._passage = passage_of(self._body, settings.margin)
        self._route = cache(self._find_route)

    def way_m(self, start: Point, goal: Point, limits: Mission) -> float:
        """Return the length of a leg's route, or infinity if it has none."""
        if (found := self._route(start[:2], goal[:3], limits)) is None:
            return math.inf
        return _length_m([start, *found[0].steps, goal])

    def seconds(self, start: Point, goal: Point, limits: Mission) -> float:
        """Return how long policy and gate take over a leg, or infinity if they do not get on."""
        if (found := self._route(start[:2], goal[:3], limits)) is None:
            return math.inf
        (route, obstacles), way_m, level_m = (
            found,
            self.way_m(start, goal, limits),
            self._level_m(goal),
        )
        climb_m = abs(level_m - (*start, level_m)[2]) + (level_m if goal[2:3] == (0,) else 0.0)
        climb_s = climb_m / (CLIMB_USED * self._settings.max_climb)
        if way_m <= self._passage.nearest_aim_m:
            return climb_s
        ahead = route.steps[len(route.steps) // 4]
        yaw = math.atan2(ahead[1] - start[1], ahead[0] - start[0])
        at_rest = {POSE: np.array([*start[:2], level_m, yaw]), VELOCITY: np.zeros(4)}
        still, aim = action_of(self._body, (0.0, 0.0, 0.0, 0.0)), (*goal[:2], level_m)
        request = Request(
            0, 0, {**self._readings, **at_rest}, still, still, Trigger.REFRESH, aim, limits
        )
        ticks, memory = round(REHEARSED_S / self._settings.period), self._rehearsal.new_memory()
        outcome = self._rehearsal.drive(request, route.steps, obstacles, memory, ticks)
        covered_m = _length_m(outcome.trail.tolist())
        if outcome.stuck or not outcome.safe or covered_m == 0:
            return math.inf
        return climb_s + len(outcome.trail) * self._settings.period * max(way_m / covered_m, 1.0)

    def _find_route(
        self, start: Point, goal: Point, limits: Mission
    ) -> tuple[Route, FloatArray] | None:
        level_m, tolerance_m = self._level_m(goal), self._settings.goal_tolerance
        seen = [each.obstacles(level_m) for each in self._maps]
        if self._body.kind == MULTIROTOR:
            seen.append(np.empty((0, 2)))  # it may be able to fly over what it has seen
        for sensed in seen:
            points, bounds = self._maps[0].on_a_leg(start, goal, sensed, limits)
            costmap = Costmap(points, np.array([start, goal[:2]]), bounds, self._passage)
            if route := costmap.route(start, (*goal[:2], level_m), tolerance_m, []):
                return route, sensed
        return None

    def _level_m(self, goal: Point) -> float:
        if self._body.kind != MULTIROTOR:
            return 0.0
        return goal[2] if goal[2:3] > (0,) else self._settings.cruise_height


def _length_m(points: Sequence[Sequence[float]]) -> float:
    return sum(math.dist(a[:2], b[:2]) for a, b in pairwise(points))
