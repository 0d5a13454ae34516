"""The vehicle's cameras: the one on its body that a policy sees by, and the one for photos."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from twinpilot.domains.navigation.camera_settings import CameraSettings, intrinsics_of
from twinpilot.domains.navigation.model import rendering
from twinpilot.domains.navigation.model.rendering import Depth, Hits, Pinhole
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.standard_readings import DEPTH, IMAGE
from twinpilot.runtime.types import FloatArray, Readings
from twinpilot.sim.bullet.client import GroundTruth
from twinpilot.sim.bullet.physics import Scene
from twinpilot.sim.bullet.settings import Noise

Pixels = NDArray[np.uint8]

WIDTH, HEIGHT, FIELD = 192, 144, 1.6  # of a photo
DRONES_TILT = math.radians(60)  # so that what is straight below is in the photo
FARTHEST_M = 60.0
MOST_MARKS, MARK_RADIUS_M = 10, 0.6

SKY, MARK = (170, 205, 240), (255, 130, 30)
TILES = np.array([(126, 160, 104), (112, 147, 94)], np.uint8)  # of one metre, for scale
CYLINDER, BOX = (153, 107, 69), (217, 217, 209)
SUN, AMBIENT = np.array([-0.5, -0.3, 0.8]), 0.65
LUMA = np.array([0.299, 0.587, 0.114])
GRAIN_PER_M = 100.0  # levels of a pixel's noise, for each metre of the ranges' noise


class BodyCamera:
    """Gives the images of `domain.camera`, which rolls and pitches with the body."""

    def __init__(self, domain: NavigationSettings, camera: CameraSettings, noise: Noise) -> None:
        self._domain, self._shapes, self._noise = domain, camera.shapes, noise
        self._size = camera.height, camera.width
        # On wheels a mount is measured from the ground, and a height of 0 means that none is known.
        self._lift_m = domain.height / 2 if domain.body == "uav" or not camera.mount[2] else 0.0
        self._geometry = np.array(camera.mount), np.array(camera.intrinsics)

    def read(self, scene: Scene, truth: GroundTruth, rng: Generator) -> Readings:
        domain, noise, scan = self._domain, self._noise, self._domain.scan
        images: dict[str, NDArray[Any]] = {}
        place = truth.x, truth.y, truth.z + self._lift_m
        farthest_m = max(FARTHEST_M, scan.range) if IMAGE in self._shapes else scan.range
        camera = rendering.mounted(place, truth[3:6], *self._geometry, farthest_m)
        depth_m, hits = _rendered(scene, camera, self._size)
        if IMAGE in self._shapes:
            colours = _painted(domain, scene, camera, depth_m, hits)
            levels = colours @ LUMA[:, None] if self._shapes[IMAGE][-1] == 1 else colours
            grainy = rng.normal(levels, GRAIN_PER_M * noise.scan)
            images[IMAGE] = grainy.round().clip(0, 255).astype(np.uint8)
        if DEPTH in self._shapes:
            rendering.add_stereo_errors(depth_m, camera.fx, noise.scan, noise.dropout, rng)
            depth_m[depth_m > scan.range] = np.inf
            depth_m[depth_m < scan.min_range] = -np.inf
            images[DEPTH] = depth_m
        return images


def photo(domain: NavigationSettings, scene: Scene, truth: GroundTruth) -> Pixels:
    """Look forward, and on a drone downward too, as from a gimbal that keeps the camera level."""
    attitude = 0.0, DRONES_TILT if domain.body == "uav" else 0.0, truth.yaw
    intrinsics = np.array(intrinsics_of(WIDTH, HEIGHT, FIELD))
    eye = truth.x, truth.y, truth.z + domain.height
    camera = rendering.mounted(eye, attitude, np.zeros(6), intrinsics, FARTHEST_M)
    return _painted(domain, scene, camera, *_rendered(scene, camera, (HEIGHT, WIDTH)))


def _rendered(scene: Scene, camera: Pinhole, size: tuple[int, int]) -> tuple[Depth, Hits]:
    depth_m, hits = np.empty(size, np.float32), np.empty(size, np.int32)
    rendering.render(scene.cylinders, scene.boxes, camera, depth_m, hits)
    return depth_m, hits


def _painted(
    domain: NavigationSettings, scene: Scene, camera: Pinhole, depth_m: Depth, hits: Hits
) -> Pixels:
    """Colour each pixel by what it shows. The domain's places are marks on the ground."""
    points = _points(camera, np.minimum(depth_m, camera.farthest_m))
    x, y = points[..., 0], points[..., 1]
    image: Pixels = TILES[(np.floor(x) + np.floor(y)).astype(np.int64) & 1]
    places = sorted(domain.places.values(), key=lambda at: math.dist(at[:2], camera.eye[:2]))
    for place in places[:MOST_MARKS]:
        image[(x - place[0]) ** 2 + (y - place[1]) ** 2 < MARK_RADIUS_M**2] = MARK
    image[hits == rendering.SKY] = SKY
    for prism in np.unique(hits[hits >= 0]).tolist():
        shown, is_round = hits == prism, prism < len(scene.cylinders)
        sunlit = _normals(scene.row(prism), points[shown], is_round=is_round) @ SUN
        light = AMBIENT + (1 - AMBIENT) * sunlit
        image[shown] = np.outer(light, CYLINDER if is_round else BOX)
    return image


def _points(camera: Pinhole, depth_m: Depth) -> FloatArray:
    """Return where in the world each pixel lies."""
    (rows, columns), (ahead, left, up) = np.indices(depth_m.shape)[..., None], np.array(camera.axes)
    rays = ahead + (camera.cx - columns) / camera.fx * left + (camera.cy - rows) / camera.fy * up
    return np.asarray(camera.eye + rays * depth_m[..., None])


def _normals(prism: FloatArray, points: FloatArray, *, is_round: bool) -> FloatArray:
    """Return the direction in which a prism's surface faces at each of some points on it."""
    away = points[:, 0] - prism[0] + 1j * (points[:, 1] - prism[1])
    if is_round:
        level = away / prism[2]
    else:
        own = away * np.exp(-1j * prism[2])
        is_end = np.abs(own.real * prism[4]) > np.abs(own.imag * prism[3])
        level = np.where(is_end, np.sign(own.real), 1j * np.sign(own.imag)) * np.exp(1j * prism[2])
    is_top = np.isclose(points[:, 2:], prism[-1], atol=1e-4)
    return np.where(is_top, (0, 0, 1), np.column_stack([level.real, level.imag, 0 * level.real]))
