"""The lane tracker steers a real car into the lane of its setpoint."""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.road import clip, lane_centre

# Slower than highway-env's cars, which swerve at 3 g and have no steering lag.
LATERAL_LAG_S = 0.7
HEADING_LAG_S = 0.25
LOOK_AHEAD_S = 0.15  # it steers for where the car will be, since the wheels turn late
STRAIGHTENING_SHARE = 0.5  # of the grip, so that it can still stop moving sideways in time
MOST_HEADING = 0.4
MOST_STEERING = 0.5
MODELLED_SHARE = 0.75  # of the grip: the model has no steering lag, and loses as much time this way
SLOWEST_MPS = 3.0  # below this the gains would grow without bound


class Ego(NamedTuple):
    """Holds the car's place across the road and its motion, in the road's frame."""

    y_m: float
    heading: float
    speed_mps: float
    yaw_rate: float = 0.0


@inlined
def tracking_yaw_rate(off_m: float, heading: float, speed_mps: float, grip_mps2: float) -> float:
    """Return the yaw rate that closes an offset from the lane's centre, within the grip."""
    stoppable_mps = math.sqrt(2 * STRAIGHTENING_SHARE * grip_mps2 * abs(off_m))
    wanted = clip(clip(off_m / LATERAL_LAG_S, stoppable_mps) / speed_mps, MOST_HEADING)
    return clip((wanted - heading) / HEADING_LAG_S, grip_mps2 / speed_mps)


def steering_toward(lane: float, ego: Ego, wheelbase_m: float, grip_mps2: float) -> float:
    """Return the steering angle that takes the car into `lane` and keeps it there."""
    soon_m = ego.y_m + ego.speed_mps * math.sin(ego.heading) * LOOK_AHEAD_S
    soon_heading = ego.heading + ego.yaw_rate * LOOK_AHEAD_S
    speed_mps, off_m = max(ego.speed_mps, SLOWEST_MPS), lane_centre(float(lane)) - soon_m
    yaw_rate = tracking_yaw_rate(off_m, soon_heading, speed_mps, grip_mps2)
    return clip(math.atan(yaw_rate * wheelbase_m / speed_mps), MOST_STEERING)
