"""Scores a reward with no training, by how it would have paid the episodes seen so far."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from twinpilot.runtime.types import FloatArray
from twinpilot.training.policy.episodes import Episode
from twinpilot.training.reward.trial import Weights, by_outcome

BLIND = 0.5


class Screen:
    """From 0 to 1, where a reward that tells nothing gets a half.

    One half of the score is for paying successes more than failures. A bonus for success does
    that by itself, yet teaches nothing while successes are rare. So the other half is for paying
    a failure more, the more it is like a success.
    """

    def __init__(self, pool: Sequence[Episode]) -> None:
        self._won, self._lost = (np.array([e.terms for e in each]) for each in by_outcome(pool))
        self.blind = not (len(self._won) and len(self._lost))

    def score(self, weights: Weights) -> float:
        if self.blind:
            return BLIND
        won, lost = self._won @ weights, self._lost @ weights
        return (_chance_above(won, lost) + (1 + _correlation(lost, self._likeness())) / 2) / 2

    def _likeness(self) -> FloatArray:
        """How far each failure lies toward the mean success, with each term in its own spread."""
        variance = self._lost.var(axis=0)
        gap = self._won.mean(axis=0) - self._lost.mean(axis=0)
        return np.asarray(self._lost @ (gap / np.where(variance > 1e-12, variance, np.inf)))


def _chance_above(these: FloatArray, those: FloatArray) -> float:
    """That one of `these` is above one of `those`. A tie counts a half."""
    ranked = np.sort(those)
    below = np.searchsorted(ranked, these, "left") + np.searchsorted(ranked, these, "right")
    return float(below.mean() / (2 * len(those)))


def _correlation(these: FloatArray, those: FloatArray) -> float:
    return float(np.corrcoef(these, those)[0, 1]) if np.ptp(these) and np.ptp(those) else 0.0
