"""Keeps a drone from the floor, the ceiling and the ends of its height band."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compilable, compiled, inlined
from twinpilot.domains.navigation.model.body import VERTICAL_MARGIN_M, Body, Rules
from twinpilot.domains.navigation.model.geometry import depth_m
from twinpilot.domains.navigation.perception.memory import PAD, VIEWS
from twinpilot.domains.navigation.perception.views import heights_seen_from_m
from twinpilot.domains.navigation.safety.sweep import X, Y, Z, span
from twinpilot.domains.navigation.sensors import POSE, VERTICAL
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.site_frame import site_pose
from twinpilot.runtime.types import FloatArray, Readings, Situation

TOUCHDOWN_M = 0.2  # how far below the ground a landing may aim, which bounds its speed
UNEVEN_GROUND_M = 0.15
SAG_M = 0.05
PAD_RADIUS_M = 1.0  # how far from its place of take-off a drone still has the declared headroom
BELOW, ABOVE = range(2)
UNKNOWN = np.full(2, math.nan)


@compilable
def is_low(rules: Rules, z: float) -> bool:
    """Say whether a drone is below its band, where it takes off or lands on the spot."""
    return z < rules.lowest_m - SAG_M


@inlined
def room_m(body: Body, rules: Rules, range_m: float) -> float:
    """Return how far the body may go toward what a vertical ranger reports.

    It is NaN for an unknown range, and for no return from a ranger whose reach is not declared.
    """
    clear_m = float(np.minimum(range_m, rules.vertical_range_m))
    if clear_m == 0 or not clear_m < math.inf:
        return math.nan
    return max(clear_m - body.half_height_m - VERTICAL_MARGIN_M, 0.0)


@inlined
def _allowed_m(rules: Rules, room: float, unranged: float, drift_m: float, surveyed: bool) -> float:
    if surveyed:
        return math.inf if math.isnan(room) else room
    room = unranged if math.isnan(room) else room
    if math.isnan(room):
        return 0.0
    # A ranger covers only the column that the body is in now.
    return room if drift_m <= rules.margin_m else min(room, rules.play_m)


@compiled
def harm_from_height(
    body: Body,
    rules: Rules,
    path: FloatArray,
    vertical: FloatArray,
    unranged: FloatArray,
    surveyed: bool,
    landing: bool,
) -> float:
    """Return the harm of a path that leaves the room below or above.

    `unranged` is the room on each side that counts where no ranger gives one.
    """
    z = path[0, Z]
    drift_m = math.hypot(path[-1, X] - path[0, X], path[-1, Y] - path[0, Y])
    below_m = _allowed_m(
        rules, room_m(body, rules, vertical[BELOW]), unranged[BELOW], drift_m, surveyed
    )
    above_m = _allowed_m(
        rules, room_m(body, rules, vertical[ABOVE]), unranged[ABOVE], drift_m, surveyed
    )
    floor_m = min(max(z - below_m, rules.lowest_m), z)
    ceiling_m = max(min(z + above_m, rules.highest_m - VERTICAL_MARGIN_M), z)
    if landing:
        over_ground = z - below_m < VERTICAL_MARGIN_M + UNEVEN_GROUND_M
        floor_m = min(z, 0.0) - TOUCHDOWN_M if over_ground else z - below_m
    lowest_m, highest_m = span(path, Z)
    harm = max(floor_m - lowest_m, 0.0) + max(highest_m - ceiling_m, 0.0)
    return float(harm * body.radius_m)


class VerticalRoom:
    """Works out the room below and above a drone, by its rangers, scans and settings.

    With a declared headroom it needs no ranger to climb from its pad. Nor does it to keep to the
    level of its journey, or to get back there, as long as a scan has had that level in its slice.
    The slice goes wherever the drone does, so it is only the level that keeps it from creeping on.
    """

    def __init__(
        self, settings: NavigationSettings, body: Body, rules: Rules, surveyed: FloatArray
    ) -> None:
        self._settings, self._body, self._rules, self._surveyed = settings, body, rules, surveyed

    def is_surveyed(self, readings: Readings) -> bool:
        x, y = site_pose(readings)[:2].tolist()
        return depth_m(self._surveyed, x, y) > self._body.radius_m

    def room_m(self, readings: Readings, side: int, level_m: float) -> float:
        """Return the room on one side for a drone bound for `level_m`, or NaN if unknown."""
        ranged_m = room_m(self._body, self._rules, readings[VERTICAL][side])
        if not math.isnan(ranged_m):
            return ranged_m
        if self.is_surveyed(readings):
            return math.inf
        return float(self._unranged_m(readings, [level_m])[side])

    def unranged_m(self, situation: Situation) -> FloatArray:
        """Return the room below and above that is known with no ranger."""
        levels_m = [z for z in situation.goal[2:3] if z > 0]
        return self._unranged_m(situation.readings, [self._settings.cruise_height, *levels_m])

    def _unranged_m(self, readings: Readings, levels_m: list[float]) -> FloatArray:
        if (headroom_m := self._settings.headroom) is None:
            return UNKNOWN
        (x, y, z, _), play_m = readings[POSE].tolist(), self._rules.play_m
        lowest_m, highest_m = heights_seen_from_m(self._body, self._rules, readings[VIEWS])
        seen_m = [each for each in levels_m if lowest_m - play_m <= each <= highest_m + play_m]
        floors_m = [max(each, lowest_m) - play_m for each in seen_m]
        ceilings_m = [min(each, highest_m) + play_m for each in seen_m]
        if PAD in readings and math.dist(readings[PAD], (x, y)) <= PAD_RADIUS_M:
            ceilings_m.append(headroom_m - 2 * self._body.half_height_m - VERTICAL_MARGIN_M)
        rooms_m = z - min(floors_m, default=math.nan), max(ceilings_m, default=math.nan) - z
        return np.maximum(rooms_m, 0.0)
