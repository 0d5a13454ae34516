"""Steps one episode's physics: the delay of commands, the body, and its contacts with the scene."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    Body,
    Drive,
    actions_of,
    body_from,
    drive_of,
    standing,
)
from twinpilot.domains.navigation.model.geometry import distances
from twinpilot.domains.navigation.rates import model as rates
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.thrust_and_rates import HOLD
from twinpilot.runtime.types import FloatArray, Point, Setpoint
from twinpilot.runtime.vehicle import STRUCK
from twinpilot.sim.bullet.client import GRAVITY_MPS2, STOP, Chassis, Client, GroundTruth
from twinpilot.sim.bullet.quadrotor import Quadrotor, RatesQuadrotor, Wind
from twinpilot.sim.bullet.rotorpy_quadrotor import RotorpyQuadrotor
from twinpilot.sim.bullet.settings import BulletSettings
from twinpilot.sim.bullet.wheeled import Wheeled
from twinpilot.sim.bullet.world import World, movers_at

LONGEST_STEP_S = 0.01
RATES_CHASSIS: dict[str, Callable[..., Chassis]] = {
    "pybullet": RatesQuadrotor,
    "rotorpy": RotorpyQuadrotor,
}


class Physics:
    """A body in a scene. It resets the connection, so no episode depends on the one before."""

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
        self._chassis: Chassis
        if body.kind == MULTIROTOR:
            drone = RATES_CHASSIS[sim.dynamics] if domain.by_rates else Quadrotor
            wind = Wind(sim.wind, rng)
            self._chassis = drone(client, body, world.start, dt_s, wind, sim.mass_error)
        else:
            self._chassis = Wheeled(client, body, world.start, dt_s)
        if body.corner_count or body.is_round:
            self.scene.keep_wheels_from_obstacles(self._chassis.id)
        timeout_steps = max(round(sim.command_timeout / dt_s), self._steps)
        steps = round(sim.delay / dt_s), timeout_steps
        self._link = RatesLink(domain, *steps) if domain.by_rates else CommandLink(body, *steps)
        self.truth = self._chassis.truth()
        self.scene.update(self._chassis.id, self.truth, 0.0)

    @property
    def time_s(self) -> float:
        return round(self._ticks * self._period_s, 9)

    @property
    def body_rates(self) -> FloatArray:
        _, orientation = self._client.getBasePositionAndOrientation(self._chassis.id)
        axes = np.reshape(self._client.getMatrixFromQuaternion(orientation), (3, 3))
        return np.asarray(self._client.getBaseVelocity(self._chassis.id)[1] @ axes)

    def tick(self, setpoint: Setpoint) -> str:
        """Run for one period or until a crash, and return the crash's reason or ""."""
        client, chassis, crash_reason = self._client, self._chassis, ""
        self._link.send(setpoint, self.truth.yaw)
        for step in range(self._steps):
            yaw = self.truth.yaw + self.truth.yaw_rate * self._period_s * step / self._steps
            chassis.actuate(self._link.step(yaw))
            self.scene.move_others(self._period_s / self._steps)
            velocity = client.getBaseVelocity(chassis.id)
            client.stepSimulation()
            if crash_reason := self.scene.crash_reason(chassis.id, velocity):
                break
        self._ticks += 1
        self.truth = chassis.truth()
        self.scene.update(chassis.id, self.truth, self.time_s)
        return crash_reason


class CommandLink:
    """Delays commands on their way to the motors, and stops the motors when commands cease.

    Time is counted in steps of the physics.
    """

    def __init__(self, body: Body, delay_steps: int, timeout_steps: int) -> None:
        self._body, self._actions = body, actions_of(body)
        self._delay_steps, self._timeout_steps = delay_steps, timeout_steps
        self._on_the_way: deque[tuple[int, Drive, float]] = deque()
        self._drive, self._yaw, self._expires, self._now = STOP, 0.0, 0, 0

    def send(self, setpoint: Setpoint, yaw: float) -> None:
        """Queue a setpoint. One that is empty or not finite is ignored."""
        if self._actions.contains(setpoint):
            within = map(min, map(max, setpoint, self._actions.low), self._actions.high)
            self._on_the_way.append((self._now + self._delay_steps, drive_of(tuple(within)), yaw))

    def step(self, yaw: float) -> Drive:
        """Advance by one step of the physics, and return the command that is in force."""
        if self._on_the_way and self._on_the_way[0][0] <= self._now:
            _, self._drive, self._yaw = self._on_the_way.popleft()
            self._expires = self._now + self._timeout_steps
        self._now += 1
        stands = self._now <= self._expires
        return standing(self._body, self._drive, yaw - self._yaw) if stands else STOP


class RatesLink:
    """Delays thrust and body rates on their way, and gives `HOLD` when they cease."""

    def __init__(self, domain: NavigationSettings, delay_steps: int, timeout_steps: int) -> None:
        self._actions = rates.actions_of(rates.quad_from(domain))
        self._delay_steps, self._timeout_steps = delay_steps, timeout_steps
        self._on_the_way: deque[tuple[int, Setpoint]] = deque()
        self._setpoint, self._expires, self._now = HOLD, 0, 0

    def send(self, setpoint: Setpoint, yaw: float) -> None:
        if setpoint == HOLD or self._actions.contains(setpoint):
            within = HOLD if setpoint == HOLD else self._actions.clipped(setpoint)
            self._on_the_way.append((self._now + self._delay_steps, within))

    def step(self, yaw: float) -> Setpoint:
        if self._on_the_way and self._on_the_way[0][0] <= self._now:
            _, self._setpoint = self._on_the_way.popleft()
            self._expires = self._now + self._timeout_steps
        self._now += 1
        return self._setpoint if self._now <= self._expires else HOLD


COLLISION = "collision"
WATCHED_M = 2.0
GENTLE_MPS, UPRIGHT = 1.0, 0.5  # a touch of the ground past either is a fall
CLOSING_MPS = 0.1

Vector = Sequence[float]


class Scene:
    """The world's prisms in pybullet, and the vehicle's contacts with them.

    A prism gets its body only when the vehicle first comes near, so a large map costs little to
    reset. `cylinders` ends with the movers and people at their present places. A fleet's other
    vehicles come last, among the cylinders if they are drones and else among the boxes. `gaps_m`
    has each prism's distance from the body's middle.
    """

    def __init__(self, client: Client, world: World, body: Body, period_s: float) -> None:
        self._client, self._world, self._body = client, world, body
        self.cylinders = np.concatenate([world.cylinders, self._movers_at(0.0, world.start)])
        self.boxes = world.boxes
        self.gaps_m = np.empty(0)
        self.closest_m = WATCHED_M
        self._moving = range(len(world.cylinders), len(self.cylinders))
        self._ids: dict[int, int] = {}
        self.meet([GroundTruth(x, y, 0, 0, 0, yaw, 0, 0, 0, 0) for x, y, yaw in world.others])
        if body.kind == MULTIROTOR:
            self.cylinders = np.concatenate([self.cylinders, self._outlines()])
            end = len(self.cylinders)
        else:
            self.boxes = np.concatenate([self.boxes, self._outlines()])
            end = len(self.cylinders) + len(self.boxes)
        self._fleet = range(end - len(world.others), end)
        self._corner_m = math.hypot(body.half_length_m, body.half_width_m, body.radius_m)
        self._stride_m = 2 * body.max_speed_mps * period_s + 0.2
        self._ground = client.createMultiBody(
            0, client.createCollisionShape(client.GEOM_PLANE), useMaximalCoordinates=True
        )
        client.changeDynamics(self._ground, -1, lateralFriction=1.0)

    def row(self, prism: int) -> FloatArray:
        """Return a prism's row. Prisms are numbered as in `gaps_m`, with cylinders first."""
        count = len(self.cylinders)
        row: FloatArray = self.cylinders[prism] if prism < count else self.boxes[prism - count]
        return row

    def keep_wheels_from_obstacles(self, vehicle: int) -> None:
        """Let the wheels touch the ground alone. They are set in the box, outside some outlines."""
        for link in range(self._client.getNumJoints(vehicle)):
            self._client.setCollisionFilterGroupMask(vehicle, link, 0, 0)
            self._client.setCollisionFilterPair(vehicle, self._ground, link, -1, 1)

    def show_all(self) -> None:
        for prism in range(len(self.cylinders) + len(self.boxes)):
            self._id(prism)

    def meet(self, others: Sequence[Point]) -> None:
        """Take the `GroundTruth` of the fleet's other vehicles."""
        states = np.reshape(others, (-1, len(GroundTruth._fields)))
        self._poses, self._velocities = states[:, [0, 1, 2, 5]], states[:, 6:]

    def move_others(self, dt_s: float) -> None:
        """Move the other vehicles on at their last velocities, true to millimetres in a tick."""
        if self._fleet:
            self._poses += dt_s * self._velocities
            for prism, outline in zip(self._fleet, self._outlines(), strict=True):
                self.row(prism)[:] = outline
                self._place(prism)

    def update(self, vehicle: int, truth: GroundTruth, time_s: float) -> None:
        """Move the movers, add what the next tick could touch, and note the closest approach."""
        if self._moving:
            moved = self._movers_at(time_s, truth)
            self.cylinders[self._moving.start : self._moving.stop] = moved
            for prism in self._moving:
                self._place(prism)
        x = truth.x + self._body.centre_m * math.cos(truth.yaw)
        y = truth.y + self._body.centre_m * math.sin(truth.yaw)
        self.gaps_m = distances(self.cylinders, self.boxes, x, y)
        near_m = self._corner_m + max(self.closest_m, self._stride_m)
        near = np.flatnonzero(self.gaps_m < near_m)
        for gap_m, prism in sorted(zip(self.gaps_m[near].tolist(), near.tolist(), strict=True)):
            if gap_m < self._corner_m + self._stride_m:
                self._id(prism)
            if gap_m < self._corner_m + self.closest_m:
                found = self._client.getClosestPoints(vehicle, self._id(prism), self.closest_m, -1)
                self.closest_m = max(min([self.closest_m, *(each[8] for each in found)]), 0.0)

    def crash_reason(self, vehicle: int, velocity: tuple[Vector, Vector]) -> str:
        """Classify the last step's contacts, given the velocity before it. No crash gives ""."""
        worst = ""
        for contact in self._client.getContactPoints(vehicle):
            _, _, other, _, _, point, _, normal, gap_m, force = contact[:10]
            if gap_m > 0 and force == 0:
                continue
            if other == self._ground:
                if self._body.kind == MULTIROTOR and self._falls(vehicle, velocity[0]):
                    worst = COLLISION
            elif self._is_mover(other) and not self._closing(vehicle, velocity, point, normal):
                worst = worst or STRUCK
            else:
                worst = COLLISION
        if worst:
            self.closest_m = 0.0
        return worst

    def _falls(self, vehicle: int, velocity: Vector) -> bool:
        _, orientation = self._client.getBasePositionAndOrientation(vehicle)
        leans = self._client.getMatrixFromQuaternion(orientation)[8] < math.cos(UPRIGHT)
        return bool(leans or math.hypot(*velocity) > GENTLE_MPS)

    def _is_mover(self, other: int) -> bool:
        return any(self._ids.get(prism) == other for prism in (*self._moving, *self._fleet))

    def _closing(
        self, vehicle: int, velocity: tuple[Vector, Vector], point: Vector, normal: Vector
    ) -> bool:
        """Say whether the vehicle's own point of contact was moving into the other body."""
        lever = np.subtract(point, self._client.getBasePositionAndOrientation(vehicle)[0])
        at_point = velocity[0] + np.cross((0, 0, velocity[1][2]), lever)
        return bool(np.dot(at_point, normal) < -CLOSING_MPS)

    def _movers_at(self, time_s: float, vehicle: Point) -> FloatArray:
        world = self._world
        return world.people(time_s, vehicle) if world.people else movers_at(world.movers, time_s)

    def _outlines(self) -> FloatArray:
        """Return the other vehicles as prisms. They have the same body as this one."""
        body, (x, y, z, yaw) = self._body, self._poses.T
        x, y = x + body.centre_m * np.cos(yaw), y + body.centre_m * np.sin(yaw)
        box = (yaw, 2 * body.half_length_m, 2 * body.half_width_m)
        shape = (body.radius_m,) if body.kind == MULTIROTOR else box
        return np.column_stack(np.broadcast_arrays(x, y, *shape, z, z + 2 * body.half_height_m))

    def _place(self, prism: int) -> None:
        if prism in self._ids:
            self._client.resetBasePositionAndOrientation(self._ids[prism], *self._pose(prism))

    def _pose(self, prism: int) -> tuple[Vector, Vector]:
        """Return a prism's middle, and its orientation as a quaternion."""
        row = self.row(prism)
        yaw = 0.0 if prism < len(self.cylinders) else row[2]
        middle = row[0], row[1], (row[-2] + row[-1]) / 2
        return middle, self._client.getQuaternionFromEuler((0, 0, yaw))

    def _id(self, prism: int) -> int:
        if prism not in self._ids:
            self._ids[prism] = self._build(prism)
        return self._ids[prism]

    def _build(self, prism: int) -> int:
        client, row = self._client, self.row(prism)
        if prism < len(self.cylinders):
            size = {"radius": row[2], "height": row[4] - row[3]}
            shape = client.createCollisionShape(client.GEOM_CYLINDER, **size)
        else:
            half_m = (row[3] / 2, row[4] / 2, (row[6] - row[5]) / 2)
            shape = client.createCollisionShape(client.GEOM_BOX, halfExtents=half_m)
        middle, turned = self._pose(prism)
        made: int = client.createMultiBody(
            0, shape, basePosition=middle, baseOrientation=turned, useMaximalCoordinates=True
        )
        return made
