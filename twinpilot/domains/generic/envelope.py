"""The generic envelope checks only bounds and rates, since it knows nothing of obstacles."""

from __future__ import annotations

from typing import Literal

import numpy as np

from twinpilot.domains.generic.settings import GenericSettings
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import Action, Readings, Setpoint, Situation

ROUNDING = 1e-6  # a float32 policy that clips to a bound lands this near it, relatively


class GenericEnvelope:
    """Holds a command to its bounds and rates. An action is its own setpoint."""

    def __init__(self, settings: GenericSettings) -> None:
        command = settings.command
        self._backup, self._start_from = command.each("backup"), command.start_from
        self._low = np.array(command.low or 0.0)
        self._high = np.array(command.high or (command.choices or 1) - 1)
        self._step = np.array(command.max_rate or np.inf) * settings.period

    @property
    def promise(self) -> Literal["limits"]:
        return "limits"

    def holding(self, readings: Readings) -> Setpoint:
        if self._start_from is None:
            return self._backup
        measured = readings[self._start_from]
        start = np.where(np.isnan(measured), self._backup, measured)  # no rate holds from a NaN
        return tuple(start.clip(self._low, self._high).tolist())

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        return tuple(np.clip(action, self._low, self._high).tolist())

    def risk(self, situation: Situation, action: Action, timing: Timing) -> float:
        allowed = np.array(self._nearest(situation, action))
        within = (np.abs(allowed - action) <= ROUNDING * (1 + np.abs(allowed))).all()
        return 0.0 if within else 1.0

    def alternatives(self, situation: Situation, action: Action) -> list[Action]:
        return [self._nearest(situation, action)]

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        return self._backup, self._backup

    def _nearest(self, situation: Situation, action: Action) -> Action:
        last = np.array(situation.setpoint)
        reachable = np.clip(action, last - self._step, last + self._step)
        return tuple(reachable.clip(self._low, self._high).tolist())
