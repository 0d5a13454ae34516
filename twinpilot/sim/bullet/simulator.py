"""Runs episodes in pybullet: decides when each ends, measures it, and shows it if asked to."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.settings import UnusedKeys, changed
from twinpilot.runtime.standard_readings import BATTERY, BODY_RATES
from twinpilot.runtime.types import Mission, Orders, Point, Progress, Readings, Setpoint
from twinpilot.runtime.vehicle import TIMEOUT, Transition
from twinpilot.sim.bullet.camera import photo
from twinpilot.sim.bullet.client import Client, GroundTruth
from twinpilot.sim.bullet.localiser import Localiser
from twinpilot.sim.bullet.people import SUFFIXES
from twinpilot.sim.bullet.physics import Physics, Scene
from twinpilot.sim.bullet.sensing import Odometry, SensorModel
from twinpilot.sim.bullet.settings import BulletSettings
from twinpilot.sim.bullet.tasks import GOAL_SLACK_M, MissionTask, OperatorTask, Task, task_for
from twinpilot.sim.bullet.world import Bounds
from twinpilot.sim.bullet.worlds import Worlds
from twinpilot.vehicles.topics.messages import WORLD_FRAME

FENCE_BREACH, PLACE_MISSED = "fence_breach", "place_missed"
BATTERY_FLAT, REPAIRED = "battery_flat", "repaired"
AT_REST_MPS, AT_REST_RAD_PER_S = 0.05, 0.1


class BulletSimulator:
    """The navigation domain's simulated vehicle, with its worlds, tasks and sensors."""

    def __init__(self, domain: Domain, block: Mapping[str, Any], *, render: bool) -> None:
        if not isinstance(domain.settings, NavigationSettings):
            raise SettingError("vehicle.name", "pybullet needs the navigation domain")
        self._domain, self._sim = domain.settings, BulletSettings.model_validate(block)
        if self._sim.localiser and self._domain.frame == WORLD_FRAME:
            problem = "domain.frame is the odometry's, which no localiser corrects; leave one out"
            raise SettingError("sim.localiser", problem)
        if self._sim.dynamics == "rotorpy" and not self._domain.by_rates:
            raise SettingError("sim.dynamics", "rotorpy takes thrust and rates; set domain.rates")
        self._worlds = Worlds(self._sim, self._domain)
        self.site_map = self._worlds.site_map
        self._sensor_model = SensorModel(self._domain, self._sim.noise)
        self._client = Client(window=render)
        self._render, self._episodes, self._given_up = False, 0, ""
        self._crashed = False
        self._physics: Physics
        self._task: Task
        try:
            # A trial, so that a bad start fails here, and all is compiled before the first tick.
            self.reset(0)
            self.step(())
        except BaseException:
            self.close()
            raise
        self._render, self._episodes = render, 0

    @staticmethod
    def unused_keys(domain: Domain, block: Mapping[str, Any]) -> Iterator[UnusedKeys]:
        sim = BulletSettings.model_validate(block)
        if isinstance(domain.settings, NavigationSettings) and domain.settings.body != "uav":
            keys = changed(sim, "sim", "wind", "mass_error")
            yield UnusedKeys(keys, "only the uav feels it", ("domain.body",))
        if sim.task != "laps":
            yield UnusedKeys(changed(sim, "sim", "laps"), f"sim.task is {sim.task}", ("sim.task",))
        if Path(sim.world).suffix.lower() not in SUFFIXES:
            keys = changed(sim, "sim", "frame_rate", "person_radius")
            yield UnusedKeys(keys, "sim.world is not a file of recorded tracks", ("sim.world",))

    @staticmethod
    def fleet_size(block: Mapping[str, Any]) -> int:
        return BulletSettings.model_validate(block).fleet

    def take_place(self, member: int) -> None:
        self._worlds.member = member

    @property
    def truth(self) -> Point:
        truth = self._physics.truth
        return truth._replace(vx=0.0, vy=0.0, vz=0.0, yaw_rate=0.0) if self._crashed else truth

    def meet(self, others: Sequence[Point]) -> None:
        self._physics.scene.meet(others)

    def coast(self) -> None:
        if not self._crashed:  # a wreck stays where it is
            with self._unless_closed():
                self._crashed = bool(self._physics.tick(()))

    @property
    def goal(self) -> Point:
        return self._task.goal

    @property
    def scenery(self) -> Readings:
        return {"cylinders": self._world.cylinders, "boxes": self._world.boxes}

    def give_up(self, reason: str) -> None:
        if not isinstance(self._task, OperatorTask):
            self._given_up = self._given_up or reason

    def serve_operator(self) -> None:
        self._task, self._given_up, self._bounds = OperatorTask(), "", Bounds(self._domain)

    def reset(self, seed: int) -> Readings:
        # Separate streams, so that a seed's world is the same for every body and sensor.
        # A fleet shares the world and the wind, and each member has the last three to itself.
        streams = np.random.default_rng(seed).spawn(5 + 3 * self._worlds.member)
        for_world, for_wind, *_, self._for_noise, for_drift, self._for_dropouts = streams
        world = self._world = self._worlds.make(self._episodes, for_world)
        self._episodes += 1
        self._task, self._bounds = task_for(world, self._sim, self._domain), Bounds(self._domain)
        self._distance_m, self._given_up, self._crashed = 0.0, "", False
        self._is_repaired = False
        with self._unless_closed():
            self._physics = Physics(self._client, world, self._sim, self._domain, for_wind)
            self._window = None
            if self._render:
                scene, yaw = self._physics.scene, world.start[2]
                self._window = Window(self._client, scene, yaw, self._domain.period)
        self._odometry = Odometry(self._physics.truth, self._sim.noise, for_drift)
        self._localiser = None
        if self._sim.localiser is not None:
            (for_fixes,) = for_drift.spawn(1)
            self._localiser = Localiser(self._sim.localiser, self._physics.truth, for_fixes)
        self._check_start()
        return self._read()

    def cue(self, episode: int) -> None:
        self._episodes = episode

    def assign(self, orders: Orders) -> None:
        if isinstance(self._task, OperatorTask):  # a mission is one errand of many, and not judged
            return
        if orders.automaton.stages:
            tolerance_m, time_s = self._domain.goal_tolerance + GOAL_SLACK_M, self._physics.time_s
            self._task = MissionTask(orders, tolerance_m, self._located, time_s)
            self._given_up = ""
        if isinstance(self._task, MissionTask):
            self._task.mission = orders.mission
        self._hold_to(self._task.limits if isinstance(self._task, MissionTask) else orders.mission)

    def follow(self, progress: Progress) -> None:
        if isinstance(self._task, MissionTask):
            self._task.follow(progress)
            self._hold_to(self._task.limits)
            self._given_up = self._given_up if progress.failure else ""

    def note_repair(self) -> None:
        self._is_repaired = True

    def photo(self) -> NDArray[np.uint8]:
        return photo(self._domain, self._physics.scene, self._physics.truth)

    def _hold_to(self, limits: Mission) -> None:
        self._bounds = Bounds(self._domain, limits)

    def step(self, setpoint: Setpoint) -> Transition:
        physics, before = self._physics, self._physics.truth
        with self._unless_closed():
            crash_reason = physics.tick(setpoint)
            if self._window is not None:
                self._window.show(physics.truth, self.goal)
        truth, self._crashed = physics.truth, bool(crash_reason)
        self._distance_m += math.dist(before[:3], truth[:3])
        self._odometry.update(truth)
        if self._localiser is not None:
            self._localiser.update(truth, self._odometry.estimate, physics.time_s)
        judged = truth if self._task.by_truth else self._located
        progress_m, finished = self._task.advance(judged, physics.time_s)
        reason = crash_reason or self._ending(finished)
        success = reason == self._task.success and (finished or reason == TIMEOUT)
        return Transition(
            self._read(),
            progress_m,
            math.hypot(truth.vx, truth.vy),
            done=bool(reason),
            crashed=bool(crash_reason),
            success=success,
            reason=reason,
            figures=self._figures(success) if reason else None,
        )

    def close(self) -> None:
        self._client.close()

    def _read(self) -> Readings:
        physics, estimate, site = self._physics, self._odometry.estimate, {}
        if self._localiser is not None:
            estimate, site = self._localiser.by_odometry(estimate), {**self._localiser.readings}
        sensed = self._sensor_model.read(
            physics.truth, estimate, physics.scene, self._for_noise, self._for_dropouts
        )
        if self._domain.by_rates:
            noise = self._sim.noise.velocity * self._for_noise.standard_normal(3)
            sensed = {**sensed, BODY_RATES: physics.body_rates + noise}
        return {**sensed, **site, BATTERY: np.array([self._charge])}

    @property
    def _located(self) -> GroundTruth:
        """Where in the world the vehicle takes itself to be."""
        estimate = self._odometry.estimate
        return estimate if self._localiser is None else self._localiser.located(estimate)

    @property
    def _charge(self) -> float:
        return max(self._sim.charge - self._physics.time_s / self._sim.endurance, 0.0)

    def _check_start(self) -> None:
        x, y, yaw = self._world.start
        where = f"at [{x:g}, {y:g}] the body"
        if self._physics.scene.closest_m == 0:
            raise SettingError("sim.start", f"{where} touches an obstacle; start elsewhere")
        if self._bounds.breached(x, y, 0.0, yaw):
            problem = "is outside domain.fence or in a no-go zone; start elsewhere"
            raise SettingError("sim.start", f"{where} {problem}")

    def _ending(self, finished: bool) -> str:
        truth, estimate = self._physics.truth, self._located
        if self._bounds.breached(estimate.x, estimate.y, estimate.z, estimate.yaw):
            return FENCE_BREACH
        if isinstance(self._task, MissionTask) and (self._task.has_missed or not self._charge):
            return PLACE_MISSED if self._charge else BATTERY_FLAT
        if finished:
            return REPAIRED if self._is_repaired else self._task.success
        still = math.hypot(truth.vx, truth.vy, truth.vz) < AT_REST_MPS
        if self._given_up and still and abs(truth.yaw_rate) < AT_REST_RAD_PER_S:
            return self._given_up
        late = self._physics.time_s >= (self._sim.time_limit or self._task.limit_s)
        return TIMEOUT if late else ""

    def _figures(self, success: bool) -> Readings:
        figures = {
            "time_s": [self._physics.time_s],
            "distance_m": [self._distance_m],
            "closest_approach_m": [self._physics.scene.closest_m],
        } | self._task.figures(self._physics.time_s, success)
        return {name: np.array(values, np.float64) for name, values in figures.items()}

    @contextmanager
    def _unless_closed(self) -> Iterator[None]:
        try:
            yield
        except self._client.error:
            if self._render and not self._client.isConnected():
                raise KeyboardInterrupt from None  # the user closed the window
            raise


# From high and steep, or the walls would hide the vehicle.
CAMERA_DISTANCE_M, CAMERA_PITCH_DEGREES = 7.0, -65.0
CAMERA_EASING = 0.05
GOAL_COLOUR = (0.1, 0.8, 0.3, 0.7)


class Window:
    """pybullet's window, with a camera that follows the vehicle at no more than real time."""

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

    def show(self, truth: GroundTruth, goal: Point) -> None:
        if goal:
            self._client.resetBasePositionAndOrientation(self._marker, (*goal, 0)[:3], (0, 0, 0, 1))
        self._yaw += CAMERA_EASING * math.remainder(truth.yaw - self._yaw, math.tau)
        self._client.resetDebugVisualizerCamera(
            CAMERA_DISTANCE_M, math.degrees(self._yaw) - 90, CAMERA_PITCH_DEGREES, truth[:3]
        )
        self._due_s = max(self._due_s + self._period_s, time.monotonic())
        time.sleep(max(self._due_s - time.monotonic(), 0.0))
