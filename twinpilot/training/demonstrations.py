"""Draws scenes from a training world, each with the verified plan that the search finds for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from twinpilot.config.building import build_policy
from twinpilot.config.planning import planner_context
from twinpilot.config.scenario import Scenario
from twinpilot.planners.protocols import never_stale
from twinpilot.planners.search import Search, UniformProposer, softmax
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.types import Situation

KEPT_SHARE = 0.2  # of the ticks, since neighbouring ones look alike
RANDOM_SHARE = 0.15  # of the actions, to get into the kind of corner where plans are asked for
MOST_FAILURES_IN_A_ROW = 500


class Demonstration(NamedTuple):
    """A situation, and the actions of a safe plan that starts from it."""

    situation: Situation
    actions: tuple[int, ...]


def demonstrations(
    scenario: Scenario, domain: Domain, steps: int, seed: int
) -> Iterator[Demonstration]:
    """Yield demonstrations without end.

    The search runs with no prior, so the plans do not depend on an earlier adapter.
    """
    verifier = planner_context(scenario, lambda _: None, []).verifier
    action_count = len(domain.actions.names)
    planner = scenario.settings.planner
    search = Search(
        verifier, UniformProposer(action_count), action_count, planner.horizon, planner.rollouts
    )
    no_prior, failures = np.empty((0, action_count)), 0
    for situation in _situations(scenario, domain, seed):
        start = verifier.model.imagine(situation)
        route = search.best_route(start, no_prior, never_stale)
        if verifier.verify(start, route.steps[:steps]).safe_steps == steps:
            failures = 0
            yield Demonstration(situation, route.actions[:steps])
        elif (failures := failures + 1) > MOST_FAILURES_IN_A_ROW:
            raise RunError(f"the search finds no safe plans of {steps} steps in this scenario")


def _situations(scenario: Scenario, domain: Domain, seed: int) -> Iterator[Situation]:
    if domain.training_world is None:
        raise InputError(f"the domain '{domain.name}' has no training world to draw scenes from")
    world, policy = domain.training_world(1, seed), build_policy(scenario, domain, seed)
    rng = np.random.default_rng(seed)
    while True:
        situation = world.situation(0)
        if rng.random() < KEPT_SHARE:
            yield situation
        chances = softmax(policy.evaluate(situation).values)
        action = rng.choice(len(chances), p=None if rng.random() < RANDOM_SHARE else chances)
        step = world.step(np.array([action]))
        world.restart(step.terminated | step.truncated)
