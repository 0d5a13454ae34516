"""highway-env as a vehicle. Only its observation leaves this file."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

from twinpilot.domains.highway.road import KEEP, action_toward, road_from
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.extras import require
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Readings, Setpoint
from twinpilot.runtime.vehicle import Transition
from twinpilot.sim.display import require_display
from twinpilot.sim.highway_config import HighwaySimSettings, check_road, full_config
from twinpilot.sim.highway_trial import refuse_hopeless

FAILSAFE_BRAKING_MPS2 = 4.0


class HighwaySimulator:
    def __init__(self, domain: Domain, block: Mapping[str, Any], *, render: bool) -> None:
        if not isinstance(domain.settings, HighwaySettings):
            raise SettingError("vehicle.name", "highway-env needs the highway domain")
        self._sensors, self._road = domain.sensors, road_from(domain.settings)
        sim = HighwaySimSettings.model_validate(block)
        self._env = _make(sim, domain.settings, render=False)
        refuse_hopeless(self, domain.envelope, self._road, self._env.unwrapped.config)
        if render:
            self._env.close()  # the trials were not for showing
            self._env = _make(sim, domain.settings, render=True)
        action_toward(self._road, (0.0, 0.0), 0.0, (0.0, 0.0))  # compiled before the first tick

    def reset(self, seed: int) -> Readings:
        return self._sensors.read(self._env.reset(seed=seed)[0])

    def step(self, setpoint: Setpoint) -> Transition:
        action = self._meta_action(setpoint) if setpoint else self._brake_unasked()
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
        """The car's own controller: it knows its targets, and moves them toward the setpoint."""
        car = self._env.unwrapped.vehicle
        present = (float(car.target_lane_index[2]), float(car.target_speed))
        return action_toward(self._road, present, float(car.speed), setpoint)

    def _brake_unasked(self) -> int:
        """No meta-action goes below the lowest speed, so the failsafe sets the target itself."""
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
