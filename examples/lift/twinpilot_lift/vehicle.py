"""A simulated lift. An episode is a success if it reaches the top landing within 30 seconds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from twinpilot import plugin
from twinpilot_lift.domain import LANDING_M, PERIOD_S, LiftSettings

EPISODE_TICKS = 60


class LiftSimulator:
    def __init__(self, domain: plugin.Domain, block: Mapping[str, Any], *, render: bool) -> None:
        plugin.Settings.model_validate(block)  # it has no settings, so any key is a mistake
        if not isinstance(domain.settings, LiftSettings):
            raise plugin.InputError("the vehicle 'lift' needs the domain 'lift'")
        self._sensors, self._shaft_m = domain.sensors, domain.settings.shaft

    def reset(self, seed: int) -> plugin.Readings:
        self._height_m, self._ticks = np.random.default_rng(seed).uniform(0.5, 2), 0
        return self._sensors.read([self._height_m, 0])

    def step(self, setpoint: plugin.Setpoint) -> plugin.Transition:
        speed_mps = setpoint[0] if setpoint else 0.0  # with no command, the brake closes
        self._height_m += speed_mps * PERIOD_S
        self._ticks += 1
        crashed = not 0 < self._height_m < self._shaft_m
        arrived = not crashed and self._height_m >= self._shaft_m - LANDING_M
        return plugin.Transition(
            self._sensors.read([self._height_m, speed_mps]),
            reward=float(arrived),
            speed_mps=abs(speed_mps),
            done=crashed or arrived or self._ticks == EPISODE_TICKS,
            crashed=crashed,
            success=arrived,
            truncated=self._ticks == EPISODE_TICKS and not (crashed or arrived),
        )

    def close(self) -> None:
        pass
