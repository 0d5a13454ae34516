"""Turns a point cloud or depth image into a scan of the nearest things in the body's slice.

A bearing for which the sensor reports nothing at all is unknown. With `domain.camera`, a depth
image also gives two readings that say how much of the slice it showed:

slice    the heights over the pose of the slice's bottom, of the camera, and of the slice's top
in_view  for each beam, the slopes below and above the horizon between which it is measured
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.domains.navigation.camera_settings import intrinsics_of
from twinpilot.domains.navigation.model.body import VERTICAL_MARGIN_M
from twinpilot.domains.navigation.perception import depth_pixels
from twinpilot.domains.navigation.perception.beams import beams_round
from twinpilot.domains.navigation.perception.depth_pixels import FEWEST_ROWS, GROUND_M, Sight
from twinpilot.domains.navigation.perception.images import misplaced_camera
from twinpilot.domains.navigation.perception.scanners import SCAN_ORIGIN
from twinpilot.domains.navigation.settings import NavigationSettings, ScanSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import CAMERA_MOUNT, DEPTH, INTRINSICS, POSE, SCAN, TILT
from twinpilot.runtime.types import FloatArray, Readings
from twinpilot.vehicles.frames import levelling, turning

VEILED, SLICE, IN_VIEW = "veiled", "slice", "in_view"
MOST_POINTS = 1 << 22
THINNEST_SLICE_M = 0.1
LEVEL_SLOPE = 0.02  # takes in the rings of a lidar that has none at exactly 0°
CAMERA_BLIND_M = 0.3
SAME_PLACE_M = 0.005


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


def depth_readings(seen: Readings, settings: NavigationSettings) -> Readings:
    """Turn `depth` into a scan, and the readings that go with its beams, or raise `InputError`.

    `seen` may also have `intrinsics`, `camera_mount`, and the `tilt` and `pose` of that instant.
    """
    depths_m, scan = np.require(seen[DEPTH], np.float32, ["C", "A"]).view(), settings.scan
    depths_m.flags.writeable = False  # as a message's is, or each kind would be compiled apart
    if depths_m.ndim != 2 or not 4 <= depths_m.size <= MOST_POINTS:
        raise InputError(f"a depth image should be one channel of up to {MOST_POINTS:,} pixels")
    if problem := misplaced_camera(seen):
        raise InputError(problem)
    mount = _mount(seen, settings)
    sight, heights_m = _sight(seen, settings, mount)
    first, step = (-angle if scan.upside_down else angle for angle in scan.angles)
    ranges_m = depth_pixels.nearest_by_beam(depths_m, sight, first, step, scan.beams)
    slopes, veiled = depth_pixels.along_beams(depths_m, sight, first, step, ranges_m)
    ranges_m[depth_pixels.touching_beams(depths_m, sight, first, step, scan.beams)] = -np.inf
    readings = {SCAN: ranges_m}
    if (veiled := veiled & (ranges_m > 0)).any():
        readings[VEILED] = veiled.astype(float)
    if math.dist(mount[:2], scan.mount[:2]) > SAME_PLACE_M:
        readings[SCAN_ORIGIN] = np.array(mount[:2], float)
    if settings.camera:
        readings |= {SLICE: np.array(heights_m), IN_VIEW: slopes}
    return readings


def whole_from_m(readings: Readings) -> FloatArray:
    """Return the range from which each beam has the slice's whole height in view."""
    bottom_m, camera_m, top_m = readings[SLICE].tolist()
    slopes = np.maximum(readings[IN_VIEW], 1e-9)
    return np.asarray(((camera_m - bottom_m, top_m - camera_m) / slopes).max(axis=1))


def blind_zone_m(scan: ScanSettings) -> float:
    """Return the range under which the sensor measures nothing.

    A depth image does not say how near its camera can see, and few see nearer than this.
    """
    return float(max(scan.min_range, CAMERA_BLIND_M if scan.source == "depth" else 0.0))


def _mount(seen: Readings, settings: NavigationSettings) -> Sequence[float]:
    if CAMERA_MOUNT in seen:
        return list(seen[CAMERA_MOUNT].tolist())
    if settings.camera:
        return settings.camera.mount
    x_m, y_m, yaw = settings.scan.mount
    return x_m, y_m, 0.0, math.pi * settings.scan.upside_down, 0.0, yaw


def _intrinsics(seen: Readings, settings: NavigationSettings) -> Sequence[float]:
    if INTRINSICS in seen:
        return list(seen[INTRINSICS].tolist())
    if (fov := (settings.camera or settings.scan).fov) >= math.pi:
        raise InputError("domain.scan.fov should be the width of the depth image, under π")
    rows, columns = seen[DEPTH].shape
    return intrinsics_of(columns, rows, fov)


def _sight(
    seen: Readings, settings: NavigationSettings, mount: Sequence[float]
) -> tuple[Sight, tuple[float, float, float]]:
    """Work out how the camera looks into the slice, and the heights of the reading `slice`.

    An image of a row or two is a level scan already, and a tilt that is no number is the gate's to
    refuse.
    """
    tilt = seen[TILT].tolist() if TILT in seen and len(seen[DEPTH]) >= FEWEST_ROWS else (0.0, 0.0)
    leaning = levelling(*tilt) if math.isfinite(sum(tilt)) else np.eye(3)
    onto_scan = turning(-settings.scan.mount[2])
    fx, fy, cx, cy = _intrinsics(seen, settings)
    lens = np.array([[0, 0, 1], [-1 / fx, 0, cx / fx], [0, -1 / fy, cy / fy]])
    rays = onto_scan @ leaning @ turning(mount[5]) @ levelling(mount[3], mount[4]) @ lens
    ahead_m, left_m, camera_m = (onto_scan @ (leaning @ mount[:3] - (*mount[:2], 0))).tolist()
    height_m = float(seen[POSE][2]) if POSE in seen else math.inf
    ground_m, bottom_m, top_m = _slice_m(settings, camera_m, height_m)
    bottom_m, top_m = min(max(bottom_m, ground_m + GROUND_M), camera_m), max(top_m, camera_m)
    vectors = map(tuple, [*rays.T.tolist(), *np.linalg.inv(rays).tolist()])
    reach_m = camera_m - bottom_m, top_m - camera_m, camera_m - ground_m
    sight = Sight._make([*vectors, 1 / fy, ahead_m, left_m, *reach_m, blind_zone_m(settings.scan)])
    return sight, (bottom_m, camera_m, top_m)


def _slice_m(
    settings: NavigationSettings, camera_m: float, height_m: float
) -> tuple[float, float, float]:
    """Return the heights over the pose of the ground, and of the slice's bottom and top.

    Wheels have the ground at their pose, but that says nothing until the camera's height is known.
    """
    half_m = _half_height_m(settings.scan)
    if settings.body == "uav":
        half_m = max(half_m, settings.height / 2 + VERTICAL_MARGIN_M)
        return -max(0.0, height_m) - settings.height / 2, -half_m, half_m
    if settings.camera and camera_m > GROUND_M:
        return 0.0, 0.0, max(settings.height, camera_m) + THINNEST_SLICE_M / 2
    return -math.inf, camera_m - half_m, camera_m + half_m


def _half_height_m(scan: ScanSettings) -> float:
    return max(scan.height, THINNEST_SLICE_M) / 2


def _nearest_by_beam(bearings: FloatArray, ranges: FloatArray, scan: ScanSettings) -> FloatArray:
    first, step = scan.angles
    beams = beams_round(step, bearings - first).astype(int)
    nearest = np.full(scan.beams, np.nan)
    np.fmin.at(nearest, beams[beams < scan.beams], ranges[beams < scan.beams])
    return nearest
