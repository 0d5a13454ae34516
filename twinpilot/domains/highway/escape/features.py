"""What the policy, guidance and a language model are shown of the highway.

The policy's `neighbours` are the nearest cars in the ego's lane and two lanes to either side.
Everything is relative to the ego, so one policy runs on roads with any number of lanes and on
observations with any number of rows.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.escape.hypotheses import cars_of, place
from twinpilot.domains.highway.escape.traffic import NOBODY, World, find_ego, neighbour
from twinpilot.domains.highway.road import (
    ACTION_NAMES,
    CAR_LENGTH_M,
    LANE_WIDTH_M,
    LONGEST_GAP_M,
    QUANTITY_NAMES,
    Road,
    clip,
    lane_centre,
    nearest_lane,
)
from twinpilot.domains.highway.sensors import CARS, ego_speed
from twinpilot.runtime.domain import Quantities
from twinpilot.runtime.types import FloatArray, Setpoint, Situation

Features = NDArray[np.float32]

SIDE_LANES = 2
CARS_AHEAD = 3
PER_EGO = 6
PER_CAR = 4
PER_LANE = 1 + (CARS_AHEAD + 1) * PER_CAR
SIZE = PER_EGO + (2 * SIDE_LANES + 1) * PER_LANE


@inlined
def _fill_car(world: World, ego: int, index: int, out: Features) -> None:
    """Write a car's nearness on two scales, speed and intent. A missing or far car is zeros."""
    if index == NOBODY:
        return
    car = world[index]
    gap_m = abs(car.x - world[ego].x)
    nearness = max(1.0 - gap_m / 200.0, 0.0)
    out[0] = nearness
    out[1] = max(1.0 - gap_m / 30.0, 0.0)
    out[2] = nearness * clip((car.speed - world[ego].speed) / 8.0, 3.0)
    out[3] = nearness * (lane_centre(car.target_lane) - car.y) / LANE_WIDTH_M


@inlined
def _fill_lane(world: World, ego: int, lane: int, out: Features) -> None:
    out[0] = 1.0
    _fill_car(world, ego, neighbour(world, ego, lane, 1), out[1:])
    index = ego
    for rank in range(1, CARS_AHEAD + 1):
        index = neighbour(world, index, lane, -1)
        if index == NOBODY:
            return
        _fill_car(world, ego, index, out[1 + rank * PER_CAR :])


@compiled
def fill_neighbours(road: Road, cars: FloatArray, setpoint: Setpoint, out: Features) -> None:
    world = place(road, cars, setpoint)
    index = find_ego(world)
    ego = world[index]
    out[:] = 0.0
    out[0] = (ego.speed - 25.0) / 5.0
    out[1] = (ego.target_speed - ego.speed) / 5.0
    out[2] = ego.target_speed < road.max_speed_mps
    out[3] = ego.target_speed > road.min_speed_mps
    out[4] = (lane_centre(ego.target_lane) - ego.y) / LANE_WIDTH_M
    out[5] = ego.heading * 5.0
    for slot in range(2 * SIDE_LANES + 1):
        lane = ego.target_lane + slot - SIDE_LANES
        if 0 <= lane < road.lanes:
            _fill_lane(world, index, lane, out[PER_EGO + slot * PER_LANE :])


class Neighbours:
    """Fills in the `neighbours` feature set for one situation."""

    shape = (SIZE,)

    def __init__(self, road: Road) -> None:
        self._road = road

    def fill(self, situation: Situation, out: Features) -> None:
        fill_neighbours(
            self._road, cars_of(self._road, situation.readings), situation.setpoint, out
        )


def quantities(road: Road) -> Quantities:
    return Quantities(QUANTITY_NAMES, partial(_measure_quantities, road))


def _measure_quantities(road: Road, situation: Situation) -> tuple[float, ...]:
    ego, *others = situation.readings[CARS].tolist()
    lane = int(situation.setpoint[0])
    gap_m = dict.fromkeys(range(road.lanes), LONGEST_GAP_M)  # to the next car ahead
    room_m = gap_m.copy()  # to the nearest car, ahead or behind
    closing_mps = 0.0
    for x_m, y_m, vx_mps, _ in others:
        its, apart_m = nearest_lane(road, y_m), max(abs(x_m - ego[0]) - CAR_LENGTH_M, 0.0)
        room_m[its] = min(room_m[its], apart_m)
        if x_m > ego[0] and apart_m < gap_m[its]:
            gap_m[its] = apart_m
            closing_mps = ego[2] - vx_mps if its == lane else closing_mps
    beside = [each.get(lane + side, 0.0) for side in (-1, 1) for each in (gap_m, room_m)]
    return ego_speed(situation.readings), lane, gap_m[lane], closing_mps, *beside


LANE_NAMES = {
    -2: "Two lanes to the left",
    -1: "The lane to the left",
    0: "Your lane",
    1: "The lane to the right",
    2: "Two lanes to the right",
}
CARS_PER_LANE = 2
DESCRIBED_SPAN_M = (-10.0, 95.0)


class HighwayWording:
    """Puts the highway into few tokens, since a query's cost grows with its length.

    The ego's speed comes first, then each lane within two of its own, left to right: `|` opens a
    lane, `*` marks the ego's, and each number is a car, in car lengths ahead (or behind, with a
    minus). Only the adapter can read that, so a model that writes whole plans is told the same in
    sentences.
    """

    instructions = "Plan the next highway moves.\n"
    legend = (
        "You are driving on a highway. Go fast, and never come close to another car. left and "
        "right change lane, faster and slower change speed, and keep changes nothing."
    )
    words = ACTION_NAMES

    def __init__(self, road: Road) -> None:
        self._road = road

    def describe(self, situation: Situation) -> str:
        own_lane, speed_mps = int(situation.setpoint[0]), situation.setpoint[1]
        text = f"{speed_mps:.0f}"
        for lane, cars in self._lanes(situation).items():
            text += "|*" if lane == own_lane else "|"
            text += ",".join(str(round(gap_m / CAR_LENGTH_M)) for gap_m, _ in cars)
        return text + ":"

    def spell_out(self, situation: Situation) -> str:
        own_lane, speed_mps = int(situation.setpoint[0]), situation.setpoint[1]
        lines = [f"Your speed is {speed_mps:.0f} m/s. A move lasts {self._road.period_s:g} s."]
        for lane, cars in self._lanes(situation).items():
            told = [
                f"a car {abs(gap_m):.0f} m {'behind' if gap_m < 0 else 'ahead'} at {mps:.0f} m/s"
                for gap_m, mps in cars
            ]
            lines.append(f"{LANE_NAMES[lane - own_lane]}: {', '.join(told) or 'free'}.")
        return "\n".join(lines)

    def _lanes(self, situation: Situation) -> dict[int, list[tuple[float, float]]]:
        """Return the first cars in sight in each nearby lane, as metres ahead and speed."""
        ego, *others = situation.readings[CARS].tolist()
        seen = sorted(
            (x_m - ego[0], nearest_lane(self._road, y_m), vx_mps)
            for x_m, y_m, vx_mps, _ in others
            if DESCRIBED_SPAN_M[0] < x_m - ego[0] < DESCRIBED_SPAN_M[1]
        )
        return {
            lane: [(gap_m, mps) for gap_m, its, mps in seen if its == lane][:CARS_PER_LANE]
            for lane in range(self._road.lanes)
            if lane - int(situation.setpoint[0]) in LANE_NAMES
        }
