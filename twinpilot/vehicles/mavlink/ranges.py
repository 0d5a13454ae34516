"""Ranges that come over MAVLink, in centimetres and clockwise, as scans for the fusion."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import chain
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import GEOMETRY, SCAN
from twinpilot.runtime.types import FloatArray, Readings, nanoseconds
from twinpilot.vehicles.frames import wrapped
from twinpilot.vehicles.robot import DOWN, UP, SensorFusion
from twinpilot.vehicles.topics.messages import read_range

# Of PRX1_TYPE: the lidars that see all round (RPLidar, SF40C, LD06), and the simulators'.
ALL_ROUND, FED_BY_MAVLINK = (5, 7, 16, 10, 12), 2
LEAST_REACH_M = 6.0  # of any of those
WIDEST_LEG_DEGREES = 30  # an ignored zone that is wider hides more than the vehicle's own parts
STATUS_FRESH_S = 0.5
COPTERS_BIT, ROVERS_BIT = 1 << 26, 1 << 8  # in SYS_STATUS; a rover's rangers share theirs
_IGNORED = [(f"PRX1_IGN_ANG{n}", f"PRX1_IGN_WID{n}") for n in range(1, 5)]
PROXIMITY_PARAMETERS = ("PRX1_TYPE", "PRX1_MAX", "RNGFND1_TYPE", *chain(*_IGNORED))


class Proximity:
    """Says what it means when ArduPilot's proximity sensor reports no sector, as in a field.

    ArduPilot leaves out a sector that has no return, so only the sensor's health tells that from a
    sensor that is dead. `parameters` are the autopilot's, as far as they have been read.
    """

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


UNKNOWN_CM, INVALID_SIGNAL = 65535, 1
NORTH_ALIGNED, NOSE_ALIGNED = (0, 1), 12
SECTORS, BEAMS = 8, 72
SECTOR_IDS = range(10, 18)  # ArduPilot's for a proximity sensor; each is the nearest in 45°
TOGETHER_S = 0.11  # level sensors that are older are left out, as unknown
GONE_S = 1.0  # without a sector's message, after which what it saw has gone
EMPTY_SCANS_EVERY_S = 0.05
NEARLY_BLIND_M = 0.3
FACING_UP, FACING_DOWN = 24, 25
LIDAR, ABOVE, BELOW = "the lidar", "the upward ranger", "the downward ranger"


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
    beams: list[int]
    range_m: float
    reach_m: float


class Rangers:
    """Feeds the fusion with the vehicle's range sensors.

    Level DISTANCE_SENSORs make up the scan while no OBSTACLE_DISTANCE comes, which is finer.
    `heard_s` has when each sensor last spoke, in the seconds for which the link has been heard.
    """

    def __init__(self, fusion: SensorFusion, proximity: Proximity, oldest_s: float) -> None:
        self._fusion, self._proximity, self._oldest_ns = fusion, proximity, nanoseconds(oldest_s)
        self._sectors: dict[int, _Sector] = {}
        self._scanned_ns = self._joined_ns = -math.inf
        self._above_m = math.inf
        self.heard_s: dict[str, float] = {}

    def on_obstacles(self, message: Any, yaw: float, now_ns: int, link_s: float) -> None:
        def read() -> Readings:
            if message.frame in NORTH_ALIGNED and self._proximity.is_fed_by_mavlink:
                raise InputError(
                    "OBSTACLE_DISTANCE says that it is aligned with north, but ArduPilot takes it "
                    "as aligned with the nose; send it in frame 12"
                )
            return read_obstacles(message, yaw)

        self._scanned_ns, self.heard_s[LIDAR] = now_ns, link_s
        self._fusion.note_scan(now_ns, read)

    def on_distance(self, message: Any, now_ns: int, link_s: float) -> None:
        facing, reach_m = message.orientation, message.max_distance / 100
        if facing == FACING_DOWN:
            self.heard_s[BELOW] = link_s
            self._fusion.note_vertical(DOWN, now_ns, _read_below(message))
        elif facing == FACING_UP:
            self.heard_s[ABOVE] = link_s
            self._fusion.note_vertical(UP, now_ns, self._read_above(message))
        elif facing < SECTORS:
            self._sectors[facing] = _Sector(
                now_ns, _beams(message), read_distance(message), reach_m
            )
            if message.id not in SECTOR_IDS:
                self.heard_s[f"the ranger at {facing * 45}°"] = link_s

    def scans(self, now_ns: int) -> bool:
        """Whether level ranges of either kind are coming."""
        return now_ns - max(self._scanned_ns, self._joined_ns) <= self._oldest_ns

    def join_sectors(self, now_ns: int) -> None:
        """Make a scan of the sectors. Call it once all that has come is read."""
        if now_ns - self._scanned_ns <= self._oldest_ns:
            return
        since_ns = now_ns - nanoseconds(TOGETHER_S)
        fresh = [each for each in self._sectors.values() if each.stamp_ns >= since_ns]
        stamps_ns = [each.stamp_ns for each in fresh]
        all_round = self._proximity.sees_all_round(now_ns)
        due = now_ns - self._joined_ns >= nanoseconds(EMPTY_SCANS_EVERY_S)
        if now_ns in stamps_ns or (all_round and due and not fresh):
            ring, self._joined_ns = self._ring(fresh, now_ns, all_round=all_round), now_ns
            self._fusion.note_scan(min(stamps_ns, default=now_ns), lambda: ring)

    def _ring(self, fresh: list[_Sector], now_ns: int, *, all_round: bool) -> Readings:
        ranges_m = self._proximity.silence_m(BEAMS) if all_round else np.full(BEAMS, np.nan)
        for each in self._sectors.values():
            if now_ns - each.stamp_ns < nanoseconds(GONE_S):  # its message may only be lost
                ranges_m[each.beams] = np.nan
        for each in fresh:
            ranges_m[each.beams] = np.fmin(ranges_m[each.beams], each.range_m)
        reach_m = min((each.reach_m for each in fresh), default=self._proximity.reach_m)
        return {SCAN: ranges_m, GEOMETRY: np.array([0.0, -math.tau / BEAMS, 0.01, reach_m])}

    def _read_above(self, message: Any) -> float:
        """Read the upward ranger. No signal is open sky, unless something was almost too near."""
        range_m = read_distance(message)
        if not math.isnan(range_m):
            self._above_m = range_m
        elif self._above_m > message.min_distance / 100 + NEARLY_BLIND_M:
            return float(message.max_distance / 100)
        return range_m


def _read_below(message: Any) -> float:
    """Read the downward ranger, also under its least range, where many a landing ends."""
    range_m = read_distance(message)
    return float(message.current_distance / 100) if range_m == -math.inf else range_m


def _beams(message: Any) -> list[int]:
    """Return the beams of the scan that a level sensor covers."""
    width = message.horizontal_fov or (math.tau / SECTORS if message.id in SECTOR_IDS else 0.0)
    aside = int(min(width, math.pi) / 2 * BEAMS / math.tau) if width > 0 else 0
    middle = message.orientation * BEAMS // SECTORS
    return [beam % BEAMS for beam in range(middle - aside, middle + aside + 1)]
