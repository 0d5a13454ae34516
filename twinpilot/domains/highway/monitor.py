"""The check for stuck sensors, and what the monitors of both envelopes say and share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compilable
from twinpilot.domains.highway.road import LANE_WIDTH_M
from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.types import FloatArray, Readings, Setpoint

STILL_MPS = 0.5


class HighwaySensorMonitor:
    """Doubts cars that are said to move, and yet are where they were.

    A frozen reading keeps its speed, and so stays in doubt after the car has slowed down.
    """

    def __init__(self, patience_s: float) -> None:
        self.patience_s = patience_s
        self._believed = np.empty((0, 4))

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        cars = readings[CARS]
        if _is_frozen(cars[:1], self._believed[:1]):
            return "the odometry is stuck"
        if _is_frozen(cars[1:], self._believed[1:]):
            return "the other cars' tracks are stuck"
        self._believed = cars.copy()
        return ""


def _is_frozen(cars: FloatArray, before: FloatArray) -> bool:
    same = cars[:, :2].tobytes() == before[:, :2].tobytes()
    return same and bool((np.abs(cars[:, 2:]) > STILL_MPS).any())


SHORTEST_S, LONGEST_S = 0.5, 2.5  # of a stretch: over less noise would tell, over more, anything
LOST_CARS = 3  # fewer may be a tracker's slips
PATIENCE_S = 1.0  # beyond the one period that a command may take to arrive
NOISE_M = 1.0
SURGE_MPS2 = 1.5  # a car that speeds up and then brakes, at 6 m/s², gains this times t²
BACKWARD_MPS = 2.0
STEERABLE_MPS = 10.0  # below this a car may take any time to change lane
OFF_LANE_M, OFF_SPEED_MPS = LANE_WIDTH_M / 2, 2.0
ANSWER_MPS, ANSWER_MPS2 = 0.1, 0.2  # the least that counts as heading for a setpoint

_IN_METRES = "give positions in m and velocities in m/s, both in the road's frame"
ODOMETRY = f"the car's velocity contradicts its position; {_IN_METRES}, and check domain.period"
TRACKS = f"the other cars' velocities contradict their positions; {_IN_METRES}"
RELATIVE = f"the other cars are given relative to this one; {_IN_METRES}"
LANE = "the car does not go to the lane that it is sent; check domain.lanes, and its steering"
SPEED = "the car does not go to the speed that it is sent; check domain.speeds, and its drive"


class Snapshot(NamedTuple):
    """Holds one state's cars, with its stamp and the time at which it arrived."""

    cars: FloatArray
    stamp_s: float
    now_s: float


@compilable
def slack_m(elapsed_s: float) -> float:
    return NOISE_M + SURGE_MPS2 * elapsed_s * elapsed_s


def looks_relative(cars: FloatArray) -> bool:
    """Say whether the other cars seem to be given relative to the ego, on a road along x.

    Taken for absolute, such cars lie behind and hardly move, and some go backward.
    """
    (ego_m, _, ego_mps, _), others = cars[0], cars[1:]
    left_behind = (others[:, 0] < ego_m) & (np.abs(others[:, 2]) < ego_mps / 2)
    return bool(left_behind.all() and (others[:, 2] < -BACKWARD_MPS).any())
