"""A mission on a site: places become goals, places to avoid become walls, and speed is capped."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.drawing import goal_mark, ring
from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    Body,
    Rules,
    action_of,
    clip,
    drive_of,
    extent_m,
)
from twinpilot.domains.navigation.model.geometry import keep_outs, zones_round
from twinpilot.domains.navigation.perception.memory import POINTS, limits_as_obstacles
from twinpilot.domains.navigation.safety.alternatives import slower
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Goals, Shape
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Action, Mission, Point, Readings, Situation

SLOWEST_MPS = 0.3  # any slower looks like being stuck, to the pilot and to the planner
ROUNDING_MPS = 1e-9


class NavigationMissions:
    """Checks a mission against the site, and holds readings and actions to it."""

    def __init__(
        self, settings: NavigationSettings, body: Body, rules: Rules, goals: Goals
    ) -> None:
        self._settings, self._body, self._rules, self._goals = settings, body, rules, goals
        self._keep_outs = keep_outs(settings)
        self.places = tuple(settings.places | settings.no_go)

    def stops(self, mission: Mission, readings: Readings) -> tuple[Point, ...]:
        if mission.lane:
            raise InputError("there are no lanes here")
        if mission.max_speed_mps < SLOWEST_MPS:
            raise InputError(f"the lowest speed limit is {SLOWEST_MPS:g} m/s")
        here = tuple(readings[POSE][:2].tolist())
        self._check_clear("the vehicle", here, mission)
        stops = [self._stop(name, mission) for name in mission.visit]
        if mission.finish == "stop":
            last = stops.pop()[:2] if stops else here
            stops.append((*last, 0.0) if self._body.kind == MULTIROTOR else last)
        return tuple(stops)

    def confined(self, readings: Readings, mission: Mission) -> Readings:
        zones = self._keep_outs(mission.avoid)
        if not zones.has_limits:
            return readings
        edges = limits_as_obstacles(self._body, self._rules, zones, readings[POSE])
        return {**readings, POINTS: np.concatenate([readings[POINTS], edges])}

    def obeying(self, situation: Situation, mission: Mission, action: Action) -> Action:
        forward, left, up, turn = drive_of(action)
        most_mps = mission.max_speed_mps
        drive = forward, left, clip(up, most_mps), turn
        if math.hypot(forward, left) > most_mps + ROUNDING_MPS:
            drive = slower(self._body, drive, most_mps)
        return action_of(self._body, drive)

    def marks(self, mission: Mission) -> list[Shape]:
        settings = self._settings
        zones = [Shape("area", "forbidden", ring(z)) for z in zones_round(settings, mission.avoid)]
        return zones + [goal_mark(settings, settings.places[name]) for name in mission.visit]

    def _stop(self, name: str, mission: Mission) -> Point:
        place = self._settings.places.get(name)
        if place is None or not self._goals.allows(place):
            raise InputError(f"{name} is outside the scenario's limits")
        self._check_clear(name, place, mission)
        # A place on the ground is flown over, unless the mission ends by landing there.
        return place if self._body.kind == MULTIROTOR and place[2:] > (0,) else place[:2]

    def _check_clear(self, what: str, position: Point, mission: Mission) -> None:
        settings = self._settings
        needed_m = settings.keep_clear + extent_m(self._body) + settings.margin
        for name in mission.avoid:
            place = settings.places.get(name)
            if place is not None and math.dist(place[:2], position[:2]) < needed_m:
                raise InputError(
                    f"{what} is within {needed_m:.1f} m of {name}, too near to avoid it"
                )
