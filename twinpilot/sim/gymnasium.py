"""Runs any Gymnasium environment as a vehicle, for a domain whose setpoints are its actions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from twinpilot.extras import require
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.settings import Settings
from twinpilot.runtime.types import Readings, Setpoint
from twinpilot.runtime.vehicle import Transition


class GymnasiumSettings(Settings):
    """The scenario's `sim` block for Gymnasium: an environment's id and its arguments."""

    env: str = Field(min_length=1)
    config: dict[str, Any] = Field(default_factory=dict)


class GymnasiumSimulator:
    """A Gymnasium environment, checked at the start against the domain's readings and actions."""

    def __init__(self, domain: Domain, block: Mapping[str, Any], *, render: bool) -> None:
        sim, self._domain = GymnasiumSettings.model_validate(block), domain
        self._gymnasium = require("gymnasium")
        try:
            options = {"render_mode": "human"} if render else {}
            self._env = self._gymnasium.make(sim.env, **sim.config, **options)
        except Exception as error:
            raise SettingError("sim.env", f"Gymnasium cannot make it ({error!s:.160})") from None
        self._check_actions()
        try:
            self.reset(0)
        except InputError as error:
            raise SettingError("domain.readings", f"{sim.env} does not fit: {error}") from None
        try:
            self.step(())
        except TypeError as error:  # nothing knows the types of an environment's own settings
            problem = f"{sim.env} cannot run with it ({error!s:.160}); is a number in quotes?"
            raise SettingError("sim.config", problem) from None

    def reset(self, seed: int) -> Readings:
        return self._domain.sensors.read(self._env.reset(seed=seed)[0])

    def step(self, setpoint: Setpoint) -> Transition:
        """Step the environment. With no setpoint it gets the backup, since it has no other stop."""
        space = self._env.action_space
        setpoint = setpoint or self._domain.envelope.backup(())[1]
        narrow = space.dtype == np.float32
        values = np.reshape(
            self._domain.actions.for_gymnasium(setpoint) if narrow else setpoint, space.shape
        )
        action = values.astype(space.dtype) if space.shape else int(values) + int(space.start)
        observation, reward, terminated, truncated, info = self._env.step(action)
        return Transition(
            self._domain.sensors.read(observation),
            float(reward),
            float(info.get("speed", 0.0)),
            done=bool(terminated or truncated),
            crashed=bool(info.get("crashed", False)),
            success=bool(info.get("is_success", truncated and not terminated)),
            truncated=bool(truncated and not terminated),
        )

    def close(self) -> None:
        self._env.close()

    def _check_actions(self) -> None:
        space, actions = self._env.action_space, self._domain.actions
        if isinstance(space, self._gymnasium.spaces.Discrete):
            fits = isinstance(actions, Discrete) and len(actions.names) == space.n
        else:
            fits = not isinstance(actions, Discrete) and np.prod(space.shape or 0) == len(
                actions.names
            )
        if not fits:
            raise SettingError("domain.command", f"the environment's actions are {space}")
