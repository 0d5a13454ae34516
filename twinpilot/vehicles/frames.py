"""Rotations between the frames of REP 103, and jumps in a pose. A quaternion is (x, y, z, w)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.runtime.types import FloatArray, nanoseconds

_AXES = ((1, 0, 0), (0, 1, 0), (0, 0, 1))


def angles(quaternion: Sequence[float]) -> tuple[float, float, float]:
    """Return roll, pitch and yaw. What is no rotation gives NaN, which the gate refuses."""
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
    """Return the rotation from the body's frame to the level one with the same heading."""
    return np.array([levelled(axis, roll, pitch) for axis in _AXES]).T


def levelled(vector: Sequence[float], roll: float, pitch: float) -> tuple[float, float, float]:
    """Apply `levelling` to one vector, in a fraction of NumPy's time."""
    cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    x, y, z = vector
    up = sr * y + cr * z
    return cp * x + sp * up, cr * y - sr * z, cp * up - sp * x


def turning(yaw: float) -> FloatArray:
    """Return the rotation from the level frame with this heading to the world's."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])


def in_world(velocity: Sequence[float], yaw: float) -> tuple[float, float, float, float]:
    """Turn forward, left, up and yaw rate into the rates of change of x, y, z and yaw."""
    (forward, left, up, turn), cos, sin = velocity, math.cos(yaw), math.sin(yaw)
    return cos * forward - sin * left, sin * forward + cos * left, up, turn


def yaw_rate(roll: float, pitch: float, body_rates: Sequence[float]) -> float:
    return (body_rates[1] * math.sin(roll) + body_rates[2] * math.cos(roll)) / math.cos(pitch)


def wrapped(angle: float) -> float:
    return (angle + math.pi) % math.tau - math.pi


JUMP_RAD = 0.35
SETTLING_S = 0.75  # of backup manoeuvre after a jump
# What can change unseen between two messages, and how far their stamps can be off.
SURPRISE_MPS2, SURPRISE_RAD_PER_S2, JITTER_S = 10.0, 20.0, 0.05


class JumpDetector:
    """Notices a pose that moves further than its velocity explains, as when a localiser resets."""

    def __init__(self, jump_m: float) -> None:
        self._jump_m = jump_m
        self._last: tuple[int, Sequence[float], Sequence[float]] | None = None
        self._settled_ns = -math.inf
        self.jumped = False

    def note(self, stamp_ns: int, pose: Sequence[float], rates: Sequence[float]) -> None:
        """Take a pose, which is x, y, z and yaw, and their rates of change."""
        last, self._last = self._last, (stamp_ns, pose, rates)
        if last is None or stamp_ns < last[0]:
            self._settled_ns = -math.inf
        elif self._is_jump((stamp_ns - last[0]) * 1e-9, last[1], pose, last[2]):
            self._settled_ns = stamp_ns + nanoseconds(SETTLING_S)
        self.jumped = stamp_ns < self._settled_ns

    def _is_jump(
        self, elapsed_s: float, then: Sequence[float], now: Sequence[float], rates: Sequence[float]
    ) -> bool:
        """Judge by the earlier rates, since those of a source with no twist include the jump."""
        *miss_m, miss_rad = [
            b - a - v * elapsed_s for a, b, v in zip(then, now, rates, strict=True)
        ]
        unseen_s2 = elapsed_s**2 / 2
        play_m = SURPRISE_MPS2 * unseen_s2 + JITTER_S * math.hypot(*rates[:3])
        play_rad = SURPRISE_RAD_PER_S2 * unseen_s2 + JITTER_S * abs(rates[3])
        turned = abs(wrapped(miss_rad)) > JUMP_RAD + play_rad
        return bool(turned or math.hypot(*miss_m) > self._jump_m + play_m)
