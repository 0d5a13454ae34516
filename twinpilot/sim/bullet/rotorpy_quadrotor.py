"""A quadrotor whose motion is rotorpy's: its Crazyflie, with that one's rate loop and aerodynamics.

Nothing here comes from the model that gate and policy go by, so it tests both. pybullet only
carries the drone's outline, for the sensors and for contacts.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.domains.navigation.model.body import Body, advance
from twinpilot.extras import require
from twinpilot.runtime.thrust_and_rates import HOLD
from twinpilot.runtime.types import FloatArray, Setpoint
from twinpilot.sim.bullet.client import COLOUR, STOP, Client, GroundTruth
from twinpilot.sim.bullet.quadrotor import Wind, in_a_hold, motion_of, world_velocity

LONGEST_STEP_S = 0.0025  # the rate loop runs once a step, and at 100 Hz it never stops ringing


class RotorpyQuadrotor:
    """The drone's chassis. It is heavier than its autopilot believes, by the share `mass_error`."""

    def __init__(
        self,
        client: Client,
        body: Body,
        start: tuple[float, ...],
        dt_s: float,
        wind: Wind,
        mass_error: float,
    ) -> None:
        self._client, self._body, self._wind, self._time_s = client, body, wind, 0.0
        self._steps = math.ceil(dt_s / LONGEST_STEP_S - 1e-9)
        self._step_s = dt_s / self._steps
        believed = require("rotorpy.vehicles.crazyflie_params").quad_params
        true = {**believed, "mass": believed["mass"] * (1 + mass_error)}
        multirotor = require("rotorpy.vehicles.multirotor").Multirotor
        self._by_rates = multirotor(true, control_abstraction="cmd_ctbr")
        self._by_motors = multirotor(true, control_abstraction="cmd_motor_speeds")
        self._controller = require("rotorpy.controllers.quadrotor_control").SE3Control(believed)
        self._believed_kg: float = believed["mass"]
        self._hold: _Hold | None = None
        self._state = {"x": np.array([*start[:2], 0.0]), "rotor_speeds": np.zeros(4)}
        self._rest(start[2])
        shape = {"radius": body.radius_m, "height": 2 * body.half_height_m}
        self.id = client.createMultiBody(
            1.0, client.createCollisionShape(client.GEOM_CYLINDER, **shape)
        )
        client.changeDynamics(self.id, -1, angularDamping=0)
        client.changeVisualShape(self.id, -1, rgbaColor=COLOUR)
        self._show(self._state["v"])

    def actuate(self, setpoint: Setpoint) -> None:
        before_mps = self._state["v"]
        self._hold = (self._hold or _Hold(self._body, self.truth())) if setpoint == HOLD else None
        for _ in range(self._steps):
            self._time_s += self._step_s
            self._state["wind"] = np.array(self._wind.at(self._time_s))
            self._state = self._follow(setpoint) if self._hold is None else self._stay(self._hold)
            # rotorpy's own ground would hold the drone down until it climbed a millimetre a step.
            if self._state["x"][2] <= 0:
                self._rest(self.truth().yaw)
        self._show(before_mps)  # so that a fall ends at its full speed

    def truth(self) -> GroundTruth:
        state = self._state
        roll, pitch, yaw = self._client.getEulerFromQuaternion(state["q"])
        _, about_left, about_up = state["w"].tolist()
        yaw_rate = (about_left * math.sin(roll) + about_up * math.cos(roll)) / math.cos(pitch)
        (x, y, z), (vx, vy, vz) = state["x"].tolist(), state["v"].tolist()
        return GroundTruth(x, y, z, roll, pitch, yaw, vx, vy, vz, yaw_rate)

    def _follow(self, setpoint: Setpoint) -> Any:
        control = {"cmd_thrust": setpoint[0] * self._believed_kg, "cmd_w": np.array(setpoint[1:])}
        return self._by_rates.step(self._state, control, self._step_s)

    def _stay(self, hold: _Hold) -> Any:
        """Have rotorpy's own controller hold the position, unless the drone has landed."""
        control = {"cmd_motor_speeds": np.zeros(4)}
        if hold.motion.z > 0:
            control = self._controller.update(self._time_s, self._state, hold.brake(self._step_s))
        return self._by_motors.step(self._state, control, self._step_s)

    def _rest(self, yaw: float) -> None:
        level = np.array(self._client.getQuaternionFromEuler((0, 0, yaw)))
        self._state |= {"v": np.zeros(3), "q": level, "w": np.zeros(3)}
        self._state["x"][2] = 0.0

    def _show(self, velocity: FloatArray) -> None:
        middle = self._state["x"] + (0, 0, self._body.half_height_m)
        self._client.resetBasePositionAndOrientation(self.id, middle, self._state["q"])
        axes = np.reshape(self._client.getMatrixFromQuaternion(self._state["q"]), (3, 3))
        self._client.resetBaseVelocity(self.id, velocity, axes @ self._state["w"])


class _Hold:
    """The place to hold. It brakes to rest, as an autopilot's does, rather than jumping there."""

    def __init__(self, body: Body, begun: GroundTruth) -> None:
        self._body, self.motion = in_a_hold(body), motion_of(begun)._replace(up=0.0, turn=0.0)

    def brake(self, dt_s: float) -> dict[str, Any]:
        """Move on by `dt_s`, and return the reference in the form that rotorpy takes."""
        before_mps = np.array(world_velocity(self.motion))
        motion = self.motion = advance(self._body, self.motion, STOP, dt_s)
        velocity = np.array(world_velocity(motion))
        path = {"x": np.array(motion[:3]), "x_dot": velocity, "yaw": motion.yaw, "yaw_dot": 0.0}
        return {**path, "x_ddot": (velocity - before_mps) / dt_s}
