"""What good driving is worth, for the planner's search and for training."""

from __future__ import annotations

import math

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.drivers import Car
from twinpilot.domains.highway.road import Road
from twinpilot.runtime.training_world import OVERRIDE, RewardTerm

SPEED_WEIGHT = 0.8
RIGHT_LANE_WEIGHT = 0.2
REWARDED_RANGE_MPS = 10.0  # from highway-env's least reward for speed to its most

TERMS = (
    RewardTerm("speed", "each second at top speed", SPEED_WEIGHT),
    RewardTerm("right_lane", "each second in the rightmost lane", RIGHT_LANE_WEIGHT),
    RewardTerm("lane_change", "each change of lane", -0.03),
    RewardTerm("crash", "hitting or nearly hitting a car", -25.0),
    RewardTerm(OVERRIDE, "each action that the gate has to change", -8.0),
)
SPEED, RIGHT_LANE, LANE_CHANGE, CRASH = range(4)
TERM_COUNT = len(TERMS)


@inlined
def speed_share(road: Road, ego: Car) -> float:
    forward_mps = ego.speed * math.cos(ego.heading)
    share = (forward_mps - road.min_speed_mps) / (road.max_speed_mps - road.min_speed_mps)
    return min(max(float(share), 0.0), 1.0)


@inlined
def right_share(road: Road, ego: Car) -> float:
    share: float = ego.target_lane / max(road.lanes - 1, 1)
    return share


@inlined
def driving_reward(road: Road, ego: Car) -> float:
    """From 0 to 1 for a tick, with speed and keeping right weighed as highway-env weighs them.

    A wider range of speeds makes each m/s worth less, and so keeping right must be worth less too.
    """
    dilution = max((road.max_speed_mps - road.min_speed_mps) / REWARDED_RANGE_MPS, 1.0)
    right = right_share(road, ego) / dilution
    return SPEED_WEIGHT * speed_share(road, ego) + RIGHT_LANE_WEIGHT * right
