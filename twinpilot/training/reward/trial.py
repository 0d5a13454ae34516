"""Trains briefly under one reward, and validates the policy on fixed episodes."""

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
from twinpilot.training.policy.learner import Learner
from twinpilot.training.policy.worlds import Episode

KEY = "training.reward"
VALIDATION_EPISODES = 500
SEEDS_APART = 100_000  # so that runs with neighbouring seeds share no episodes either
KEPT_PER_UPDATE = 100  # of the successes, and as many of the failures

Weights = tuple[float, ...]
"""One for each of the domain's reward terms."""


class Trial(NamedTuple):
    """The result of one brief training. `seen` samples its episodes, and ends with `validation`."""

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
    """Split episodes into the successes and the failures."""
    won = [each for each in episodes if each.succeeded]
    return won, [each for each in episodes if not each.succeeded]


def reward_of(scenario: Scenario) -> tuple[tuple[RewardTerm, ...], Weights]:
    """Return the reward terms of the scenario's domain, and the scenario's weights for them."""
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
    """Train and validate. Two trials with the same seed differ only by their rewards."""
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
