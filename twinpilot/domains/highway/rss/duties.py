"""What the car owes to others, after Responsibility-Sensitive Safety (Shalev-Shwartz et al., 2017).

A *fallback* is how the car would go on after a command: it brakes, at once or after clearing a
junction. Each duty is measured on that, as the metres to spare, and is broken below 0.

1. Stay behind whoever is ahead, though they brake their hardest.
2. Stop within sight and before the lane ends, and keep to speed limits and bends.
3. Enter a lane only with room for whoever is behind in it, and set off beside nobody who passes.
4. Be on another's lane at no time when they may be there, unless they have to give way and can.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import Record, Records, segment_at
from twinpilot.domains.highway.road import FASTER, SPEED_LAG_S
from twinpilot.domains.highway.rss.rules import (
    Rules,
    acceleration_toward,
    following_gap_m,
    target_after,
)
from twinpilot.domains.highway.rss.survey import Survey
from twinpilot.runtime.types import FloatArray

TIME, TRAVEL, SPEED = range(3)  # the rows of a fallback, which has a column for each step
LONGEST_STEP_S = 0.1
MOST_STEPS = 1000
SETTLED_MPS = 0.1


@inlined
def _follow(rules: Rules, drive: FloatArray, step: int, target_mps: float, span_s: float) -> int:
    """Add the steps in which the car follows one target, and return the last."""
    steps = min(math.ceil(span_s / LONGEST_STEP_S - 1e-9), MOST_STEPS - 1 - step)
    step_s = min(span_s / max(steps, 1), LONGEST_STEP_S)
    for now in range(step, step + steps):
        speed_mps = drive[SPEED, now]
        after_mps = speed_mps + step_s * acceleration_toward(rules, speed_mps, target_mps)
        drive[TIME, now + 1], drive[SPEED, now + 1] = drive[TIME, now] + step_s, after_mps
        drive[TRAVEL, now + 1] = drive[TRAVEL, now] + step_s * max(speed_mps, after_mps)
    return step + steps


@inlined
def top_speed_mps(seen: Survey, from_m: float, to_m: float) -> float:
    """Return the lowest of the lane's top speeds between two distances ahead."""
    first = segment_at(seen.line, seen.place.station + from_m)
    lowest_mps = math.inf
    for index in range(first, segment_at(seen.line, seen.place.station + to_m) + 1):
        lowest_mps = min(lowest_mps, seen.line[index].top_mps)
    return lowest_mps


OVER_LIMIT_MPS = 0.5  # the car's speeds are a step apart, and a limit seldom is one of them
LOOK_AHEAD_S = 2.0


@compiled
def fallback(rules: Rules, seen: Survey, commands: FloatArray, ticks_on: int) -> FloatArray:
    """Follow rows of a target speed and its seconds, then speed up for `ticks_on`, then brake."""
    drive, step = np.empty((3, MOST_STEPS)), 0
    drive[TIME, 0], drive[TRAVEL, 0], drive[SPEED, 0] = 0.0, 0.0, max(seen.sightings[0].speed, 0.0)
    for target_mps, span_s in commands:
        step = _follow(rules, drive, step, target_mps, span_s)
    target_mps = commands[-1, 0]
    for _ in range(ticks_on):
        here_m, faster_mps = (
            drive[TRAVEL, step],
            target_after(rules, 0.0, drive[SPEED, step], FASTER),
        )
        if (
            faster_mps
            <= top_speed_mps(seen, here_m, here_m + faster_mps * LOOK_AHEAD_S) + OVER_LIMIT_MPS
        ):
            target_mps = faster_mps
        step = _follow(rules, drive, step, target_mps, rules.period_s)
    # A car that cannot stop has to last for the horizon.
    least_s = rules.horizon_s if rules.min_speed_mps else 0.0
    while step < MOST_STEPS - 1 and (
        drive[SPEED, step] > rules.min_speed_mps + SETTLED_MPS or drive[TIME, step] < least_s
    ):
        target_mps = target_after(rules, target_mps, drive[SPEED, step], rules.slowest_move)
        step = _follow(rules, drive, step, target_mps, rules.period_s)
    drive[TRAVEL, step] += max(drive[SPEED, step] - rules.min_speed_mps, 0.0) * SPEED_LAG_S
    return drive[:, : step + 1]


# Who is in the car's way, across the lane.

CARRIED_S = 0.6  # for which the car goes on sideways after it is told otherwise
CUT_IN_S = 1.5  # for which another is taken to go on sideways
ON_ITS_LINE_M = 0.3
TIMED_MPS = 3.0  # a vehicle this fast on a crossing lane is left to its windows


@inlined
def _own_strip(seen: Survey, other: Record) -> tuple[float, float]:
    """Return the right and left edges of all that the car may cover on its way into the lane."""
    car = seen.sightings[0]
    is_near = abs(other.ahead) - other.half_length < 2 * car.half_length
    half_m = car.half_width if is_near else seen.car_width_m / 2  # only so long is it askew
    carried_m = car.offset + (car.sideways * CARRIED_S if car.sideways * car.offset > 0 else 0.0)
    right_m = min(carried_m - half_m, -seen.car_width_m / 2)
    return right_m, max(carried_m + half_m, seen.car_width_m / 2)


@inlined
def their_strip(seen: Survey, other: Record) -> tuple[float, float]:
    """Return the same of another vehicle, which drifts no farther than the next lane's centre."""
    drift_m = 0.0 if other.is_off_route and not other.merges else other.sideways * CUT_IN_S
    if abs(other.sideways) < abs(other.speed):
        onward_m = math.copysign(1.0, drift_m) * other.offset
        centre_m = math.ceil((onward_m + ON_ITS_LINE_M) / seen.lane_width_m) * seen.lane_width_m
        drift_m = math.copysign(min(abs(drift_m), centre_m - onward_m), drift_m)
    right_m = other.offset + min(drift_m, 0.0) - other.half_width
    return right_m, other.offset + max(drift_m, 0.0) + other.half_width


@inlined
def is_in_the_way(rules: Rules, seen: Survey, other: Record) -> bool:
    if other.merges and rules.min_speed_mps and other.ahead > 0:
        return True  # a car that cannot stop could not answer a late cut-in
    if (
        other.is_off_route
        and other.is_crossing
        and math.hypot(other.speed, other.sideways) > TIMED_MPS
    ):
        return False
    (right_m, left_m), (its_right_m, its_left_m) = _own_strip(seen, other), their_strip(seen, other)
    return max(its_right_m - left_m, right_m - its_left_m) < rules.margin_m / 4


@inlined
def gap_m(seen: Survey, other: Record) -> float:
    """Return the room between the bumpers, which is negative for a vehicle alongside."""
    return float(abs(other.ahead) - other.half_length - seen.sightings[0].half_length)


@inlined
def side_gap_m(seen: Survey, other: Record) -> float:
    """Return the room between the sides, which is negative for a vehicle ahead or behind."""
    apart_m = abs(other.offset - seen.sightings[0].offset)
    return float(apart_m - other.half_width - seen.car_width_m / 2)


# The duties.

ONCOMING_S = 6.0  # for which a wrong-way driver is taken not to brake
PULL_OUT_M = 12.0  # before a lane's end, so that the car can still leave it from rest
STANDING_M = 0.1
ENTERING_MPS, ENTERING_SHARE = 1.5, 0.3  # sideways at least, or this share of the speed if less
SLOWEST_ENTRY_S = 3.0
ENTERED_M = 1.0  # this far into a follower's way, it is for them to keep behind
SWINGING_MPS = 3.0  # below this the car's nose swings past its line as it steers toward that
PASSING_MPS, SETTING_OFF_S = 0.5, 1.5
SPEEDING_S = 1.0  # turns an excess of speed into metres


@inlined
def _allowing_to_stand(room_m: float, drive: FloatArray) -> float:
    """Give a car that does not speed up the room to stand in, however little it has."""
    return max(room_m, STANDING_M) if drive[SPEED].max() <= drive[SPEED, 0] else room_m


@inlined
def spare_behind_m(rules: Rules, seen: Survey, leader: Record, drive: FloatArray) -> float:
    """Return the least that is to spare behind a leader who brakes their hardest."""
    room_m, speed_mps = gap_m(seen, leader) - rules.margin_m, leader.speed
    if speed_mps < 0:
        return float(room_m + speed_mps * ONCOMING_S - drive[TRAVEL, -1])
    room_m = _allowing_to_stand(room_m, drive) if drive[SPEED, 0] < SETTLED_MPS else room_m
    # A car that cannot stop has to count on the traffic to keep moving.
    floor_mps = min(speed_mps, rules.min_speed_mps, rules.traffic_low_mps)
    braking_s, least_m = (speed_mps - floor_mps) / rules.their_braking_mps2, math.inf
    for step in range(1, drive.shape[1]):
        time_s = drive[TIME, step]
        slowing_s = min(time_s, braking_s)
        slowed_m = rules.their_braking_mps2 * slowing_s * (time_s - slowing_s / 2)
        least_m = min(least_m, room_m + speed_mps * time_s - slowed_m - drive[TRAVEL, step])
    return least_m


@inlined
def spare_before_m(rules: Rules, seen: Survey, follower: Record, speed_mps: float) -> float:
    """Return what is to spare before a follower, if it is the car that moves into their way."""
    car = seen.sightings[0]
    toward = math.copysign(1.0, follower.offset - car.offset)
    beside_m = side_gap_m(seen, follower)
    if beside_m <= -ENTERED_M or -toward * car.offset < 2 * ON_ITS_LINE_M:
        return math.inf
    if beside_m <= 0:  # they have seen it coming, but may be about to squeeze past
        slowing_m = max(follower.speed - speed_mps, 0.0) ** 2 / (2 * rules.their_yielding_mps2)
        return float(gap_m(seen, follower) - rules.margin_m - slowing_m)
    entering_s = min(
        beside_m / max(min(ENTERING_MPS, ENTERING_SHARE * speed_mps), 1e-9), SLOWEST_ENTRY_S
    )
    gained_m = max(follower.speed - speed_mps, 0.0) * entering_s
    return float(
        gap_m(seen, follower) - gained_m - following_gap_m(rules, follower.speed, speed_mps)
    )


@inlined
def spare_to_set_off_m(seen: Survey, follower: Record, drive: FloatArray) -> float:
    """Return what is to spare before one who squeezes past, if the car speeds up from a crawl."""
    speed_mps = drive[SPEED, 0]
    sets_off = speed_mps < SWINGING_MPS and drive[SPEED].max() > speed_mps
    if sets_off and side_gap_m(seen, follower) > 0 and follower.speed > speed_mps + PASSING_MPS:
        return float(gap_m(seen, follower) - follower.speed * SETTING_OFF_S)
    return math.inf


@compiled
def spare_in_lane_m(rules: Rules, seen: Survey, drive: FloatArray, held_mps: float) -> float:
    """Return the least that is to spare under the first three duties.

    `held_mps` is the car's lowest speed while the command stands.
    """
    least_m = spare_on_road_m(rules, seen, drive)
    for other in seen.sightings[1:]:
        if is_in_the_way(rules, seen, other):
            if other.ahead > 0:
                least_m = min(least_m, spare_behind_m(rules, seen, other, drive))
            elif drive[TRAVEL, -1] > STANDING_M:  # a car that stands enters no lane
                least_m = min(least_m, spare_before_m(rules, seen, other, held_mps))
                least_m = min(least_m, spare_to_set_off_m(seen, other, drive))
    return least_m


@inlined
def spare_on_road_m(rules: Rules, seen: Survey, drive: FloatArray) -> float:
    room_m = min(seen.end_m - PULL_OUT_M, rules.sight_m - rules.margin_m)
    room_m = _allowing_to_stand(room_m - seen.sightings[0].half_length, drive)
    least_m: float = room_m - drive[TRAVEL, -1]
    segment = segment_at(seen.line, seen.place.station)
    for step in range(1, drive.shape[1]):
        station_m = seen.place.station + drive[TRAVEL, step]
        while segment < len(seen.line) - 2 and seen.line[segment + 1].station <= station_m:
            segment += 1
        excess_mps = drive[SPEED, step] - seen.line[segment].top_mps - OVER_LIMIT_MPS
        if excess_mps > 0:
            least_m = min(least_m, -excess_mps * SPEEDING_S)
    return least_m


@inlined
def passing(rules: Rules, drive: FloatArray, ahead_m: float) -> tuple[float, float, float]:
    """Return when the car reaches a metre of its path, when it leaves that, and how fast."""
    reached = int(np.searchsorted(drive[TRAVEL], ahead_m - 0.5))
    left = int(np.searchsorted(drive[TRAVEL], ahead_m + 0.5))
    if reached == drive.shape[1]:
        return math.inf, math.inf, 0.0
    reached_s = drive[TIME, max(reached - 1, 0)]
    if left == drive.shape[1]:
        return reached_s, max(drive[TIME, -1], rules.horizon_s), 0.0
    return reached_s, drive[TIME, left], drive[SPEED, left]


@compiled
def taken_from_others_m(rules: Rules, windows: Records, drive: FloatArray) -> float:
    """Count the metres of path on which the car would break the fourth duty."""
    taken_m = 0.0
    for window in windows:
        reached_s, left_s, speed_mps = passing(rules, drive, window.ahead)
        if window.joins_at_mps:
            left_s += following_gap_m(rules, window.joins_at_mps, speed_mps) / window.joins_at_mps
        taken_m += reached_s < window.until_s and window.from_s < left_s
    return taken_m
