"""A road's readings: `cars`, rows of x, y, vx and vy with the ego's first, and perhaps `sizes`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.lanes.geometry import in_frame, pose_at, pose_toward
from twinpilot.domains.highway.lanes.network import ANY_NUMBER, Network, line_of, locate
from twinpilot.domains.highway.road import CAR_LENGTH_M, CAR_WIDTH_M, LANE_WIDTH_M, lane_centre
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.runtime.domain import Reading
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Readings

CARS, SIZES = "cars", "sizes"
MAX_ROWS = 256
READINGS = {
    CARS: Reading((MAX_ROWS, 4), unit="m, m, m/s, m/s"),
    SIZES: Reading((MAX_ROWS, 2), unit="m", optional=True),
}
OBSERVATION = {
    "type": "Kinematics",
    "features": ["presence", "x", "y", "vx", "vy"],
    "absolute": True,
    "normalize": False,
    "see_behind": True,
}
_EXPECTED = f"configure highway-env with observation={OBSERVATION}"
_MAX_SPEED_MPS = 150.0
_BACKING_MPS = 2.0
SIZE_PLAY_M = 0.1
LARGEST_SIZE_M = (100.0, 10.0)
UNKNOWN_SIZE_M = (18.75, 2.6)  # the largest lorry and trailer that are usual on European roads


def ego_speed(readings: Readings) -> float:
    cars = readings[CARS]
    return math.hypot(cars[0, 2], cars[0, 3])


def sized(readings: Readings, own_size: tuple[float, float]) -> FloatArray:
    """Return the rows of `cars` with a length and a width each.

    With no `sizes` the others are ordinary cars. One whose size is 0 or no number may be anything.
    """
    cars = np.empty((len(readings[CARS]), 6))
    cars[:, :4] = readings[CARS]
    sizes = readings.get(SIZES)
    cars[:, 4:] = (CAR_LENGTH_M, CAR_WIDTH_M) if sizes is None else UNKNOWN_SIZE_M
    cars[0, 4:] = own_size
    if sizes is not None:
        np.copyto(cars[:, 4:], sizes, where=sizes > 0)
    return cars


def readings_of(cars: FloatArray) -> Readings:
    """Split rows of six columns into their two readings. Rows of four make only `cars`."""
    sizes = {SIZES: cars[:, 4:].copy()} if cars.shape[1] > 4 else {}
    return {CARS: np.ascontiguousarray(cars[:, :4]), **sizes}


@compiled
def _present_cars(table: FloatArray) -> FloatArray:
    """Drop the empty rows, and turn highway-env's y, which points right, to the left."""
    cars = np.empty((len(table), table.shape[1] - 1))
    count = 0
    for row in range(len(table)):
        presence = table[row, 0]
        if presence != 0 or row == 0:
            # An ego that is not there, or a presence that is no number, must not pass for a car.
            sign = 1.0 if 0 < presence < math.inf else math.nan
            cars[count, 0], cars[count, 1] = sign * table[row, 1], -sign * table[row, 2]
            cars[count, 2], cars[count, 3] = sign * table[row, 3], -sign * table[row, 4]
            for column in range(4, cars.shape[1]):
                cars[count, column] = table[row, column + 1]
            count += 1
    return cars[:count]


@compiled
def _looks_normalised(table: FloatArray) -> bool:
    """Spot a normalised table: two real cars cannot both be within a metre of the origin."""
    return bool(len(table) > 1 and table[1, 0] == 1 and np.all(np.abs(table) <= 1))


@compiled
def _all_go_backward(cars: FloatArray) -> bool:
    """Spot relative rows: seen from a faster car, as at the start, all traffic backs slowly."""
    speeds = cars[1:, 2]
    is_oncoming = np.all(speeds < -cars[0, 2] / 2)  # as on the other carriageway
    return bool(len(cars) > 2 and cars[0, 2] > 10 and np.all(speeds < -0.5) and not is_oncoming)


@compiled
def _fault_index(cars: FloatArray) -> int:
    if not np.all(np.isfinite(cars)):
        return 1
    return 2 if np.abs(cars[:, 2:]).max() > _MAX_SPEED_MPS else 0


_FAULTS = ("", "a reading is not finite", "a speed is implausible")


def _size_fault(sizes: FloatArray | None, rows: int) -> str:
    if sizes is None:
        return ""
    if sizes.shape != (rows, 2):
        return "the state does not hold a length and a width for each car"
    if (sizes > LARGEST_SIZE_M).any():
        return "a vehicle is over {:g} m long or {:g} m wide; give sizes in metres".format(
            *LARGEST_SIZE_M
        )
    return ""


class HighwaySensors:
    """Turns highway-env's observation into readings, and checks them."""

    def __init__(self, settings: HighwaySettings, network: Network) -> None:
        self._settings, self._network = settings, network
        self._is_straight = settings.road == STRAIGHT

    def read(self, observation: Any) -> Readings:
        try:
            table = np.array(observation, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            raise InputError(f"the observation is not an array of numbers; {_EXPECTED}") from None
        if table.ndim != 2 or table.shape[1] not in (5, 7) or not 1 <= len(table) <= MAX_ROWS:
            raise InputError(
                f"the observation has shape {table.shape}, but a road needs (rows, 5), "
                f"or (rows, 7) with sizes, and 1 to {MAX_ROWS} rows; {_EXPECTED}"
            )
        if _looks_normalised(table):
            raise InputError(f"the observation is normalised, not in metres; {_EXPECTED}")
        if math.isclose(math.hypot(*table[0, 5:]), 1.0, abs_tol=1e-3):
            raise InputError(f"its last two columns are a direction, and not a size; {_EXPECTED}")
        cars = _present_cars(table)
        if self._is_straight and _all_go_backward(cars):
            raise InputError(f"the observation is relative to the car, not absolute; {_EXPECTED}")
        readings = readings_of(cars)
        if fault := _size_fault(readings.get(SIZES), len(cars)):
            raise InputError(fault)
        return readings

    def fault(self, readings: Readings) -> str:
        cars = readings.get(CARS)
        if cars is None or cars.shape[1:] != (4,) or not 1 <= len(cars) <= MAX_ROWS:
            return f"the state does not hold 1 to {MAX_ROWS} cars"
        fault = _FAULTS[_fault_index(cars)] or _size_fault(readings.get(SIZES), len(cars))
        return fault or self._outsize(readings) or self._off_the_road(*cars[0].tolist())

    def example(self) -> Readings:
        speed_mps = self._settings.speeds[0]
        if self._is_straight:
            return self.read([[1, 0, 0, speed_mps, 0], [1, 150, 0, speed_mps, 0]])
        line = line_of(self._network, self._network.paths[0])
        poses = (pose_at(line, station_m, 0.0) for station_m in (0.0, 150.0))
        return self.read(
            [[1, x, -y, speed_mps * cos, -speed_mps * sin] for x, y, cos, sin in poses]
        )

    def _outsize(self, readings: Readings) -> str:
        """Object to a car that is larger than the one for which the junctions were measured."""
        declared = self._settings.length, self._settings.width
        if (
            SIZES in readings
            and len(self._network.conflicts)
            and (readings[SIZES][0] > np.add(declared, SIZE_PLAY_M)).any()
        ):
            return "the car is larger than declared; set domain.length and domain.width"
        return ""

    def _off_the_road(self, x_m: float, y_m: float, vx: float, vy: float) -> str:
        if self._is_straight:
            rightmost_m = lane_centre(self._settings.lanes - 1) - LANE_WIDTH_M
            if not rightmost_m < y_m < LANE_WIDTH_M:
                return "the car is off the road; are domain.lanes and the sign of y right?"
            along_mps = vx
        else:
            network = self._network
            place = locate(network, pose_toward(x_m, y_m, vx, vy), ANY_NUMBER)
            path = network.paths[place.path]
            if place.distance > path["width"]:
                return "the car is off its route; check domain.route, and the sign of y"
            along_mps, _ = in_frame(pose_at(line_of(network, path), place.station, 0.0), vx, vy)
        is_backing = along_mps < -_BACKING_MPS and self._settings.envelope == "rss"
        return "the car goes against its lane; is its frame the road's?" if is_backing else ""
