"""Simulates the vehicle's sensors, from the ground truth and the scene."""

from __future__ import annotations

import cmath
import math

import numpy as np
from numpy.random import Generator

from twinpilot.domains.navigation.model.geometry import Fan, cast
from twinpilot.domains.navigation.sensors import (
    POSE,
    SCAN,
    TILT,
    VELOCITY,
    VERTICAL,
    NavigationSensors,
    depth_readings,
)
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.standard_readings import DEPTH
from twinpilot.runtime.types import FloatArray, Readings
from twinpilot.sim.bullet.camera import BodyCamera
from twinpilot.sim.bullet.client import GroundTruth
from twinpilot.sim.bullet.physics import Scene
from twinpilot.sim.bullet.settings import Noise
from twinpilot.sim.bullet.world import wrapped

DEPTH_COLUMNS = 320
STANDING_M = 1e-4  # in a tick; a body at rest trembles by less in pybullet


class Odometry:
    """Dead reckoning. `estimate` is the body's state from its true start, before white noise.

    Distances are off by one factor for the whole episode. The heading's error is a random walk
    over the way travelled, in which a radian of turning counts as a metre. Height does not drift.
    """

    def __init__(self, truth: GroundTruth, noise: Noise, rng: Generator) -> None:
        self.estimate = self._truth = truth
        self._heading_drift, self._rng = noise.heading_drift, rng
        self._scale = math.exp(rng.normal(0.0, noise.distance_drift))
        self._position_error, self._yaw_error = 0j, 0.0

    def update(self, truth: GroundTruth) -> None:
        before, self._truth = self._truth, truth
        moved = complex(truth.x - before.x, truth.y - before.y)
        way_m = abs(moved) + abs(wrapped(truth.yaw - before.yaw))
        if way_m > STANDING_M:
            self._yaw_error += self._rng.normal(0.0, self._heading_drift * math.sqrt(way_m))
        distortion = cmath.rect(self._scale, self._yaw_error)
        self._position_error += moved * (distortion - 1)
        velocity = complex(truth.vx, truth.vy) * distortion
        self.estimate = truth._replace(
            x=truth.x + self._position_error.real,
            y=truth.y + self._position_error.imag,
            yaw=wrapped(truth.yaw + self._yaw_error),
            vx=velocity.real,
            vy=velocity.imag,
        )


class SensorModel:
    """Makes noisy readings of pose, velocity, the scan, the vertical ranges and any images."""

    def __init__(self, settings: NavigationSettings, noise: Noise) -> None:
        self._settings, self._scan, self._noise = settings, settings.scan, noise
        self._sensors = NavigationSensors(settings)
        self._ranger = NavigationSensors(settings.model_copy(update={"camera": None}))
        self._camera = settings.camera and BodyCamera(settings, settings.camera, noise)
        if self._scan.source == DEPTH and not self._camera and self._scan.fov > 3.0:
            raise SettingError("domain.scan.fov", "a depth camera sees at most 3 rad; try 1.5")
        # Wheel odometry takes the ground to be flat, and the wheels not to slide.
        flies = float(settings.body == "uav")
        self._spreads = np.concatenate(
            [
                noise.pose * np.array([1, 1, flies]),
                np.full(3, noise.yaw),
                noise.velocity * np.array([1, flies, flies, 1]),
            ]
        )

    def read(
        self,
        truth: GroundTruth,
        estimate: GroundTruth,
        scene: Scene,
        rng: Generator,
        for_dropouts: Generator,
    ) -> Readings:
        """Read the sensors. Ranges are from the true pose, and the rest is odometry's estimate."""
        x, y, z, roll, pitch, yaw, vx, vy, vz, yaw_rate = estimate
        cos, sin = math.cos(yaw), math.sin(yaw)
        exact = (x, y, z, yaw, roll, pitch, cos * vx + sin * vy, cos * vy - sin * vx, vz, yaw_rate)
        noisy = exact + self._spreads * rng.standard_normal(len(exact))
        noisy[3] = wrapped(noisy[3])
        readings = {POSE: noisy[:4], TILT: noisy[4:6], VELOCITY: noisy[6:]}
        if self._settings.vertical_range is not None:
            ranges_m = self._with_noise(self._vertical(truth, scene), rng).clip(min=0.0)
            readings[VERTICAL] = np.where(
                ranges_m > self._settings.vertical_range, np.inf, ranges_m
            )
        images = self._camera.read(scene, truth, for_dropouts) if self._camera else {}
        if self._scan.source == DEPTH and DEPTH in images:
            readings = {**self._sensors.unsensed(), **readings, **images}
            return {**readings, **depth_readings(readings, self._settings)}
        return {**self._with_scan(readings, truth, scene, rng, for_dropouts), **images}

    def _with_scan(
        self,
        odometry: Readings,
        truth: GroundTruth,
        scene: Scene,
        rng: Generator,
        for_dropouts: Generator,
    ) -> Readings:
        """Add the scan of a sensor that is kept level."""
        source, readings = self._scan.source, dict(odometry)
        if source in ("depth", "cloud"):
            picture = self._depth if source == "depth" else self._cloud
            level = {TILT: np.zeros(2), source: picture(truth, scene)}
            readings = {**self._ranger.read(readings | level), TILT: readings[TILT]}
        elif source == SCAN:
            readings[SCAN] = self._ranges(truth, scene, *self._scan.angles, self._scan.beams)
        readings = self._sensors.unsensed() | readings
        ranges_m = readings[SCAN] = self._with_noise(readings[SCAN], rng)
        ranges_m[ranges_m > self._scan.range] = np.inf
        ranges_m[ranges_m < self._scan.min_range] = -np.inf
        ranges_m[for_dropouts.random(len(ranges_m)) < self._noise.dropout] = np.nan
        return readings

    def _with_noise(self, ranges_m: FloatArray, rng: Generator) -> FloatArray:
        return ranges_m + self._noise.scan * rng.standard_normal(len(ranges_m))

    def _ranges(
        self, truth: GroundTruth, scene: Scene, first: float, step: float, count: int
    ) -> FloatArray:
        """Cast beams in the sensor's own order, which runs clockwise if it is upside down."""
        scan, ranges_m = self._scan, np.empty(count)
        ahead_m, left_m, turned = scan.mount
        cos, sin = math.cos(truth.yaw), math.sin(truth.yaw)
        x, y = truth.x + cos * ahead_m - sin * left_m, truth.y + sin * ahead_m + cos * left_m
        if scan.upside_down:
            first = -(first + step * (count - 1))
        middle_m = truth.z + self._settings.height / 2
        half_m = max(scan.height, self._settings.height) / 2
        fan = Fan(x, y, truth.yaw + turned + first, step, scan.range)
        cast(scene.cylinders, scene.boxes, fan, middle_m - half_m, middle_m + half_m, ranges_m)
        return ranges_m[::-1] if scan.upside_down else ranges_m

    def _depth(self, truth: GroundTruth, scene: Scene) -> FloatArray:
        """Return the row of a pinhole camera's depth image that is at the horizon."""
        fov, count = self._scan.fov, 2 * DEPTH_COLUMNS
        ranges_m = self._ranges(truth, scene, -fov / 2, fov / (count - 1), count)
        edge = math.tan(fov / 2) * (1 - 1 / DEPTH_COLUMNS)
        bearings = np.arctan(np.linspace(edge, -edge, DEPTH_COLUMNS))
        beams = np.rint((bearings / fov + 0.5) * (count - 1)).astype(int)
        depth_m: FloatArray = ranges_m[beams] * np.cos(bearings)
        return depth_m[None]

    def _cloud(self, truth: GroundTruth, scene: Scene) -> FloatArray:
        """Return a point for each bearing. Where the way is clear, it lies beyond the range."""
        first, step = self._scan.angles
        ranges_m = self._ranges(truth, scene, first, step, self._scan.beams)
        ranges_m = np.minimum(ranges_m, 2 * self._scan.range + 10)
        bearings = first + step * np.arange(len(ranges_m))
        x, y = ranges_m * np.cos(bearings), ranges_m * np.sin(bearings)
        return np.column_stack([x, y, np.zeros_like(x)])

    def _vertical(self, truth: GroundTruth, scene: Scene) -> FloatArray:
        """Return the ranges down and up. A prism at the body's own height is left to the scan."""
        settings = self._settings
        middle_m = truth.z + settings.height / 2
        down_m, up_m = middle_m, math.inf
        column_m = max(settings.length, settings.width) / 2 + settings.margin
        for prism in np.flatnonzero(scene.gaps_m <= column_m).tolist():
            bottom_m, top_m = scene.row(prism)[-2:]
            if top_m <= middle_m:
                down_m = min(down_m, middle_m - top_m)
            elif bottom_m >= middle_m:
                up_m = min(up_m, bottom_m - middle_m)
        return np.array([down_m, up_m])
