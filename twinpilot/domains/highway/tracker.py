"""The lane tracker steers a real car into the lane of its setpoint, and along that."""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import Pose, Records, pose_at, seen_from
from twinpilot.domains.highway.lanes.network import NO_LANE, Network, line_of, locate
from twinpilot.domains.highway.road import clip

# Slower than highway-env's cars, which swerve at 3 g and have no steering lag.
LATERAL_LAG_S = 0.7
HEADING_LAG_S = 0.25
LOOK_AHEAD_S = 0.15  # it steers for where the car will be, since the wheels turn late
STRAIGHTENING_SHARE = 0.5  # of the grip, so that it can still stop moving sideways in time
MOST_HEADING = 0.4
MOST_STEERING = 0.5
MODELLED_SHARE = 0.75  # of the grip: the model has no steering lag, and loses as much time this way
SLOWEST_MPS = 3.0  # below this the gains would grow without bound
CHORD_M, ROUNDED_S = 2.0, 0.5  # a map's corners are rounded off over the longer of these, each way


class Ego(NamedTuple):
    """Holds the car's pose and motion, in the road's frame."""

    x_m: float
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


@inlined
def rounded_m(speed_mps: float) -> float:
    return max(CHORD_M, ROUNDED_S * speed_mps)


@inlined
def _direction(line: Records, station_m: float, reach_m: float) -> float:
    behind, ahead = pose_at(line, station_m - reach_m, 0.0), pose_at(line, station_m + reach_m, 0.0)
    return math.atan2(ahead.y - behind.y, ahead.x - behind.x)


@inlined
def _rounding_m(line: Records, station_m: float, reach_m: float) -> float:
    """Return the offset of the rounded line, which is the mean of the places within reach."""
    here, offset_m = pose_at(line, station_m, 0.0), 0.0
    for share in (-0.75, -0.25, 0.25, 0.75):
        place = pose_at(line, station_m + share * reach_m, 0.0)
        offset_m += seen_from(here, place.x, place.y)[1] / 4
    return offset_m


@inlined
def _wrapped(angle: float) -> float:
    return (angle + math.pi) % math.tau - math.pi


@compiled
def steering_toward(
    network: Network, lane: int, ego: Ego, wheelbase_m: float, grip_mps2: float
) -> float:
    """Return the steering angle that takes the car into a lane, or NaN if there is no such lane."""
    place = locate(
        network, Pose(ego.x_m, ego.y_m, math.cos(ego.heading), math.sin(ego.heading)), lane
    )
    if place.lane == NO_LANE:
        return math.nan
    line, lead_m = line_of(network, network.paths[place.path]), ego.speed_mps * LOOK_AHEAD_S
    soon_m, reach_m = place.station + lead_m, rounded_m(ego.speed_mps)
    bend = _wrapped(
        _direction(line, soon_m + reach_m, CHORD_M) - _direction(line, soon_m - reach_m, CHORD_M)
    )
    heading = _wrapped(ego.heading - _direction(line, place.station, reach_m))
    soon_heading = _wrapped(
        ego.heading + ego.yaw_rate * LOOK_AHEAD_S - _direction(line, soon_m, reach_m)
    )
    off_m = _rounding_m(line, place.station, reach_m) - place.offset - lead_m * math.sin(heading)
    speed_mps = max(ego.speed_mps, SLOWEST_MPS)
    yaw_rate = tracking_yaw_rate(off_m, soon_heading, speed_mps, grip_mps2)
    curvature = clip(yaw_rate / speed_mps + bend / (2 * reach_m), grip_mps2 / speed_mps**2)
    return clip(math.atan(curvature * wheelbase_m), MOST_STEERING)
