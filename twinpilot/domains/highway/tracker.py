"""Steers a real car into the lane of its setpoint, and keeps it there."""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.domains.highway.road import LANE_WIDTH_M

# Slower than highway-env's cars, which swerve at 3 g and have no steering lag.
LATERAL_LAG_S = 0.7
HEADING_LAG_S = 0.25
FORESIGHT_S = 0.15  # it steers for where the car will be, since the wheels turn late
STRAIGHTENING_SHARE = 0.5  # of the grip, so that it can still stop moving sideways in time
MOST_HEADING = 0.4
MOST_STEERING = 0.5
SLOWEST_MPS = 3.0  # below this the gains would grow without bound


class Ego(NamedTuple):
    """In the road's frame."""

    y_m: float
    heading: float
    speed_mps: float
    yaw_rate: float = 0.0


def steering_toward(lane: float, ego: Ego, wheelbase_m: float, grip_mps2: float) -> float:
    soon_m = ego.y_m + ego.speed_mps * math.sin(ego.heading) * FORESIGHT_S
    soon_heading = ego.heading + ego.yaw_rate * FORESIGHT_S
    speed_mps, off_m = max(ego.speed_mps, SLOWEST_MPS), -lane * LANE_WIDTH_M - soon_m
    stoppable_mps = math.sqrt(2 * STRAIGHTENING_SHARE * grip_mps2 * abs(off_m))
    sideways_mps = _clipped(off_m / LATERAL_LAG_S, stoppable_mps)
    heading = _clipped(sideways_mps / speed_mps, MOST_HEADING)
    yaw_rate = _clipped((heading - soon_heading) / HEADING_LAG_S, grip_mps2 / speed_mps)
    return _clipped(math.atan(yaw_rate * wheelbase_m / speed_mps), MOST_STEERING)


def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
