"""Finds a body that goes on under a stop, or goes elsewhere than it is told.

In each of several directions, the commands allow some speed. So does the body's own momentum, which
has to fade. The way that it makes beyond both adds up, and drains away while it makes none.
"""

from __future__ import annotations

import cmath
import math

import numpy as np

from twinpilot.domains.navigation.model.body import DIFFERENTIAL, MULTIROTOR, Body, extent_m
from twinpilot.domains.navigation.monitors.response import LONGEST_GAP_S, OVERSHOOT
from twinpilot.domains.navigation.monitors.scan_monitor import Sample
from twinpilot.runtime.types import FloatArray

STRAYED_M = 0.3  # more than an autopilot wanders about a position that it holds
LASTS_M = 0.05  # kept beyond that, so that noise does not end an alarm
PLAY_MPS, PLAY_SHARE = 0.05, 0.2  # the share is of the speed, in whichever direction
NOISE_MPS = 0.1
FADES_S, FADING_SHARE = 0.8, 0.5  # momentum's time constant, and the most braking that it takes
ALOFT_M = 0.5  # under this an autopilot takes off and lands at its own pace

_BEARINGS = np.arange(12) * math.tau / 12
# Round the compass, and both ways on a third axis: a drone's climb, or the swing of a rover.
_WAYS = np.array([*((math.cos(b), math.sin(b), 0.0) for b in _BEARINGS), (0, 0, 1), (0, 0, -1)]).T

STRAYS = (
    "the vehicle moves against its commands: it goes on under a stop, or elsewhere than it is "
    "told. Look for wind or a slope, an autopilot's own avoidance, another sender of commands, or "
    "a controller that does not hold still"
)


class StrayCheck:
    def __init__(self, body: Body) -> None:
        self._body, self._read_s = body, -math.inf
        self._swing_m = extent_m(body) if body.kind == DIFFERENTIAL else 0.0
        self._allowed_mps = self._strayed_m = np.zeros(_WAYS.shape[1])

    def contradiction(self, now: Sample, drives: FloatArray, now_s: float) -> str:
        """Any of `drives` may be in force."""
        elapsed_s, self._read_s = now_s - self._read_s, now_s
        speeds_mps = self._along_the_ways(np.array([now.velocity]), now)[0]
        own_mps = speeds_mps.clip(min=0) + NOISE_MPS
        if elapsed_s > max(LONGEST_GAP_S, 1.5 * self._body.period_s):
            self._allowed_mps = own_mps  # there is no telling what it was told meanwhile
            return self._verdict()
        momentum_mps = np.minimum(self._allowed_mps, own_mps)
        fading_mps2 = np.minimum(momentum_mps / FADES_S, FADING_SHARE * self._body.braking_mps2)
        told_mps = OVERSHOOT * self._along_the_ways(drives, now).max(axis=0)
        self._allowed_mps = np.maximum(told_mps, momentum_mps - fading_mps2 * elapsed_s)
        play_mps = PLAY_MPS + PLAY_SHARE * min(self._allowed_mps.max(), speeds_mps.max())
        strayed_m = self._strayed_m + (speeds_mps - self._allowed_mps - play_mps) * elapsed_s
        over = self._verdict() and strayed_m.max() <= STRAYED_M
        self._strayed_m = strayed_m.clip(0, 0 if over else STRAYED_M + LASTS_M)
        return self._verdict()

    def _verdict(self) -> str:
        return STRAYS if self._strayed_m.max() > STRAYED_M else ""

    def _along_the_ways(self, velocities: FloatArray, now: Sample) -> FloatArray:
        """A drone's momentum keeps its direction in the world, and wheels take theirs along."""
        forward, left, up, turn = velocities.T
        if self._body.kind == MULTIROTOR:
            level = (forward + 1j * left) * cmath.rect(1, now.pose[3])
            axes = level.real, level.imag, up * (now.pose[2] > ALOFT_M)
        else:
            axes = forward, np.zeros_like(forward), turn * self._swing_m
        along: FloatArray = np.transpose(axes) @ _WAYS
        return along
