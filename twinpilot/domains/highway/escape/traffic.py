"""How traffic moves: car following (IDM), lane changing (MOBIL), steering and contact.

A world is an array of `CAR` records sorted from front to back, so that a car's neighbours are the
rows next to it. The constants are those of highway-env's drivers.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.road import (
    CAR_LENGTH_M,
    LANE_WIDTH_M,
    Road,
    clip,
    lane_centre,
    nearest_lane,
    setpoint_after,
)
from twinpilot.domains.highway.tracker import (
    LOOK_AHEAD_S,
    MODELLED_SHARE,
    SLOWEST_MPS,
    tracking_yaw_rate,
)

CAR = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("heading", "f8"),
        ("speed", "f8"),
        ("acceleration", "f8"),
        ("target_speed", "f8"),
        ("length", "f8"),
        ("width", "f8"),
        ("timer", "f8"),  # seconds since the driver last thought about changing lane
        ("lane", "i2"),
        ("target_lane", "i2"),
        ("row", "i2"),  # in the readings that the world was made from; 0 is the ego
        ("wrecked", "?"),
        ("astray", "?"),  # off the lanes or going the wrong way, so that it keeps its course
    ],
    align=True,
)
Car = Any  # one CAR record, whose fields compiled code reads as attributes
World = NDArray[Any]
NOBODY = -1

COMFORT_MPS2 = 3.0
LIMIT_MPS2 = 6.0
JAM_DISTANCE_M = 10.0
HEADWAY_S = 1.5
CLOSING_S2_PER_M = 1 / (2 * math.sqrt(COMFORT_MPS2 * 5.0))  # 5 m/s² is comfortable braking
LANE_REACH_M = LANE_WIDTH_M / 2 + 1.0  # a car this near a lane's centre counts as in that lane

LANE_CHANGE_PERIOD_S = 1.0
LANE_CHANGE_GAIN_MPS2 = 0.2
IMPOSED_BRAKING_MPS2 = 2.0

LATERAL_LAG_S = 0.6
HEADING_LAG_S = 0.2
MAX_HEADING_SINE = math.sin(math.pi / 4)
MAX_SLIP_SINE = math.sin(math.atan(math.tan(math.pi / 3) / 2))


@inlined
def neighbour(world: World, index: int, lane: int, direction: int) -> int:
    """Return the nearest car in `lane` ahead of (direction -1) or behind (+1) car `index`."""
    centre = lane_centre(lane)
    for other in range(index + direction, len(world) if direction > 0 else -1, direction):
        # Unsigned, or numba would test every index for wrapping round from the end.
        if abs(world[np.uint64(other)].y - centre) <= LANE_REACH_M:
            return other
    return NOBODY


@inlined
def wanted_gap(car: Car, leader: Car) -> float:
    gap: float = JAM_DISTANCE_M + car.speed * (
        HEADWAY_S + (car.speed - leader.speed) * CLOSING_S2_PER_M
    )
    return gap


@inlined
def free_acceleration(car: Car) -> float:
    ratio: float = max(car.speed, 0.0) / max(car.target_speed, 0.01)
    return COMFORT_MPS2 * (1.0 - (ratio * ratio) * (ratio * ratio))


@inlined
def braking_for(world: World, index: int, leader: int) -> float:
    if leader == NOBODY:
        return 0.0
    # highway-env's drivers measure between middles, as if all were of one length.
    extra_m = (world[leader].length + world[index].length) / 2 - CAR_LENGTH_M
    gap: float = max(world[leader].x - world[index].x - extra_m, 0.01)
    crowding = wanted_gap(world[index], world[leader]) / gap
    return COMFORT_MPS2 * crowding * crowding


@inlined
def following_acceleration(world: World, index: int) -> float:
    car = world[index]
    braking = braking_for(world, index, neighbour(world, index, car.lane, -1))
    if car.target_lane != car.lane:
        leader = neighbour(world, index, car.target_lane, -1)
        braking = max(braking, braking_for(world, index, leader))
    # With `car` for `world[index]`, numba would count references; see `inlined`.
    return clip(free_acceleration(world[index]) - braking, LIMIT_MPS2)


@inlined
def better_lane(road: Road, world: World, index: int) -> int:
    """Return the next lane if the car gains speed there and cuts nobody off, or else its own."""
    car = world[index]
    choice: int = car.lane
    to_beat = braking_for(world, index, neighbour(world, index, car.lane, -1))
    to_beat -= LANE_CHANGE_GAIN_MPS2
    stays = to_beat < 0 or abs(car.speed) < 1  # an early return would be slower; see `inlined`
    for lane in range(max(car.lane - 1, 0), min(car.lane + 2, road.lanes)):
        if stays or lane == car.lane:
            continue
        if braking_for(world, index, neighbour(world, index, lane, -1)) > to_beat:
            continue
        follower = neighbour(world, index, lane, 1)
        if follower == NOBODY or (
            free_acceleration(world[follower]) - braking_for(world, follower, index)
            >= -IMPOSED_BRAKING_MPS2
        ):
            choice = lane
    return choice


@inlined
def must_give_way(world: World, index: int) -> bool:
    """Say whether a car close ahead is moving into the same lane as this one."""
    car = world[index]
    for ahead in range(index):
        other = world[ahead]
        if (
            other.target_lane == car.target_lane
            and other.lane != car.target_lane
            and other.x - car.x < wanted_gap(car, other)
        ):
            return True
    return False


@inlined
def choose_lane(road: Road, world: World, index: int) -> None:
    car = world[index]
    lane = car.target_lane
    if lane != car.lane:
        if must_give_way(world, index):
            lane = car.lane
    elif car.timer > LANE_CHANGE_PERIOD_S:
        car.timer = max(car.timer - 1.5 * LANE_CHANGE_PERIOD_S, 0.0)  # zero, unless long overdue
        lane = better_lane(road, world, index)
    world[index].target_lane = lane  # not `car`, so that numba counts no references; see `inlined`


@inlined
def sine(angle: float) -> float:
    """Approximate the sine to 1e-3 up to one radian, beyond any heading on a straight road."""
    square = angle * angle
    return angle * (1.0 - square * (1 / 6 - square * (1 / 120)))


@inlined
def cosine(angle: float) -> float:
    square = angle * angle
    return 1.0 - square * (1 / 2 - square * (1 / 24))


@inlined
def arcsine(value: float) -> float:
    square = value * value
    return value * (1.0 + square * (1 / 6 + square * 0.11))


@inlined
def steer_and_move(car: Car, step_s: float) -> None:
    """Move a car as a kinematic bicycle that steers toward the centre of its target lane."""
    per_speed = 1.0 / max(car.speed, 0.01)
    lateral_mps = (lane_centre(car.target_lane) - car.y) * (1 / LATERAL_LAG_S)
    wanted_heading = arcsine(clip(lateral_mps * per_speed, MAX_HEADING_SINE))
    turn_rate = (wanted_heading - car.heading) * (1 / HEADING_LAG_S)
    slip_sine = clip(CAR_LENGTH_M / 2 * turn_rate * per_speed, MAX_SLIP_SINE)
    direction = car.heading + arcsine(slip_sine)
    travel_m = car.speed * step_s
    car.x += travel_m * cosine(direction)
    car.y += travel_m * sine(direction)
    car.heading += travel_m * slip_sine * (2 / CAR_LENGTH_M)


@inlined
def track_and_move(car: Car, grip_mps2: float, step_s: float) -> None:
    """Move a car that is steered by the lane tracker of a real vehicle."""
    speed_mps = max(car.speed, SLOWEST_MPS)
    off_m = lane_centre(car.target_lane) - car.y - car.speed * car.heading * LOOK_AHEAD_S
    turned = step_s * tracking_yaw_rate(off_m, car.heading, speed_mps, MODELLED_SHARE * grip_mps2)
    direction = car.heading + turned / 2
    car.x += car.speed * step_s * math.cos(direction)
    car.y += car.speed * step_s * math.sin(direction)
    car.heading += turned


@inlined
def touching(car: Car, other: Car, margin_m: float, step_s: float) -> bool:
    """Say whether two cars overlap, or would within the coming step, erring toward yes.

    Each car is taken as its bounding box along the road, with `margin_m` more between the bumpers
    and a quarter of that between the sides.
    """
    turned, its_turn = abs(car.heading), abs(other.heading)
    along_m = other.x - car.x
    along_next_m = along_m + (other.speed - car.speed) * step_s
    length_m = (
        car.length + other.length + car.width * turned + other.width * its_turn
    ) / 2 + margin_m
    if min(along_m, along_next_m) > length_m or max(along_m, along_next_m) < -length_m:
        return False
    across_m = other.y - car.y
    across_next_m = across_m + (other.speed * other.heading - car.speed * car.heading) * step_s
    width_m = (
        car.width + other.width + car.length * turned + other.length * its_turn
    ) / 2 + margin_m / 4
    return not (min(across_m, across_next_m) > width_m or max(across_m, across_next_m) < -width_m)


@inlined
def _beyond(offset_m: float, shift_m: float, reach_m: float) -> bool:
    return (
        min(offset_m, offset_m + shift_m) > reach_m or max(offset_m, offset_m + shift_m) < -reach_m
    )


@inlined
def clear_of(car: Car, other: Car, margin_m: float, step_s: float) -> bool:
    """Say whether `other` stays wholly to one side of this car's true outline for a step."""
    turn, ahead, left = other.heading - car.heading, cosine(car.heading), sine(car.heading)
    aligned, askew = cosine(turn), sine(turn)
    x_m, y_m = other.x - car.x, other.y - car.y
    length_m = (car.length + other.length * abs(aligned) + other.width * abs(askew)) / 2 + margin_m
    width_m = (
        car.width + other.width * abs(aligned) + other.length * abs(askew)
    ) / 2 + margin_m / 4
    return _beyond(
        x_m * ahead + y_m * left, (other.speed * aligned - car.speed) * step_s, length_m
    ) or _beyond(y_m * ahead - x_m * left, other.speed * askew * step_s, width_m)


# How a whole world moves. The ego follows its setpoint, and the others drive as above.

LONGEST_STEP_S = 0.2
CONTACT_RANGE_M = 40.0  # more than a lorry's length plus what two vehicles can close in one step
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
    first.length, second.length = second.length, first.length
    first.width, second.width = second.width, first.width
    first.astray, second.astray = second.astray, first.astray
    first.timer, second.timer = second.timer, first.timer
    first.lane, second.lane = second.lane, first.lane
    first.target_lane, second.target_lane = second.target_lane, first.target_lane
    first.row, second.row = second.row, first.row
    first.wrecked, second.wrecked = second.wrecked, first.wrecked


@inlined
def sort_front_to_back(world: World) -> None:
    """Sort by insertion, because between two steps hardly any car overtakes another."""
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
        elif car.astray:
            car.acceleration = 0.0
        else:
            choose_lane(road, world, index)
            car.acceleration = following_acceleration(world, index)


@inlined
def _move(road: Road, world: World, step_s: float) -> None:
    for index in range(len(world)):
        car = world[index]
        if car.astray:
            car.x += car.speed * step_s * math.cos(car.heading)
            car.y += car.speed * step_s * math.sin(car.heading)
        elif abs(car.y - lane_centre(car.target_lane)) < SETTLED_M and abs(car.heading) < 0.005:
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
    """Advance the world, and return the time until the ego's first contact, or infinity."""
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
    """Give the ego the setpoint that `action` leads to, and say whether that changed it."""
    ego = world[find_ego(world)]
    lane, speed = setpoint_after(road, float(ego.target_lane), ego.target_speed, ego.speed, action)
    changed: bool = lane != ego.target_lane or speed != ego.target_speed
    ego.target_lane, ego.target_speed = int(lane), speed
    return changed
