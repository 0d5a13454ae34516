"""Navigation in a few numbers, for guidance. They rest on the present scan, with no memory."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from twinpilot.domains.navigation.features import FAR_M, aim_of
from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN, VELOCITY
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.domain import Quantities
from twinpilot.runtime.types import Readings, Situation

SECTOR = math.pi / 4
SECTORS = {"left": 2, "ahead_left": 1, "ahead": 0, "ahead_right": -1, "right": -2}
NAMES = ("speed", "goal_distance", "goal_bearing", *(f"room_{name}" for name in SECTORS))


def quantities(scan: ScanSettings) -> Quantities:
    return Quantities(NAMES, partial(_measure, scan))


def rooms_m(scan: ScanSettings, readings: Readings) -> list[float]:
    """The shortest range in each sector, up to `FAR_M`. One that nothing covers has no room."""
    ranges, (first, step, _, _) = readings[SCAN], readings[GEOMETRY]
    angles = (first + step * np.arange(len(ranges))) * (-1 if scan.upside_down else 1)
    bearings = (angles + scan.mount[2] + math.pi) % math.tau - math.pi
    known = ~np.isnan(ranges)
    sectors, ranges = np.rint(bearings[known] / SECTOR), ranges[known].clip(0, FAR_M)
    seen = [ranges[sectors == index] for index in SECTORS.values()]
    return [float(each.min()) if len(each) else 0.0 for each in seen]


def _measure(scan: ScanSettings, situation: Situation) -> tuple[float, ...]:
    (ahead_m, left_m, _), readings = aim_of(situation), situation.readings
    goal = math.hypot(ahead_m, left_m), math.atan2(left_m, ahead_m)
    return readings[VELOCITY][0], *goal, *rooms_m(scan, readings)
