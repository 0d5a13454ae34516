"""Turns a drone that sees only ahead, until it has seen the space that it needs to set off.

A camera cannot see the body's own shoulders. Under way, earlier views have covered them. But after
a take-off or a change of height there are none, and the gate would hold the drone for ever.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body, Rules, clip
from twinpilot.domains.navigation.model.geometry import depth_m, rotated
from twinpilot.domains.navigation.perception.memory import (
    NEAR_APART_M,
    NEAR_APART_TURN,
    VIEWS,
    blank_views,
)
from twinpilot.domains.navigation.perception.views import (
    CLEAR,
    RECENT,
    YAW,
    X,
    Y,
    is_trusted,
    seen_free,
)
from twinpilot.domains.navigation.sensors import VELOCITY
from twinpilot.runtime.site_frame import rows_in_odometry
from twinpilot.runtime.types import Action, FloatArray, Readings

AT_REST_MPS, TURN_GAIN_PER_S = 0.3, 3.0
WAYS_M, SPARE_M = (0.05, 0.2, 0.4, 0.7), 0.03  # along the course, and beside the body


@inlined
def _turn_to(bearing: float, yaw: float) -> float:
    return (bearing - yaw + math.pi) % math.tau - math.pi


@inlined
def _has_faced(rules: Rules, views: FloatArray, bearing: float) -> bool:
    """Say whether a milestone looked that way from here, as one has if the body faces it."""
    now, faced = views[0], False
    for view in views[1 + RECENT :]:
        is_here = math.hypot(view[X] - now[X], view[Y] - now[Y]) < NEAR_APART_M
        is_that_way = abs(_turn_to(bearing, view[YAW])) < 1.2 * NEAR_APART_TURN
        faced |= is_here and is_that_way and is_trusted(rules, now, view)
    return faced


@compiled
def _turn_to_the_unseen(
    body: Body, rules: Rules, views: FloatArray, surveyed: FloatArray, course: float
) -> float:
    """Return the least turn to a place beside a course that is still to be looked at, or inf."""
    lasting, now, least = views.copy(), views[0], math.inf
    lasting[: 1 + RECENT, CLEAR:] = 0.0  # what only these have seen is forgotten on turning away
    cos, sin = math.cos(now[YAW] + course), math.sin(now[YAW] + course)
    for way_m in WAYS_M:
        for side in (1, -1):
            dx, dy = rotated(way_m, side * (body.radius_m + SPARE_M), cos, sin)
            x, y, bearing = now[X] + dx, now[Y] + dy, math.atan2(dy, dx)
            is_known = depth_m(surveyed, x, y) > 0 or seen_free(body, rules, lasting, x, y)
            turn = _turn_to(bearing, now[YAW])
            if abs(turn) < abs(least) and not (is_known or _has_faced(rules, views, bearing)):
                least = turn
    return least


class Looking:
    """Puts a turn on the spot before any setting off into what has not been looked at."""

    def __init__(self, body: Body, rules: Rules, surveyed: FloatArray) -> None:
        self._body, self._rules, self._surveyed = body, rules, surveyed
        _turn_to_the_unseen(body, rules, blank_views(), np.empty((0, 2)), 0.0)  # compiled now

    def turn_before(self, readings: Readings, action: Action) -> Action | None:
        if math.hypot(*readings[VELOCITY][:2]) > AT_REST_MPS:
            return None
        surveyed, course = rows_in_odometry(readings, self._surveyed), math.atan2(*action[1::-1])
        turn = _turn_to_the_unseen(self._body, self._rules, readings[VIEWS], surveyed, course)
        if math.isinf(turn):
            return None
        return 0.0, 0.0, 0.0, clip(TURN_GAIN_PER_S * turn, self._body.max_turn)
