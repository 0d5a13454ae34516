"""Rotations. A quaternion is (x, y, z, w), and frames are those of REP 103."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.runtime.types import FloatArray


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
    cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    return np.array([[cp, sp * sr, sp * cr], [0.0, cr, -sr], [-sp, cp * sr, cp * cr]])


def turning(yaw: float) -> FloatArray:
    """The rotation from the level frame with this heading to the world's."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])


def yaw_rate(roll: float, pitch: float, body_rates: Sequence[float]) -> float:
    return (body_rates[1] * math.sin(roll) + body_rates[2] * math.cos(roll)) / math.cos(pitch)


def wrapped(angle: float) -> float:
    return (angle + math.pi) % math.tau - math.pi
