"""A mission on a site: places become goals, zones become walls, and speed and height are capped."""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from twinpilot.domains.navigation.drawing import goal_mark, ring
from twinpilot.domains.navigation.goals import OFF_HEIGHT_M
from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    MULTIROTOR,
    Body,
    Rules,
    action_of,
    clip,
    drive_of,
    extent_m,
)
from twinpilot.domains.navigation.model.geometry import depth_m, keep_outs, outline, zones_round
from twinpilot.domains.navigation.perception.memory import POINTS, limits_as_obstacles
from twinpilot.domains.navigation.safety.alternatives import slower
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.domains.navigation.settings import Area, NavigationSettings
from twinpilot.runtime.domain import Goals, Shape, Target
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.site_frame import site_pose
from twinpilot.runtime.types import Action, Mission, Point, Readings, Situation

SLOWEST_MPS = 0.3  # any slower looks like being stuck, to the pilot and to the planner
ROUNDING_MPS = 1e-9
CLOSING_PER_S = 0.7  # of the gap to a limit on height, so that a late drone does not overshoot
INSIDE_A_LIMIT_M = 0.2  # where a drone flies that is given a limit on height, and no height
SLACK_M = 1.0


class NavigationMissions:
    """Checks a mission against the site, and holds readings and actions to it."""

    def __init__(
        self, settings: NavigationSettings, body: Body, rules: Rules, goals: Goals
    ) -> None:
        self._settings, self._body, self._rules, self._goals = settings, body, rules, goals
        self._keep_outs, self._flies = keep_outs(settings), body.kind == MULTIROTOR
        self._room_m = extent_m(body) + settings.margin
        self.places = (*settings.places, *settings.areas, *settings.no_go)
        self.arrival_m = settings.goal_tolerance + SLACK_M

    def stops(self, mission: Mission, readings: Readings) -> tuple[Point, ...]:
        here = tuple(site_pose(readings)[:3].tolist())
        self.check("the vehicle", here, mission)
        targets = [Target(name) for name in mission.visit]
        if mission.finish == "stop":
            if not targets:
                return ((*here[:2], 0.0) if self._flies else here[:2],)
            targets[-1] = targets[-1]._replace(lands=True)
        return tuple(self.goal(target, mission) for target in targets)

    def goal(self, target: Target, limits: Mission) -> Point:
        name = target.place if isinstance(target.place, str) else "home"
        place = self._point(target.place) if isinstance(target.place, str) else target.place[:2]
        goal = (*place[:2], *self._height(name, place, target, limits)) if place else ()
        if not (goal and self._goals.allows(goal)):
            raise InputError(f"{name} is {self._where_barred(goal, limits)}")
        self.check(name, goal, limits)
        if target.heading_deg is None:
            return goal
        if self._body.kind == ACKERMANN:
            raise InputError("a car cannot turn on the spot to face a heading")
        usual_m = self._settings.cruise_height if self._flies else 0.0
        return (
            *(*goal, usual_m)[:3],
            math.remainder(math.radians(90 - target.heading_deg), math.tau),
        )

    def check(self, what: str, position: Point, limits: Mission) -> None:
        self._check_limits(limits)
        settings, (x, y) = self._settings, position[:2]
        needed_m = settings.keep_clear + self._room_m
        for name in limits.avoid:
            if name in settings.places and math.dist(settings.places[name][:2], (x, y)) < needed_m:
                raise InputError(
                    f"{what} is within {needed_m:.1f} m of {name}, too near to avoid it"
                )
            if (
                name in settings.areas
                and depth_m(outline(settings.areas[name]), x, y) > -self._room_m
            ):
                raise InputError(f"{what} is in {name}, or too near to avoid it")
        for name in limits.within:
            if depth_m(outline(settings.areas[name]), x, y) < self._room_m:
                raise InputError(f"{what} is not well inside {name}")
        if self._flies and position[2:] > (limits.max_height_m,):
            raise InputError(f"{what} is above the limit of {limits.max_height_m:g} m")

    def clear_m(self, place: str) -> float:
        reach_m = self._settings.keep_clear
        if place in self._settings.areas:
            reach_m = np.hypot(*(outline(self._settings.areas[place]) - self._point(place)).T).max()
        return float(reach_m + self._room_m + INSIDE_A_LIMIT_M)

    def confined(self, readings: Readings, mission: Mission) -> Readings:
        zones = self._keep_outs(mission)
        if not zones.has_limits:
            return readings
        edges = limits_as_obstacles(self._body, self._rules, zones, readings)
        return {**readings, POINTS: np.concatenate([readings[POINTS], edges])}

    def obeying(self, situation: Situation, mission: Mission, action: Action) -> Action:
        forward, left, up, turn = drive_of(action)
        z, most_mps = float(situation.readings[POSE][2]), mission.max_speed_mps
        up = min(clip(up, most_mps), CLOSING_PER_S * max(mission.max_height_m - z, 0.0))
        if mission.min_height_m and not self._is_landing(situation):
            up = max(up, -CLOSING_PER_S * max(z - mission.min_height_m, 0.0))
            if z < mission.min_height_m - OFF_HEIGHT_M:
                forward = left = 0.0
        drive = forward, left, up, turn
        if math.hypot(forward, left) > most_mps + ROUNDING_MPS:
            drive = slower(self._body, drive, most_mps)
        return action_of(self._body, drive)

    def marks(self, mission: Mission) -> list[Shape]:
        settings = self._settings
        zones = [Shape("area", "forbidden", ring(z)) for z in zones_round(settings, mission.avoid)]
        fences = [Shape("line", "forbidden", ring(settings.areas[name])) for name in mission.within]
        places = filter(None, map(self._point, mission.visit))
        return zones + fences + [goal_mark(settings, place) for place in places]

    def _where_barred(self, goal: Point, limits: Mission) -> str:
        """Name the limit that rules a goal out."""
        settings, outside = self._settings, "outside the scenario's limits"
        if not goal:
            return outside
        x, y = map(float, goal[:2])
        for name, zone in settings.no_go.items():
            if depth_m(outline(zone), x, y) >= 0:
                return f"in the no-go zone '{name}'"
        if settings.fence and depth_m(outline(settings.fence), x, y) <= 0:
            # A plan's geofence is both the fence and an area to stay in.
            names = (each for each in limits.within if settings.areas.get(each) == settings.fence)
            return "outside the fence" + next((f", '{each}'" for each in names), "")
        band = "its height band is {:g} to {:g} m".format(*settings.height_band)
        return f"{outside}; {band}" if self._goals.allows(goal[:2]) else outside

    def _point(self, name: str) -> Point:
        area = self._settings.areas.get(name)
        return _middle_of(area) if area else self._settings.place(name)

    def _height(self, name: str, place: Point, target: Target, limits: Mission) -> Point:
        """Return the goal's z, or nothing where the usual height will do."""
        if not self._flies:
            if target.height_m is not None:
                raise InputError("a vehicle on the ground takes no height")
            return ()
        if target.lands:
            return (0.0,)
        # A place on the ground is flown over.
        own_m = target.height_m or (place[2] if place[2:] > (0,) else 0.0)
        if 0 < own_m < limits.min_height_m:
            raise InputError(f"{name} is below the limit of {limits.min_height_m:g} m")
        if not own_m and limits.min_height_m > self._settings.cruise_height:
            return (min(limits.min_height_m + INSIDE_A_LIMIT_M, limits.max_height_m),)
        return (own_m,) if own_m else ()

    def _check_limits(self, limits: Mission) -> None:
        if limits.lane:
            raise InputError("there are no lanes here")
        if limits.max_speed_mps < SLOWEST_MPS:
            raise InputError(f"the lowest speed limit is {SLOWEST_MPS:g} m/s")
        for name in limits.avoid:
            if name not in self.places:
                raise InputError(f"{name} is no named place, so it has no zone to keep clear of")
        for name in limits.within:
            if name not in self._settings.areas:
                raise InputError(f"{name} is no area to stay in; see domain.areas")
        if not self._flies and (limits.min_height_m or limits.max_height_m < math.inf):
            raise InputError("a vehicle on the ground takes no limit on height")
        if limits.max_height_m < max(cruise_m := self._settings.cruise_height, limits.min_height_m):
            raise InputError(
                f"the limit on height is under the floor, or the cruise at {cruise_m:g} m"
            )

    def _is_landing(self, situation: Situation) -> bool:
        goal, pose = situation.goal, site_pose(situation.readings)
        return len(goal) > 2 and goal[2] <= 0 and math.dist(goal[:2], pose[:2]) <= self.arrival_m


def _middle_of(area: Area) -> Point:
    """Return a point that lies deep in an area, as the mean of its corners need not."""
    corners = outline(area)
    (x0, y0), (x1, y1) = corners.min(axis=0), corners.max(axis=0)
    tried = product(np.linspace(x0, x1, 9).tolist(), np.linspace(y0, y1, 9).tolist())
    middle = (x0 + x1) / 2, (y0 + y1) / 2
    return max(tried, key=lambda at: (round(depth_m(corners, *at), 2), -math.dist(at, middle)))
