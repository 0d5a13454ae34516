"""Arriving, and the manoeuvres that need no learning: taking off, changing height, landing.

A drone's goal at a height of zero or less is a place to land.
"""

from __future__ import annotations

import math

from twinpilot.domains.navigation.areas import Site, depth_m, leeway_m
from twinpilot.domains.navigation.body import MULTIROTOR, Body, clip
from twinpilot.domains.navigation.easing import ease_off
from twinpilot.domains.navigation.features import aim_of
from twinpilot.domains.navigation.heights import room_m
from twinpilot.domains.navigation.rules import Rules
from twinpilot.domains.navigation.scripts import CLIMB_GAIN_PER_S, toward
from twinpilot.domains.navigation.sensors import POSE, VELOCITY, VERTICAL
from twinpilot.domains.navigation.settings import FARTHEST_M, NavigationSettings
from twinpilot.runtime.types import Action, Point, Situation, Step

AT_HEIGHT_M = 0.2
LANDED_M = 0.02
TOUCHDOWN_MPS = 0.25
HOVER_GAIN_PER_S = 1.0
HOVERING_MPS = 0.5
GENTLE_BRAKING = 0.6  # of the body's own
REACTION_S = 0.2
FACING = 0.5  # rad


class NavigationGoals:
    def __init__(self, settings: NavigationSettings, body: Body, rules: Rules, site: Site) -> None:
        self._settings, self._body, self._rules, self._site = settings, body, rules, site
        self._flies = body.kind == MULTIROTOR
        self.needed = settings.needs_goal

    def allows(self, goal: Point) -> bool:
        if len(goal) not in (2, 3) or max(map(abs, goal)) > FARTHEST_M:
            return False
        low_m, high_m = self._settings.height_band
        in_band = not self._flies or low_m <= self.level_m(goal) <= high_m
        x, y, blind = float(goal[0]), float(goal[1]), self._settings.scan.source == "none"
        known = not blind or depth_m(self._site.surveyed, x, y) > 0
        return in_band and known and leeway_m(self._site, x, y) > 0

    def level_m(self, goal: Point) -> float:
        """The height at which a drone travels to a goal."""
        return goal[2] if len(goal) > 2 and goal[2] > 0 else self._settings.cruise_height

    def position(self, situation: Situation) -> Point:
        return tuple(situation.readings[POSE][:3].tolist())

    def reached(self, situation: Situation) -> bool:
        if not self._is_over_goal(situation):
            return False
        z, goal = situation.readings[POSE][2], situation.goal
        if self._lands(goal):
            return bool(z < LANDED_M)
        return not self._flies or bool(abs(z - self.aim(situation, ())[2]) < AT_HEIGHT_M)

    def aim(self, situation: Situation, subgoal: Step) -> Point:
        place = subgoal[:3] or situation.goal
        if not self._flies:
            return place[:2]
        z, level_m = float(situation.readings[POSE][2]), self.level_m(place)
        held = z >= self._rules.lowest_m and math.isnan(self._room_m(situation, level_m - z))
        return (*place[:2], z if held else level_m)

    def manoeuvre(self, situation: Situation, aim: Point) -> Action | None:
        if self._flies and self._is_over_goal(situation):
            return self._settle(situation)
        if self._flies and (climb := self._change_height(situation, aim[2])):
            return climb
        if not self._flies and (curve := ease_off(self._body, self._rules.margin_m, situation)):
            return curve
        return self._slow_down(situation, aim)

    def _lands(self, goal: Point) -> bool:
        return self._flies and len(goal) > 2 and goal[2] <= 0

    def _is_over_goal(self, situation: Situation) -> bool:
        apart_m = math.dist(situation.goal[:2], situation.readings[POSE][:2])
        return apart_m <= self._settings.goal_tolerance

    def _settle(self, situation: Situation) -> Action:
        ahead_m, left_m, _ = aim_of(situation)
        z, goal = float(situation.readings[POSE][2]), situation.goal
        up_mps = CLIMB_GAIN_PER_S * (self.level_m(goal) - z)
        if self._lands(goal):
            up_mps = -max(z, TOUCHDOWN_MPS)
        up_mps = clip(up_mps, self._body.max_climb_mps)
        return HOVER_GAIN_PER_S * ahead_m, HOVER_GAIN_PER_S * left_m, up_mps, 0.0

    def _change_height(self, situation: Situation, height_m: float) -> Action | None:
        """On the spot, since that is all the vertical rangers cover; and only if there is room."""
        z = float(situation.readings[POSE][2])
        rise_m, airborne = height_m - z, z >= self._rules.lowest_m
        room = self._room_m(situation, rise_m)
        if airborne and (abs(rise_m) < AT_HEIGHT_M or not room > AT_HEIGHT_M):
            return None
        hovers = math.hypot(*situation.readings[VELOCITY][:2]) < HOVERING_MPS
        up_mps = clip(2 * CLIMB_GAIN_PER_S * rise_m, self._body.max_climb_mps)
        return 0.0, 0.0, up_mps if hovers or not airborne else 0.0, 0.0

    def _room_m(self, situation: Situation, rise_m: float) -> float:
        """Above, or for a negative rise below. NaN if nothing says."""
        room = room_m(self._body, self._rules, situation.readings[VERTICAL][int(rise_m > 0)])
        x, y = situation.readings[POSE][:2].tolist()
        surveyed = math.isnan(room) and depth_m(self._site.surveyed, x, y) > self._body.radius_m
        return math.inf if surveyed else room

    def _slow_down(self, situation: Situation, aim: Point) -> Action | None:
        """So as to be at rest on the goal, rather than beyond it."""
        if math.dist(aim[:2], situation.goal[:2]) > self._settings.goal_tolerance:
            return None
        aimed = situation._replace(goal=aim)
        (ahead_m, left_m, _), velocity = aim_of(aimed), situation.readings[VELOCITY]
        speed_mps = math.hypot(velocity[0], velocity[1])
        left_over_m = max(math.hypot(ahead_m, left_m) - REACTION_S * speed_mps, 0.05)
        most_mps = math.sqrt(2 * GENTLE_BRAKING * self._body.braking_mps2 * left_over_m)
        on_course = self._flies or abs(math.atan2(left_m, ahead_m)) < FACING
        return toward(self._body, aimed, most_mps) if on_course and speed_mps > most_mps else None
