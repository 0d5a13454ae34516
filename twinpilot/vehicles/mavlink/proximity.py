"""What it means when ArduPilot's proximity sensor reports no sector, as in an open field."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from twinpilot.runtime.types import FloatArray, nanoseconds

# Of PRX1_TYPE: the lidars that see all round (RPLidar, SF40C, LD06), and the simulators'.
ALL_ROUND, FED_BY_MAVLINK = (5, 7, 16, 10, 12), 2
LEAST_REACH_M = 6.0  # of any of those
WIDEST_LEG_DEGREES = 30  # an ignored zone that is wider hides more than the vehicle's own parts
STATUS_FRESH_S = 0.5
COPTERS_BIT, ROVERS_BIT = 1 << 26, 1 << 8  # in SYS_STATUS; a rover's rangers share theirs
_IGNORED = [(f"PRX1_IGN_ANG{n}", f"PRX1_IGN_WID{n}") for n in range(1, 5)]
PARAMETERS = ("PRX1_TYPE", "PRX1_MAX", "RNGFND1_TYPE", *(name for z in _IGNORED for name in z))


class Proximity:
    """ArduPilot leaves out a sector that has no return, so only the sensor's health tells that from
    a sensor that is dead. `parameters` are the autopilot's, as far as they have been read."""

    def __init__(self, parameters: Mapping[str, float], *, flies: bool) -> None:
        self._parameters, self._flies = parameters, flies
        self._healthy_ns = -math.inf

    @property
    def is_fed_by_mavlink(self) -> bool:
        return self._parameters.get("PRX1_TYPE") == FED_BY_MAVLINK

    @property
    def reach_m(self) -> float:
        return min(self._parameters.get("PRX1_MAX") or math.inf, LEAST_REACH_M)

    def on_system_status(self, status: Any, now_ns: int) -> None:
        working = status.onboard_control_sensors_enabled & status.onboard_control_sensors_health
        healthy = working & (COPTERS_BIT if self._flies else ROVERS_BIT)
        self._healthy_ns = now_ns if healthy else -math.inf

    def sees_all_round(self, now_ns: int) -> bool:
        told_apart = self._flies or not self._parameters.get("RNGFND1_TYPE")
        fresh = now_ns - self._healthy_ns <= nanoseconds(STATUS_FRESH_S)
        return self._parameters.get("PRX1_TYPE") in ALL_ROUND and told_apart and fresh

    def silence_m(self, beams: int) -> FloatArray:
        """Give what no report means on each beam, clockwise from the nose: clear, or unknown."""
        ranges_m, bearings = np.full(beams, math.inf), np.arange(beams) * 360 / beams
        for middle, width in _IGNORED:
            if (degrees := self._parameters.get(width, 0)) > WIDEST_LEG_DEGREES:
                aside = (bearings - self._parameters.get(middle, 0) + 180) % 360 - 180
                ranges_m[abs(aside) <= degrees / 2] = math.nan
        return ranges_m
