"""Cleans a scan as its driver wrote it into one that means what it says, as in REP 117.

In a clean `scan`, -Inf touches the body, NaN is unknown, and any other range is how far the way is
clear. `echoes` is the same, but has NaN where that range is inferred and nothing was met. It alone
keeps a veiled return, which is an obstacle and yet clears no way.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body, Rules, extent_m, gap_m
from twinpilot.domains.navigation.perception import dropouts
from twinpilot.domains.navigation.perception.beams import (
    Beams,
    Mask,
    Run,
    angle_of,
    beams_in,
    beams_of,
    end_of,
    range_at,
    runs_of,
)
from twinpilot.domains.navigation.perception.depth_to_scan import blind_zone_m
from twinpilot.domains.navigation.perception.scanners import SCAN_CLEAR, rules_at
from twinpilot.domains.navigation.perception.views import BINS, bin_of
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VEILED
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.types import FloatArray, Readings

# The self-filter tells returns from the vehicle's own parts from those of a thing that touches it.
#
# A part stands alone inside the outline, where a wall runs on past it. It is there from the start
# and well inside, or else it stays on the same beams while the body drives on.

# The columns of `parts`, which has a row for each degree: non-zero where the body is in the way,
# and where the body was when something that may be a part of it came into view.
KNOWN, SINCE_X, SINCE_Y = range(3)
NOISE_M, WELL_INSIDE_M = 0.015, 0.015
APART_M = 0.05
CARRIED_M = 0.15
SLENDER = math.radians(12)


def no_parts() -> FloatArray:
    return np.tile((0.0, math.nan, math.nan), (BINS, 1))


@inlined
def _gap_m(body: Body, rules: Rules, beams: Beams, beam: int, range_m: float) -> float:
    """Return a return's gap to the outline. One too close to measure may be at the least range."""
    end = end_of(rules, beams, beam, range_m if range_m > 0 else beams.nearest_m)
    return gap_m(body, end.real, end.imag)


@inlined
def _degree(beams: Beams, beam: int) -> int:
    return bin_of(beams.first + beam * beams.step)


@inlined
def _stands_alone(beams: Beams, ranges: FloatArray, run: Run) -> bool:
    for inner, outer in ((run.start, run.start - 1), (run.end - 1, run.end)):
        edge_m = max(range_at(beams, ranges, inner), beams.nearest_m)
        if range_at(beams, ranges, outer) < edge_m + APART_M:
            return False
    return True


@inlined
def _is_well_inside(body: Body, rules: Rules, beams: Beams, ranges: FloatArray, run: Run) -> bool:
    """Say whether a run of returns lies well inside the outline.

    Only a slender thing may have beams that are too close: a wall's would hide its middle.
    """
    depth_m, measured = 0.0, 0
    for beam in range(run.start, run.end):
        range_m = range_at(beams, ranges, beam)
        if range_m > 0:
            depth_m, measured = depth_m - _gap_m(body, rules, beams, beam, range_m), measured + 1
    whole = measured == run.end - run.start or angle_of(beams, run) < SLENDER
    return whole and depth_m > WELL_INSIDE_M * measured


@compiled
def mask_own_parts(
    body: Body,
    rules: Rules,
    beams: Beams,
    ranges: FloatArray,
    pose: FloatArray,
    starting: bool,
    parts: FloatArray,
) -> Mask:
    """Make unknown the beams that end on the body, and say which. `parts` learns from them."""
    inside = np.zeros(len(ranges), np.bool_)
    for beam, range_m in enumerate(ranges):
        near = range_m < 2 * extent_m(body)
        inside[beam] = near and _gap_m(body, rules, beams, beam, range_m) < NOISE_M
    suspect = np.zeros(BINS, np.bool_)
    for run in runs_of(beams, inside):
        if _stands_alone(beams, ranges, run):
            built_in = starting and _is_well_inside(body, rules, beams, ranges, run)
            for beam in range(run.start, run.end):
                suspect[_degree(beams, beam)] |= angle_of(beams, run) < SLENDER
                parts[_degree(beams, beam), KNOWN] += built_in
    _follow(suspect, pose, parts)
    for beam in range(len(ranges)):
        inside[beam] = inside[beam] and _is_by_a_part(parts, _degree(beams, beam))
        if inside[beam]:
            ranges[beam] = math.nan
    return inside


@inlined
def _is_by_a_part(parts: FloatArray, degree: int) -> bool:
    beside = parts[degree - 1, KNOWN] + parts[(degree + 1) % BINS, KNOWN]
    return bool(parts[degree, KNOWN] + beside > 0)


@inlined
def _follow(suspect: Mask, pose: FloatArray, parts: FloatArray) -> None:
    for degree in range(BINS):
        part = parts[degree]
        if not suspect[degree]:
            part[SINCE_X] = part[SINCE_Y] = math.nan
        elif math.isnan(part[SINCE_X]):
            part[SINCE_X], part[SINCE_Y] = pose[0], pose[1]
        elif math.hypot(pose[0] - part[SINCE_X], pose[1] - part[SINCE_Y]) > CARRIED_M:
            part[KNOWN] = 1.0


# Decoding the driver's blanks, and the cleaning as a whole.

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
    "is in their way, correct domain.scan.mount, and domain.footprint or length and width"
)


class _Learnt(NamedTuple):
    """Holds what the cleaner has learnt. `no_return` marks the blanks that mean open space."""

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
    """Say whether the surface beside some blanks recedes toward them until it is out of reach."""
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
    """Return the blank that means open space. A driver has only one, so it is the commonest."""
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
    """Say whether a range under the shortest is an error code, which no neighbour bears out."""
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
    """Learn from a scan's blanks, and decode them.

    A lidar that has never met anything may be dead or covered, so its blanks clear nothing.
    """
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
    """Cleans scans, and learns how the driver writes "no return" and which beams hit the body."""

    def __init__(self, body: Body, rules: Rules, scan: ScanSettings) -> None:
        self._body, self._rules = body, rules
        self._sensor = float(scan.range), blind_zone_m(scan), scan.source == "scan"
        self._learnt = _Learnt(np.zeros(NOT_A_NUMBER + 1, bool), np.zeros(1, bool), no_parts())
        self._learnt.no_return[[0, NOT_A_NUMBER]] = scan.blank == "no_return"
        self._began_s = math.inf

    def forget(self) -> None:
        """Keep what was learnt, but count a jump of the pose as neither driving nor a start."""
        self._learnt.parts[:, [SINCE_X, SINCE_Y]] = math.nan
        if self._began_s < math.inf:
            self._began_s = -math.inf

    def cleaned(self, readings: Readings, earlier: FloatArray, stamp_s: float) -> Readings:
        """Return the readings with a clean scan. `earlier` are the points remembered so far."""
        if SCAN_CLEAR in readings:
            return {ECHOES: readings[SCAN], **readings, SCAN: readings[SCAN_CLEAR]}
        self._began_s = min(self._began_s, stamp_s)
        scan = self._less_vanished(readings, earlier) if VEILED in readings else readings[SCAN]
        ranges, echoes = _cleaned(
            self._body,
            rules_at(self._rules, readings),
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
        """Blank each veiled beam on which a nearer thing has just gone into the blind zone."""
        scan, (_, blind_m, _) = readings[SCAN], self._sensor
        rules = rules_at(self._rules, readings)
        beams = beams_of(rules, readings[GEOMETRY], len(scan))
        missed = dropouts.missed_on(rules, beams, len(scan), readings[POSE], 0.0, earlier)
        was_m = missed[:, dropouts.RANGE]
        vanished = (was_m < blind_m + dropouts.STRIDE_M) & (scan > was_m + dropouts.STRIDE_M)
        return np.where((readings[VEILED] > 0) & vanished, np.nan, scan)
