"""Near a camera the slice is taller than its view, so there the way is clear only if it was before.

Something low or hanging leaves the image as it comes near, and a lean takes the view off the way
altogether. So a grid round the body keeps the heights at which each place has been seen clear.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.limits import limits_in_odometry
from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    VERTICAL_MARGIN_M,
    Body,
    Rules,
    gap_m,
)
from twinpilot.domains.navigation.model.geometry import Site, depth_m, rotated
from twinpilot.domains.navigation.perception import dropouts
from twinpilot.domains.navigation.perception.beams import Beams, beams_in, beams_of
from twinpilot.domains.navigation.perception.depth_to_scan import IN_VIEW, SLICE, whole_from_m
from twinpilot.domains.navigation.perception.scanners import rules_at
from twinpilot.domains.navigation.perception.views import BIN
from twinpilot.runtime.standard_readings import GEOMETRY, POSE, SCAN, VELOCITY
from twinpilot.runtime.types import FloatArray, Readings

EAST, NORTH, STAMP, LOWEST, HIGHEST = range(5)  # a cell's values; the first two say which it is
CELLS, CELL_M, STEP_M = 64, 0.1, 0.07
NEAR_M = 3.0
CLIMBS_ON_S = 0.3
PAST_M = 0.1  # by which a beam has to reach past a point, for that to be more than noise
ROUNDING_M = 0.005

Span = tuple[float, float]
"""The lowest and the highest of some heights."""


@inlined
def _covers(seen: Span, needed: Span) -> bool:
    return seen[0] <= needed[0] + ROUNDING_M and needed[1] - ROUNDING_M <= seen[1]


@inlined
def _add(
    cells: FloatArray, x: float, y: float, seen: Span, needed: Span, times_s: tuple[float, float]
) -> Span:
    """Join what is seen of a place to what was, and return that. A glimpse does not renew it."""
    (oldest_s, now_s), east, north = times_s, math.floor(x / CELL_M), math.floor(y / CELL_M)
    cell = cells[east % CELLS, north % CELLS]
    joins = cell[EAST] == east and cell[NORTH] == north and cell[STAMP] >= oldest_s
    joins = joins and cell[LOWEST] <= seen[1] and seen[0] <= cell[HIGHEST]
    cell[STAMP] = cell[STAMP] if joins and not _covers(seen, needed) else now_s
    if joins:
        seen = min(seen[0], cell[LOWEST]), max(seen[1], cell[HIGHEST])
    cell[EAST], cell[NORTH], cell[LOWEST], cell[HIGHEST] = east, north, seen[0], seen[1]
    return seen


@compiled
def _cut_where_unseen(
    body: Body,
    rules: Rules,
    cells: FloatArray,
    surveyed: FloatArray,
    readings: tuple[FloatArray, FloatArray, FloatArray, FloatArray],
    needed: Span,
    blind_m: float,
    stamp_s: float,
    ranges_m: FloatArray,
) -> None:
    """Take in what a clean scan saw, and end each beam where the `needed` heights never were.

    A pixel that is measured clears its ray through the blind zone too. A beam that ends in there is
    unknown.
    """
    pose, geometry, heights_m, slopes = readings
    beams, (bottom_m, camera_m, top_m) = beams_of(rules, geometry, len(ranges_m)), heights_m
    cos, sin, times_s = math.cos(pose[3]), math.sin(pose[3]), (stamp_s - rules.memory_s, stamp_s)
    for beam, clear_m in enumerate(ranges_m):
        angle, range_m, cut_m = beams.first + beam * beams.step, blind_m % STEP_M, math.inf
        along, aside, seen = math.cos(angle), math.sin(angle), needed
        while range_m < clear_m and range_m < NEAR_M:
            ahead_m, left_m = rules.mount_x_m + range_m * along, rules.mount_y_m + range_m * aside
            x, y = rotated(ahead_m, left_m, cos, sin)
            x, y = x + pose[0], y + pose[1]
            lowest_m = max(camera_m - slopes[beam, 0] * range_m, bottom_m)
            seen = lowest_m, min(camera_m + slopes[beam, 1] * range_m, top_m)
            known = _covers(_add(cells, x, y, seen, needed, times_s), needed) or cut_m < math.inf
            if not (known or gap_m(body, ahead_m, left_m) < 0 or depth_m(surveyed, x, y) > 0):
                cut_m = range_m
            range_m += STEP_M
        if range_m >= NEAR_M and not _covers(seen, needed):
            cut_m = min(cut_m, NEAR_M)
        if cut_m < clear_m:
            ranges_m[beam] = cut_m if cut_m > blind_m + ROUNDING_M else math.nan


@compiled
def _hide_what_left_the_view(
    beams: Beams, missed: FloatArray, whole_m: FloatArray, ranges_m: FloatArray
) -> None:
    """Make unknown the beams that may pass over or under an earlier point, so that it is kept."""
    was_m, aside = missed[:, dropouts.RANGE], beams_in(beams, BIN) - 1
    passing = (was_m < whole_m) & (ranges_m > was_m + PAST_M) & (missed[:, dropouts.MOVED] == 0)
    for beam in range(len(ranges_m)):
        for other in range(max(beam - aside, 0), min(beam + aside + 1, len(ranges_m))):
            if passing[beam] and ranges_m[other] > 0:
                ranges_m[other] = math.nan


class NearField:
    """Keeps the heights at which the places round the body have been seen clear."""

    def __init__(self, body: Body, rules: Rules, site: Site, blind_m: float) -> None:
        self._body, self._rules, self._site, self._blind_m = body, rules, site, blind_m
        self._cells = np.full((CELLS, CELLS, 5), math.nan)

    def clear_m(self, readings: Readings, earlier: FloatArray, stamp_s: float) -> FloatArray:
        """Return how far a clean scan's beams are clear, given the `earlier` points."""
        rules, pose, geometry = rules_at(self._rules, readings), readings[POSE], readings[GEOMETRY]
        ranges_m = readings[SCAN].copy()
        beams = beams_of(rules, geometry, len(ranges_m))
        missed = dropouts.missed_on(rules, beams, len(ranges_m), pose, stamp_s, earlier)
        _hide_what_left_the_view(beams, missed, whole_from_m(readings), ranges_m)
        heights_m, needed = self._heights_m(readings)
        surveyed = limits_in_odometry(readings, self._site).surveyed
        seen = pose, geometry, heights_m, readings[IN_VIEW]
        _cut_where_unseen(
            self._body, rules, self._cells, surveyed, seen, needed, self._blind_m, stamp_s, ranges_m
        )
        return ranges_m

    def _heights_m(self, readings: Readings) -> tuple[FloatArray, Span]:
        """Return the heights of `slice` over the ground, and those that the body needs of it."""
        bottom_m, _, top_m = readings[SLICE].tolist()
        if self._body.kind != MULTIROTOR:
            return readings[SLICE], (bottom_m, top_m)
        z, climb_m = float(readings[POSE][2]), CLIMBS_ON_S * float(readings[VELOCITY][2])
        half_m = self._body.half_height_m + VERTICAL_MARGIN_M
        below_m, above_m = min(climb_m, 0.0) - half_m, max(climb_m, 0.0) + half_m
        return readings[SLICE] + z, (z + max(below_m, bottom_m), z + min(above_m, top_m))
