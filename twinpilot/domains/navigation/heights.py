"""What keeps a drone from floor, ceiling and the ends of its height band."""

from __future__ import annotations

import math

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.body import Body
from twinpilot.domains.navigation.rules import VERTICAL_MARGIN_M, Rules
from twinpilot.domains.navigation.sweep import X, Y, Z, span
from twinpilot.runtime.types import FloatArray

TOUCHDOWN_M = 0.2  # how far below the ground a landing may aim, which bounds its speed
UNEVEN_GROUND_M = 0.15
SAG_M = 0.05


def is_low(rules: Rules, z: float) -> bool:
    """Below its band a drone is taking off or landing, which is done on the spot."""
    return z < rules.lowest_m - SAG_M


@inlined
def room_m(body: Body, rules: Rules, range_m: float) -> float:
    """How far the body may go toward what a vertical ranger reports. NaN stays unknown."""
    if math.isnan(range_m) or range_m == 0:
        return math.nan
    clear_m = min(range_m, rules.vertical_range_m)
    return max(clear_m - body.half_height_m - VERTICAL_MARGIN_M, 0.0)


@inlined
def _allowed_m(rules: Rules, room: float, drift_m: float, surveyed: bool) -> float:
    if surveyed:
        return math.inf if math.isnan(room) else room
    if math.isnan(room):
        return 0.0
    # A ranger covers only the column that the body is in now.
    return room if drift_m <= rules.margin_m else min(room, rules.play_m)


@compiled
def harm_from_height(
    body: Body, rules: Rules, path: FloatArray, vertical: FloatArray, surveyed: bool, landing: bool
) -> float:
    z = path[0, Z]
    drift_m = math.hypot(path[-1, X] - path[0, X], path[-1, Y] - path[0, Y])
    below_m = _allowed_m(rules, room_m(body, rules, vertical[0]), drift_m, surveyed)
    above_m = _allowed_m(rules, room_m(body, rules, vertical[1]), drift_m, surveyed)
    floor_m = min(max(z - below_m, rules.lowest_m), z)
    ceiling_m = max(min(z + above_m, rules.highest_m - VERTICAL_MARGIN_M), z)
    if landing:
        over_ground = z - below_m < VERTICAL_MARGIN_M + UNEVEN_GROUND_M
        floor_m = min(z, 0.0) - TOUCHDOWN_M if over_ground else z - below_m
    lowest_m, highest_m = span(path, Z)
    harm = max(floor_m - lowest_m, 0.0) + max(highest_m - ceiling_m, 0.0)
    return float(harm * body.radius_m)
