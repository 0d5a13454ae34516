"""The highway in a few numbers, for guidance. Its lane is the one that the car is heading for.

Distances are bumper to bumper, and a lane that is not there has no gap and no room.
"""

from __future__ import annotations

from functools import partial

from twinpilot.domains.highway.road import CAR_LENGTH_M, Road, nearest_lane
from twinpilot.domains.highway.sensors import CARS, ego_speed
from twinpilot.runtime.domain import Quantities
from twinpilot.runtime.types import Situation

SIGHT_M = 60.0
NAMES = (
    "speed", "lane",
    "gap_ahead", "closing_speed",
    "gap_left", "room_left",
    "gap_right", "room_right",
)  # fmt: skip


def quantities(road: Road) -> Quantities:
    return Quantities(NAMES, partial(_measure, road))


def _measure(road: Road, situation: Situation) -> tuple[float, ...]:
    ego, *others = situation.readings[CARS].tolist()
    lane = int(situation.setpoint[0])
    gap_m = dict.fromkeys(range(road.lanes), SIGHT_M)  # to the next car ahead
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
