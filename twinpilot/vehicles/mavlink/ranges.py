"""Ranges that come over MAVLink, in centimetres and clockwise, as scans for the fusion."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Readings, nanoseconds
from twinpilot.vehicles.frames import wrapped
from twinpilot.vehicles.fusion import DOWN, UP, Fusion
from twinpilot.vehicles.topics.ranges import read_range

UNKNOWN_CM, INVALID_SIGNAL = 65535, 1
NORTH_ALIGNED, NOSE_ALIGNED = (0, 1), 12
SECTORS, BEAMS = 8, 72
SECTOR_IDS = range(10, 18)  # ArduPilot's for a proximity sensor; each is the nearest in 45°
TOGETHER_S = 0.11  # level sensors that are older are left out, as unknown
_VERTICAL = {25: DOWN, 24: UP}  # by orientation


def read_obstacles(message: Any, yaw: float) -> Readings:
    step = math.radians(message.increment_f or message.increment)
    first = math.radians(message.angle_offset)
    if not (math.isfinite(first) and 1e-3 < abs(step) <= math.pi):
        raise InputError("OBSTACLE_DISTANCE has angles that make no sense")
    if message.frame in NORTH_ALIGNED:
        first -= math.pi / 2 - yaw
    elif message.frame != NOSE_ALIGNED:
        raise InputError(f"OBSTACLE_DISTANCE should be in frame 0, 1 or 12, not {message.frame}")
    cm = np.array(message.distances[: round(math.tau / abs(step))], np.float64)
    special = [cm == UNKNOWN_CM, cm > message.max_distance, cm < max(message.min_distance, 1)]
    limits_m = message.min_distance / 100, message.max_distance / 100
    return {
        SCAN: np.select(special, [np.nan, np.inf, -np.inf], cm / 100),
        GEOMETRY: np.array([wrapped(-first), -step, *limits_m]),
    }


def read_distance(message: Any) -> float:
    if message.signal_quality == INVALID_SIGNAL or message.current_distance == UNKNOWN_CM:
        return math.nan
    limits = {"min_range": message.min_distance / 100, "max_range": message.max_distance / 100}
    return read_range(SimpleNamespace(range=message.current_distance / 100, **limits))


class _Sector(NamedTuple):
    stamp_ns: int
    beams_aside: int
    range_m: float
    reach_m: float


class Rangers:
    """Level DISTANCE_SENSORs make up the scan while no OBSTACLE_DISTANCE comes, which is finer."""

    def __init__(self, fusion: Fusion, oldest_s: float) -> None:
        self._fusion, self._oldest_ns = fusion, nanoseconds(oldest_s)
        self._sectors: dict[int, _Sector] = {}
        self._scanned_ns = -math.inf

    def on_obstacles(self, message: Any, yaw: float, now_ns: int) -> None:
        self._scanned_ns = now_ns
        self._fusion.note_scan(now_ns, lambda: read_obstacles(message, yaw))

    def on_distance(self, message: Any, now_ns: int) -> None:
        range_m, facing = read_distance(message), message.orientation
        if facing in _VERTICAL:
            self._fusion.note_vertical(_VERTICAL[facing], now_ns, range_m)
        elif facing < SECTORS:
            width = message.horizontal_fov or math.tau / SECTORS * (message.id in SECTOR_IDS)
            aside = int(min(width, math.pi) / 2 * BEAMS / math.tau) if width > 0 else 0
            self._sectors[facing] = _Sector(now_ns, aside, range_m, message.max_distance / 100)

    def scans(self, now_ns: int) -> bool:
        """Whether level ranges of either kind are coming."""
        stamps_ns = [self._scanned_ns, *(each.stamp_ns for each in self._sectors.values())]
        return now_ns - max(stamps_ns) <= self._oldest_ns

    def join_sectors(self, now_ns: int) -> None:
        """Once all that has come is read."""
        since_ns = now_ns - nanoseconds(TOGETHER_S)
        fresh = {facing: s for facing, s in self._sectors.items() if s.stamp_ns >= since_ns}
        stamps_ns = [each.stamp_ns for each in fresh.values()]
        if now_ns in stamps_ns and now_ns - self._scanned_ns > self._oldest_ns:
            self._fusion.note_scan(min(stamps_ns), lambda: _ring(fresh))


def _ring(sectors: dict[int, _Sector]) -> Readings:
    ranges_m = np.full(BEAMS, np.nan)
    for facing, sector in sectors.items():
        middle, aside = facing * BEAMS // SECTORS, sector.beams_aside
        np.fmin.at(ranges_m, np.arange(middle - aside, middle + aside + 1) % BEAMS, sector.range_m)
    reach_m = min(each.reach_m for each in sectors.values())
    return {SCAN: ranges_m, GEOMETRY: np.array([0.0, -math.tau / BEAMS, 0.01, reach_m])}
