"""Runs highway-env as a vehicle. Only its observation is passed on, and never its true state."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from twinpilot.domains.highway.road import CAR_LENGTH_M, MOVE_NAMES, action_toward, road_from
from twinpilot.domains.highway.robot import HighwayRobot
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.domains.highway.tracker import Ego
from twinpilot.extras import require
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Readings, Setpoint
from twinpilot.runtime.vehicle import TIMEOUT, Transition
from twinpilot.sim.display import require_display
from twinpilot.sim.roads.car import FAILSAFE_BRAKING_MPS2, Driveline
from twinpilot.sim.roads.highway_env_settings import (
    ACCELERATION_RANGE_MPS2,
    HighwaySimSettings,
    check_road,
    full_config,
)
from twinpilot.sim.roads.impassable import refuse_impassable_traffic

META_ACTIONS = {
    "left": "LANE_LEFT",
    "keep": "IDLE",
    "right": "LANE_RIGHT",
    "faster": "FASTER",
    "slower": "SLOWER",
}
STEERING_RANGE = math.pi / 4
ROUNDABOUT_EXIT = ("nx", "nxs"), ("nxs", "nxr")  # the lanes, by their two nodes

Outcome = tuple[Any, float, bool, bool, dict[str, Any]]


class HighwaySimulator:
    """A car in highway-env: its own, which takes meta-actions, or else a real one."""

    def __init__(self, domain: Domain, block: Mapping[str, Any], *, render: bool) -> None:
        settings = domain.settings
        if not isinstance(settings, HighwaySettings) or not isinstance(domain.robot, HighwayRobot):
            raise SettingError("vehicle.name", "highway-env needs the highway domain")
        self._domain, self._settings, self._road = domain, settings, road_from(settings)
        self._driveline = (
            Driveline(settings, domain.robot.network, CAR_LENGTH_M)
            if settings.is_real_car
            else None
        )
        sim = HighwaySimSettings.model_validate(block)
        self._env, self._lane = _make(sim, settings, render=False), 0.0
        if settings.envelope == "escape":
            refuse_impassable_traffic(self, domain.envelope, self._road, self._env.unwrapped.config)
        if render:
            self._env.close()  # the trials were not for showing
            self._env = _make(sim, settings, render=True)
        action_toward(self._road, (0.0, 0.0), 0.0, (0.0, 0.0))  # compiled before the first tick

    def reset(self, seed: int) -> Readings:
        readings = self._domain.sensors.read(self._env.reset(seed=seed)[0])
        self._lane = self._domain.envelope.holding(readings)[0]
        if self._driveline is not None:
            self._driveline.reset(self._lane)
        return readings

    def step(self, setpoint: Setpoint) -> Transition:
        if self._driveline is None:
            outcome = self._env.step(self._meta_action(setpoint))
        else:
            outcome = self._track(self._driveline, setpoint)
        observation, reward, terminated, truncated, info = outcome
        if self._env.unwrapped.done:
            raise KeyboardInterrupt  # the user closed the window
        done, crashed = bool(terminated or truncated), bool(info["crashed"])
        success = done and not crashed and self._has_arrived(terminated)
        return Transition(
            self._domain.sensors.read(observation),
            float(reward),
            float(info["speed"]),
            done=done,
            crashed=crashed,
            success=success,
            reason=TIMEOUT if truncated and not (terminated or success) else "",
            truncated=bool(truncated and not terminated),
        )

    def close(self) -> None:
        self._env.close()

    def _has_arrived(self, terminated: bool) -> bool:
        """Say whether an episode that has ended with no crash is a success."""
        if self._settings.road == "roundabout":  # which ends only by its clock
            return self._env.unwrapped.vehicle.lane_index[:2] in ROUNDABOUT_EXIT
        return bool(terminated) != (self._settings.road == STRAIGHT)

    def _meta_action(self, setpoint: Setpoint) -> int:
        """Choose the meta-action that moves the car's own targets toward the setpoint."""
        world, move = self._env.unwrapped, "keep"
        car = world.vehicle
        if setpoint:
            present = self._lane, float(car.target_speed)
            move = MOVE_NAMES[action_toward(self._road, present, float(car.speed), setpoint)]
            self._lane += (move == "right") - (move == "left")
        else:  # no meta-action goes below the lowest speed, so the failsafe sets the target itself
            car.target_speed = max(car.speed - FAILSAFE_BRAKING_MPS2 * self._road.period_s, 0.0)
        return int(world.action_type.actions_indexes[META_ACTIONS[move]])

    def _track(self, driveline: Driveline, setpoint: Setpoint) -> Outcome:
        """Drive one period in the simulator's own steps. Its y points right."""
        world, reward = self._env.unwrapped, 0.0
        car, step_s = world.vehicle, 1 / world.config["simulation_frequency"]
        for _ in range(round(self._road.period_s / step_s)):
            (x_m, y_m), speed_mps = car.position.tolist(), float(car.speed)
            ego = Ego(x_m, -y_m, -float(car.heading), speed_mps, driveline.yaw_rate(speed_mps))
            acceleration, steering = driveline.controls(setpoint, ego, step_s)
            car.target_speed = speed_mps  # which the other drivers go by, when they cut in
            action = np.array([acceleration / ACCELERATION_RANGE_MPS2, -steering / STEERING_RANGE])
            observation, earned, terminated, truncated, info = self._env.step(action)
            reward += earned * step_s
            if terminated or truncated:
                break
        return observation, reward, terminated, truncated, info


def _make(sim: HighwaySimSettings, domain: HighwaySettings, render: bool) -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    gymnasium, _ = require("gymnasium"), require("highway_env")
    if render:
        require_display()
    config = full_config(sim, domain, check_road(sim.env, domain, gymnasium).default_config())
    config.setdefault("real_time_rendering", render)
    try:
        with warnings.catch_warnings():
            # The first versions are those that published results use.
            warnings.filterwarnings("ignore", ".*is out of date")
            env = gymnasium.make(sim.env, config=config, render_mode="human" if render else None)
        # One trial step, so that a bad value fails here rather than in the middle of a run.
        env.reset(seed=0)
        if not math.isfinite(env.step(np.zeros(2) if domain.is_real_car else 1)[1]):
            raise ValueError("the reward is not finite")
    except Exception as error:
        raise SettingError(
            "sim.config", f"highway-env cannot run with it ({error!r:.160})"
        ) from None
    return env
