"""Makes one ring of several scanners, as a lidar at the body's middle would have seen it.

Each scan is cleaned alone, since only its own driver and mount say what its blanks mean. A beam of
the ring is then clear for as long as some scanner sees the way, so what is unseen stays unseen.
Places on the body are complex numbers: ahead, and to the left.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.model.body import Places, body_from, gaps_m, rules_from
from twinpilot.domains.navigation.model.geometry import site_from
from twinpilot.domains.navigation.perception.memory import POINTS, ScanMemory
from twinpilot.domains.navigation.perception.scanners import SCAN_CLEAR, SCAN_ORIGIN
from twinpilot.domains.navigation.perception.views import (
    BIN,
    BINS,
    CLEAR,
    SEEN,
    VIEW_SIZE,
    fill_view,
)
from twinpilot.domains.navigation.robot.scanner import Scanner
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, NavigationSensors
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Readings

BEAMS = 720
STEP = math.tau / BEAMS
FIRST_STRIDE_M, STRIDE_GROWTH = 0.02, 1.05  # of the places along a beam that are looked at
THINNEST_M = 0.03  # nothing hides in a gap this narrow, as between the outline and a lidar on it
JOINED_M = 0.1  # returns of neighbouring beams that are this near are of one surface


class _Sight:
    """Cleans one scanner's scans, and says which of the ring's `places` it sees."""

    def __init__(self, settings: NavigationSettings, places: Places) -> None:
        body, self.settings = body_from(settings), settings
        rules, self._view = rules_from(settings, body), np.zeros(VIEW_SIZE)
        self._rules = rules._replace(reach_m=math.inf)  # the ring's is from the body's middle
        unmarked = site_from(settings.model_copy(update={"fence": None, "no_go": {}}))
        self.memory = ScanMemory(body, rules, unmarked, settings.scan)
        self.origin = complex(*settings.scan.mount[:2])
        self._bins = self._bins_of(places)
        self._apart_m = np.abs(places - self.origin).astype(np.float32)

    def take(self, readings: Readings, stamp_s: float) -> tuple[Places, Places]:
        """Take a scan in. Return what it met, and what has gone out of this scanner's sight."""
        clean = self.memory.recall(readings, stamp_s)
        fill_view(self._rules, np.zeros(4), clean[SCAN], clean[GEOMETRY], 0.0, self._view)
        (x_m, y_m, _, yaw), points = readings[POSE].tolist(), clean[POINTS]
        on_body = (points[:, 0] - x_m + 1j * (points[:, 1] - y_m)) * np.exp(-1j * yaw)
        is_new = points[:, SEEN] == stamp_s
        return on_body[is_new], on_body[~is_new]

    def sees(self) -> NDArray[np.bool_]:
        return np.asarray(self._apart_m < self._view[CLEAR:].astype(np.float32).take(self._bins))

    def is_blind_to(self, points: Places) -> NDArray[np.bool_]:
        return np.asarray(self._view[CLEAR:][self._bins_of(points)] == 0)

    def _bins_of(self, points: Places) -> NDArray[np.intp]:
        return np.asarray(np.rint(np.angle(points - self.origin) / BIN).astype(np.intp) % BINS)


class ScanMerger:
    """Merges the scans of several scanners, out to the distance at which the gate stops looking."""

    def __init__(self, settings: NavigationSettings) -> None:
        body, self._sensors = body_from(settings), NavigationSensors(settings)
        self._reach_m, self._middle_m = rules_from(settings, body).reach_m, body.centre_m
        count = math.log(1 + self._reach_m * (STRIDE_GROWTH - 1) / FIRST_STRIDE_M, STRIDE_GROWTH)
        self._along_m = np.cumsum(FIRST_STRIDE_M * STRIDE_GROWTH ** np.arange(math.ceil(count)))
        rays = np.exp(1j * (STEP * np.arange(BEAMS) - math.pi))
        self._places = self._middle_m + np.outer(rays, self._along_m)
        self._aboard = gaps_m(body, self._places) < THINNEST_M
        self._sights: dict[Scanner, _Sight] = {}

    def forget(self) -> None:
        for sight in self._sights.values():
            sight.memory.forget()

    def merged(self, scanners: Sequence[Scanner], odometry: Readings, stamp_s: float) -> Readings:
        """Return the ring's readings, or raise `InputError` if any scanner has none to give."""
        met, hidden, reach_m = [], [], self._reach_m
        for scanner in scanners:
            readings, sight = self._readings_of(scanner, odometry), self._sight_of(scanner)
            new, old = sight.take(readings, stamp_s)
            met.append(_filled_in(new))
            hidden.append(old)
            off_m = abs(sight.origin - self._middle_m)
            reach_m = min(reach_m, max(readings[GEOMETRY][3] - off_m, off_m))
        unseen = np.concatenate(hidden)
        for sight in self._sights.values():
            unseen = unseen[sight.is_blind_to(unseen)]
        ranges_m, clear_m = self._ring(np.concatenate([*met, unseen]), reach_m)
        return {
            SCAN: ranges_m,
            SCAN_CLEAR: clear_m,
            GEOMETRY: np.array([-math.pi, STEP, 0.0, reach_m]),
            SCAN_ORIGIN: np.array([self._middle_m, 0.0]),
        }

    def _readings_of(self, scanner: Scanner, odometry: Readings) -> Readings:
        try:
            readings = {**self._sensors.unsensed(), **odometry, **scanner.readings(odometry)}
            fault = self._sensors.fault(readings)
        except InputError as error:
            fault = str(error)
        if fault:
            raise InputError(fault if f" {scanner.name} " in fault else f"{scanner.name}: {fault}")
        return readings

    def _sight_of(self, scanner: Scanner) -> _Sight:
        if scanner not in self._sights or self._sights[scanner].settings is not scanner.settings:
            self._sights[scanner] = _Sight(scanner.settings, self._places)
        return self._sights[scanner]

    def _ring(self, returns: Places, reach_m: float) -> tuple[FloatArray, FloatArray]:
        """Return each beam's nearest return, and how far the way toward that is seen."""
        ends, met_m = returns - self._middle_m, np.full(BEAMS, math.inf)
        beams = np.rint((np.angle(ends) + math.pi) / STEP).astype(np.intp) % BEAMS
        np.minimum.at(met_m, beams, np.abs(ends))
        seen = self._aboard.copy()
        for sight in self._sights.values():
            seen |= sight.sees()
        first_unseen = np.argmin(seen, axis=1)
        lost_at_m = np.where(seen.all(axis=1), math.inf, self._along_m[first_unseen])
        never_seen = self._aboard[np.arange(BEAMS), first_unseen - 1]
        last_seen_m = np.where(never_seen, math.nan, self._along_m[first_unseen - 1])
        whole = np.minimum(met_m, reach_m) <= lost_at_m + THINNEST_M
        ranges_m = np.where(met_m < reach_m, met_m, np.where(whole, math.inf, math.nan))
        return ranges_m, np.where(whole, ranges_m, last_seen_m)


def _filled_in(returns: Places) -> Places:
    """Add a return between neighbours, since the ring's beams may be finer than a scanner's."""
    steps = np.diff(returns)
    return np.concatenate([returns, (returns[:-1] + steps / 2)[np.abs(steps) < JOINED_M]])
