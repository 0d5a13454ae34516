"""The suite `reward` refines a poor reward with the language model, and with random changes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import mean_of
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.extras import require_all

if TYPE_CHECKING:
    from twinpilot.training.reward.rounds import Refinement

ROUNDS, STEPS, TEST_EPISODES = 4, 200_000, 1000
# A bonus for staying alive and nothing for progress, so pacing about pays more than arriving.
POOR = {"goal": 1.0, "progress": 0.0, "step": 0.1, "fall": -1.0}

Result = TypeVar("Result")


class _TimedCache(Generic[Result]):
    """Works each answer out once. `saved_s` is what the repeats would have taken."""

    def __init__(self, work: Callable[..., Result]) -> None:
        self._work, self.saved_s = work, 0.0
        self._known: dict[Hashable, tuple[Result, float]] = {}

    def __call__(self, *arguments: Hashable) -> Result:
        if arguments in self._known:
            self.saved_s += self._known[arguments][1]
        else:
            began = time.perf_counter()
            self._known[arguments] = self._work(*arguments), time.perf_counter() - began
        return self._known[arguments][0]


class _Run(NamedTuple):
    seed: int
    before: float
    after: float
    steps: int
    wall_s: float
    reward: dict[str, float]


def reward(options: Options) -> Rows:
    """Compare the proposers. Each is charged the time of what it shares, as if it ran alone."""
    require_all("torch", "stable_baselines3")
    scenario = load_scenario("frozenlake", {"training.reward": POOR, **options.overrides}, "--set")
    seeds = options.finish([partial(_refine, scenario, seed) for seed in options.seeds], "seeds")
    return [_row(arm, [_Run(*each[arm]) for each in seeds]) for arm in seeds[0]]


def _refine(scenario: Scenario, seed: int) -> dict[str, _Run]:
    from twinpilot.training.reward.proposers import ModelProposer, RandomProposer, open_model
    from twinpilot.training.reward.rounds import Refinement
    from twinpilot.training.reward.trial import reward_of, run_trial

    terms, weights = reward_of(scenario)
    ask = _TimedCache(open_model(scenario, terms, logging.getLogger(__name__).warning))
    trial = partial(run_trial, scenario, terms, steps=STEPS, seed=seed, test_episodes=TEST_EPISODES)
    train, runs = _TimedCache(trial), {}
    for arm, proposer in (
        ("lm", ModelProposer(terms, ask)),
        ("random", RandomProposer(seed)),
        ("lm, no diagnosis", ModelProposer(terms, ask, diagnosis=False)),
    ):
        began, ask.saved_s, train.saved_s = time.perf_counter(), 0.0, 0.0
        refinement = Refinement(terms, weights, proposer, lambda each: [*map(train, each)])
        for _ in range(ROUNDS):
            refinement.advance()
        wall_s = time.perf_counter() - began + ask.saved_s + train.saved_s
        runs[arm] = _tested(refinement, seed, wall_s)
    return runs


def _tested(refinement: Refinement, seed: int, wall_s: float) -> _Run:
    from twinpilot.training.reward.trial import named, success_of

    first, best = refinement.first, refinement.best
    before, after = (100 * success_of(trial.tested) for trial in (first, best))
    weights = named(refinement.terms, best.weights)
    return _Run(seed, before, after, refinement.steps, wall_s, weights)


def _row(arm: str, runs: list[_Run]) -> dict[str, Any]:
    return {
        "proposer": arm,
        "success_before_%": float(np.mean([run.before for run in runs])),
        "success_after_%": float(np.mean([run.after for run in runs])),
        "gain_points": mean_of([run.after - run.before for run in runs]),
        "steps": round(np.mean([run.steps for run in runs])),
        "wall_s": float(np.mean([run.wall_s for run in runs])),
        "details": [run._asdict() for run in runs],
    }
