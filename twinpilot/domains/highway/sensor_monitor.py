"""Doubts cars that are said to move, and yet are where they were."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.types import FloatArray, Readings, Setpoint

STILL_MPS = 0.5


class HighwaySensorMonitor:
    """What is frozen keeps its speed, and so stays in doubt after the car has slowed down."""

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
