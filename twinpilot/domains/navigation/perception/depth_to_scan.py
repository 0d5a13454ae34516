"""Turns a point cloud or depth image into a scan of the nearest things at the body's height.

The sensor is taken to be level. A bearing for which it reports nothing at all is unknown.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.perception.beams import beams_round
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray

MOST_POINTS = 1 << 22
THINNEST_SLICE_M = 0.1
LEVEL_SLOPE = 0.02  # takes in the rings of a lidar that has none at exactly 0°
CAMERA_BLIND_M = 0.3
FEWEST_ROWS, THING_SHARE, SPECK_SHARE = 4, 1 / 8, 0.7  # what tells a thing from a speck


def scan_from_cloud(points: FloatArray, scan: ScanSettings) -> FloatArray:
    """Make a scan from `points`, which has rows of x forward, y left and z up from the sensor.

    Where only floor or ceiling was hit, the way is clear as far as the farthest hit, and no more.
    """
    if points.ndim != 2 or points.shape[1] != 3 or len(points) > MOST_POINTS:
        raise InputError(f"a cloud should have up to {MOST_POINTS:,} rows of x, y and z")
    x, y, z = points[np.isfinite(points).all(axis=1) & points.any(axis=1)].T
    bearings, ranges = np.arctan2(y, x), np.hypot(x, y)
    level = np.abs(z) <= np.maximum(_half_height_m(scan), LEVEL_SLOPE * ranges)
    nearest = _nearest_by_beam(bearings[level], ranges[level], scan)
    return np.where(np.isnan(nearest), -_nearest_by_beam(bearings, -ranges, scan), nearest)


def scan_from_depth(depth_m: FloatArray, scan: ScanSettings) -> FloatArray:
    """Make a scan from a depth image, in which zero is unknown.

    The camera is a pinhole with square pixels, whose width spans `scan.fov`.
    """
    if depth_m.ndim != 2 or not 4 <= depth_m.size <= MOST_POINTS or scan.fov >= math.pi:
        raise InputError(
            f"a depth image should be one channel of up to {MOST_POINTS:,} pixels, "
            "and domain.scan.fov its width, under π"
        )
    left, up = _slopes(depth_m, scan)
    nearest_m = _nearest_by_column(depth_m, up, _half_height_m(scan))
    rows = _near_rows(up, scan)
    fewest = max(THING_SHARE * len(rows), min(FEWEST_ROWS, len(rows)))
    nearest_m[np.isneginf(depth_m[rows]).sum(axis=0) >= fewest] = -np.inf
    return _least_by_beam(nearest_m * np.hypot(1, left), left, scan)


def veiled_beams(depth_m: FloatArray, scan: ScanSettings) -> NDArray[np.bool_]:
    """Mark the beams on which something too near to measure may stand before the return.

    Most cameras leave such a thing blank, as they do a window. But what stands on the floor is
    blank from the image's lower edge up.
    """
    left, up = _slopes(depth_m, scan)
    lowest = max(len(up) - _near_rows(up, scan)[-1], math.ceil(THING_SHARE * len(up)))
    measured = (depth_m[-lowest:] > 0).any(axis=0)
    return np.asarray(_least_by_beam(measured.astype(float), left, scan) == 0)


def blind_zone_m(scan: ScanSettings) -> float:
    """Return the range under which the sensor measures nothing.

    A depth image does not say how near its camera can see, and few see nearer than this.
    """
    return float(max(scan.min_range, CAMERA_BLIND_M if scan.source == "depth" else 0.0))


def _nearest_by_column(depth_m: FloatArray, up: FloatArray, half_height_m: float) -> FloatArray:
    """Return each column's nearest depth at the body's height.

    Floor and ceiling say nothing of the way ahead: only the horizon's pixels can clear it.
    """
    rows, columns = len(up), np.arange(depth_m.shape[1])
    with np.errstate(invalid="ignore"):
        level = (np.abs(up[:, None] * depth_m) <= half_height_m) & (depth_m > 0)
    horizon = slice((rows - 1) // 2, rows // 2 + 1)
    level[horizon] = depth_m[horizon] > 0
    level_m = np.where(level, depth_m, np.inf)
    nearest = level_m.argmin(axis=0)
    nearest_m = level_m[nearest, columns]
    if rows >= FEWEST_ROWS and (specks := np.flatnonzero(_are_specks(depth_m, nearest))).size:
        level_m[nearest[specks], specks] = np.inf
        nearest_m[specks] = level_m[:, specks].min(axis=0)
    nearest_m[np.isinf(nearest_m) & ~np.isposinf(depth_m[horizon]).any(axis=0)] = np.nan
    return np.asarray(nearest_m)


def _are_specks(depth_m: FloatArray, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Say whether each column's pixel in `rows` is far nearer than all four of its neighbours."""
    columns, (height, width) = np.arange(len(rows)), depth_m.shape
    around = [(abs(rows - 1), columns), (height - 1 - abs(height - 2 - rows), columns)]
    around += [(rows, abs(columns - 1)), (rows, width - 1 - abs(width - 2 - columns))]
    neighbours_m = np.min([depth_m[each] for each in around], axis=0)
    return np.asarray(depth_m[rows, columns] < SPECK_SHARE * neighbours_m)


def _slopes(depth_m: FloatArray, scan: ScanSettings) -> tuple[FloatArray, FloatArray]:
    """Return how far left each column looks, and how far up each row, for a metre ahead."""
    rows, columns = depth_m.shape
    focal = _focal(columns, scan)
    left, up = (((count - 1) / 2 - np.arange(count)) / focal for count in (columns, rows))
    return left, up


def _focal(columns: int, scan: ScanSettings) -> float:
    return columns / 2 / math.tan(scan.fov / 2)


def _near_rows(up: FloatArray, scan: ScanSettings) -> NDArray[np.intp]:
    """Return the rows in which something too near to measure can be at the body's height."""
    steepest = max(_half_height_m(scan) / blind_zone_m(scan), np.abs(up).min())
    return np.flatnonzero(np.abs(up) <= steepest)


def _least_by_beam(by_column: FloatArray, left: FloatArray, scan: ScanSettings) -> FloatArray:
    """Take each beam's least column. A beam finer than a column takes the one it points at."""
    (first, step), last = scan.angles, len(left) - 1
    slopes = np.tan(first + step * np.arange(scan.beams))
    column = np.rint(last / 2 - _focal(len(left), scan) * slopes).clip(0, last).astype(int)
    least = _nearest_by_beam(np.arctan(left), by_column, scan)
    return np.asarray(np.fmin(least, by_column[column]))


def _half_height_m(scan: ScanSettings) -> float:
    return max(scan.height, THINNEST_SLICE_M) / 2


def _nearest_by_beam(bearings: FloatArray, ranges: FloatArray, scan: ScanSettings) -> FloatArray:
    first, step = scan.angles
    beams = beams_round(step, bearings - first).astype(int)
    nearest = np.full(scan.beams, np.nan)
    np.fmin.at(nearest, beams[beams < scan.beams], ranges[beams < scan.beams])
    return nearest
