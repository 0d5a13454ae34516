"""Simulates a quadrotor: a disc that pybullet moves under four lagging rotors, drag and wind.

Its flight controller is a cascade of velocity, attitude and body rates, followed by the mixer.
Given thrust and rates, it runs the last two alone. Forces are for a mass of one kilogram, which is
what the controller believes. The rotors are front left, rear left, rear right and front right.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import Body, Drive, Motion, advance
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.runtime.thrust_and_rates import HOLD
from twinpilot.runtime.types import FloatArray, Setpoint
from twinpilot.sim.bullet.client import AT_REST, COLOUR, GRAVITY_MPS2, STOP, Client, GroundTruth
from twinpilot.sim.bullet.world import wrapped

VELOCITY_GAIN, DISTURBANCE_GAIN, ATTITUDE_GAIN, RATE_GAIN = 4.0, 3.0, 20.0, 55.0
HEADING_GAIN = 8.0
LEAST_LIFT_MPS2 = 3.0
LEANING_SHARE = 0.8  # of each rotor's thrust
STOPPING_SHARE = 0.12  # of the angular acceleration that the whole thrust could give

# What each rotor adds to thrust, roll, pitch and yaw.
MIXER = np.array([(1, 1, -1, 1), (1, 1, 1, -1), (1, -1, 1, 1), (1, -1, -1, -1)], np.float64)


class Airframe(NamedTuple):
    """A quadrotor's dimensions and limits, for each kilogram of its mass.

    `arm_m` is a rotor's offset along x and along y, and `twist_m` is its torque over its thrust.
    """

    radius_m: float
    arm_m: float
    twist_m: float
    inertia_m2: float
    yaw_inertia_m2: float
    most_thrust_mps2: float
    most_tilt: float


@compiled
def _update_disturbance(disturbance: FloatArray, residual_mps: FloatArray) -> None:
    """Estimate the wind's force from how the velocity differs from the last step's prediction.

    An integral of the velocity's error would do it too, but overshoots after every manoeuvre.
    """
    for axis in range(3):
        disturbance[axis] += DISTURBANCE_GAIN * residual_mps[axis]


@compiled
def _wanted_thrust(
    frame: Airframe, feedforward: FloatArray, error: FloatArray, z: float
) -> FloatArray:
    """Run the velocity loop, and return the thrust that it asks for in the world's frame."""
    thrust: FloatArray = feedforward + VELOCITY_GAIN * error
    thrust[2] = max(thrust[2], LEAST_LIFT_MPS2)
    # Near the ground, leaning would put the rim into it.
    tilt = min(frame.most_tilt, max(z, 0.0) / frame.radius_m)
    thrust[:2] *= min(thrust[2] * math.tan(tilt) / (math.hypot(thrust[0], thrust[1]) + 1e-9), 1.0)
    return thrust


@compiled
def _rotor_thrusts(
    frame: Airframe, axes: FloatArray, spin: FloatArray, thrust: FloatArray, yaw_rate: float
) -> FloatArray:
    """Run the attitude's loop and those within. The rows of `axes` are the body's, in the world."""
    lean = (axes * thrust).sum(axis=1) / math.sqrt((thrust**2).sum())
    # No faster than it can stop turning again, or commands that jump about would flip it over.
    stopping = STOPPING_SHARE * thrust[2] * frame.arm_m / frame.inertia_m2
    gain = min(ATTITUDE_GAIN, math.sqrt(2 * stopping / (math.hypot(lean[0], lean[1]) + 1e-9)))
    wanted_rates = axes[:, 2] * yaw_rate
    wanted_rates[0] -= gain * lean[1]
    wanted_rates[1] += gain * lean[0]
    # Pitching while rolled would turn the heading too.
    wanted_rates[2] -= gain * lean[0] * axes[1, 2] / max(axes[2, 2], 0.3)
    return _mixed(frame, axes, spin, thrust[2] / max(axes[2, 2], 0.3), wanted_rates)


@compiled
def _mixed(
    frame: Airframe, axes: FloatArray, spin: FloatArray, thrust: float, wanted_rates: FloatArray
) -> FloatArray:
    """Run the loop on the body's rates and the mixer, and return each rotor's thrust."""
    change, lift = RATE_GAIN * (wanted_rates - (axes * spin).sum(axis=1)), thrust / 4
    leaning = (
        (MIXER[:, 1] * change[0] + MIXER[:, 2] * change[1]) * frame.inertia_m2 / frame.arm_m / 4
    )
    # Staying upright comes first, then height; yaw gets the thrust that is left.
    most = frame.most_thrust_mps2 / 4
    leaning *= min(LEANING_SHARE * min(lift, most / 2) / (np.abs(leaning).max() + 1e-9), 1.0)
    thrusts: FloatArray = np.clip(lift + leaning, 0.0, most)
    yawing = change[2] * frame.yaw_inertia_m2 / frame.twist_m / 4
    spare = np.where(MIXER[:, 3] * yawing > 0, most - thrusts, thrusts).min()
    thrusts += MIXER[:, 3] * min(max(yawing, -spare), spare)
    return thrusts


MOTOR_LAG_S = 0.02
DRAG_PER_S = 0.25
GUST_SHARE, GUST_PERIODS_S = 0.3, (2.0, 8.0)
AUTHORITY = 1.6  # of the airframe's acceleration over what its setpoints ask for
ON_GROUND_M = 0.005
NO_RATES = np.empty(0)
HOLD_MPS2, HOLD_LAG_S = 4.5, 0.35  # 1.6 m from 3 m/s, where stock autopilots take 1.8 m or more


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
    """The drone's chassis, whose flight controller follows the motion model's velocity."""

    def __init__(
        self,
        client: Client,
        body: Body,
        start: tuple[float, ...],
        dt_s: float,
        wind: Wind,
        mass_error: float = 0.0,
    ) -> None:
        self._client, self._body, self._dt_s, self._wind = client, body, dt_s, wind
        self._frame = _airframe(body)
        self._wanted, self._time_s = AT_REST._replace(yaw=start[2]), 0.0
        self._state = np.zeros(10)
        self.id = self._build(1.0 + mass_error, *start)
        _fly(self._frame, self._state.copy(), np.ones((8, 3)), 0.0, 0.0, dt_s, NO_RATES)  # compiled
        advance(body, self._wanted, (0.0, 0.0, 0.0, 0.0), dt_s)  # which it skips on the ground

    def actuate(self, drive: Drive) -> None:
        self._step(drive, NO_RATES)

    def _step(self, drive: Drive, rates: FloatArray) -> None:
        """Follow the thrust and rates if there are any, and otherwise the drive."""
        client, before, dt_s = self._client, self._wanted, self._dt_s
        self._time_s += dt_s
        position, orientation = client.getBasePositionAndOrientation(self.id)
        z = position[2] - self._body.half_height_m
        m = client.getMatrixFromQuaternion(orientation)
        yaw = math.atan2(m[3], m[0])
        if z < ON_GROUND_M and drive[2] <= 0 and not len(rates):  # landed, with the rotors off
            self._wanted, self._state[:] = AT_REST._replace(yaw=yaw), 0.0
            return
        after = self._wanted = advance(self._body, before, drive, dt_s)
        yaw_rate = after.turn + HEADING_GAIN * wrapped(before.yaw - yaw)
        vectors = (
            *(m[0::3], m[1::3], m[2::3]),
            *client.getBaseVelocity(self.id),
            world_velocity(before),
            world_velocity(after),
            self._wind.at(self._time_s),
        )
        force, torque = _fly(
            self._frame, self._state, np.array(vectors), yaw_rate, z, dt_s, rates
        ).tolist()
        client.applyExternalForce(self.id, -1, force, position, client.WORLD_FRAME)
        client.applyExternalTorque(self.id, -1, torque, client.WORLD_FRAME)

    def truth(self) -> GroundTruth:
        (x, y, z), orientation = self._client.getBasePositionAndOrientation(self.id)
        (vx, vy, vz), (_, _, turning) = self._client.getBaseVelocity(self.id)
        roll, pitch, yaw = self._client.getEulerFromQuaternion(orientation)
        return GroundTruth(
            x, y, z - self._body.half_height_m, roll, pitch, yaw, vx, vy, vz, turning
        )

    def _build(self, mass_kg: float, x: float, y: float, yaw: float) -> int:
        client, body, frame = self._client, self._body, self._frame
        made: int = client.createMultiBody(
            mass_kg,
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


class RatesQuadrotor(Quadrotor):
    """The chassis of a drone that is sent thrust and body rates, or else holds by itself."""

    _holds = True

    def actuate(self, setpoint: Setpoint) -> None:
        held, self._holds = self._holds, setpoint == HOLD
        if self._holds and not held:
            self._body, self._wanted = in_a_hold(self._body), motion_of(self.truth())
        self._step(STOP, NO_RATES if self._holds else np.array(setpoint))


def in_a_hold(body: Body) -> Body:
    """Return a body as its autopilot flies it, which is no better than an ordinary drone."""
    braking_mps2, response_s = min(body.braking_mps2, HOLD_MPS2), max(body.response_s, HOLD_LAG_S)
    return body._replace(braking_mps2=braking_mps2, response_s=response_s)


def motion_of(truth: GroundTruth) -> Motion:
    forward, left = rotated(truth.vx, truth.vy, math.cos(truth.yaw), -math.sin(truth.yaw))
    return Motion(*truth[:3], truth.yaw, forward, left, truth.vz, truth.yaw_rate)


def world_velocity(motion: Motion) -> tuple[float, float, float]:
    x, y = rotated(motion.forward, motion.left, math.cos(motion.yaw), math.sin(motion.yaw))
    return x, y, motion.up


def _airframe(body: Body) -> Airframe:
    """Size an airframe that turns and leans fast enough for the body's limits."""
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
    frame: Airframe,
    state: FloatArray,
    vectors: FloatArray,
    yaw_rate: float,
    z: float,
    dt_s: float,
    rates: FloatArray,
) -> FloatArray:
    """Step the controller and the motors, and return force and torque in the world's frame."""
    axes, velocity, spin = vectors[:3], vectors[3], vectors[4]
    wanted, wanted_next, wind = vectors[5], vectors[6], vectors[7]
    disturbance, predicted, thrusts = state[:3], state[3:6], state[6:]
    if z >= ON_GROUND_M:
        _update_disturbance(disturbance, velocity - predicted)
    if len(rates):
        asked = _mixed(frame, axes, spin, rates[0], rates[1:])
    else:
        feedforward = (wanted_next - wanted) / dt_s + DRAG_PER_S * velocity - disturbance
        feedforward[2] += GRAVITY_MPS2
        thrust = _wanted_thrust(frame, feedforward, wanted - velocity, z)
        asked = _rotor_thrusts(frame, axes, spin, thrust, yaw_rate)
    thrusts += (asked - thrusts) * (1 - math.exp(-dt_s / MOTOR_LAG_S))
    lift, roll, pitch, yaw = (MIXER.T * thrusts).sum(axis=1)
    out = np.empty((2, 3))
    out[0] = lift * axes[2] + DRAG_PER_S * (wind - velocity)
    out[1] = frame.arm_m * (roll * axes[0] + pitch * axes[1]) + frame.twist_m * yaw * axes[2]
    for axis in range(3):
        known_mps2 = lift * axes[2, axis] - DRAG_PER_S * velocity[axis]
        if axis == 2:
            known_mps2 -= GRAVITY_MPS2
        predicted[axis] = velocity[axis] + (known_mps2 + disturbance[axis]) * dt_s
    return out
