"""Runs highway-env as a vehicle. Only its observation is passed on, and never its true state."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

from twinpilot.domains.highway.drivers import HEADWAY_S, JAM_DISTANCE_M
from twinpilot.domains.highway.road import KEEP, Road, action_toward, road_from
from twinpilot.domains.highway.settings import BEGIN_AT_REST, HighwaySettings
from twinpilot.extras import require
from twinpilot.runtime.domain import Domain, Envelope, Timing
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Readings, Setpoint, Situation
from twinpilot.runtime.vehicle import Simulator, Transition
from twinpilot.sim.display import require_display
from twinpilot.sim.highway_config import HighwaySimSettings, check_road, full_config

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
