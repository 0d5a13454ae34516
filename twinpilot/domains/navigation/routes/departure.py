"""Where a route begins, and what it costs to set off the other way."""

from __future__ import annotations

import math

from twinpilot.domains.navigation.model.body import ACKERMANN, Body
from twinpilot.domains.navigation.model.geometry import placed
from twinpilot.domains.navigation.routes.costmap import Toll
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.runtime.types import Point, Readings


def middle_of(body: Body, readings: Readings) -> Point:
    return placed(readings[POSE].tolist(), body.centre_m, 0.0)


def turning_back(body: Body, readings: Readings) -> Toll:
    """Without a price on it, two equal ways would each be tried in turn for ever."""
    (x, y), yaw = middle_of(body, readings), readings[POSE][3]
    forward, left = readings[VELOCITY][:2].tolist()
    speed_mps, steers = math.hypot(forward, left), body.kind == ACKERMANN
    heading = yaw if steers or speed_mps < 0.3 else yaw + math.atan2(left, forward)
    radius_m = 1.5
    behind = x - radius_m * math.cos(heading), y - radius_m * math.sin(heading)
    return Toll(*behind, radius_m, 0.3 + 0.3 * speed_mps + steers)
