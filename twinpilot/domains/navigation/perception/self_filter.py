"""Tells returns from the vehicle's own parts from those of a thing that touches it.

A part stands alone inside the outline, where a wall runs on past it. It is there from the start and
well inside, or else it stays on the same beams while the body drives on.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body, extent_m, gap_m
from twinpilot.domains.navigation.model.limits import Rules
from twinpilot.domains.navigation.perception.beams import (
    Beams,
    Mask,
    Run,
    angle_of,
    end_of,
    range_at,
    runs_of,
)
from twinpilot.domains.navigation.perception.views import BINS, bin_of
from twinpilot.runtime.types import FloatArray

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
    """What is too close to measure may be as far off as the shortest range."""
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
    """Only a slender thing may have beams that are too close: a wall's would hide its middle."""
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
