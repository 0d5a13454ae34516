"""The highway in few tokens, since a query's cost grows with its length.

The ego's speed, then each lane within two of its own, left to right: `|` opens a lane, `*` marks
the ego's, and each number is a car, in car lengths ahead (or behind, with a minus).

Only the adapter can read that, so a model that writes whole plans is told the same in sentences.
"""

from __future__ import annotations

from twinpilot.domains.highway.road import ACTION_NAMES, CAR_LENGTH_M, Road, nearest_lane
from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.types import Situation

LANE_NAMES = {
    -2: "Two lanes to the left",
    -1: "The lane to the left",
    0: "Your lane",
    1: "The lane to the right",
    2: "Two lanes to the right",
}
CARS_PER_LANE = 2
SIGHT_M = (-10.0, 95.0)


class HighwayWording:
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
        """The first cars in sight in each lane nearby, as metres ahead and speed."""
        ego, *others = situation.readings[CARS].tolist()
        seen = sorted(
            (x_m - ego[0], nearest_lane(self._road, y_m), vx_mps)
            for x_m, y_m, vx_mps, _ in others
            if SIGHT_M[0] < x_m - ego[0] < SIGHT_M[1]
        )
        return {
            lane: [(gap_m, mps) for gap_m, its, mps in seen if its == lane][:CARS_PER_LANE]
            for lane in range(self._road.lanes)
            if lane - int(situation.setpoint[0]) in LANE_NAMES
        }
