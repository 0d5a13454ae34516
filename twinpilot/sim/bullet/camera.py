"""Takes a photo from the vehicle, with pybullet's software renderer.

The scene is copied into a connection of the camera's own, so a photo cannot change the physics.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import FloatArray
from twinpilot.sim.bullet.client import Client, GroundTruth
from twinpilot.sim.bullet.physics import Scene

WIDTH, HEIGHT = 192, 144  # pixels; few, since the simulator's tick waits for them
FIELD_DEGREES = 75.0  # from top to bottom
DRONES_TILT_DEGREES = 60.0  # so that what is straight below is in the picture
NEAREST_M, FARTHEST_M = 0.05, 60.0
MOST_PRISMS, MOST_MARKS = 150, 10  # the nearest; a map may have a hundred thousand prisms
MARK_RADIUS_M = 0.6

SKY, MARK = (170, 205, 240), (255, 130, 30)
TILES = np.array([(126, 160, 104), (112, 147, 94)], np.uint8)  # of one metre, for scale
CYLINDER, BOX = (0.6, 0.42, 0.27, 1.0), (0.85, 0.85, 0.82, 1.0)
SUN = (-0.5, -0.3, 0.8)


class VehicleCamera:
    """Looks forward, and on a drone downward too, as from a gimbal that keeps it level.

    Each of the domain's places is a mark that is painted on the ground.
    """

    def __init__(self, domain: NavigationSettings) -> None:
        self._domain, self._client = domain, Client(window=False)
        self._tilt = math.radians(DRONES_TILT_DEGREES) if domain.body == "uav" else 0.0

    def photo(self, scene: Scene, truth: GroundTruth) -> NDArray[np.uint8]:
        client, level = self._client, math.cos(self._tilt)
        client.resetSimulation()
        for prism in np.argsort(scene.gaps_m)[:MOST_PRISMS].tolist():
            self._copy(scene, prism)
        eye = np.array([truth.x, truth.y, truth.z + self._domain.height])
        ahead = level * math.cos(truth.yaw), level * math.sin(truth.yaw), -math.sin(self._tilt)
        *_, colours, _, bodies = client.getCameraImage(
            WIDTH,
            HEIGHT,
            client.computeViewMatrix(eye, eye + ahead, (0, 0, 1)),
            client.computeProjectionMatrixFOV(FIELD_DEGREES, WIDTH / HEIGHT, NEAREST_M, FARTHEST_M),
            lightDirection=SUN,
            renderer=client.ER_TINY_RENDERER,
        )
        # These are flat lists where pybullet was built without NumPy.
        prisms = np.array(colours, np.uint8).reshape(HEIGHT, WIDTH, 4)[..., :3]
        is_prism = np.reshape(bodies, (HEIGHT, WIDTH, 1)) >= 0
        return np.where(is_prism, prisms, self._ground_and_sky(eye, _rays(ahead, truth.yaw)))

    def close(self) -> None:
        self._client.close()

    def _copy(self, scene: Scene, prism: int) -> None:
        # One mesh for all would be quicker, but pybullet never frees the vertices that it is given.
        client, row = self._client, scene.row(prism).tolist()
        tall_m, yaw = row[-1] - row[-2], 0.0
        if prism < len(scene.cylinders):
            size = {"radius": row[2], "length": tall_m}
            shape = client.createVisualShape(client.GEOM_CYLINDER, rgbaColor=CYLINDER, **size)
        else:
            half_m, yaw = (row[3] / 2, row[4] / 2, tall_m / 2), row[2]
            shape = client.createVisualShape(client.GEOM_BOX, rgbaColor=BOX, halfExtents=half_m)
        middle = row[0], row[1], (row[-2] + row[-1]) / 2
        turned = client.getQuaternionFromEuler((0, 0, yaw))
        client.createMultiBody(0, -1, shape, middle, turned, useMaximalCoordinates=True)

    def _ground_and_sky(self, eye: FloatArray, rays: FloatArray) -> NDArray[np.uint8]:
        """Paint these here, where they need no texture and have no edge."""
        along = eye[2] / np.maximum(-rays[..., 2], 1e-6)
        x, y = eye[0] + along * rays[..., 0], eye[1] + along * rays[..., 1]
        image: NDArray[np.uint8] = TILES[(np.floor(x) + np.floor(y)).astype(np.int64) & 1]
        places = sorted(self._domain.places.values(), key=lambda at: math.dist(at[:2], eye[:2]))
        for place in places[:MOST_MARKS]:
            image[(x - place[0]) ** 2 + (y - place[1]) ** 2 < MARK_RADIUS_M**2] = MARK
        image[rays[..., 2] >= 0] = SKY
        return image


def _rays(ahead: tuple[float, float, float], yaw: float) -> FloatArray:
    """Return the direction in which each pixel looks."""
    right = np.array([math.sin(yaw), -math.cos(yaw), 0.0])
    pitch = 2 * math.tan(math.radians(FIELD_DEGREES / 2)) / HEIGHT
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    across, up = (columns + 0.5 - WIDTH / 2) * pitch, (HEIGHT / 2 - rows - 0.5) * pitch
    rays: FloatArray = ahead + across[..., None] * right + up[..., None] * np.cross(right, ahead)
    return rays
