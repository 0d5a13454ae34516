"""What a policy and guidance are shown of any road. All of it is relative to the car and its route.

The feature set `lanes` has the car's own motion, the metres that each move would leave to spare,
the car's lane and the two beside it, and what waiting would buy at the next junction.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import Records, segment_at
from twinpilot.domains.highway.lanes.network import Network
from twinpilot.domains.highway.road import KEEP, LEFT, LONGEST_GAP_M, MOVE_NAMES, RIGHT, clip
from twinpilot.domains.highway.rss.duties import (
    fallback,
    gap_m,
    passing,
    their_strip,
    top_speed_mps,
)
from twinpilot.domains.highway.rss.envelope import (
    RssEnvelope,
    place_after,
    spare_after_m,
    survey_for,
)
from twinpilot.domains.highway.rss.model import lane_urgency
from twinpilot.domains.highway.rss.rules import Rules, as_measured, target_after
from twinpilot.domains.highway.rss.survey import Survey, conflicts_ahead, vehicles_of
from twinpilot.domains.highway.sensors import ego_speed
from twinpilot.runtime.types import FloatArray, Setpoint, Situation

Features = NDArray[np.float32]

# Where each part begins, and what is in it.
SPEED, TARGET, OFFSET, SIDEWAYS, HEADROOM, WAY_OUT, SAFE = range(7)
MOVES = len(MOVE_NAMES)
SPARE = SAFE + MOVES
LANES = SPARE + MOVES  # left, own and right
IS_THERE, AFFORDED, URGENCY, GAP, CLOSE_GAP, CLOSING, STANDING = range(7)
REAR_GAP, REAR_CLOSING, MERGER_GAP, MERGER_CLOSING, PER_LANE = range(7, 12)
JUNCTION = LANES + 3 * PER_LANE
WAITS = ((0.5, 0.0), (0.5, 1.0), (0.5, 2.0), (0.5, 3.0), (0.0, 1.0), (0.0, 2.0), (0.0, 3.0))
SIZE = JUNCTION + 4 + len(WAITS)

# What one unit of a feature stands for.
SPEED_MPS, DIFFERENCE_MPS, SPARE_M, FAR_M, CLOSE_M = 15.0, 4.0, 15.0, 150.0, 30.0

AFFORDED_S, HEADWAY_S = 12.0, 1.2
GENTLE_MPS2 = 2.0
STANDING_MPS = 1.0


@inlined
def _nearness(distance_m: float, scale_m: float) -> float:
    return min(max(1.0 - distance_m / scale_m, 0.0), 1.2)


@inlined
def _gentle_top_mps(rules: Rules, seen: Survey) -> float:
    """Return the speed from which gentle braking meets every limit and bend ahead."""
    top_mps = rules.max_speed_mps
    for index in range(segment_at(seen.line, seen.place.station), len(seen.line)):
        point = seen.line[index]
        room_m = max(point.station - seen.place.station - seen.sightings[0].speed, 0.0)
        top_mps = min(top_mps, math.sqrt(point.top_mps**2 + 2 * GENTLE_MPS2 * room_m))
    return top_mps


@inlined
def nearest_in_lane(seen: Survey) -> tuple[int, int]:
    """Return the rows of the next vehicles ahead and behind in the lane, or 0 for nobody."""
    leader = follower = 0
    for row in range(1, len(seen.sightings)):
        other, (right_m, left_m) = seen.sightings[row], their_strip(seen, seen.sightings[row])
        if right_m < seen.car_width_m / 2 and left_m > -seen.car_width_m / 2:
            if other.ahead > 0 and (not leader or other.ahead < seen.sightings[leader].ahead):
                leader = row
            if other.ahead <= 0 and (not follower or other.ahead > seen.sightings[follower].ahead):
                follower = row
    return leader, follower


@inlined
def _afforded_mps(rules: Rules, seen: Survey) -> float:
    """Return the mean speed that the vehicles ahead leave room for, if they keep theirs."""
    afforded_mps = rules.max_speed_mps
    for other in seen.sightings[1:]:
        right_m, left_m = their_strip(seen, other)
        if other.ahead > 0 and right_m < seen.car_width_m / 2 and left_m > -seen.car_width_m / 2:
            room_m = gap_m(seen, other) - HEADWAY_S * abs(other.speed)
            afforded_mps = min(afforded_mps, other.speed + room_m / AFFORDED_S)
    return afforded_mps


@compiled
def _fill_lane(rules: Rules, network: Network, seen: Survey, own_mps: float, out: Features) -> None:
    (leader, follower), speed_mps = nearest_in_lane(seen), seen.sightings[0].speed
    out[IS_THERE] = 1.0
    out[AFFORDED] = clip((_afforded_mps(rules, seen) - own_mps) / DIFFERENCE_MPS, 2.0)
    out[URGENCY] = lane_urgency(network, seen.place.path, seen.place.station)
    if leader:
        other = seen.sightings[leader]
        out[GAP], out[CLOSE_GAP] = (
            _nearness(gap_m(seen, other), FAR_M),
            _nearness(gap_m(seen, other), CLOSE_M),
        )
        out[CLOSING] = out[GAP] * clip((speed_mps - other.speed) / DIFFERENCE_MPS, 4.0)
        out[STANDING] = other.speed < STANDING_MPS
    if follower:
        other = seen.sightings[follower]
        out[REAR_GAP] = _nearness(gap_m(seen, other), 2 * CLOSE_M)
        out[REAR_CLOSING] = out[REAR_GAP] * clip((other.speed - speed_mps) / DIFFERENCE_MPS, 4.0)
    for other in seen.sightings[1:]:
        nearness = other.merges * _nearness(abs(gap_m(seen, other)), 2 * CLOSE_M)
        if other.ahead > -2 * other.half_length and nearness > out[MERGER_GAP]:
            out[MERGER_GAP] = nearness
            out[MERGER_CLOSING] = nearness * clip((speed_mps - other.speed) / DIFFERENCE_MPS, 4.0)


@compiled
def _fill_junction(rules: Rules, network: Network, seen: Survey, out: Features) -> None:
    """Write how near it is, and for each way to wait how much traffic would then likely be met."""
    conflicts = conflicts_ahead(network.conflicts, seen.place, rules.sight_m)
    if len(conflicts):
        ahead_m = conflicts[0].station - seen.place.station
        out[0], out[1] = _nearness(ahead_m, 2 * CLOSE_M), _nearness(ahead_m, CLOSE_M / 2)
        out[2] = _nearness(conflicts[-1].station - seen.place.station, CLOSE_M)
    for window in seen.windows:
        out[3] = max(out[3], _nearness(window.ahead, CLOSE_M) * (window.from_s < rules.horizon_s))
    top_mps = min(rules.max_speed_mps, top_speed_mps(seen, 0.0, 2 * CLOSE_M))
    for index in range(len(WAITS) if len(seen.windows) else 0):
        share, wait_s = WAITS[index]
        drive = fallback(
            rules, seen, np.array(((share * top_mps, wait_s),)), round(6.0 / rules.period_s)
        )
        met = 0
        for window in seen.windows:
            reached_s, left_s, speed_mps = passing(rules, drive, window.ahead)
            met += (
                speed_mps > 0
                and reached_s < window.likely_until_s + 0.5
                and window.likely_from_s < left_s + 0.5
            )
        out[4 + index] = math.tanh(met / 4)


@compiled
def fill_lanes(
    rules: Rules, network: Network, cars: FloatArray, setpoint: Setpoint, out: Features
) -> None:
    vehicles = vehicles_of(network, cars)
    own = survey_for(
        rules, network, vehicles, place_after(network, vehicles, int(setpoint[0]), KEEP)[0]
    )
    car, own_mps = own.sightings[0], _afforded_mps(rules, own)
    out[:] = 0.0
    out[SPEED], out[TARGET] = (
        car.speed / SPEED_MPS,
        clip((setpoint[1] - car.speed) / DIFFERENCE_MPS, 2.0),
    )
    out[OFFSET], out[SIDEWAYS] = car.offset / 2, car.sideways / 2
    out[HEADROOM] = clip((_gentle_top_mps(rules, own) - car.speed) / DIFFERENCE_MPS, 2.0)
    for move in range(MOVES):
        seen, is_there, spare_m = own, True, -math.inf
        if move in (LEFT, RIGHT):
            place, is_there = place_after(network, vehicles, int(setpoint[0]), move)
            seen = survey_for(rules, network, vehicles, place) if is_there else own
        if is_there:
            target_mps = target_after(rules, setpoint[1], car.speed, move)
            spare_m = spare_after_m(rules, seen, setpoint[1], target_mps, (0.0, rules.period_s))
        out[SAFE + move], out[SPARE + move] = spare_m >= 0, clip(spare_m / SPARE_M, 2.0)
        if is_there and move <= RIGHT:
            _fill_lane(rules, network, seen, own_mps, out[LANES + move * PER_LANE :])
    out[WAY_OUT] = np.sign(network.paths[own.place.path].changes) * (
        out[LANES + PER_LANE + URGENCY] > 0
    )
    _fill_junction(rules, network, own, out[JUNCTION:])


class Lanes:
    """Fills in the `lanes` feature set for one situation."""

    shape = (SIZE,)

    def __init__(self, envelope: RssEnvelope) -> None:
        self._envelope = envelope

    def fill(self, situation: Situation, out: Features) -> None:
        envelope, readings = self._envelope, situation.readings
        rules = as_measured(envelope.rules, readings)
        fill_lanes(rules, envelope.network, envelope.cars(readings), situation.setpoint, out)


@compiled
def _gaps(
    rules: Rules, network: Network, vehicles: Records, number: int, move: int
) -> tuple[float, float, float]:
    """Return the gap ahead in a move's lane, how fast it closes, and the gap to the nearest."""
    place, is_there = place_after(network, vehicles, number, move)
    seen = survey_for(rules, network, vehicles, place)
    leader, follower = nearest_in_lane(seen)
    ahead_m = max(gap_m(seen, seen.sightings[leader]), 0.0) if leader else math.inf
    behind_m = max(gap_m(seen, seen.sightings[follower]), 0.0) if follower else math.inf
    closing_mps = seen.sightings[0].speed - seen.sightings[leader].speed
    return (ahead_m, closing_mps, min(ahead_m, behind_m)) if is_there else (0.0, 0.0, 0.0)


def measure_quantities(envelope: RssEnvelope, situation: Situation) -> tuple[float, ...]:
    """Give the numbers that `QUANTITY_NAMES` names."""
    network, lane = envelope.network, int(situation.setpoint[0])
    vehicles = vehicles_of(network, envelope.cars(situation.readings))
    left, own, right = (
        _gaps(envelope.rules, network, vehicles, lane, move) for move in (LEFT, KEEP, RIGHT)
    )
    beside = np.minimum([left[0], left[2], right[0], right[2]], LONGEST_GAP_M).tolist()
    closing_mps = own[1] if own[0] < LONGEST_GAP_M else 0.0
    return ego_speed(situation.readings), lane, min(own[0], LONGEST_GAP_M), closing_mps, *beside
