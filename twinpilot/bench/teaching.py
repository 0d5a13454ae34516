"""What the aids buy: trainings of equal steps, over several seeds, on the motion models."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.estimates import mean_of
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.extras import require_all

EPISODES = 5  # seeds of training
STEPS, TEST_EPISODES = 1_000_000, 1000
TEST_SEED_OFFSET = 500_000
CURVE_POINTS = 20

GOAL_ALONE = {"training.reward": {"goal": 1, "progress": 0, "step": 0, "fall": 0}}
GUIDED = {"training.aids": ["explore", "mix"]}
SPARSE_ARMS: dict[str, dict[str, Any]] = {
    "plain": {},
    "gate": {"training.aids": ["gate"]},
    "mix": {"training.aids": ["mix"]},
    "explore": {"training.aids": ["explore"]},
    "explore, mix": GUIDED,
    "explore, mix, lm": {**GUIDED, "training.guide": "lm"},
}
HIGHWAY_ARMS = {name: SPARSE_ARMS[name] for name in ("plain", "gate", "explore, mix")}


class _Training(NamedTuple):
    """`curve` has steps and unaided figures. Steps count the ticks that the planner drove, too."""

    curve: list[dict[str, float]]
    crashes: int
    wall_s: float


def sparse(options: Options) -> Rows:
    """The lake, paying for the goal alone. The mark is the plain runs' median final success."""
    paid = {arm: GOAL_ALONE | settings for arm, settings in SPARSE_ARMS.items()}
    arms = _trainings("frozenlake", paid, CURVE_POINTS, options)
    mark = float(np.median([each.curve[-1]["success"] for each in arms["plain"]]))
    rows = []
    for arm, trainings in arms.items():
        figures = {
            "final_success_%": [100 * each.curve[-1]["success"] for each in trainings],
            "halfway_success_%": [100 * _halfway(each)["success"] for each in trainings],
            "k_steps_to_90_%": [_steps_to(0.9, each) / 1000 for each in trainings],
            "k_steps_to_mark": [_steps_to(mark, each) / 1000 for each in trainings],
        }
        reached = sum(any(point["success"] >= mark for point in each.curve) for each in trainings)
        rows.append(_row(arm, figures, trainings) | {"seeds_at_mark": reached})
    return rows


def crashes(options: Options) -> Rows:
    """Crashes while learning on the highway, and what the policy then earns with no gate."""
    arms = _trainings("highway", HIGHWAY_ARMS, 1, options)
    plain = np.array([each.curve[-1]["return"] for each in arms["plain"]])
    rows = []
    for arm, trainings in arms.items():
        returns = [each.curve[-1]["return"] for each in trainings]
        figures: dict[str, Sequence[float]] = {
            "crashes_in_training": [each.crashes for each in trainings],
            "return": returns,
            "gain": list(returns - plain),
            "crashed_%": [100 * each.curve[-1]["crashed"] for each in trainings],
        }
        rows.append(_row(arm, figures, trainings))
    return rows


def _row(
    arm: str, figures: Mapping[str, Sequence[float]], trainings: Sequence[_Training]
) -> dict[str, Any]:
    wall_s = float(np.mean([each.wall_s for each in trainings]))
    details = [each._asdict() for each in trainings]
    means = {name: mean_of(values) for name, values in figures.items()}
    return {"arm": arm, **means, "wall_s": wall_s, "details": details}


def _steps_to(success: float, training: _Training) -> float:
    """All of them, if it never gets there."""
    reached = (point for point in training.curve if point["success"] >= success)
    return next(reached, training.curve[-1])["steps"]


def _halfway(training: _Training) -> dict[str, float]:
    return [point for point in training.curve if point["steps"] <= STEPS / 2][-1]


def _trainings(
    name: str, arms: Mapping[str, Mapping[str, Any]], points: int, options: Options
) -> dict[str, list[_Training]]:
    require_all("torch", "stable_baselines3")
    scenarios = [
        load_scenario(name, {**options.overrides, **keys}, origin="--set") for keys in arms.values()
    ]
    jobs = [partial(_train, each, seed, points) for each in scenarios for seed in options.seeds]
    trainings = iter(options.finish(jobs, "trainings"))
    return {arm: [_Training(*next(trainings)) for _ in options.seeds] for arm in arms}


def _train(scenario: Scenario, seed: int, points: int) -> _Training:
    from twinpilot.training.policy.learner import Learner
    from twinpilot.training.policy.worlds import summary

    began_s, curve, crashed = time.monotonic(), list[dict[str, float]](), 0
    learner = Learner(scenario, STEPS, seed)
    for episodes in learner.updates():
        crashed += sum(episode.crashed for episode in episodes)
        if learner.steps_done * points >= STEPS * (len(curve) + 1):
            paused_s = time.monotonic()
            tested = learner.validate(TEST_EPISODES, seed + TEST_SEED_OFFSET)
            steps = learner.steps_done + learner.figures.get("planned_ticks", 0)
            curve.append({"steps": steps, **summary(tested, learner.weights)})
            began_s += time.monotonic() - paused_s
    return _Training(curve, crashed, time.monotonic() - began_s)
