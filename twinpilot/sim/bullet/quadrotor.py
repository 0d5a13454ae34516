"""The drone: a disc that pybullet moves under four lagging rotors, drag and wind."""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import Body, Drive
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.model.motion import Motion, advance
from twinpilot.runtime.types import FloatArray
from twinpilot.sim.bullet.autopilot import (
    HEADING_GAIN,
    MIXER,
    Airframe,
    learn_push,
    rotor_thrusts,
    wanted_thrust,
)
from twinpilot.sim.bullet.chassis import AT_REST, COLOUR, Truth
from twinpilot.sim.bullet.client import GRAVITY_MPS2, Client
from twinpilot.sim.bullet.world import wrapped

MOTOR_LAG_S = 0.02
DRAG_PER_S = 0.25
GUST_SHARE, GUST_PERIODS_S = 0.3, (2.0, 8.0)
AUTHORITY = 1.6  # of the airframe's acceleration over what its setpoints ask for
ON_GROUND_M = 0.005


class Wind:
    """A steady breeze from any side, with gusts along both axes."""

    def __init__(self, speed_mps: float, rng: Generator) -> None:
        bearing, *self._phases = rng.uniform(0, math.tau, 3).tolist()
        self._rates = (math.tau / rng.uniform(*GUST_PERIODS_S, 2)).tolist()
        self._steady_mps = rotated(speed_mps, 0.0, math.cos(bearing), math.sin(bearing))
        self._gust_mps = GUST_SHARE * speed_mps

    def at(self, time_s: float) -> tuple[float, float, float]:
        x, y = (
            steady + self._gust_mps * math.sin(rate * time_s + phase)
            for steady, rate, phase in zip(self._steady_mps, self._rates, self._phases, strict=True)
        )
        return x, y, 0.0


class Quadrotor:
    def __init__(
        self, client: Client, body: Body, start: tuple[float, ...], dt_s: float, wind: Wind
    ) -> None:
        self._client, self._body, self._dt_s, self._wind = client, body, dt_s, wind
        self._frame = _airframe(body)
        self._wanted, self._time_s = AT_REST._replace(yaw=start[2]), 0.0
        self._state = np.zeros(10)
        self.id = self._build(*start)
        _fly(self._frame, self._state.copy(), np.ones((8, 3)), 0.0, 0.0, dt_s)  # compiled now
        advance(body, self._wanted, (0.0, 0.0, 0.0, 0.0), dt_s)  # which it skips on the ground

    def actuate(self, drive: Drive) -> None:
        client, before, dt_s = self._client, self._wanted, self._dt_s
        self._time_s += dt_s
        position, orientation = client.getBasePositionAndOrientation(self.id)
        z = position[2] - self._body.half_height_m
        m = client.getMatrixFromQuaternion(orientation)
        yaw = math.atan2(m[3], m[0])
        if z < ON_GROUND_M and drive[2] <= 0:  # landed, with the rotors off
            self._wanted, self._state[:] = AT_REST._replace(yaw=yaw), 0.0
            return
        after = self._wanted = advance(self._body, before, drive, dt_s)
        yaw_rate = after.turn + HEADING_GAIN * wrapped(before.yaw - yaw)
        vectors = (
            *(m[0::3], m[1::3], m[2::3]),
            *client.getBaseVelocity(self.id),
            _velocity(before),
            _velocity(after),
            self._wind.at(self._time_s),
        )
        force, torque = _fly(
            self._frame, self._state, np.array(vectors), yaw_rate, z, dt_s
        ).tolist()
        client.applyExternalForce(self.id, -1, force, position, client.WORLD_FRAME)
        client.applyExternalTorque(self.id, -1, torque, client.WORLD_FRAME)

    def truth(self) -> Truth:
        (x, y, z), orientation = self._client.getBasePositionAndOrientation(self.id)
        (vx, vy, vz), (_, _, turning) = self._client.getBaseVelocity(self.id)
        roll, pitch, yaw = self._client.getEulerFromQuaternion(orientation)
        return Truth(x, y, z - self._body.half_height_m, roll, pitch, yaw, vx, vy, vz, turning)

    def _build(self, x: float, y: float, yaw: float) -> int:
        client, body, frame = self._client, self._body, self._frame
        made: int = client.createMultiBody(
            1.0,
            client.createCollisionShape(
                client.GEOM_CYLINDER, radius=body.radius_m, height=2 * body.half_height_m
            ),
            basePosition=(x, y, body.half_height_m),
            baseOrientation=client.getQuaternionFromEuler((0, 0, yaw)),
        )
        inertia = (frame.inertia_m2, frame.inertia_m2, frame.yaw_inertia_m2)
        client.changeDynamics(
            made, -1, linearDamping=0, angularDamping=0, localInertiaDiagonal=inertia
        )
        client.changeVisualShape(made, -1, rgbaColor=COLOUR)
        return made


def _velocity(motion: Motion) -> tuple[float, float, float]:
    """In the world's frame."""
    x, y = rotated(motion.forward, motion.left, math.cos(motion.yaw), math.sin(motion.yaw))
    return x, y, motion.up


def _airframe(body: Body) -> Airframe:
    """Light enough to turn, and strong enough to lean, as the body's limits demand."""
    hardest_mps2 = AUTHORITY * max(body.acceleration_mps2, body.braking_mps2) + 2.0
    arm_m = body.radius_m / 2
    inertia_m2 = arm_m * min(arm_m / 4, 0.03)
    twist_m = 2 * inertia_m2 * max(body.turn_change_per_s, 8.0) / (GRAVITY_MPS2 / 8)
    most_thrust_mps2 = 2 * (GRAVITY_MPS2 + hardest_mps2)
    most_tilt = math.atan(hardest_mps2 / GRAVITY_MPS2)
    return Airframe(
        body.radius_m, arm_m, twist_m, inertia_m2, 2 * inertia_m2, most_thrust_mps2, most_tilt
    )


@compiled
def _fly(
    frame: Airframe, state: FloatArray, vectors: FloatArray, yaw_rate: float, z: float, dt_s: float
) -> FloatArray:
    """Step the autopilot and the motors. Gives the force and the torque, in the world's frame."""
    axes, velocity, spin = vectors[:3], vectors[3], vectors[4]
    wanted, wanted_next, wind = vectors[5], vectors[6], vectors[7]
    push, foreseen, thrusts = state[:3], state[3:6], state[6:]
    if z >= ON_GROUND_M:
        learn_push(push, velocity - foreseen)
    ahead = (wanted_next - wanted) / dt_s + DRAG_PER_S * velocity - push
    ahead[2] += GRAVITY_MPS2
    thrust = wanted_thrust(frame, ahead, wanted - velocity, z)
    asked = rotor_thrusts(frame, axes, spin, thrust, yaw_rate)
    thrusts += (asked - thrusts) * (1 - math.exp(-dt_s / MOTOR_LAG_S))
    lift, roll, pitch, yaw = (MIXER.T * thrusts).sum(axis=1)
    out = np.empty((2, 3))
    out[0] = lift * axes[2] + DRAG_PER_S * (wind - velocity)
    out[1] = frame.arm_m * (roll * axes[0] + pitch * axes[1]) + frame.twist_m * yaw * axes[2]
    for axis in range(3):
        known_mps2 = lift * axes[2, axis] - DRAG_PER_S * velocity[axis] - GRAVITY_MPS2 * (axis == 2)
        foreseen[axis] = velocity[axis] + (known_mps2 + push[axis]) * dt_s
    return out
