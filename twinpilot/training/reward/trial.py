"""A brief training under one reward, and how its policy then does on fixed episodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from twinpilot.config.building import build_domain
from twinpilot.config.loading import overridden
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.training_world import RewardTerm, weights_of
from twinpilot.runtime.vehicle import LARGEST_SEED
from twinpilot.training.policy.episodes import Episode
from twinpilot.training.policy.learner import Learner

KEY = "training.reward"
VALIDATION_EPISODES = 500
SEEDS_APART = 100_000  # so that runs with neighbouring seeds share no episodes either
KEPT_PER_UPDATE = 100  # of the successes, and as many of the failures

Weights = tuple[float, ...]
"""One for each of the domain's reward terms."""


class Trial(NamedTuple):
    """`seen` has a sample of the training's episodes, and then those of `validation`."""

    weights: Weights
    steps: int
    seen: list[Episode]
    validation: list[Episode]
    tested: Sequence[Episode] = ()
    """Episodes that neither training nor validation has drawn, if any were asked for."""

    @property
    def success(self) -> float:
        return success_of(self.validation)


def success_of(episodes: Sequence[Episode]) -> float:
    return sum(each.succeeded for each in episodes) / len(episodes)


def by_outcome(episodes: Sequence[Episode]) -> tuple[list[Episode], list[Episode]]:
    """The successes, and the failures."""
    won = [each for each in episodes if each.succeeded]
    return won, [each for each in episodes if not each.succeeded]


def reward_of(scenario: Scenario) -> tuple[tuple[RewardTerm, ...], Weights]:
    domain = build_domain(scenario)
    if not domain.reward_terms:
        raise InputError(f"the domain '{domain.name}' has no reward terms to refine")
    with explaining(scenario.origins):
        weights = weights_of(domain.reward_terms, scenario.settings.training.reward)
    return domain.reward_terms, tuple(weights.tolist())


def named(terms: Sequence[RewardTerm], weights: Weights) -> dict[str, float]:
    return {term.name: weight for term, weight in zip(terms, weights, strict=True)}


def run_trial(
    scenario: Scenario,
    terms: Sequence[RewardTerm],
    weights: Weights,
    *,
    steps: int,
    seed: int,
    test_episodes: int = 0,
    on_update: Callable[[int], object] = lambda steps_done: None,
) -> Trial:
    """From the same seed every time, so that two trials differ by their rewards alone."""
    learner = Learner(overridden(scenario, {KEY: named(terms, weights)}, "a trial"), steps, seed)
    seen: list[Episode] = []
    for finished in learner.updates():
        for alike in by_outcome(finished):  # apart, or the first rare successes would be lost
            seen += alike[:: math.ceil(len(alike) / KEPT_PER_UPDATE) or 1]
        on_update(learner.steps_done)
    for_validation, for_test = ((seed + n * SEEDS_APART) % (LARGEST_SEED + 1) for n in (1, 2))
    validation = learner.validate(VALIDATION_EPISODES, for_validation)
    tested = learner.validate(test_episodes, for_test) if test_episodes else []
    return Trial(weights, learner.steps_done, seen + validation, validation, tested)
