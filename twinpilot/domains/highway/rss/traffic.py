"""How traffic moves on a graph of lanes: following (IDM), changing lane (MOBIL) and giving way.

A world is an array of `DRIVER` records, the car's first. Each driver has figures of their own, so
that no one simulator's are counted on. Planner and predictor use this, and the duties never do.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import (
    Pose,
    Record,
    Records,
    in_frame,
    overlap,
    pose_at,
    record_type,
)
from twinpilot.domains.highway.lanes.network import NO_LANE, Network, line_of
from twinpilot.domains.highway.road import LEFT, RIGHT, clip
from twinpilot.domains.highway.rss.rules import Rules, acceleration_toward, target_after
from twinpilot.runtime.types import FloatArray

DRIVER = record_type(
    x="f8",
    y="f8",
    cos="f8",
    sin="f8",
    speed="f8",
    acceleration="f8",
    length="f8",
    width="f8",
    lane="i8",  # that it heads for; with none, it keeps its course and speed
    leaving="i8",  # the lane that it still reaches into, or none
    leaving_m="f8",  # its station on that
    fork="i8",  # the one that it has only just passed, or none
    station="f8",
    offset="f8",
    sideways="f8",
    wish_mps="f8",  # for the car, its target speed
    headway_s="f8",
    thought_s="f8",  # until the driver next looks round
    turn="f8",  # from 0 to 1, which picks the way at each fork
    heeds="?",  # whether it gives way
    yields="?",
    is_gone="?",
    is_wrecked="?",
)
NOBODY = -1

JAM_GAP_M = 2.5
FORKED_M = 9.0  # past a fork, from where a vehicle on one branch is clear of the others
LOOKS_AHEAD_M = 120.0
MOST_LANES_AHEAD = 4


@inlined
def way_on(lanes: Records, driver: Record, lane: int, is_car: bool) -> int:
    """Return the lane that a driver takes after `lane`."""
    here = lanes[lane]
    if is_car or here.exits == 0:
        return int(here.onward)
    return int(here.next[int((driver.turn * (lane + 1) * 7.3) % 1.0 * here.exits)])


@inlined
def _station_on(lanes: Records, driver: Record, lane: int) -> float:
    """Return a driver's station on a lane that is its own or lies beside that."""
    return float(driver.station * lanes[lane].length / lanes[driver.lane].length)


@inlined
def _station_in(driver: Record, lane: int, fork: int) -> float:
    """Return the station at which a driver is in the way on a lane, or infinity."""
    if driver.lane == lane or driver.fork == fork != NO_LANE:
        return float(driver.station)
    return driver.leaving_m if driver.leaving == lane else math.inf


@inlined
def neighbours(
    lanes: Records, world: Records, index: int, lane: int
) -> tuple[int, float, int, float]:
    """Return who is next ahead in a lane and the gap to them, and then the same for behind."""
    driver = world[index]
    leader, ahead_m, follower, behind_m = NOBODY, math.inf, NOBODY, math.inf
    start_m = -_station_on(lanes, driver, lane)
    for stage in range(MOST_LANES_AHEAD):
        fork = lanes[lane].fork
        for other in range(len(world)):
            theirs = world[other]
            station_m = _station_in(theirs, lane, fork)
            if station_m < math.inf and other != index:
                apart_m = start_m + station_m
                gap_m = abs(apart_m) - (driver.length + theirs.length) / 2
                if apart_m >= 0 and gap_m < ahead_m:
                    leader, ahead_m = other, gap_m
                elif apart_m < 0 and stage == 0 and gap_m < behind_m:
                    follower, behind_m = other, gap_m
        start_m += lanes[lane].length
        lane = way_on(lanes, driver, lane, index == 0)
        if leader != NOBODY or lane == NO_LANE or start_m > LOOKS_AHEAD_M:
            break
    return leader, ahead_m, follower, behind_m


@inlined
def _braking_for(rules: Rules, driver: Record, leader_mps: float, gap_m: float) -> float:
    push_mps2 = rules.their_acceleration_mps2
    closing_s = (driver.speed - leader_mps) / (2 * math.sqrt(push_mps2 * rules.their_yielding_mps2))
    wanted_m = JAM_GAP_M + max(driver.speed * (driver.headway_s + closing_s), 0.0)
    return float(push_mps2 * (wanted_m / max(gap_m, 0.01)) ** 2)


@inlined
def _braking_in(rules: Rules, lanes: Records, world: Records, index: int, lane: int) -> float:
    """Return how hard a driver would brake in a lane, for its leader or for a lane that ends."""
    driver, here = world[index], lanes[lane]
    leader, gap_m, _, _ = neighbours(lanes, world, index, lane)
    braking_mps2 = _braking_for(rules, driver, world[max(leader, 0)].speed, gap_m)
    if here.exits == 0 and _ends_early(lanes, here):
        end_m = here.length - _station_on(lanes, driver, lane) - driver.length
        braking_mps2 = max(braking_mps2, _braking_for(rules, driver, 0.0, end_m))
    return braking_mps2


@inlined
def _ends_early(lanes: Records, lane: Record) -> bool:
    return bool(lane.left != NO_LANE and lanes[lane.left].exits > 0)


@inlined
def _acceleration(rules: Rules, lanes: Records, world: Records, index: int) -> float:
    driver = world[index]
    wish_mps = min(driver.wish_mps, lanes[driver.lane].limit_mps)
    ratio = driver.speed / max(wish_mps, 0.01) if wish_mps > 0 and not driver.yields else 2.0
    braking_mps2 = _braking_in(rules, lanes, world, index, driver.lane)
    if driver.leaving != NO_LANE:
        braking_mps2 = max(braking_mps2, _braking_in(rules, lanes, world, index, driver.leaving))
    free_mps2 = max(rules.their_acceleration_mps2 * (1.0 - ratio**4), -_firmly_mps2(rules))
    return float(max(free_mps2 - braking_mps2, -rules.their_braking_mps2))


@inlined
def _firmly_mps2(rules: Rules) -> float:
    return min(1.5 * rules.their_yielding_mps2, rules.their_braking_mps2)


LANE_CHANGE_GAIN_MPS2 = 0.3
IMPOSED_SHARE = 0.7  # of the braking with which drivers give way, that one may force on another
REACHES_M = 1.0  # farther than this from its lane's centre, a vehicle is in the one it leaves too


@inlined
def change_lane(lanes: Records, driver: Record, lane: int) -> None:
    """Make a driver head for the lane to its left or right."""
    here = lanes[driver.lane]
    apart_m = (here.width + lanes[lane].width) / 2
    driver.offset -= apart_m if lane == here.left else -apart_m
    driver.station = _station_on(lanes, driver, lane)
    driver.lane = lane


@compiled
def _choose_lane(rules: Rules, lanes: Records, world: Records, index: int) -> None:
    driver, here = world[index], lanes[world[index].lane]
    to_beat_mps2 = _braking_in(rules, lanes, world, index, driver.lane) - LANE_CHANGE_GAIN_MPS2
    for lane in (here.left, here.right):
        if lane != NO_LANE and _braking_in(rules, lanes, world, index, lane) < to_beat_mps2:
            _, _, follower, gap_m = neighbours(lanes, world, index, lane)
            imposed_mps2 = _braking_for(rules, world[max(follower, 0)], driver.speed, gap_m)
            if imposed_mps2 < IMPOSED_SHARE * rules.their_yielding_mps2:
                change_lane(lanes, driver, lane)
                return


FORESEEN_S, FORESEEN_STEPS = 3.0, 10


@inlined
def _pose_after(network: Network, world: Records, index: int, seconds: float) -> tuple[Pose, int]:
    driver = world[index]
    lane, station_m = driver.lane, driver.station + driver.speed * seconds
    while (
        station_m > network.lanes[lane].length
        and way_on(network.lanes, driver, lane, index == 0) != NO_LANE
    ):
        station_m -= network.lanes[lane].length
        lane = way_on(network.lanes, driver, lane, index == 0)
    return pose_at(line_of(network, network.lanes[lane]), station_m, 0.0), lane


@compiled
def _must_give_way(network: Network, world: Records, index: int) -> bool:
    """Say whether, at their present speeds, a driver would meet someone who may go first."""
    driver = world[index]
    for seconds in np.linspace(FORESEEN_S / FORESEEN_STEPS, FORESEEN_S, FORESEEN_STEPS):
        pose, lane = _pose_after(network, world, index, seconds)
        for other in range(len(world) if network.lanes[lane].gives_way else 0):
            theirs = world[other]
            reach_m = theirs.speed * seconds + driver.length + theirs.length
            is_near = (theirs.x - pose.x) ** 2 + (theirs.y - pose.y) ** 2 < reach_m**2
            if is_near and other != index and theirs.lane != NO_LANE:
                their_pose, their_lane = _pose_after(network, world, other, seconds)
                sizes = (1.5 * driver.length, driver.width), (1.5 * theirs.length, theirs.width)
                if network.gives_way[lane, their_lane] and overlap(
                    pose, sizes[0], their_pose, sizes[1]
                ):
                    return True
    return False


THOUGHT_S = 0.5
CHANGING_MPS = 1.0  # below this nobody begins to change lane


@inlined
def _decide(rules: Rules, network: Network, world: Records, index: int, step_s: float) -> None:
    driver = world[index]
    driver.thought_s -= step_s
    if driver.thought_s < 0:
        driver.thought_s = THOUGHT_S
        driver.yields = driver.heeds and _must_give_way(network, world, index)
        if driver.leaving == NO_LANE and driver.speed > CHANGING_MPS:
            _choose_lane(rules, network.lanes, world, index)
    driver.acceleration = _acceleration(rules, network.lanes, world, index)


# Steering: a lag, the most sideways speed, and the most as a share of the speed.
BRISK_STEERING = (0.6, 10.0, 0.7)  # as highway-env's cars
GENTLE_STEERING = (0.8, 2.2, 0.4)


@inlined
def _steer(rules: Rules, driver: Record, step_s: float) -> None:
    lag_s, most_mps, share = GENTLE_STEERING if rules.grip_mps2 else BRISK_STEERING
    change_mps = clip(-driver.offset / lag_s, min(most_mps, share * driver.speed)) - driver.sideways
    driver.sideways += clip(change_mps, rules.grip_mps2 * step_s) if rules.grip_mps2 else change_mps
    driver.offset += driver.sideways * step_s


@inlined
def settle(network: Network, driver: Record) -> None:
    """Work out a driver's pose, and the lane that it leaves, from its place in its own."""
    lane = network.lanes[driver.lane]
    pose = pose_at(line_of(network, lane), driver.station, driver.offset)
    sin = clip(driver.sideways / max(driver.speed, 1.0), 0.5)
    cos = math.sqrt(1.0 - sin * sin)
    driver.x, driver.y = pose.x, pose.y
    driver.cos, driver.sin = pose.cos * cos - pose.sin * sin, pose.sin * cos + pose.cos * sin
    beside = lane.left if driver.offset > 0 else lane.right
    driver.leaving = beside if abs(driver.offset) > REACHES_M else NO_LANE
    driver.leaving_m = _station_on(network.lanes, driver, max(beside, 0))
    driver.fork = lane.fork if driver.station < FORKED_M else NO_LANE


@inlined
def _move(rules: Rules, network: Network, driver: Record, is_car: bool, step_s: float) -> None:
    if driver.lane == NO_LANE:
        driver.x += driver.speed * driver.cos * step_s
        driver.y += driver.speed * driver.sin * step_s
        return
    before_mps, driver.speed = driver.speed, max(driver.speed + driver.acceleration * step_s, 0.0)
    driver.station += (before_mps + driver.speed) / 2 * step_s
    _steer(rules, driver, step_s)
    while driver.station > network.lanes[driver.lane].length:
        onward = way_on(network.lanes, driver, driver.lane, is_car)
        driver.is_gone = onward == NO_LANE
        if driver.is_gone:
            break
        driver.station -= network.lanes[driver.lane].length
        driver.lane = onward
    settle(network, driver)


@inlined
def _touches(car: Record, other: Record, margin_m: float, step_s: float) -> bool:
    if abs(other.x - car.x) + abs(other.y - car.y) > 2 * (car.length + other.length + margin_m):
        return False
    # Head on, two vehicles could pass through each other within one step.
    leap_m = max(-in_frame(car, other.cos, other.sin)[0], 0.0) * other.speed * step_s
    size = car.length + 2 * margin_m, car.width + margin_m / 2
    own, theirs = Pose(car.x, car.y, car.cos, car.sin), Pose(other.x, other.y, other.cos, other.sin)
    return overlap(own, size, theirs, (other.length + leap_m, other.width))


LONGEST_STEP_S = 0.2


@compiled
def drive(rules: Rules, network: Network, world: Records, span_s: float, margin_m: float) -> float:
    """Advance the world, and return the time until the car's first contact, or infinity."""
    steps = math.ceil(span_s / LONGEST_STEP_S - 1e-9)
    step_s, car = span_s / max(steps, 1), world[0]
    for step in range(steps):
        car.acceleration = acceleration_toward(rules, car.speed, car.wish_mps)
        for index in range(1, len(world)):
            if world[index].lane != NO_LANE:
                _decide(rules, network, world, index, step_s)
        for index in range(len(world)):
            _move(rules, network, world[index], index == 0, step_s)
        for other in world[1:]:
            if _touches(car, other, margin_m, step_s):
                return (step + 1) * step_s
    return math.inf


@inlined
def act(rules: Rules, network: Network, car: Record, move: int) -> None:
    """Give the car the setpoint that a move leads to."""
    car.wish_mps = target_after(rules, car.wish_mps, car.speed, move)
    here = network.lanes[car.lane]
    lane = here.left if move == LEFT else here.right if move == RIGHT else NO_LANE
    if lane != NO_LANE and network.lanes[lane].path != NO_LANE:
        change_lane(network.lanes, car, lane)


@inlined
def setpoint_of(network: Network, car: Record) -> tuple[float, float]:
    return float(network.paths[network.lanes[car.lane].path].number), car.wish_mps


@compiled
def observe(world: Records, sight_m: float) -> FloatArray:
    """Return the rows that exact sensors would give: x, y, vx, vy, length and width."""
    cars, count = np.empty((len(world), 6)), 0
    for each in world:
        if (each.x - world[0].x) ** 2 + (each.y - world[0].y) ** 2 <= sight_m**2:
            velocity = each.speed * each.cos, each.speed * each.sin
            cars[count] = each.x, each.y, velocity[0], velocity[1], each.length, each.width
            count += 1
    return cars[:count]
