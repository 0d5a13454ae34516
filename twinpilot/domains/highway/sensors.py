"""The highway's readings: `cars`, rows of (x, y, vx, vy) in the road's frame, the ego's first."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.road import LANE_WIDTH_M, Road, lane_centre
from twinpilot.runtime.domain import Reading
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Readings

CARS = "cars"
MAX_ROWS = 256
READINGS = {CARS: Reading((MAX_ROWS, 4), unit="m, m, m/s, m/s")}
OBSERVATION = {
    "type": "Kinematics",
    "features": ["presence", "x", "y", "vx", "vy"],
    "absolute": True,
    "normalize": False,
    "see_behind": True,
}
_EXPECTED = f"configure highway-env with observation={OBSERVATION}"
_MAX_SPEED_MPS = 150.0
_FAULTS = (
    "",
    "a reading is not finite",
    "a speed is implausible",
    "a car is off the road; is domain.lanes right?",
)


def ego_speed(readings: Readings) -> float:
    cars = readings[CARS]
    return math.hypot(cars[0, 2], cars[0, 3])


@compiled
def _present_cars(table: FloatArray) -> FloatArray:
    """Drop the empty rows, and turn highway-env's y, which points right, to the left."""
    cars = np.empty((len(table), 4))
    count = 0
    for row in range(len(table)):
        presence = table[row, 0]
        if presence != 0 or row == 0:
            # An ego that is not there, or a presence that is no number, must not pass for a car.
            sign = 1.0 if 0 < presence < math.inf else math.nan
            cars[count, 0], cars[count, 1] = sign * table[row, 1], -sign * table[row, 2]
            cars[count, 2], cars[count, 3] = sign * table[row, 3], -sign * table[row, 4]
            count += 1
    return cars[:count]


@compiled
def _looks_normalised(table: FloatArray) -> bool:
    """Spot a normalised table: two real cars cannot both be within a metre of the origin."""
    return bool(len(table) > 1 and table[1, 0] == 1 and np.all(np.abs(table) <= 1))


@compiled
def _looks_relative(cars: FloatArray) -> bool:
    """Spot relative rows: seen from a faster car, as at the start, all traffic goes backward."""
    return bool(len(cars) > 2 and cars[0, 2] > 10 and np.all(cars[1:, 2] < -0.5))


@compiled
def _fault_index(lanes: int, cars: FloatArray) -> int:
    if not np.all(np.isfinite(cars)):
        return 1
    if np.abs(cars[:, 2:]).max() > _MAX_SPEED_MPS:
        return 2
    rightmost_m = lane_centre(lanes - 1) - LANE_WIDTH_M
    return 0 if rightmost_m < cars[:, 1].min() and cars[:, 1].max() < LANE_WIDTH_M else 3


class HighwaySensors:
    """Turns highway-env's observation into readings, and checks them."""

    def __init__(self, road: Road) -> None:
        self._road = road

    def read(self, observation: Any) -> Readings:
        try:
            table = np.array(observation, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            raise InputError(f"the observation is not an array of numbers; {_EXPECTED}") from None
        if table.ndim != 2 or table.shape[1] != 5 or not 1 <= len(table) <= MAX_ROWS:
            raise InputError(
                f"the observation has shape {table.shape}, but the highway needs (rows, 5) "
                f"with 1 to {MAX_ROWS} rows; {_EXPECTED}"
            )
        if _looks_normalised(table):
            raise InputError(f"the observation is normalised, not in metres; {_EXPECTED}")
        cars = _present_cars(table)
        if _looks_relative(cars):
            raise InputError(f"the observation is relative to the car, not absolute; {_EXPECTED}")
        return {CARS: cars}

    def fault(self, readings: Readings) -> str:
        cars = readings.get(CARS)
        if cars is None or cars.shape[1:] != (4,) or not 1 <= len(cars) <= MAX_ROWS:
            return f"the state does not hold 1 to {MAX_ROWS} cars"
        return _FAULTS[_fault_index(self._road.lanes, cars)]

    def example(self) -> Readings:
        speed = self._road.min_speed_mps
        return self.read([[1, 0, 0, speed, 0], [1, 150, 0, speed, 0]])
