"""What good driving is worth, for the planner's search and for training."""

from __future__ import annotations

import math

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.drivers import Car
from twinpilot.domains.highway.road import Road

SPEED_WEIGHT = 0.8
RIGHT_LANE_WEIGHT = 0.2


@inlined
def driving_reward(road: Road, ego: Car) -> float:
    """From 0 to 1 for a tick, with speed and keeping right weighed as highway-env weighs them."""
    forward_mps = ego.speed * math.cos(ego.heading)
    speed = (forward_mps - road.min_speed_mps) / (road.max_speed_mps - road.min_speed_mps)
    right: float = ego.target_lane / max(road.lanes - 1, 1)
    return SPEED_WEIGHT * min(max(float(speed), 0.0), 1.0) + RIGHT_LANE_WEIGHT * right
