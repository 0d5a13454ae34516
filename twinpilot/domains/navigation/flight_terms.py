"""The terms that drone policies from elsewhere ask for: attitude, and vectors in other frames.

The world's frame is the odometry's. The airframe's rolls and pitches with the drone, whereas that
of `body_velocity` and `body_goal` stays level and only turns.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.domains.navigation.features import aim_of
from twinpilot.runtime.domain import Computed, FeatureSet
from twinpilot.runtime.standard_readings import POSE, TILT, VELOCITY
from twinpilot.runtime.types import FloatArray, Readings, Situation


def rotation_of(readings: Readings) -> FloatArray:
    """Return the matrix that takes a vector from the airframe's frame to the world's."""
    return _heading(readings) @ _tilt(readings)


def _heading(readings: Readings) -> FloatArray:
    cos, sin = math.cos(readings[POSE][3]), math.sin(readings[POSE][3])
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _tilt(readings: Readings) -> FloatArray:
    (cr, cp), (sr, sp) = np.cos(readings[TILT]), np.sin(readings[TILT])
    return np.array([[cp, sp * sr, sp * cr], [0, cr, -sr], [-sp, cp * sr, cp * cr]])


def _quaternion(readings: Readings) -> FloatArray:
    """Return x, y, z and w, with the sign that keeps w from being negative."""
    halves = np.array([*readings[TILT], readings[POSE][3]]) / 2
    (cr, cp, cy), (sr, sp, sy) = np.cos(halves), np.sin(halves)
    x, y = sr * cp * cy - cr * sp * sy, cr * sp * cy + sr * cp * sy
    z, w = cr * cp * sy - sr * sp * cy, cr * cp * cy + sr * sp * sy
    return np.array([x, y, z, w] if w >= 0 else [-x, -y, -z, -w])


class _Vector(NamedTuple):
    """A feature set of three values, which may need the goal as well as the readings."""

    function: Callable[[Situation], ArrayLike]
    shape: tuple[int, ...] = (3,)

    def fill(self, situation: Situation, out: NDArray[np.float32]) -> None:
        out[...] = self.function(situation)


FLIGHT_TERMS: dict[str, FeatureSet] = {
    "quaternion": Computed((4,), _quaternion),
    "quaternion_wxyz": Computed((4,), lambda readings: np.roll(_quaternion(readings), 1)),
    "rotation_matrix": Computed((3, 3), rotation_of),
    "rotation_columns": Computed((3, 3), lambda readings: rotation_of(readings).T),
    "position": _Vector(lambda now: now.readings[POSE][:3]),
    "world_velocity": _Vector(lambda now: _heading(now.readings) @ now.readings[VELOCITY][:3]),
    "world_goal": _Vector(lambda now: _heading(now.readings) @ aim_of(now)),
    "airframe_velocity": _Vector(lambda now: now.readings[VELOCITY][:3] @ _tilt(now.readings)),
    "airframe_goal": _Vector(lambda now: aim_of(now) @ _tilt(now.readings)),
}
