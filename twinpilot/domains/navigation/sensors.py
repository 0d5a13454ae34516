"""Navigation's readings, and how far they can be trusted.

pose           x, y, z, yaw, in the odometry's frame; z is 0 on the ground
site           only with a localiser: x, y, yaw of the odometry's origin in the site's frame
keep_out       only with a keep-out mask: rows of x, y along its nearby edges, in the site's frame
tilt           roll, pitch
velocity       forward, leftward and upward, level with the ground; yaw rate
scan           ranges as the sensor gave them: -Inf is too close, +Inf no return, NaN unknown
scan_geometry  angle_min, angle_increment, range_min, range_max, as in a LaserScan
vertical       ranges down and up from the body's middle, with the same three special values
battery        only from a vehicle that reports it: the share of a full charge that is left
veiled         only from a depth camera, and if there are any: 1 on the beams whose return may lie
               behind something that is too near to measure
depth, image   only with `domain.camera`, as are `intrinsics` and `camera_mount` with depth. A state
               for the planner, or from a record, may lack its images
slice, in_view only where such a camera gives the scan: how much of the body's height it showed
tracks         only from the user's own perception: rows of x, y, vx, vy, radius and age, in the
               odometry's frame
tracks_notice  only if something is wrong with those: what to tell the operator, in UTF-8
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from twinpilot.domains.navigation import given_tracks
from twinpilot.domains.navigation.camera_settings import MOST_COLUMNS, MOST_ROWS
from twinpilot.domains.navigation.perception import depth_to_scan, images
from twinpilot.domains.navigation.perception.depth_to_scan import (
    IN_VIEW,
    SLICE,
    scan_from_cloud,
)
from twinpilot.domains.navigation.settings import FARTHEST_M, MOST_BEAMS, NavigationSettings
from twinpilot.runtime import standard_readings as standard
from twinpilot.runtime.domain import Reading
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.types import FloatArray, Readings

POSE, TILT, VELOCITY = standard.POSE, standard.TILT, standard.VELOCITY
SCAN, GEOMETRY, VERTICAL = standard.SCAN, standard.GEOMETRY, "vertical"
VEILED, depth_readings = depth_to_scan.VEILED, depth_to_scan.depth_readings
TRACKS, SITE, KEEP_OUT = given_tracks.TRACKS, standard.SITE, standard.KEEP_OUT
DEPTH, INTRINSICS, CAMERA_MOUNT = standard.DEPTH, standard.INTRINSICS, standard.CAMERA_MOUNT
MOST_KEEP_OUT_POINTS = standard.MOST_KEEP_OUT_POINTS
READINGS = {
    POSE: Reading((4,), unit="m, m, m, rad"),
    SITE: Reading((3,), unit="m, m, rad", optional=True),
    KEEP_OUT: Reading((MOST_KEEP_OUT_POINTS, 2), unit="m", optional=True),
    TILT: Reading((2,), unit="rad"),
    VELOCITY: Reading((4,), unit="m/s, m/s, m/s, rad/s"),
    standard.BODY_RATES: Reading((3,), unit="rad/s", optional=True),
    SCAN: Reading((MOST_BEAMS,), unit="m"),
    GEOMETRY: Reading((4,), unit="rad, rad, m, m"),
    VERTICAL: Reading((2,), unit="m"),
    standard.BATTERY: Reading((1,), optional=True),
    VEILED: Reading((MOST_BEAMS,), optional=True),
    DEPTH: Reading((MOST_ROWS, MOST_COLUMNS), "float32", "m", optional=True),
    standard.IMAGE: Reading((MOST_ROWS, MOST_COLUMNS, 3), "uint8", optional=True),
    INTRINSICS: Reading((4,), unit="px", optional=True),
    CAMERA_MOUNT: Reading((6,), unit="m, m, m, rad, rad, rad", optional=True),
    SLICE: Reading((3,), unit="m", optional=True),
    IN_VIEW: Reading((MOST_BEAMS, 2), optional=True),
    TRACKS: Reading(
        (given_tracks.MOST_TRACKS, given_tracks.COLUMNS), unit="m, m, m/s, m/s, m, s", optional=True
    ),
    given_tracks.TRACKS_NOTICE: Reading(
        (given_tracks.LONGEST_NOTICE_BYTES,), "uint8", optional=True
    ),
}
FASTEST_MPS = 50.0
_SIZES = {POSE: 4, TILT: 2, VELOCITY: 4, GEOMETRY: 4, VERTICAL: 2}


class NavigationSensors:
    """Turns an observation into navigation's readings, and checks their shapes and sizes."""

    def __init__(self, settings: NavigationSettings) -> None:
        self._settings, self._scan, self._camera = settings, settings.scan, settings.camera
        self._images = list(self._camera.shapes) if self._camera else []

    def read(self, observation: Any) -> Readings:
        """Read a mapping with `pose`, `velocity`, any images, and what `scan.source` names."""
        source, given = self._scan.source, self._arrays_in(observation)
        readings = self.unsensed() | given
        if KEEP_OUT in readings and not readings[KEEP_OUT].size:
            del readings[KEEP_OUT]
        if problem := self._misshapen(readings):
            raise InputError(f"in the observation, {problem}")
        if source == DEPTH:
            readings |= depth_readings(readings, self._settings)
            for name in () if self._camera else (DEPTH, INTRINSICS, CAMERA_MOUNT):
                readings.pop(name, None)
        elif source == "cloud":
            readings[SCAN] = scan_from_cloud(readings.pop(source), self._scan)
        elif source == SCAN and GEOMETRY not in given and readings[SCAN].size > 1:
            spread = self._scan.model_copy(update={"beams": readings[SCAN].size})
            readings[GEOMETRY][:2] = spread.angles
        if TRACKS in observation:
            rows = given_tracks.track_rows(observation[TRACKS])
            readings |= given_tracks.track_readings(rows, readings[POSE])
        return readings

    def fault(self, readings: Readings) -> str:
        if problem := self._misshapen(readings):
            return problem
        for name, most in ((POSE, FARTHEST_M), (TILT, math.tau), (VELOCITY, FASTEST_MPS)):
            if not all(abs(value) <= most for value in readings[name].tolist()):
                return f"{name} is not finite, or not plausible"
        for name in (SITE, KEEP_OUT):
            if name in readings and not (np.abs(readings[name]) <= FARTHEST_M).all():
                return f"{name} is not finite, or not plausible"
        first, step, nearest_m, farthest_m = readings[GEOMETRY].tolist()
        spread = abs(step) * (len(readings[SCAN]) - 1)
        if not (abs(first) < 7 and 0 < spread < 7 and 0 <= nearest_m < farthest_m):
            return "the scan's angles or range limits make no sense"
        return images.unreal_image(readings) if self._camera else ""

    def unsensed(self) -> dict[str, FloatArray]:
        """Return the default for each reading that a vehicle has no sensor for."""
        scan = self._scan
        defaults = {
            TILT: np.zeros(2),
            SCAN: np.full(scan.beams, np.nan),
            GEOMETRY: np.array([*scan.angles, scan.min_range, scan.range]),
            VERTICAL: np.full(2, np.nan),
        }
        if self._camera and DEPTH in self._images:
            defaults[INTRINSICS] = np.array(self._camera.intrinsics)
            defaults[CAMERA_MOUNT] = np.array(self._camera.mount, float)
        return defaults

    def example(self) -> Readings:
        at_rest = {POSE: np.zeros(4), VELOCITY: np.zeros(4)}
        readings = at_rest | self.unsensed() | {SCAN: np.full(self._scan.beams, 3.0)}
        if self._camera:
            readings |= images.example_images(self._camera)
        if self._camera and self._scan.source == DEPTH:
            readings |= depth_readings(readings, self._settings)
        elif self._scan.source == DEPTH and self._scan.fov < math.pi:
            depth_readings({DEPTH: np.ones((2, 2))}, self._settings)  # which compiles it
        return readings

    def _arrays_in(self, observation: Any) -> dict[str, FloatArray]:
        """Check an observation's keys, and copy its values but for the tracks."""
        ranges = [] if self._scan.source in ("none", *self._images) else [self._scan.source]
        needed = [POSE, VELOCITY, *ranges, *self._images]
        if not (isinstance(observation, Mapping) and set(needed) <= set(observation)):
            raise InputError(f"an observation should be a dict with {', '.join(needed)}")
        known = [*_SIZES, *needed, TRACKS, SITE, KEEP_OUT, standard.BATTERY, standard.BODY_RATES]
        known += [INTRINSICS, CAMERA_MOUNT] if DEPTH in needed else []
        for key in set(observation) - set(known):
            raise InputError(f"an observation has no key '{key}'; {suggest(key, known)}")
        try:
            return {key: _array(key, value) for key, value in observation.items() if key != TRACKS}
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError("an observation's values should be arrays of numbers") from None

    def _misshapen(self, readings: Readings) -> str:
        if (problem := _misshapen(readings)) or not self._camera:
            return problem
        return images.misshapen_image(readings, self._camera) or images.misplaced_camera(readings)


def _array(name: str, value: Any) -> FloatArray:
    if name in standard.IMAGES:
        return images.read_image(name, value)
    return np.array(value, np.float64, ndmin=1)


def _misshapen(readings: Readings) -> str:
    for name, size in _SIZES.items():
        if name not in readings or readings[name].shape != (size,):
            return f"{name} should have {size} values"
    if SCAN not in readings:
        return "there is no fresh scan"
    if readings[SCAN].ndim != 1 or not 2 <= len(readings[SCAN]) <= MOST_BEAMS:
        return f"the scan should have 2 to {MOST_BEAMS} beams"
    shapes = [readings[name].shape for name in (SLICE, IN_VIEW) if name in readings]
    if shapes not in ([], [(3,), (len(readings[SCAN]), 2)]):
        return "slice should have 3 values, and in_view two for each beam of the scan"
    if TRACKS in readings and readings[TRACKS].shape[1:] != (given_tracks.COLUMNS,):
        return f"tracks should have {given_tracks.COLUMNS} columns"
    if SITE in readings and readings[SITE].shape != (3,):
        return "site should have 3 values: x, y and yaw"
    edges = readings.get(KEEP_OUT)
    if edges is not None and (edges.shape[1:] != (2,) or len(edges) > MOST_KEEP_OUT_POINTS):
        return f"keep_out should have up to {MOST_KEEP_OUT_POINTS} rows of x and y"
    return ""
