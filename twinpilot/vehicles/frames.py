"""Rotations. A quaternion is (x, y, z, w), and frames are those of REP 103."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.runtime.types import FloatArray

_AXES = ((1, 0, 0), (0, 1, 0), (0, 0, 1))


def angles(quaternion: Sequence[float]) -> tuple[float, float, float]:
    """Roll, pitch and yaw. A quaternion that is no rotation gives NaN, which the gate refuses."""
    length = math.hypot(*quaternion)
    if not 0.9 < length < 1.1:
        return math.nan, math.nan, math.nan
    x, y, z, w = (each / length for each in quaternion)
    return (
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(min(max(2 * (w * y - z * x), -1.0), 1.0)),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )


def levelling(roll: float, pitch: float) -> FloatArray:
    """The rotation from the body's frame to the level one with the same heading."""
    return np.array([levelled(axis, roll, pitch) for axis in _AXES]).T


def levelled(vector: Sequence[float], roll: float, pitch: float) -> tuple[float, float, float]:
    """`levelling` applied to one vector, in a fraction of numpy's time."""
    cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    x, y, z = vector
    up = sr * y + cr * z
    return cp * x + sp * up, cr * y - sr * z, cp * up - sp * x


def turning(yaw: float) -> FloatArray:
    """The rotation from the level frame with this heading to the world's."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])


def in_world(velocity: Sequence[float], yaw: float) -> tuple[float, float, float, float]:
    """Forward, left, up and yaw rate, as the rates of change of x, y, z and yaw."""
    (forward, left, up, turn), cos, sin = velocity, math.cos(yaw), math.sin(yaw)
    return cos * forward - sin * left, sin * forward + cos * left, up, turn


def yaw_rate(roll: float, pitch: float, body_rates: Sequence[float]) -> float:
    return (body_rates[1] * math.sin(roll) + body_rates[2] * math.cos(roll)) / math.cos(pitch)


def wrapped(angle: float) -> float:
    return (angle + math.pi) % math.tau - math.pi
