"""Checks the scenario's `sim` block for highway-env, which itself lets most mistakes pass."""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field

from twinpilot.domains.highway.sensors import MAX_ROWS, OBSERVATION
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.settings import Settings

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
