"""The training world for a policy that sees by a depth camera.

Its teacher and its gate have a ring of ranges, which the policy is never shown.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.model.body import Body, Rules
from twinpilot.domains.navigation.model.rendering import Depth, add_stereo_errors, mounted, render
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.domains.navigation.training_episode import Episode
from twinpilot.domains.navigation.training_scenes import STEP_S
from twinpilot.domains.navigation.training_world import NavigationTrainingWorld
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.standard_readings import DEPTH
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2
from twinpilot.runtime.training_world import Flags, TrainingStep
from twinpilot.runtime.types import FloatArray

RING_BEAMS, MOST_PIXELS = 72, 128 * 96
LEAN_NOISE = 0.08  # wind, drag and the attitude loop's overshoot, in radians
HEIGHTS_M, OVERHEAD_M, MOST_DROPOUT = (0.6, 2.8), (1.0, 6.0), 0.04

AIMS_PULL_MPS, TURN_GAIN_PER_S = 2.0, 3.0
IN_VIEW, ASIDE, SIDLING_SHARE = 0.6, 1.3, 0.15  # rad off the heading, and the speed that is left


class CameraTrainingWorld(NavigationTrainingWorld):
    """Renders each episode's image. It has no crowds, since one image shows no motion."""

    crowded_share = 0.0

    def __init__(
        self, settings: NavigationSettings, body: Body, rules: Rules, episodes: int, seed: int
    ) -> None:
        camera = settings.camera
        if settings.body != "uav" or camera is None or DEPTH not in camera.shapes:
            raise SettingError("training.teacher", "it teaches only a uav with a depth camera")
        if camera.width * camera.height > MOST_PIXELS:
            raise SettingError("domain.camera", f"train on at most {MOST_PIXELS:,} pixels")
        self._camera, self._accelerations = camera, np.zeros(episodes, np.complex128)
        self._hits = np.empty(camera.shapes[DEPTH], np.int32)
        ring = settings.scan.model_copy(update={"fov": math.tau, "beams": RING_BEAMS})
        super().__init__(body, rules, ring, episodes, seed)

    def restart(self, which: Flags) -> None:
        self._accelerations[which] = 0.0
        super().restart(which)

    def step(self, actions: FloatArray) -> TrainingStep:
        before, step = self._velocities(), super().step(actions)
        self._accelerations = (self._velocities() - before) / STEP_S
        return step

    def observations(self) -> dict[str, NDArray[np.float32]]:
        episodes, aims = self._episodes, self._aims()
        roll, pitch = tilts = self._tilts()
        images = [self._image(*each) for each in zip(episodes, *tilts.tolist(), strict=True)]
        above_m = episodes["level_m"] - episodes["pose"][:, 2]
        down = np.sin(pitch), -np.sin(roll) * np.cos(pitch), -np.cos(roll) * np.cos(pitch)
        terms = {
            DEPTH: np.stack(images),
            "body_goal": np.column_stack([aims.real, aims.imag, above_m]),
            "body_velocity": episodes["velocity"][:, :3],
            "yaw_rate": episodes["velocity"][:, 3:],
            "gravity": np.column_stack(down),
        }
        return {name: values.astype(np.float32) for name, values in terms.items()}

    def looking(self, actions: FloatArray) -> FloatArray:
        """Yaw to between the course and the aim, and go slowly on a course that is out of view."""
        course, most = actions[:, 0] + 1j * actions[:, 1], self._body.max_turn
        course /= np.maximum(np.abs(course) / self._body.max_speed_mps, 1.0)
        facing = np.angle(course + AIMS_PULL_MPS * np.exp(1j * np.angle(self._aims())))
        course *= np.interp(np.abs(np.angle(course)), (IN_VIEW, ASIDE), (1.0, SIDLING_SHARE))
        turn = (TURN_GAIN_PER_S * facing).clip(-most, most)
        return np.column_stack([course.real, course.imag, actions[:, 2], turn])

    def _draw_vehicle(self, episode: Episode) -> None:
        super()._draw_vehicle(episode)
        episode["fov"], episode["beams"] = math.tau, RING_BEAMS

    def _aims(self) -> NDArray[np.complex128]:
        """Return each aim in its body's frame."""
        (x, y, _, yaw), (aim_x, aim_y) = self._episodes["pose"].T, self._episodes["aim"].T
        return np.asarray((aim_x - x + 1j * (aim_y - y)) * np.exp(-1j * yaw))

    def _velocities(self) -> NDArray[np.complex128]:
        """Return each true velocity in the world's frame."""
        yaw, forward, left = self._episodes["motion"][:, 3:6].T
        return np.asarray((forward + 1j * left) * np.exp(1j * yaw))

    def _tilts(self) -> FloatArray:
        """Return the rolls and the pitches by which the bodies have accelerated."""
        lean = self._accelerations * np.exp(-1j * self._episodes["motion"][:, 3]) / GRAVITY_MPS2
        return np.asarray(self._rng.normal(np.arctan([-lean.imag, lean.real]), LEAN_NOISE))

    def _image(self, episode: Episode, roll: float, pitch: float) -> Depth:
        """Render from any height, among obstacles of any height, so that neither matters."""
        rng, camera, world = self._rng, self._camera, episode["world"]
        (x, y, _, yaw), z = episode["motion"][:4].tolist(), rng.uniform(*HEIGHTS_M)
        lens = np.array(camera.mount), np.array(camera.intrinsics), self._scan.range
        pinhole = mounted((x, y, z), (roll, pitch, yaw), *lens)
        cylinder_count, box_count = self._worlds.counts[world]
        cylinders = self._worlds.cylinders[world, :cylinder_count].copy()
        boxes = self._worlds.boxes[world, :box_count].copy()
        cylinders[:, -1] = boxes[:, -1] = z + rng.uniform(*OVERHEAD_M)
        depth_m = np.empty(self._hits.shape, np.float32)
        render(cylinders, boxes, pinhole, depth_m, self._hits)
        dropout = rng.uniform(0, MOST_DROPOUT)
        add_stereo_errors(depth_m, pinhole.fx, episode["noise_m"], dropout, rng)
        depth_m[depth_m < self._scan.min_range] = -np.inf
        return depth_m
