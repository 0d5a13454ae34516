"""From a scan as its driver wrote it to one that means what it says, as in REP 117.

In a clean `scan`, -Inf touches the body, NaN is unknown, and any other range is how far the way is
clear. `echoes` is the same, but has NaN where that range is inferred and nothing was met. It alone
keeps a veiled return, which is an obstacle and yet clears no way.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body
from twinpilot.domains.navigation.model.limits import Rules
from twinpilot.domains.navigation.perception import dropouts
from twinpilot.domains.navigation.perception.beams import (
    Beams,
    Mask,
    beams_in,
    beams_of,
    range_at,
    runs_of,
)
from twinpilot.domains.navigation.perception.depth_to_scan import blind_zone_m
from twinpilot.domains.navigation.perception.self_filter import (
    KNOWN,
    SINCE_X,
    SINCE_Y,
    mask_own_parts,
    no_parts,
)
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VEILED
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.types import FloatArray, Readings

ECHOES, OWN_PARTS = "echoes", "own_parts"

# A blank is what a driver writes for no range: NaN, zero, or an error code in millimetres.
CODES_UNDER_M = 0.0195
NOT_A_NUMBER, NO_BLANK = 20, -1
CLOSE_BY_M = 0.05
FADES_FROM, FADES_BY, FADES_OVER = 0.8, 0.01, math.radians(2)
FEWEST_LIDAR_BEAMS = 180
SPARSE = math.radians(2.5)  # between beams this far apart, things come and go
FRINGE = 0.3  # rad; what a turn brings into view before the next scan is NaN too
STARTING_S = 1.0

OWN_BODY = (
    "the scan sees the vehicle's own body, so those beams are left out. If nothing of the vehicle "
    "is in their way, correct domain.scan.mount, domain.length and domain.width"
)


class _Learnt(NamedTuple):
    """`no_return` says of each blank whether the driver writes it for open space."""

    no_return: Mask
    has_echoed: Mask
    parts: FloatArray


@inlined
def _blank(range_m: float) -> int:
    if math.isnan(range_m):
        return NOT_A_NUMBER
    is_blank = -math.inf < range_m < CODES_UNDER_M
    return round(max(range_m, 0.0) * 1000) if is_blank else NO_BLANK


@inlined
def _fades(beams: Beams, scan: FloatArray, flank: int, away: int, reach_m: float) -> bool:
    """Whether the surface beside some blanks recedes toward them until it is out of reach."""
    flank_m = range_at(beams, scan, flank)
    nearer_m = range_at(beams, scan, flank + away * beams_in(beams, FADES_OVER))
    far = FADES_FROM * min(reach_m, beams.farthest_m) < flank_m < math.inf
    return far and flank_m / 2 < nearer_m < (1 - FADES_BY) * flank_m


@compiled
def _learn_blanks(beams: Beams, scan: FloatArray, reach_m: float, no_return: Mask) -> None:
    for run in runs_of(beams, ~(scan > CODES_UNDER_M)):
        blank = _blank(range_at(beams, scan, run.start))
        alike = blank != NO_BLANK and blank == _blank(range_at(beams, scan, run.end - 1))
        no_return[blank] |= (
            alike
            and _fades(beams, scan, run.start - 1, -1, reach_m)
            and _fades(beams, scan, run.end, 1, reach_m)
        )


@compiled
def _blank_for_open(beams: Beams, scan: FloatArray, no_return: Mask) -> int:
    """A driver has one word for open space, so only the commonest of those it may use counts."""
    counts = np.zeros(len(no_return))
    commonest, most = NO_BLANK, 0.0
    for range_m in scan:
        most += range_m > 2 * beams.farthest_m
    for range_m in scan:
        blank = _blank(range_m)
        if blank != NO_BLANK and no_return[blank]:
            counts[blank] += 1
            if counts[blank] > most:
                commonest, most = blank, counts[blank]
    return commonest


@inlined
def _is_stray(beams: Beams, scan: FloatArray, beam: int) -> bool:
    """A range under the shortest is an error code, unless a neighbour bears it out."""
    for other_m in (range_at(beams, scan, beam - 1), range_at(beams, scan, beam + 1)):
        if _blank(other_m) == NO_BLANK and other_m < beams.nearest_m + CLOSE_BY_M:
            return False
    return bool(0 < scan[beam] < beams.nearest_m)


@compiled
def _decoded(beams: Beams, scan: FloatArray, for_open: int) -> FloatArray:
    ranges, fringe = scan.copy(), 0 if beams.ring else beams_in(beams, FRINGE)
    for beam, range_m in enumerate(scan):
        blank = _blank(range_m)
        if blank != NO_BLANK:
            unseen = blank == NOT_A_NUMBER and not fringe <= beam < len(scan) - fringe
            ranges[beam] = math.inf if blank == for_open and not unseen else math.nan
        elif range_m < beams.nearest_m and _is_stray(beams, scan, beam):
            ranges[beam] = math.nan
    return ranges


@compiled
def _read(
    beams: Beams, scan: FloatArray, reach_m: float, is_lidar: bool, learnt: _Learnt
) -> FloatArray:
    """A lidar that has never met anything may be dead or covered, so its blanks clear nothing."""
    for range_m in scan:
        learnt.has_echoed[0] |= max(beams.nearest_m, CLOSE_BY_M) < range_m < beams.farthest_m
    if is_lidar and len(scan) >= FEWEST_LIDAR_BEAMS:
        _learn_blanks(beams, scan, reach_m, learnt.no_return)
    trusted = is_lidar and learnt.has_echoed[0]
    for_open = _blank_for_open(beams, scan, learnt.no_return) if trusted else NO_BLANK
    return _decoded(beams, scan, for_open)


@compiled
def _cleaned(
    body: Body,
    rules: Rules,
    sensor: tuple[float, float, bool],
    learnt: _Learnt,
    earlier: FloatArray,
    readings: tuple[FloatArray, FloatArray, FloatArray],
    stamp_s: float,
    starting: bool,
) -> tuple[FloatArray, FloatArray]:
    (pose, scan, geometry), (reach_m, blind_m, is_lidar) = readings, sensor
    beams = beams_of(rules, geometry, len(scan))
    ranges, dense = _read(beams, scan, reach_m, is_lidar, learnt), abs(beams.step) < SPARSE
    if dense:
        dropouts.mark_too_close(beams, ranges)
    shadowed = mask_own_parts(body, rules, beams, ranges, pose, starting, learnt.parts)
    if not dense or not dropouts.silent_runs(beams, ranges):
        return ranges, ranges
    missed = dropouts.missed_on(rules, beams, len(ranges), pose, stamp_s, earlier)
    hidden = dropouts.hide_missed(body, rules, beams, missed, max(blind_m, beams.nearest_m), ranges)
    echoes = ranges.copy()
    dropouts.close_holes(body, rules, beams, ranges)
    dropouts.span_slivers(beams, shadowed, hidden, ranges)
    return ranges, echoes


def own_parts_notice(readings: Readings) -> str:
    return OWN_BODY if OWN_PARTS in readings and readings[OWN_PARTS].any() else ""


class ScanCleaner:
    """It learns how the driver writes "no return", and which beams end on the body."""

    def __init__(self, body: Body, rules: Rules, scan: ScanSettings) -> None:
        self._body, self._rules = body, rules
        self._sensor = float(scan.range), blind_zone_m(scan), scan.source == "scan"
        self._learnt = _Learnt(np.zeros(NOT_A_NUMBER + 1, bool), np.zeros(1, bool), no_parts())
        self._learnt.no_return[[0, NOT_A_NUMBER]] = scan.blank == "no_return"
        self._began_s = math.inf

    def forget(self) -> None:
        """What it has learnt still holds. But a leap is no way driven, and no new start."""
        self._learnt.parts[:, [SINCE_X, SINCE_Y]] = math.nan
        if self._began_s < math.inf:
            self._began_s = -math.inf

    def cleaned(self, readings: Readings, earlier: FloatArray, stamp_s: float) -> Readings:
        """`earlier` are the points that were remembered until now."""
        self._began_s = min(self._began_s, stamp_s)
        scan = self._less_vanished(readings, earlier) if VEILED in readings else readings[SCAN]
        ranges, echoes = _cleaned(
            self._body,
            self._rules,
            self._sensor,
            self._learnt,
            earlier,
            (readings[POSE], scan, readings[GEOMETRY]),
            stamp_s,
            stamp_s - self._began_s < STARTING_S,
        )
        if VEILED in readings:
            ranges = np.where((readings[VEILED] > 0) & (ranges > 0), np.nan, ranges)
        return {**readings, SCAN: ranges, ECHOES: echoes, OWN_PARTS: self._learnt.parts[:, KNOWN]}

    def _less_vanished(self, readings: Readings, earlier: FloatArray) -> FloatArray:
        """A veiled beam is silent if a nearer thing on it has just gone into the blind zone."""
        scan, (_, blind_m, _) = readings[SCAN], self._sensor
        beams = beams_of(self._rules, readings[GEOMETRY], len(scan))
        missed = dropouts.missed_on(self._rules, beams, len(scan), readings[POSE], 0.0, earlier)
        was_m = missed[:, dropouts.RANGE]
        vanished = (was_m < blind_m + dropouts.STRIDE_M) & (scan > was_m + dropouts.STRIDE_M)
        return np.where((readings[VEILED] > 0) & vanished, np.nan, scan)
