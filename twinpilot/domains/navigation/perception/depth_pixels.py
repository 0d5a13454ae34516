"""Searches a depth image for what stands in the body's slice, and for where it is measured.

Directions are level, and count from the scan's heading. A slope is the rise for each metre ahead.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.geometry import bearing_of
from twinpilot.runtime.types import FloatArray

Depths = NDArray[np.float32]
Vector = tuple[float, float, float]
single: Any = np.float32

GROUND_M, GROUND_SLOPE = 0.04, 0.02  # what is lower than this passes for the ground
FEWEST_ROWS, THING_SHARE, SPECK_SHARE = 4, 1 / 8, 0.7  # what tells a thing from a speck
BANDS, SAMPLES = 32, 48  # over an image's height
STEEPEST, FARTHEST_M = 3.0, 1e6
HOLE = 2  # blank samples in a row


class Sight(NamedTuple):
    """Describes how a camera looks into the slice.

    A pixel's ray, for a metre of depth, is `corner` plus its column times `across` plus its row
    times `down`. `scale`, `column` and `row` undo that, as the rows of a projection matrix.
    """

    across: Vector
    down: Vector
    corner: Vector
    column: Vector
    row: Vector
    scale: Vector
    pixel: float  # the slope from one row to the next
    ahead_m: float  # of the scan's origin, as the body leans
    left_m: float
    below_m: float  # how far the slice reaches
    above_m: float
    ground_m: float  # how far below the camera that is
    blind_m: float


@inlined
def _ray(sight: Sight, row: int, column: int, axis: int) -> float:
    return sight.corner[axis] + column * sight.across[axis] + row * sight.down[axis]


@inlined
def _along(vector: Vector, x: float, y: float, z: float) -> float:
    return vector[0] * x + vector[1] * y + vector[2] * z


@inlined
def _place_m(sight: Sight, row: int, column: int, depth_m: float) -> tuple[float, float]:
    x, y = _ray(sight, row, column, 0), _ray(sight, row, column, 1)
    return sight.ahead_m + depth_m * x, sight.left_m + depth_m * y


@inlined
def _is_ground(sight: Sight, rise: float, depth_m: float) -> bool:
    risen_m = depth_m * (single(rise) - single(GROUND_SLOPE))
    return bool((rise < 0) & (risen_m < single(GROUND_M - sight.ground_m)))


@inlined
def _is_in_slice(sight: Sight, rise: float, depth_m: float) -> bool:
    """Say whether a pixel is an obstacle. The horizon's are, where the slice is thinner than one.

    With no branch, and in single precision, this takes many pixels at once.
    """
    up_m = depth_m * single(rise)
    within = (single(-sight.below_m) <= up_m) & (up_m <= single(sight.above_m))
    level = within | (abs(rise) < single(0.99 * sight.pixel))
    met = (depth_m > 0) & (depth_m < math.inf)
    return bool(level & met & (not _is_ground(sight, rise, depth_m)))


@inlined
def _is_speck(depths_m: Depths, row: int, column: int) -> bool:
    """Say whether a pixel is far nearer than all those round it."""
    (rows, columns), limit_m, alike = depths_m.shape, depths_m[row, column] / SPECK_SHARE, 0
    for other_row in range(max(row - 1, 0), min(row + 2, rows)):
        for other_column in range(max(column - 1, 0), min(column + 2, columns)):
            alike += not depths_m[other_row, other_column] > limit_m
    return rows >= FEWEST_ROWS and alike == 1


@inlined
def _beam_at(x: float, y: float, first: float, step: float, count: int) -> int:
    """Return the beam that points at a place, or `count` if none does."""
    turned = (bearing_of(x, y) - first) * math.copysign(1.0, step) + abs(step) / 2
    turned -= math.tau * np.floor(turned * (1 / math.tau))
    return int(min(turned * (1 / abs(step)), count))


@compiled
def _nearest_in_band(
    depths_m: Depths, sight: Sight, top: int, end: int, least_m: Depths, rows: NDArray[np.int32]
) -> None:
    """Find each column's nearest obstacle among some rows, and its row."""
    least_m[:] = math.inf
    for row in range(top, end):
        leftmost, across = single(_ray(sight, row, 0, 2)), single(sight.across[2])
        for column in range(depths_m.shape[1]):
            depth_m, known_m, known_row = depths_m[row, column], least_m[column], rows[column]
            rise = leftmost + single(np.int32(column)) * across
            nearer = _is_in_slice(sight, rise, depth_m) & (depth_m < known_m)
            least_m[column] = depth_m if nearer else known_m
            rows[column] = np.int32(row) if nearer else known_row


@compiled
def _take_nearest(
    depths_m: Depths,
    sight: Sight,
    cell: tuple[int, int, int],
    first: float,
    step: float,
    nearest_m2: FloatArray,
) -> None:
    """Put on its beam the nearest obstacle that is no speck, among some rows of a column."""
    (top, end, column), nearest, least_m = cell, -1, math.inf
    for row in range(top, end):
        depth_m = depths_m[row, column]
        nearer = depth_m < least_m and _is_in_slice(sight, _ray(sight, row, column, 2), depth_m)
        if nearer and not _is_speck(depths_m, row, column):
            nearest, least_m = row, depth_m
    if nearest >= 0:
        x, y = _place_m(sight, nearest, column, least_m)
        beam = _beam_at(x, y, first, step, len(nearest_m2) - 1)
        nearest_m2[beam] = min(nearest_m2[beam], x * x + y * y)


@compiled
def nearest_by_beam(
    depths_m: Depths, sight: Sight, first: float, step: float, count: int
) -> FloatArray:
    """Return the range of each beam's nearest obstacle, or +Inf.

    Every pixel is looked at. But a bearing is dear, so it is worked out only for the nearest pixel
    of each column in a band of rows, whose bearings differ little.
    """
    (height, width), nearest_m2 = depths_m.shape, np.full(count + 1, math.inf)
    least_m, rows = np.empty(width, np.float32), np.zeros(width, np.int32)
    beams, ranges_m2 = np.empty(width, np.int32), np.empty(width)
    band = max(height // BANDS, 1)
    for top in range(0, height, band):
        end = min(top + band, height)
        _nearest_in_band(depths_m, sight, top, end, least_m, rows)
        for column in range(width):  # apart from what follows, so that it has no branch
            x, y = _place_m(sight, rows[column], column, min(least_m[column], FARTHEST_M))
            beams[column], ranges_m2[column] = _beam_at(x, y, first, step, count), x * x + y * y
        for column in range(width):
            if least_m[column] == math.inf or ranges_m2[column] >= nearest_m2[beams[column]]:
                continue
            if _is_speck(depths_m, rows[column], column):
                _take_nearest(depths_m, sight, (top, end, column), first, step, nearest_m2)
            else:
                nearest_m2[beams[column]] = ranges_m2[column]
    ranges_m: FloatArray = np.sqrt(nearest_m2[:count])
    return ranges_m


@inlined
def _is_near_the_body(sight: Sight, slope: float) -> bool:
    """Say whether something too near to measure can be in the slice at this slope."""
    within = -sight.below_m <= slope * sight.blind_m <= sight.above_m
    return within or abs(slope) < sight.pixel


@compiled
def touching_beams(
    depths_m: Depths, sight: Sight, first: float, step: float, count: int
) -> NDArray[np.bool_]:
    """Mark the beams on which several pixels of a column are too near to measure."""
    (height, width), touching = depths_m.shape, np.zeros(count + 1, np.bool_)
    too_near = np.zeros(width, np.int32)
    for row in range(height):
        for column in range(width):
            too_near[column] += np.int32(depths_m[row, column] == -math.inf)
    for column in range(width):
        if not too_near[column]:
            continue
        rows = found = top = bottom = 0
        for row in range(0, height, max(height // (2 * SAMPLES), 1)):
            if _is_near_the_body(sight, _ray(sight, row, column, 2)):
                rows += 1
                if depths_m[row, column] == -math.inf:
                    found, top, bottom = found + 1, top if found else row, row
        if found and found >= max(THING_SHARE * rows, min(FEWEST_ROWS, rows)):
            for row in (top, (top + bottom) // 2, bottom):
                x, y = _ray(sight, row, column, 0), _ray(sight, row, column, 1)
                touching[_beam_at(x, y, first, step, count)] = True
    return touching[:count]


@inlined
def _pixel_at(
    sight: Sight, shape: tuple[int, ...], cos: float, sin: float, slope: float
) -> tuple[int, int]:
    """Return the row and column that look this way, with a row of -1 if none does."""
    scale = _along(sight.scale, cos, sin, slope)
    row = _along(sight.row, cos, sin, slope) / scale
    column = _along(sight.column, cos, sin, slope) / scale
    # The outermost beams run along the image's very edges, which rounding must not put outside.
    if not (scale > 0 and -0.5 < row < shape[0] - 0.5 and -1 < column < shape[1]):
        return -1, 0
    return int(row + 0.5), min(int(column + 0.5), shape[1] - 1)


@inlined
def _walk(
    depths_m: Depths, sight: Sight, cos: float, sin: float, way: float
) -> tuple[float, bool, bool, float]:
    """Follow a bearing from the horizon down, or with a `way` of 1 up, to the image's edge.

    Return the slope to which it is measured with no hole, whether the horizon is measured, whether
    it is blank from the edge into the body's height, and the range of its nearest obstacle.
    """
    slope, stride = 0.49 * sight.pixel, sight.pixel * max(depths_m.shape[0] // SAMPLES, 1)
    whole = measured = edge = 0.0
    blanks, level, nearest_m2 = 0, False, math.inf
    row, column = _pixel_at(sight, depths_m.shape, cos, sin, way * slope)
    while row >= 0 and slope < STEEPEST:
        depth_m, rise = depths_m[row, column], _ray(sight, row, column, 2)
        horizon = edge == 0 and depth_m > 0
        ground = depth_m < math.inf and _is_ground(sight, rise, depth_m)
        if (horizon and not ground) or _is_in_slice(sight, rise, depth_m):
            x, y = _place_m(sight, row, column, depth_m)
            if x * x + y * y < nearest_m2 and not _is_speck(depths_m, row, column):
                nearest_m2 = x * x + y * y
        if blanks < HOLE:
            whole, blanks = (slope, 0) if depth_m > 0 else (whole, blanks + 1)
        level |= horizon and (way > 0 or not ground)
        measured, edge = slope if depth_m > 0 else measured, slope
        slope += stride
        row, column = _pixel_at(sight, depths_m.shape, cos, sin, way * slope)
    reach_m = sight.above_m if way > 0 else sight.below_m
    veiled = measured < min(reach_m / sight.blind_m, (1 - 2 * THING_SHARE) * edge)
    return whole, level, veiled, math.sqrt(nearest_m2)


@compiled
def along_beams(
    depths_m: Depths, sight: Sight, first: float, step: float, ranges_m: FloatArray
) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return each beam's measured slopes down and up, and whether it is veiled.

    `ranges_m` gains what each beam itself points at, as it may be finer than a pixel. It becomes
    NaN where nothing was met, and the horizon is blank or out of view.
    """
    slopes, veiled = np.empty((len(ranges_m), 2)), np.empty(len(ranges_m), np.bool_)
    for beam in range(len(ranges_m)):
        cos, sin = math.cos(first + beam * step), math.sin(first + beam * step)
        down, lower, blank_below, below_m = _walk(depths_m, sight, cos, sin, -1.0)
        up, upper, _, above_m = _walk(depths_m, sight, cos, sin, 1.0)
        range_m, level = min(ranges_m[beam], below_m, above_m), lower or upper
        ranges_m[beam] = range_m if level or range_m < math.inf else math.nan
        slopes[beam, 0], slopes[beam, 1], veiled[beam] = down, up, blank_below or not level
    return slopes, veiled
