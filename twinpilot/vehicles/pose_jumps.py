"""Notices a pose that has moved further than its velocity explains, as when a localiser resets."""

from __future__ import annotations

import math
from collections.abc import Sequence

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.frames import wrapped

JUMP_RAD = 0.35
SETTLING_S = 0.75  # of backup manoeuvre after a jump
# What can change unseen between two messages, and how far their stamps can be off.
SURPRISE_MPS2, SURPRISE_RAD_PER_S2, JITTER_S = 10.0, 20.0, 0.05


class JumpWatch:
    def __init__(self, jump_m: float) -> None:
        self._jump_m = jump_m
        self._last: tuple[int, Sequence[float], Sequence[float]] | None = None
        self._settled_ns = -math.inf
        self.jumped = False

    def note(self, stamp_ns: int, pose: Sequence[float], rates: Sequence[float]) -> None:
        """`pose` is x, y, z and yaw, and `rates` their rates of change."""
        last, self._last = self._last, (stamp_ns, pose, rates)
        if last is None or stamp_ns < last[0]:
            self._settled_ns = -math.inf
        elif self._is_jump((stamp_ns - last[0]) * 1e-9, last[1], pose, last[2]):
            self._settled_ns = stamp_ns + nanoseconds(SETTLING_S)
        self.jumped = stamp_ns < self._settled_ns

    def _is_jump(
        self, elapsed_s: float, then: Sequence[float], now: Sequence[float], rates: Sequence[float]
    ) -> bool:
        """By the rates from before, since those of a source with no twist are made of the jump."""
        *miss_m, miss_rad = [
            b - a - v * elapsed_s for a, b, v in zip(then, now, rates, strict=True)
        ]
        unseen_s2 = elapsed_s**2 / 2
        play_m = SURPRISE_MPS2 * unseen_s2 + JITTER_S * math.hypot(*rates[:3])
        play_rad = SURPRISE_RAD_PER_S2 * unseen_s2 + JITTER_S * abs(rates[3])
        turned = abs(wrapped(miss_rad)) > JUMP_RAD + play_rad
        return bool(turned or math.hypot(*miss_m) > self._jump_m + play_m)
