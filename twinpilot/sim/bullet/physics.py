"""One episode's physics: a body in a scene, stepped a period at a time."""

from __future__ import annotations

import math

from numpy.random import Generator

from twinpilot.domains.navigation.model.body import MULTIROTOR, body_from
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import Setpoint
from twinpilot.sim.bullet.chassis import Chassis
from twinpilot.sim.bullet.client import GRAVITY_MPS2, Client
from twinpilot.sim.bullet.quadrotor import Quadrotor, Wind
from twinpilot.sim.bullet.radio import Radio
from twinpilot.sim.bullet.scene import Scene
from twinpilot.sim.bullet.settings import BulletSettings
from twinpilot.sim.bullet.wheeled import Wheeled
from twinpilot.sim.bullet.world import World

LONGEST_STEP_S = 0.01


class Physics:
    """Built on an emptied connection, so that no episode depends on the one before."""

    def __init__(
        self,
        client: Client,
        world: World,
        sim: BulletSettings,
        domain: NavigationSettings,
        rng: Generator,
    ) -> None:
        self._client, self._period_s, self._ticks = client, domain.period, 0
        self._steps = math.ceil(domain.period / LONGEST_STEP_S - 1e-9)
        body, dt_s = body_from(domain), domain.period / self._steps
        client.resetSimulation()
        client.setGravity(0, 0, -GRAVITY_MPS2)
        client.setPhysicsEngineParameter(fixedTimeStep=dt_s, deterministicOverlappingPairs=1)
        self.scene = Scene(client, world, body, domain.period)
        self._chassis: Chassis = (
            Quadrotor(client, body, world.start, dt_s, Wind(sim.wind, rng))
            if body.kind == MULTIROTOR
            else Wheeled(client, body, world.start, dt_s)
        )
        timeout_steps = max(round(sim.command_timeout / dt_s), self._steps)
        self._radio = Radio(body, round(sim.delay / dt_s), timeout_steps)
        self.truth = self._chassis.truth()
        self.scene.update(self._chassis.id, self.truth, 0.0)

    @property
    def time_s(self) -> float:
        return round(self._ticks * self._period_s, 9)

    def tick(self, setpoint: Setpoint) -> str:
        """Run for one period, or until a mishap, whose reason it then gives."""
        client, chassis, mishap = self._client, self._chassis, ""
        self._radio.send(setpoint, self.truth.yaw)
        for step in range(self._steps):
            yaw = self.truth.yaw + self.truth.yaw_rate * self._period_s * step / self._steps
            chassis.actuate(self._radio.step(yaw))
            velocity = client.getBaseVelocity(chassis.id)
            client.stepSimulation()
            if mishap := self.scene.mishap(chassis.id, velocity):
                break
        self._ticks += 1
        self.truth = chassis.truth()
        self.scene.update(chassis.id, self.truth, self.time_s)
        return mishap
