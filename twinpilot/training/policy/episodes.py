"""Plays episodes in a training world, and keeps their outcomes apart from any reward weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.training_world import TrainingStep, TrainingWorld
from twinpilot.runtime.types import FloatArray

Act = Callable[[NDArray[np.float32]], NDArray[Any]]
"""From every episode's features to its action, as `TrainingWorld.step` takes them."""


class Episode(NamedTuple):
    """The outcome of one episode. `terms` has each reward term's unweighted sum."""

    terms: FloatArray
    ticks: int
    succeeded: bool
    crashed: bool


class Scorer:
    """Sums the reward terms and ticks of episodes that run side by side."""

    def __init__(self, episodes: int, terms: int) -> None:
        self._terms, self._ticks = np.zeros((episodes, terms)), np.zeros(episodes, np.int64)

    def note(self, step: TrainingStep) -> dict[int, Episode]:
        """Add a step, and return the episodes that end with it, by row."""
        self._terms += step.terms
        self._ticks += 1
        rows = np.flatnonzero(step.terminated | step.truncated)
        outcomes = (each[rows].tolist() for each in (self._ticks, step.succeeded, step.crashed))
        ended = dict(zip(rows.tolist(), map(Episode, self._terms[rows], *outcomes), strict=True))
        self._terms[rows], self._ticks[rows] = 0.0, 0
        return ended


def play(world: TrainingWorld, act: Act) -> list[Episode]:
    """Play each row's first episode only, since otherwise short ones would count more often."""
    features, firsts = world.features(), dict[int, Episode]()
    scorer = None
    while len(firsts) < len(features):
        step = world.step(act(features))
        scorer = scorer or Scorer(*step.terms.shape)
        firsts = scorer.note(step) | firsts
        world.restart(step.terminated | step.truncated)
        features = world.features()
    return [firsts[row] for row in sorted(firsts)]


def summary(episodes: Sequence[Episode], weights: FloatArray) -> dict[str, float]:
    """Return the episodes' success rate, crash rate and mean return."""
    return {
        "success": float(np.mean([each.succeeded for each in episodes])),
        "crashed": float(np.mean([each.crashed for each in episodes])),
        "return": float(np.mean([each.terms for each in episodes], axis=0) @ weights),
    }
