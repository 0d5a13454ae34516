"""One episode's world: prisms as `geometry` describes them, a start and a goal."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from twinpilot.runtime.types import FloatArray, Point

TALL_M = 4.0


class Gate(NamedTuple):
    """`goal` holds until the vehicle's x has passed `through_x`."""

    through_x: float
    goal: Point


class World(NamedTuple):
    """`start` is x, y and yaw.

    A row of `movers` is a cylinder that goes to and fro: x and y of both ends, radius and speed.
    `infield` is a point that a lap winds round, and `lap_m` about how long one is.
    `reference_m` is the length of BARN's reference path.
    """

    cylinders: FloatArray
    boxes: FloatArray
    start: tuple[float, float, float]
    goal: Point
    movers: FloatArray = np.empty((0, 6))
    gates: tuple[Gate, ...] = ()
    infield: Point = ()
    lap_m: float = 0.0
    reference_m: float | None = None


def movers_at(movers: FloatArray, time_s: float) -> FloatArray:
    """Where the movers are, as rows of cylinders."""
    out = np.zeros((len(movers), 5))
    ways = movers[:, 2:4] - movers[:, :2]
    legs = movers[:, 5] * time_s / np.hypot(ways[:, 0], ways[:, 1])
    out[:, :2] = movers[:, :2] + ways * (1 - np.abs(legs % 2 - 1))[:, None]
    out[:, 2], out[:, 4] = movers[:, 4], TALL_M
    return out


def wrapped(angle: float) -> float:
    return math.remainder(angle, math.tau)
