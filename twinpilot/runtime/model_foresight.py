"""Looks ahead on a domain's motion model, for a domain that has no quicker way of its own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, MotionModel, Quantities
from twinpilot.runtime.foresight import Foreseen, Quantity
from twinpilot.runtime.preferences import CREEP_MPS
from twinpilot.runtime.types import (
    Action,
    FloatArray,
    Mission,
    Preference,
    Readings,
    Setpoint,
    Situation,
)

STEPS_AHEAD, TRIAL_TICKS = 3, 30


class ModelTrial:
    """Drives the likeliest of a motion model's worlds."""

    def __init__(self, model: MotionModel, scene: Situation) -> None:
        self._model, self._scene, self._futures = model, scene, model.imagine(scene)

    def situation(self) -> Situation:
        readings, setpoint, _, _ = self._model.situation(self._futures[0])
        return self._scene._replace(readings=readings, setpoint=setpoint)

    def step(self, action: Action) -> bool:
        outcome = self._model.advance(self._futures, np.array([int(action[0])]))
        self._futures = outcome.futures
        return bool(outcome.collided[0])


class ModelForesight:
    """Foresees an action, and then the idle one if there is one, or else that action alone."""

    def __init__(self, domain: Domain, model: MotionModel, measured: Quantities) -> None:
        assert isinstance(domain.actions, Discrete)
        self._domain, self._model, self._measured = domain, model, measured
        self._idle, self._count = domain.actions.idle, len(domain.actions.names)
        self.quantities = {name: Quantity(name) for name in measured.names}
        self.times_s = domain.period_s * np.arange(2 if self._idle is None else STEPS_AHEAD + 1.0)
        self.trial_s = TRIAL_TICKS * domain.period_s

    def alternatives(
        self, situation: Situation, action: Action, names: tuple[str, ...]
    ) -> FloatArray:
        return np.array([[each] for each in range(self._count) if each != action[0]], np.float64)

    def foresee(
        self, situation: Situation, before: Setpoint, actions: FloatArray, names: tuple[str, ...]
    ) -> Foreseen:
        columns = [self._measured.names.index(name) for name in names]
        values = np.empty((len(actions), len(self.times_s), len(names)))
        values[:, 0] = np.asarray(self._measured.measure(situation))[columns]
        futures = self._model.imagine(situation).repeat(len(actions), axis=0)
        moves, blocked = actions[:, 0].astype(np.int64), np.zeros(len(actions))
        for step in range(1, len(self.times_s)):
            futures, _, collided, _ = self._model.advance(futures, moves)
            blocked += collided * (step == 1)
            for row, future in enumerate(futures):
                then = self._model.situation(future)._replace(goal=situation.goal)
                values[row, step] = np.asarray(self._measured.measure(then))[columns]
            moves = np.full(len(actions), self._idle or 0)
        return Foreseen(values, blocked)

    def pace_mps(self, situation: Situation) -> float:
        course = self._domain.course
        return 0.0 if course is not None and course.stalled(situation) else 2 * CREEP_MPS

    def objection(
        self, preferences: Sequence[Preference], mission: Mission, readings: Readings
    ) -> str:
        return ""

    def scenes(self, preference: Preference) -> list[Situation]:
        return []

    def trial(self, scene: Situation) -> ModelTrial:
        return ModelTrial(self._model, scene)
