"""pybullet's window: a camera that follows the vehicle, at no more than real time."""

from __future__ import annotations

import math
import time

from twinpilot.runtime.types import Point
from twinpilot.sim.bullet.chassis import Truth
from twinpilot.sim.bullet.client import Client
from twinpilot.sim.bullet.scene import Scene

# From high and steep, or the walls would hide the vehicle.
CAMERA_DISTANCE_M, CAMERA_PITCH_DEGREES = 7.0, -65.0
CAMERA_EASING = 0.05
GOAL_COLOUR = (0.1, 0.8, 0.3, 0.7)


class Window:
    def __init__(self, client: Client, scene: Scene, yaw: float, period_s: float) -> None:
        self._client, self._period_s, self._yaw = client, period_s, yaw
        client.configureDebugVisualizer(client.COV_ENABLE_GUI, 0)
        client.configureDebugVisualizer(client.COV_ENABLE_MOUSE_PICKING, 0)
        client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, 0)
        scene.show_all()
        ball = client.createVisualShape(client.GEOM_SPHERE, radius=0.2, rgbaColor=GOAL_COLOUR)
        self._marker = client.createMultiBody(0, -1, ball, basePosition=(0, 0, -1))
        client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, 1)
        self._due_s = time.monotonic()

    def show(self, truth: Truth, goal: Point) -> None:
        if goal:
            self._client.resetBasePositionAndOrientation(self._marker, (*goal, 0)[:3], (0, 0, 0, 1))
        self._yaw += CAMERA_EASING * math.remainder(truth.yaw - self._yaw, math.tau)
        self._client.resetDebugVisualizerCamera(
            CAMERA_DISTANCE_M, math.degrees(self._yaw) - 90, CAMERA_PITCH_DEGREES, truth[:3]
        )
        self._due_s = max(self._due_s + self._period_s, time.monotonic())
        time.sleep(max(self._due_s - time.monotonic(), 0.0))
