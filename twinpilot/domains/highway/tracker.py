"""Steers a real car into the lane of its setpoint, and models that for the gate."""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.drivers import Car, clip
from twinpilot.domains.highway.road import lane_centre

# Slower than highway-env's cars, which swerve at 3 g and have no steering lag.
LATERAL_LAG_S = 0.7
HEADING_LAG_S = 0.25
FORESIGHT_S = 0.15  # it steers for where the car will be, since the wheels turn late
STRAIGHTENING_SHARE = 0.5  # of the grip, so that it can still stop moving sideways in time
MOST_HEADING = 0.4
MOST_STEERING = 0.5
MODELLED_SHARE = 0.75  # of the grip: the model has no steering lag, and loses as much time this way
SLOWEST_MPS = 3.0  # below this the gains would grow without bound


class Ego(NamedTuple):
    """In the road's frame."""

    y_m: float
    heading: float
    speed_mps: float
    yaw_rate: float = 0.0


@inlined
def _yaw_rate(off_m: float, heading: float, speed_mps: float, grip_mps2: float) -> float:
    stoppable_mps = math.sqrt(2 * STRAIGHTENING_SHARE * grip_mps2 * abs(off_m))
    wanted = clip(clip(off_m / LATERAL_LAG_S, stoppable_mps) / speed_mps, MOST_HEADING)
    return clip((wanted - heading) / HEADING_LAG_S, grip_mps2 / speed_mps)


def steering_toward(lane: float, ego: Ego, wheelbase_m: float, grip_mps2: float) -> float:
    soon_m = ego.y_m + ego.speed_mps * math.sin(ego.heading) * FORESIGHT_S
    soon_heading = ego.heading + ego.yaw_rate * FORESIGHT_S
    speed_mps, off_m = max(ego.speed_mps, SLOWEST_MPS), lane_centre(float(lane)) - soon_m
    yaw_rate = _yaw_rate(off_m, soon_heading, speed_mps, grip_mps2)
    return clip(math.atan(yaw_rate * wheelbase_m / speed_mps), MOST_STEERING)


@inlined
def track_and_move(car: Car, grip_mps2: float, step_s: float) -> None:
    speed_mps = max(car.speed, SLOWEST_MPS)
    off_m = lane_centre(car.target_lane) - car.y - car.speed * car.heading * FORESIGHT_S
    turned = step_s * _yaw_rate(off_m, car.heading, speed_mps, MODELLED_SHARE * grip_mps2)
    direction = car.heading + turned / 2
    car.x += car.speed * step_s * math.cos(direction)
    car.y += car.speed * step_s * math.sin(direction)
    car.heading += turned
