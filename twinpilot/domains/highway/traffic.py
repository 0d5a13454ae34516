"""How a whole world moves. The ego follows its setpoint; the others follow `drivers`."""

from __future__ import annotations

import math

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.drivers import (
    Car,
    World,
    choose_lane,
    clear_of,
    following_acceleration,
    steer_and_move,
    touching,
)
from twinpilot.domains.highway.road import (
    Road,
    lane_centre,
    nearest_lane,
    setpoint_after,
)
from twinpilot.domains.highway.tracker import track_and_move

LONGEST_STEP_S = 0.2
CONTACT_RANGE_M = 20.0  # more than a car's length plus what two cars can close in one step
SETTLED_M = 0.02  # nearer than this to its lane's centre, a car is spared the steering arithmetic


@inlined
def find_ego(world: World) -> int:
    for index in range(len(world)):
        if world[index].row == 0:
            return index
    return 0


@inlined
def copy_world(source: World, target: World) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def _swap(first: Car, second: Car) -> None:
    # A record is only a view, and a spare one would have to be allocated.
    first.x, second.x = second.x, first.x
    first.y, second.y = second.y, first.y
    first.heading, second.heading = second.heading, first.heading
    first.speed, second.speed = second.speed, first.speed
    first.target_speed, second.target_speed = second.target_speed, first.target_speed
    first.timer, second.timer = second.timer, first.timer
    first.lane, second.lane = second.lane, first.lane
    first.target_lane, second.target_lane = second.target_lane, first.target_lane
    first.row, second.row = second.row, first.row
    first.wrecked, second.wrecked = second.wrecked, first.wrecked


@inlined
def sort_front_to_back(world: World) -> None:
    """Insertion sort, because between two steps hardly any car overtakes another."""
    for start in range(1, len(world)):
        index = start
        while index > 0 and world[index].x > world[index - 1].x:
            index -= 1
            _swap(world[index], world[index + 1])


@inlined
def _decide(road: Road, world: World) -> None:
    for index in range(len(world)):
        car = world[index]
        if car.row == 0:
            car.acceleration = (car.target_speed - car.speed) * (1 / road.speed_lag_s)
        else:
            choose_lane(road, world, index)
            car.acceleration = following_acceleration(world, index)


@inlined
def _move(road: Road, world: World, step_s: float) -> None:
    for index in range(len(world)):
        car = world[index]
        if abs(car.y - lane_centre(car.target_lane)) < SETTLED_M and abs(car.heading) < 0.005:
            car.x += car.speed * step_s
            car.heading = 0.0
        else:
            if car.row == 0 and road.grip_mps2 > 0:
                track_and_move(car, road.grip_mps2, step_s)
            else:
                steer_and_move(car, step_s)
            car.lane = nearest_lane(road, car.y)
        car.speed += car.acceleration * step_s
        car.timer += step_s


@inlined
def _in_contact(road: Road, car: Car, other: Car, step_s: float) -> bool:
    if not touching(car, other, road.margin_m, step_s):
        return False
    # In a jam cars turn sharply and pass close, and boxes along the road would shut every gap.
    return not road.in_jams or not (
        clear_of(car, other, road.margin_m, step_s) or clear_of(other, car, road.margin_m, step_s)
    )


@inlined
def _ego_touches(road: Road, world: World, ego: int, step_s: float) -> bool:
    reach_m = CONTACT_RANGE_M + road.margin_m
    for direction in (-1, 1):
        other = ego + direction
        while 0 <= other < len(world) and abs(world[other].x - world[ego].x) < reach_m:
            if _in_contact(road, world[ego], world[other], step_s):
                return True
            other += direction
    return False


@inlined
def drive(road: Road, world: World, duration_s: float) -> float:
    """Let time pass. Returns how long until the ego's first contact, or infinity for none."""
    steps = math.ceil(duration_s / LONGEST_STEP_S - 1e-9)
    step_s, ego = duration_s / max(steps, 1), find_ego(world)
    for step in range(steps):
        _decide(road, world)
        _move(road, world, step_s)
        sort_front_to_back(world)
        if world[ego].row != 0:
            ego = find_ego(world)
        if _ego_touches(road, world, ego, step_s):
            return (step + 1) * step_s
    return math.inf


@inlined
def act(road: Road, world: World, action: int) -> bool:
    """Give the ego the setpoint that `action` leads to. Returns whether that changed it."""
    ego = world[find_ego(world)]
    lane, speed = setpoint_after(road, float(ego.target_lane), ego.target_speed, ego.speed, action)
    changed: bool = lane != ego.target_lane or speed != ego.target_speed
    ego.target_lane, ego.target_speed = int(lane), speed
    return changed
