"""These proposers order a search with no language model, and are its cheap rivals."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from twinpilot.planners.protocols import IsStale, Prior
from twinpilot.runtime.domain import MotionModel
from twinpilot.runtime.pilot import PilotPolicy
from twinpilot.runtime.types import FloatArray, Situation


def softmax(logits: ArrayLike) -> FloatArray:
    """Turn logits into probabilities."""
    values = np.asarray(logits, np.float64)
    weights: FloatArray = np.exp(values - values.max())
    weights /= weights.sum()
    return weights


class UniformProposer:
    """Gives every action the same probability."""

    def __init__(self, action_count: int) -> None:
        self._action_count = action_count

    def prior(self, situation: Situation, steps: int, is_stale: IsStale) -> Prior:
        return Prior(np.full((steps, self._action_count), 1 / self._action_count))


class PolicyProposer:
    """Gives the policy's probabilities, along the drive that it would take on the motion model."""

    def __init__(self, policy: PilotPolicy, model: MotionModel) -> None:
        self._policy, self._model = policy, model

    def prior(self, situation: Situation, steps: int, is_stale: IsStale) -> Prior:
        self._policy.reset(0)  # a prior must not depend on which requests came before
        futures, rows = self._model.imagine(situation), []
        for _ in range(steps):
            rows.append(softmax(self._policy.evaluate(self._model.situation(futures[0])).values))
            futures = self._model.advance(futures, np.array([rows[-1].argmax()])).futures
        return Prior(np.array(rows))
