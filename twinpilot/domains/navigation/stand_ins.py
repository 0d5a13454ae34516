"""A point cloud or a depth image as a scan: the nearest thing at the body's height, by bearing.

The sensor is taken to be level. A bearing for which it reports nothing at all is unknown.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray

MOST_POINTS = 1 << 22
THINNEST_SLICE_M = 0.1
LEVEL_SLOPE = 0.02  # takes in the rings of a lidar that has none at exactly 0°


def scan_from_cloud(points: FloatArray, scan: ScanSettings) -> FloatArray:
    """`points` has rows of x forward, y left and z up, from the sensor.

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
    """From a pinhole camera with square pixels, whose width spans `scan.fov`. Zero is unknown."""
    if depth_m.ndim != 2 or not 4 <= depth_m.size <= MOST_POINTS or scan.fov >= math.pi:
        raise InputError(
            f"a depth image should be one channel of up to {MOST_POINTS:,} pixels, "
            "and domain.scan.fov its width, under π"
        )
    rows, columns = depth_m.shape
    focal = columns / 2 / math.tan(scan.fov / 2)
    left, up = (((count - 1) / 2 - np.arange(count)) / focal for count in (columns, rows))
    with np.errstate(invalid="ignore"):
        level = (np.abs(up[:, None] * depth_m) <= _half_height_m(scan)) & (depth_m > 0)
    # Floor and ceiling say nothing of the way ahead: only the horizon's own pixels can clear it.
    horizon = slice((rows - 1) // 2, rows // 2 + 1)
    level[horizon] = depth_m[horizon] > 0
    nearest_m = np.where(level, depth_m, np.inf).min(axis=0)
    nearest_m[np.isinf(nearest_m) & ~level[horizon].any(axis=0)] = np.nan
    nearest_m[np.isneginf(depth_m).any(axis=0)] = -np.inf
    ranges, bearings = nearest_m * np.hypot(1, left), np.arctan(left)

    first, step = scan.angles
    beams = first + step * np.arange(scan.beams)
    column = np.rint((columns - 1) / 2 - focal * np.tan(beams)).clip(0, columns - 1).astype(int)
    return np.asarray(np.fmin(_nearest_by_beam(bearings, ranges, scan), ranges[column]))


def _half_height_m(scan: ScanSettings) -> float:
    return max(scan.height, THINNEST_SLICE_M) / 2


def _nearest_by_beam(bearings: FloatArray, ranges: FloatArray, scan: ScanSettings) -> FloatArray:
    first, step = scan.angles
    beams = np.floor((bearings - first + step / 2) % math.tau / step).astype(int)
    nearest = np.full(scan.beams, np.nan)
    np.fmin.at(nearest, beams[beams < scan.beams], ranges[beams < scan.beams])
    return nearest
