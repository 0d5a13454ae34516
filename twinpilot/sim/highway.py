"""Runs highway-env as a vehicle. Only its observation is passed on, and never its true state."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field

from twinpilot.domains.highway.escape.traffic import HEADWAY_S, JAM_DISTANCE_M
from twinpilot.domains.highway.road import KEEP, Road, action_toward, road_from
from twinpilot.domains.highway.sensors import MAX_ROWS, OBSERVATION
from twinpilot.domains.highway.settings import BEGIN_AT_REST, HighwaySettings
from twinpilot.extras import require
from twinpilot.runtime.domain import Domain, Envelope, Timing
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.gate import safest
from twinpilot.runtime.settings import Settings
from twinpilot.runtime.types import Readings, Setpoint, Situation
from twinpilot.runtime.vehicle import Simulator, Transition
from twinpilot.sim.display import require_display

STRAIGHT_ROADS = ("highway-v0", "highway-fast-v0")
OBSERVED_ROWS = 15
RANGES = {
    "vehicles_count": (0, 1000),
    "vehicles_density": (0.01, 20),
    "ego_spacing": (0.01, 100),
    "duration": (0.01, 10_000),
    "simulation_frequency": (1, 1000),
    "observation.vehicles_count": (2, MAX_ROWS),
}


class HighwaySimSettings(Settings):
    """The scenario's `sim` block for highway-env: an environment's id and its configuration."""

    env: str = "highway-fast-v0"
    config: dict[str, Any] = Field(default_factory=dict)


def check_road(env_id: str, gymnasium: ModuleType) -> Any:
    """Return the environment's class, or raise if the motion model does not cover its road."""
    from highway_env.envs.highway_env import HighwayEnv

    try:
        entry = gymnasium.spec(env_id).entry_point
    except gymnasium.error.Error:
        raise SettingError(
            "sim.env", f"'{env_id}' is unknown; {suggest(env_id, STRAIGHT_ROADS)}"
        ) from None
    env_class = entry if callable(entry) else None
    if isinstance(entry, str) and not entry.startswith("gymnasium."):
        env_class = gymnasium.envs.registration.load_env_creator(entry)
    # A subclass may bring its own traffic, but not its own road.
    if getattr(env_class, "_create_road", None) is not HighwayEnv._create_road:
        raise SettingError(
            "sim.env",
            f"the motion model covers straight roads only, which '{env_id}' is not; "
            f"use {' or '.join(STRAIGHT_ROADS)}",
        )
    return env_class


def full_config(
    sim: HighwaySimSettings, domain: HighwaySettings, defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the user's configuration, with the keys that follow from the domain filled in."""
    fixed: dict[str, Any] = {
        "lanes_count": domain.lanes,
        "policy_frequency": 1 / domain.period,
        "controlled_vehicles": 1,
        "action": {"type": "DiscreteMetaAction", "target_speeds": list(domain.speeds)},
        "observation": {**OBSERVATION, "order": "sorted"},
    }
    config = _merge(
        sim.config,
        fixed,
        {**defaults, "observation": {"vehicles_count": OBSERVED_ROWS}, "action": {}},
    )
    config["observation"].setdefault("vehicles_count", OBSERVED_ROWS)
    frequency_hz = config.get("simulation_frequency", defaults["simulation_frequency"])
    steps = frequency_hz * domain.period
    if round(steps) < 1 or not math.isclose(steps, round(steps)):
        raise SettingError(
            "domain.period",
            f"should be a multiple of the simulator's step, {1 / frequency_hz:.3g} s, "
            "which sim.config.simulation_frequency sets",
        )
    # highway-env floors simulation_frequency / policy_frequency, and rounding must not cost a step.
    config["policy_frequency"] = np.nextafter(fixed["policy_frequency"], 0).item()
    return config


_SET_INSTEAD = {
    "lanes_count": "domain.lanes",
    "policy_frequency": "domain.period",
    "action.target_speeds": "domain.speeds",
}


def _merge(
    given: Mapping[str, Any], fixed: Mapping[str, Any], free: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    merged = dict(fixed)
    for name, value in given.items():
        key = f"{prefix}{name}"
        if isinstance(fixed.get(name), dict) and isinstance(value, dict):
            merged[name] = _merge(value, fixed[name], free[name], f"{key}.")
        elif name in fixed:
            if _unquoted(value) != fixed[name]:
                fix = f"set {_SET_INSTEAD[key]} instead" if key in _SET_INSTEAD else "leave it out"
                raise SettingError(f"sim.config.{key}", f"the domain needs {fixed[name]}; {fix}")
        elif name in free:
            merged[name] = _checked(key, value, free[name])
        else:
            raise SettingError(
                f"sim.config.{key}", f"unknown key; {suggest(name, {**free, **fixed})}"
            )
    return merged


def _checked(key: str, value: Any, default: Any) -> Any:
    problem = ""
    if isinstance(default, bool):
        problem = "" if isinstance(value, bool) else "should be true or false"
    elif isinstance(default, int | float):
        low, high = RANGES.get(key, (-1e9, 1e9))
        value = _unquoted(value)
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not low <= value <= high
        ):
            problem = f"should be a number from {low:g} to {high:g}"
        elif key.endswith("_count") and not isinstance(value, int):
            problem = "should be a whole number"
    if problem:
        raise SettingError(f"sim.config.{key}", f"{problem} (it is {value!r:.60})")
    return value


def _unquoted(value: Any) -> Any:
    try:
        number = float(value) if isinstance(value, str) else value
    except ValueError:
        return value
    return int(number) if isinstance(number, float) and number.is_integer() else number


FAILSAFE_BRAKING_MPS2 = 4.0


class HighwaySimulator:
    """A car in highway-env, which turns each setpoint into one of its meta-actions."""

    def __init__(self, domain: Domain, block: Mapping[str, Any], *, render: bool) -> None:
        if not isinstance(domain.settings, HighwaySettings):
            raise SettingError("vehicle.name", "highway-env needs the highway domain")
        self._sensors, self._road = domain.sensors, road_from(domain.settings)
        sim = HighwaySimSettings.model_validate(block)
        self._env = _make(sim, domain.settings, render=False)
        _refuse_impassable_traffic(self, domain.envelope, self._road, self._env.unwrapped.config)
        if render:
            self._env.close()  # the trials were not for showing
            self._env = _make(sim, domain.settings, render=True)
        action_toward(self._road, (0.0, 0.0), 0.0, (0.0, 0.0))  # compiled before the first tick

    def reset(self, seed: int) -> Readings:
        return self._sensors.read(self._env.reset(seed=seed)[0])

    def step(self, setpoint: Setpoint) -> Transition:
        action = self._meta_action(setpoint) if setpoint else self._failsafe_brake()
        observation, reward, terminated, truncated, info = self._env.step(action)
        if self._env.unwrapped.done:
            raise KeyboardInterrupt  # the user closed the window
        crashed = bool(info["crashed"])
        return Transition(
            self._sensors.read(observation),
            float(reward),
            float(info["speed"]),
            done=bool(terminated or truncated),
            crashed=crashed,
            success=bool(truncated) and not crashed,
            truncated=bool(truncated and not terminated),
        )

    def close(self) -> None:
        self._env.close()

    def _meta_action(self, setpoint: Setpoint) -> int:
        """Choose the meta-action that moves the car's own targets toward the setpoint."""
        car = self._env.unwrapped.vehicle
        present = (float(car.target_lane_index[2]), float(car.target_speed))
        return action_toward(self._road, present, float(car.speed), setpoint)

    def _failsafe_brake(self) -> int:
        """Brake by setting the target directly, as no meta-action goes below the lowest speed."""
        car = self._env.unwrapped.vehicle
        car.target_speed = max(car.speed - FAILSAFE_BRAKING_MPS2 * self._road.period_s, 0.0)
        return KEEP


def _make(sim: HighwaySimSettings, domain: HighwaySettings, render: bool) -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    gymnasium, _ = require("gymnasium"), require("highway_env")
    if render:
        require_display()
    env_class = check_road(sim.env, gymnasium)
    config = full_config(sim, domain, env_class.default_config())
    config.setdefault("real_time_rendering", render)
    try:
        env = gymnasium.make(sim.env, config=config, render_mode="human" if render else None)
        # One trial step, so that a bad value fails here rather than in the middle of a run.
        env.reset(seed=0)
        if not math.isfinite(env.step(KEEP)[1]):
            raise ValueError("the reward is not finite")
    except Exception as error:
        raise SettingError(
            "sim.config", f"highway-env cannot run with it ({error!r:.160})"
        ) from None
    return env


TRIALS = 5
TRIAL_S = 30.0
SPACING_M = 34.5  # highway-env's, between one car and the next in any lane, before its factors


def _refuse_impassable_traffic(
    simulator: Simulator, envelope: Envelope, road: Road, config: Mapping[str, Any]
) -> None:
    """Refuse traffic in which even the most careful drive crashes in every trial.

    Trials take time, so a road on which the car can both pass and follow is spared them.
    """
    apart_m = road.lanes * SPACING_M * math.exp(-road.lanes / 8) / config["vehicles_density"]
    queue_mps = (apart_m - JAM_DISTANCE_M) / HEADWAY_S
    if road.lanes > 1 and queue_mps > road.min_speed_mps / 2:
        return
    if any(_gets_through(simulator, envelope, road, seed) for seed in range(TRIALS)):
        return
    cure = "add a lane, or lower sim.config.vehicles_density"
    if 0 < queue_mps < road.min_speed_mps:
        cure = f"{BEGIN_AT_REST}, {cure}"
    raise SettingError(
        "domain.lanes" if road.lanes == 1 else "sim.config.vehicles_density",
        f"the car can only crash here, as it did in {TRIALS} trials of {TRIALS} while braking all "
        f"it could; {cure}",
    )


def _gets_through(simulator: Simulator, envelope: Envelope, road: Road, seed: int) -> bool:
    """Say whether the gate's backup manoeuvre, which also swerves, lasts without a crash."""
    readings = simulator.reset(seed)
    setpoint = envelope.holding(readings)
    for _ in range(math.ceil(TRIAL_S / road.period_s)):
        situation, (backup, _) = Situation(readings, setpoint), envelope.backup(setpoint)
        action, _ = safest(envelope, situation, backup, Timing(0.0, road.period_s))
        setpoint = envelope.setpoint(situation, action)
        after = simulator.step(setpoint)
        if after.done:
            return not after.crashed
        readings = after.readings
    return True
