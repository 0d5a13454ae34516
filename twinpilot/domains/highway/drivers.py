"""How one car moves: car following (IDM), lane changing (MOBIL), steering and contact.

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
    CAR_WIDTH_M,
    LANE_WIDTH_M,
    Road,
    lane_centre,
)

CAR = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("heading", "f8"),
        ("speed", "f8"),
        ("acceleration", "f8"),
        ("target_speed", "f8"),
        ("timer", "f8"),  # seconds since the driver last thought about changing lane
        ("lane", "i2"),
        ("target_lane", "i2"),
        ("row", "i2"),  # in the readings that the world was made from; 0 is the ego
        ("wrecked", "?"),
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
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def neighbour(world: World, index: int, lane: int, direction: int) -> int:
    """The nearest car in `lane` ahead of (direction -1) or behind (+1) car `index`."""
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
    gap: float = max(world[leader].x - world[index].x, 0.01)
    crowding = wanted_gap(world[index], world[leader]) / gap
    return COMFORT_MPS2 * crowding * crowding


@inlined
def following_acceleration(world: World, index: int) -> float:
    car = world[index]
    braking = braking_for(world, index, neighbour(world, index, car.lane, -1))
    if car.target_lane != car.lane:
        leader = neighbour(world, index, car.target_lane, -1)
        braking = max(braking, braking_for(world, index, leader))
    return clip(free_acceleration(car) - braking, LIMIT_MPS2)


@inlined
def better_lane(road: Road, world: World, index: int) -> int:
    """The lane next door that lets the car go faster without cutting anyone off, or its own."""
    car = world[index]
    choice: int = car.lane
    to_beat = braking_for(world, index, neighbour(world, index, car.lane, -1))
    to_beat -= LANE_CHANGE_GAIN_MPS2
    if to_beat < 0 or abs(car.speed) < 1:
        return choice
    for lane in range(max(car.lane - 1, 0), min(car.lane + 2, road.lanes)):
        if lane == car.lane:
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
    """Whether a car close ahead is moving into the same lane as this one."""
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
    if car.target_lane != car.lane:
        if must_give_way(world, index):
            car.target_lane = car.lane
    elif car.timer > LANE_CHANGE_PERIOD_S:
        car.timer = max(car.timer - 1.5 * LANE_CHANGE_PERIOD_S, 0.0)  # zero, unless long overdue
        car.target_lane = better_lane(road, world, index)


@inlined
def sine(angle: float) -> float:
    """Good to 1e-3 up to one radian, which a car on a straight road stays within."""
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
    """A kinematic bicycle, steered toward the centre of its target lane."""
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
def touching(car: Car, other: Car, margin_m: float, step_s: float) -> bool:
    """Whether two cars overlap, or would within the coming step. Errs toward yes.

    Each car is taken as its bounding box along the road, with `margin_m` more between the bumpers
    and a quarter of that between the sides.
    """
    turned = abs(car.heading) + abs(other.heading)
    along_m = other.x - car.x
    along_next_m = along_m + (other.speed - car.speed) * step_s
    length_m = CAR_LENGTH_M + CAR_WIDTH_M / 2 * turned + margin_m
    if min(along_m, along_next_m) > length_m or max(along_m, along_next_m) < -length_m:
        return False
    across_m = other.y - car.y
    across_next_m = across_m + (other.speed * other.heading - car.speed * car.heading) * step_s
    width_m = CAR_WIDTH_M + CAR_LENGTH_M / 2 * turned + margin_m / 4
    return not (min(across_m, across_next_m) > width_m or max(across_m, across_next_m) < -width_m)


@inlined
def _beyond(offset_m: float, shift_m: float, reach_m: float) -> bool:
    return (
        min(offset_m, offset_m + shift_m) > reach_m or max(offset_m, offset_m + shift_m) < -reach_m
    )


@inlined
def clear_of(car: Car, other: Car, margin_m: float, step_s: float) -> bool:
    """Whether `other` stays wholly to one side of this car's true outline for the coming step."""
    turn, ahead, left = other.heading - car.heading, cosine(car.heading), sine(car.heading)
    aligned, askew = cosine(turn), sine(turn)
    x_m, y_m = other.x - car.x, other.y - car.y
    length_m = (CAR_LENGTH_M * (1 + abs(aligned)) + CAR_WIDTH_M * abs(askew)) / 2 + margin_m
    width_m = (CAR_WIDTH_M * (1 + abs(aligned)) + CAR_LENGTH_M * abs(askew)) / 2 + margin_m / 4
    return _beyond(
        x_m * ahead + y_m * left, (other.speed * aligned - car.speed) * step_s, length_m
    ) or _beyond(y_m * ahead - x_m * left, other.speed * askew * step_s, width_m)
