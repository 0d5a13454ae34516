"""Finds a way for each leg of a mission before anything moves, and times it by rehearsal.

Only the beginning of a leg is rehearsed, so a long one takes no longer to time than a short one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from twinpilot.domains.navigation.model.body import MULTIROTOR, action_of, body_from, rules_from
from twinpilot.domains.navigation.model.geometry import depth_m, outline
from twinpilot.domains.navigation.model.shortest_paths import passage_of
from twinpilot.domains.navigation.routes.costmap import Costmap, Route
from twinpilot.domains.navigation.routes.occupancy import LayeredMap
from twinpilot.domains.navigation.routes.overlay import Overlay
from twinpilot.domains.navigation.routes.rehearsal import Rehearsal
from twinpilot.domains.navigation.routes.ways import WAY_TOLERANCE_M, Effort, Way
from twinpilot.domains.navigation.safety.heights import ABOVE, PAD_RADIUS_M, room_m
from twinpilot.domains.navigation.sensors import POSE, VELOCITY, VERTICAL
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.site_frame import site_pose
from twinpilot.runtime.types import FloatArray, Instruction, Mission, Point, Request, Trigger

REHEARSED_S = 10.0  # of each leg; the rest is taken to go at the same pace
ROUTED = 0.9  # of the rolling map's side, for a rehearsal
CLIMB_USED = 0.7  # of the body's fastest
SMALL_CHANGE_M = 1.0  # of height, which the scan's own slice may show to be clear


class LegSurvey:
    """Answers for legs between any two places in the site's frame.

    A leg is open if it is so on any of the sensed `maps`.
    """

    def __init__(
        self,
        settings: NavigationSettings,
        maps: Sequence[LayeredMap],
        overlay: Overlay,
        rehearsal: Rehearsal,
        instruction: Instruction,
    ) -> None:
        self._settings, self._maps, self._overlay = settings, maps, overlay
        self._rehearsal, self._readings = rehearsal, instruction.readings
        self._pad = (instruction.home or site_pose(self._readings).tolist())[:2]
        self._body = body_from(settings)
        self._passage = passage_of(self._body, settings.margin)
        self._way, self._obstacles = cache(self._find_way), lru_cache(4)(self._sensed_at)

    def way_m(self, start: Point, goal: Point, limits: Mission) -> float:
        """Return the length of a leg's way, or infinity if it has none."""
        found = self._way(start[:2], goal[:3], limits)
        return found[0].length_m if found else math.inf

    def seconds(self, start: Point, goal: Point, limits: Mission) -> float:
        """Return how long policy and gate take over a leg, or infinity if they do not get on."""
        if (found := self._way(start[:2], goal[:3], limits)) is None:
            return math.inf
        (way, which), level_m = found, self._level_m(goal)
        from_m, to_m = (*start, level_m)[2], 0.0 if goal[2:3] == (0,) else level_m
        climb_mps = CLIMB_USED * self._settings.max_climb
        if way.length_m <= self._passage.nearest_aim_m:
            return abs(to_m - from_m) / climb_mps
        climb_s = (abs(level_m - from_m) + level_m - to_m) / climb_mps
        solid = self._overlay.solid(self._obstacles(level_m)[which])
        trail = self._rehearsed(way, (*goal[:2], level_m), limits, solid)
        later = trail[len(trail) // 4 :]  # by when it has got up to speed
        if (later_m := _length_m(later)) == 0:
            return math.inf
        ticks_left = max(way.length_m - _length_m(trail), 0.0) * (len(later) - 1) / later_m
        return climb_s + (len(trail) + ticks_left) * self._settings.period

    def check_height_change(self, place: Point, from_m: float, to_m: float) -> None:
        """Refuse a climb or descent that the gate would not allow a drone with no ranger upward.

        Or it would fly on at the height that it has, which after take-off is that of people.
        """
        settings, (x, y) = self._settings, map(float, place[:2])
        if settings.headroom is None or abs(to_m - from_m) < SMALL_CHANGE_M:
            return
        rules, above_m = rules_from(settings, self._body), self._readings[VERTICAL][ABOVE]
        has_ranger = not math.isnan(room_m(self._body, rules, above_m))
        if has_ranger or depth_m(outline(settings.surveyed), x, y) > self._body.radius_m:
            return
        if to_m > from_m:
            is_clear = to_m <= settings.headroom and math.dist((x, y), self._pad) <= PAD_RADIUS_M
            change = f"climb to {to_m:g} m"
        else:  # with nothing surveyed, it goes by a ranger that may show clear air past its reach
            is_clear = not settings.surveyed or from_m <= (settings.vertical_range or math.inf)
            change = f"descend from {from_m:g} m"
        if not is_clear:
            raise InputError(
                f"the drone has to {change} at [{round(x)}, {round(y)}], where no ranger shows "
                "that the air is clear; let domain.surveyed cover that place"
            )

    def _rehearsed(self, way: Way, goal: Point, limits: Mission, solid: FloatArray) -> list[Point]:
        """Return where the body goes as it sets off, which is nowhere if that fails."""
        start, seconds = tuple(way.corners[0].tolist()), REHEARSED_S
        routed_m = min(way.length_m, ROUTED * self._maps[0].side_m)
        if routed_m < way.length_m:  # it must not come to the route's end, and stop there
            seconds = min(seconds, routed_m / min(self._body.max_speed_mps, limits.max_speed_mps))
        if (route := self._route_along(way, routed_m, goal[2], limits, solid)) is None:
            return []
        ahead = route.steps[len(route.steps) // 4]
        yaw = math.atan2(ahead[1] - start[1], ahead[0] - start[0])
        at_rest = {POSE: np.array([*start, goal[2], yaw]), VELOCITY: np.zeros(4)}
        still = action_of(self._body, (0.0, 0.0, 0.0, 0.0))
        request = Request(
            0, 0, {**self._readings, **at_rest}, still, still, Trigger.REFRESH, goal, limits
        )
        ticks, memory = round(seconds / self._settings.period), self._rehearsal.new_memory()
        outcome = self._rehearsal.drive(request, route.steps, solid, memory, ticks)
        return outcome.trail.tolist() if outcome.safe and not outcome.stuck else []

    def _route_along(
        self, way: Way, routed_m: float, level_m: float, limits: Mission, solid: FloatArray
    ) -> Route | None:
        """Return a route as far as `routed_m` along a way."""
        places = way.at(np.linspace(0.0, routed_m, math.ceil(routed_m) + 1))
        middle, half_m = (places.min(axis=0) + places.max(axis=0)) / 2, self._maps[0].side_m / 2
        start, end = places[0].tolist(), (*places[-1].tolist(), level_m)
        bounds = np.array([middle - half_m, middle + half_m])
        obstacles = self._overlay.within(bounds, solid, tuple(start), limits)
        tolerance_m = WAY_TOLERANCE_M if routed_m < way.length_m else self._settings.goal_tolerance
        return Costmap(obstacles, places, bounds, self._passage).route(start, end, tolerance_m, [])

    def _find_way(self, start: Point, goal: Point, limits: Mission) -> tuple[Way, int] | None:
        """Return a way in the odometry's frame, and which of the sensed maps has it."""
        overlay, level_m = self._overlay, self._level_m(goal)
        if overlay.bars(goal):
            return None
        start, end = overlay.on_the_map(start), overlay.on_the_map(goal)
        effort = Effort()
        for which, sensed in enumerate(self._obstacles(level_m)):
            chart = overlay.chart(overlay.solid(sensed), start, limits, self._passage)
            if way := chart.way(end, self._settings.goal_tolerance, effort):
                return way, which
        return None

    def _sensed_at(self, level_m: float) -> list[FloatArray]:
        seen = [each.obstacles(level_m) for each in self._maps]
        if self._body.kind == MULTIROTOR:
            seen.append(np.empty((0, 2)))  # it may be able to fly over what it has seen
        return seen

    def _level_m(self, goal: Point) -> float:
        if self._body.kind != MULTIROTOR:
            return 0.0
        return goal[2] if goal[2:3] > (0,) else self._settings.cruise_height


def _length_m(points: Sequence[Sequence[float]]) -> float:
    return sum(math.dist(a[:2], b[:2]) for a, b in pairwise(points))
