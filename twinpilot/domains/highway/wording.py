"""The highway in few tokens, since a query's cost grows with its length.

The ego's speed, then each lane within two of its own, left to right: `|` opens a lane, `*` marks
the ego's, and each number is a car, in car lengths ahead (or behind, with a minus).
"""

from __future__ import annotations

from twinpilot.domains.highway.road import ACTION_NAMES, CAR_LENGTH_M, Road, nearest_lane
from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.types import Situation

SIDE_LANES = 2
CARS_PER_LANE = 2
SIGHT_M = (-10.0, 95.0)


class HighwayWording:
    instructions = "Plan the next highway moves.\n"
    words = ACTION_NAMES

    def __init__(self, road: Road) -> None:
        self._road = road

    def describe(self, situation: Situation) -> str:
        own_lane, speed_mps = int(situation.setpoint[0]), situation.setpoint[1]
        ego, *others = situation.readings[CARS].tolist()
        seen = sorted(
            (x_m - ego[0], nearest_lane(self._road, y_m))
            for x_m, y_m, _, _ in others
            if SIGHT_M[0] < x_m - ego[0] < SIGHT_M[1]
        )
        text = f"{speed_mps:.0f}"
        for lane in range(self._road.lanes):
            if abs(lane - own_lane) <= SIDE_LANES:
                gaps = [round(gap_m / CAR_LENGTH_M) for gap_m, its in seen if its == lane]
                text += "|*" if lane == own_lane else "|"
                text += ",".join(map(str, gaps[:CARS_PER_LANE]))
        return text + ":"
