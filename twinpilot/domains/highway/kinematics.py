"""highway-env's default observation, rebuilt from the readings, for policies trained on it."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.highway.road import CAR_LENGTH_M, LANE_WIDTH_M, Road
from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.types import FloatArray, Readings

SHAPE = (5, 5)
RANGE_M = 200.0
TOP_SPEED_MPS = 80.0


def default_kinematics(road: Road, readings: Readings) -> FloatArray:
    """The ego, then the four nearest cars that are not well behind it, relative to it."""
    cars = readings[CARS]
    others = cars[1:] - cars[0]
    seen = (others[:, 0] > -2 * CAR_LENGTH_M) & (np.hypot(others[:, 0], others[:, 1]) < RANGE_M)
    others = others[seen]
    rows = np.vstack([cars[:1], others[np.argsort(np.abs(others[:, 0]), kind="stable")]])[
        : SHAPE[0]
    ]
    # The minus signs turn y back to highway-env's, which points right.
    ranges = (RANGE_M, -LANE_WIDTH_M * road.lanes, TOP_SPEED_MPS, -TOP_SPEED_MPS)
    table = np.zeros(SHAPE)
    table[: len(rows), 0] = 1.0
    table[: len(rows), 1:] = (rows / ranges).clip(-1, 1)
    return table
