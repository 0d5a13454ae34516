"""How a quadrotor keeps its place, since a velocity of zero alone would let it drift."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import VERTICAL_MARGIN_M, Body, Drive, Rules
from twinpilot.domains.navigation.perception.memory import ScanMemory
from twinpilot.domains.navigation.rates.model import Flight
from twinpilot.domains.navigation.safety.heights import ABOVE, BELOW, room_m
from twinpilot.domains.navigation.safety.risk import Scene
from twinpilot.runtime.standard_readings import POSE, VELOCITY
from twinpilot.runtime.types import FloatArray, Readings

ANCHOR = "anchor"
UNDER_WAY_MPS, ADRIFT_M = 0.15, 0.2  # past either, the anchor comes along
RETURN_GAIN_PER_S = 0.5
RETREAT_MPS = 0.2
INSIDE_THE_BAND_M = 0.05


class AnchoredMemory(ScanMemory):
    """Adds the reading `anchor`: the x, y and z at which the drone last came to rest."""

    _anchor: FloatArray | None = None

    def forget(self) -> None:
        super().forget()
        self._anchor = None

    def recall(self, readings: Readings, stamp_s: float) -> Readings:
        here, speed_mps = readings[POSE][:3], math.hypot(*readings[VELOCITY][:3])
        anchor = self._anchor
        if anchor is None or speed_mps > UNDER_WAY_MPS or math.dist(anchor, here) > ADRIFT_M:
            anchor = self._anchor = np.array(here, np.float64)
        return {**super().recall(readings, stamp_s), ANCHOR: anchor}


@compiled
def _vertical_retreat_mps(body: Body, rules: Rules, scene: Scene, z: float) -> float:
    """Return a climb or a descent, if the drone has used up its room above or below."""
    if scene.landing or z < rules.lowest_m / 2:
        return 0.0
    is_low = z < rules.lowest_m + INSIDE_THE_BAND_M
    is_high = z > rules.highest_m - VERTICAL_MARGIN_M - INSIDE_THE_BAND_M
    is_low |= room_m(body, rules, scene.vertical[BELOW]) == 0
    is_high |= room_m(body, rules, scene.vertical[ABOVE]) == 0
    return RETREAT_MPS * (int(is_low) - int(is_high))


@compiled
def resting_velocity(
    body: Body, rules: Rules, scene: Scene, flight: Flight, anchor: FloatArray
) -> Drive:
    """Return a slow way out of any margin that the drone is in, or else back to its anchor."""
    away = 0j
    for point in scene.points:
        apart = complex(flight.x - point[0], flight.y - point[1])
        if 0 < abs(apart) < body.radius_m + rules.margin_m:
            away += apart / abs(apart)
    home = RETURN_GAIN_PER_S * complex(anchor[0] - flight.x, anchor[1] - flight.y)
    level = RETREAT_MPS * away / max(abs(away), 1.0) if away else home
    climb_mps = _vertical_retreat_mps(body, rules, scene, flight.z)
    if climb_mps == 0 and flight.z >= rules.lowest_m / 2:
        climb_mps = RETURN_GAIN_PER_S * (anchor[2] - flight.z)
    return level.real, level.imag, climb_mps, 0.0
