"""The scenario's `sim` block for highway-env, and the configuration that follows from it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field

from twinpilot.domains.highway.road import (
    ACTION_NAMES,
    CAR_LENGTH_M,
    CAR_WIDTH_M,
)
from twinpilot.domains.highway.sensors import MAX_ROWS, OBSERVATION
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.settings import Settings

# By `domain.road`: the environments that have it, and the class that lays it out.
ENVIRONMENTS = {
    STRAIGHT: (("highway-v0", "highway-fast-v0"), "highway_env:HighwayEnv"),
    "merge": (("merge-v0",), "merge_env:MergeEnv"),
    "roundabout": (("roundabout-v0",), "roundabout_env:RoundaboutEnv"),
    "intersection": (("intersection-v0",), "intersection_env:IntersectionEnv"),
}
OBSERVED_ROWS = {"escape": 15, "rss": 64}  # the rules count on seeing everybody within sight
ACCELERATION_RANGE_MPS2 = 20.0
TRACKING_HZ = 10  # a real car is steered on each of the simulator's steps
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


def check_road(env_id: str, domain: HighwaySettings, gymnasium: ModuleType) -> Any:
    """Return the environment's class, or raise if its road is not the domain's."""
    if not isinstance(domain.road, str) or domain.road not in ENVIRONMENTS:
        raise SettingError(
            "domain.road",
            f"highway-env has only {', '.join(ENVIRONMENTS)}; for a .net.xml, set vehicle to sumo, "
            "and drive any other road with an Agent or a real car",
        )
    usual, home = ENVIRONMENTS[domain.road]
    load = gymnasium.envs.registration.load_env_creator
    try:
        entry = gymnasium.spec(env_id).entry_point
    except gymnasium.error.Error:
        raise SettingError("sim.env", f"'{env_id}' is unknown; {suggest(env_id, usual)}") from None
    env_class = entry if callable(entry) else None
    if isinstance(entry, str) and not entry.startswith("gymnasium."):
        env_class = load(entry)
    # A subclass may bring its own traffic, but not its own road.
    maker = "_create_road" if domain.road == STRAIGHT else "_make_road"
    if getattr(env_class, maker, None) is not getattr(load(f"highway_env.envs.{home}"), maker):
        shipped = [road for road, (ids, _) in ENVIRONMENTS.items() if env_id in ids]
        cure = f", or the scenario {shipped[0].replace(STRAIGHT, 'highway')}" if shipped else ""
        problem = f"domain.road is {domain.road}, which '{env_id}' is not"
        raise SettingError("sim.env", f"{problem}; use {' or '.join(usual)}{cure}")
    return env_class


def full_config(
    sim: HighwaySimSettings, domain: HighwaySettings, defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the user's configuration, with the keys that follow from the domain filled in."""
    fixed: dict[str, Any] = {
        "policy_frequency": 1 / domain.period,
        "controlled_vehicles": 1,
        "action": _action(domain),
        "observation": {**OBSERVATION, "order": "sorted"},
        **_of_road(domain),
    }
    rows = OBSERVED_ROWS[domain.envelope]
    free = {**defaults, "observation": {"vehicles_count": rows}, "action": {}}
    config = _merge(sim.config, fixed, free)
    config["observation"].setdefault("vehicles_count", rows)
    if domain.road == "intersection":
        config.setdefault("other_vehicles_type", f"{__package__}.junction_driver.JunctionDriver")
    if domain.is_real_car:
        config.setdefault("simulation_frequency", TRACKING_HZ)
    frequency_hz = config.get("simulation_frequency", defaults["simulation_frequency"])
    steps = frequency_hz * domain.period
    if round(steps) < 1 or not math.isclose(steps, round(steps)):
        raise SettingError(
            "domain.period",
            f"should be a multiple of the simulator's step, {1 / frequency_hz:.3g} s, "
            "which sim.config.simulation_frequency sets",
        )
    # highway-env floors simulation_frequency / policy_frequency, and rounding must not cost a step.
    ticks_hz = frequency_hz if domain.is_real_car else fixed["policy_frequency"]
    config["policy_frequency"] = np.nextafter(ticks_hz, 0).item()
    return config


def _action(domain: HighwaySettings) -> dict[str, Any]:
    if (domain.length, domain.width) != (CAR_LENGTH_M, CAR_WIDTH_M):
        key = "domain.length" if domain.length != CAR_LENGTH_M else "domain.width"
        raise SettingError(key, "highway-env's car is 5 m by 2 m; for another, set vehicle to sumo")
    if domain.is_real_car:
        if domain.road != STRAIGHT:
            raise SettingError(
                "domain.braking", "in highway-env a real car has only the straight road"
            )
        reach = [-ACCELERATION_RANGE_MPS2, ACCELERATION_RANGE_MPS2]
        return {"type": "ContinuousAction", "acceleration_range": reach}
    if not set(domain.actions) <= set(ACTION_NAMES):
        raise SettingError(
            "domain.actions", "highway-env's own car has no brake; set domain.braking"
        )
    return {"type": "DiscreteMetaAction", "target_speeds": list(domain.speeds)}


def _of_road(domain: HighwaySettings) -> dict[str, Any]:
    if domain.road == STRAIGHT:
        return {"lanes_count": domain.lanes}
    if domain.route:
        raise SettingError("domain.route", "highway-env's car takes the road's own; leave it out")
    return {"destination": "o1"} if domain.road == "intersection" else {}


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
