"""The suites `sparse`, `crashes`, `deployment` and `subgoals` compare ways to train a policy.

Their arms train for equal steps, over several seeds.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.progress import Progress

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import record
from twinpilot.bench.figures import mean_of, means_of
from twinpilot.config.loading import load_scenario, overridden
from twinpilot.config.scenario import Scenario
from twinpilot.extras import require, require_all
from twinpilot.records.summary import Tally
from twinpilot.run.comparison import episode_figures
from twinpilot.run.episodes import Run, run_in_process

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
    """One training. `curve` has unaided figures by step, counting the planner's ticks as steps."""

    curve: list[dict[str, float]]
    crashes: int
    wall_s: float


def sparse(options: Options) -> Rows:
    """Train with each aid on a lake that pays for the goal alone.

    The mark is the plain runs' median final success.
    """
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
    """Count crashes while learning on the highway, and what the policy then earns with no gate."""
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


def train_quietly(scenario: Scenario, steps: int, file: Path) -> None:
    """Train a policy for another suite, which has no use for its checkpoints and curves."""
    from twinpilot.training.policy.train import train_policy

    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        made, silent = Path(scratch, file.name), Progress(disable=True)
        train_policy(scenario, made, steps=steps, seed=0, origin={}, progress=silent)
        made.replace(file)


def _row(
    arm: str, figures: Mapping[str, Sequence[float]], trainings: Sequence[_Training]
) -> dict[str, Any]:
    wall_s = float(np.mean([each.wall_s for each in trainings]))
    details = [each._asdict() for each in trainings]
    means = {name: mean_of(values) for name, values in figures.items()}
    return {"arm": arm, **means, "wall_s": wall_s, "details": details}


def _steps_to(success: float, training: _Training) -> float:
    """Give the steps taken to reach this success, or all of them if it is never reached."""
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


RECORDED, DEPLOYMENT_DRIVES, RETRAINING_STEPS = 40, 100, 2_000_000
RECORDS_SEED_OFFSET = 300_000
# With the scenario's rollouts it plans as the language model does, in a tenth of the time.
QUICK = {"planner.proposer": "uniform"}
# The cheap way to fewer requests, with no learning.
ASKING_LESS = {"pilot.triggers.uncertainty": 1.6}


def deployment(options: Options) -> Rows:
    """Measure one round of learning from records: drive, train on what went wrong, drive again.

    Every policy drives the same episodes of the simulator, and none of them was recorded.
    """
    require_all("torch", "stable_baselines3", "tensorboard")
    scenario = load_scenario("highway-dense", QUICK | options.overrides, origin="--set")
    rival = overridden(scenario, ASKING_LESS, "the benchmark")
    jobs = [partial(_retrain, scenario, index, options.seed) for index in range(options.episodes)]
    jobs += [partial(_mean_figures, each, options.seed) for each in (scenario, rival)]
    *afters, before, asking_less = options.finish(jobs, "policies")
    return [
        {"policy": "before", **before},
        {"policy": "before, asking less", **asking_less},
        {"policy": "after", **means_of(afters), "details": afters},
    ]


def _retrain(scenario: Scenario, index: int, first_seed: int) -> dict[str, float]:
    from twinpilot.training.policy.train import train_policy

    train = partial(
        train_policy, steps=RETRAINING_STEPS, origin={}, progress=Progress(disable=True)
    )
    with tempfile.TemporaryDirectory() as name:
        folder, policy = Path(name), Path(name) / "learned.onnx"
        record(Run(scenario, RECORDED, first_seed + RECORDS_SEED_OFFSET + index * RECORDED), folder)
        began_s = time.monotonic()
        train(scenario, policy, seed=first_seed + index, records=[folder])
        training_s = time.monotonic() - began_s
        learned = overridden(scenario, {"policy": policy}, "the benchmark")
        return _mean_figures(learned, first_seed) | {"training_s": training_s}


def _mean_figures(scenario: Scenario, seed: int) -> dict[str, float]:
    figures = episode_figures(scenario, DEPLOYMENT_DRIVES, seed)
    return {name: float(values.mean()) for name, values in figures.items()}


ROVER_STEPS = 300_000
ROVER_DRIVES = 6
ROVER_DRIVING: dict[str, Any] = {"domain.places": {}, "sim.time_limit": 40}
SUBGOAL_ARMS = {"plain": [], "subgoals": ["subgoals"]}
ROVER_WORLDS = ("traps", "forest")

Figures = dict[str, float]


def subgoals(options: Options) -> Rows:
    """Train rovers with and without subgoal alignment, and then drive them with the planner."""
    require("stable_baselines3")
    seeds = range(options.episodes)
    keys = {arm: {**options.overrides, "training.aids": aids} for arm, aids in SUBGOAL_ARMS.items()}
    jobs = [
        partial(_train_and_drive, keys[arm], index, options.seed)
        for arm in SUBGOAL_ARMS
        for index in seeds
    ]
    done, rows = iter(options.finish(jobs, "trainings")), []
    for arm in SUBGOAL_ARMS:
        runs = [next(done) for _ in seeds]
        rows += [
            _subgoals_row(f"{world}, {arm}", [run[world] for run in runs]) for world in ROVER_WORLDS
        ]
    return rows


def _train_and_drive(keys: dict[str, Any], index: int, first_seed: int) -> dict[str, Figures]:
    """Train and drive one seed. Both its arms get the same worlds, which no other seed has."""
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder) / "rover.onnx"
        timing = {"training_s": _train_rover(keys, first_seed + index, policy)}
        keys, seed = {**keys, "policy": policy}, first_seed + index * ROVER_DRIVES
        return {
            world: _drive_rover({"sim.world": world} | keys, seed) | timing
            for world in ROVER_WORLDS
        }


def _train_rover(keys: dict[str, Any], seed: int, out: Path) -> float:
    from twinpilot.training.policy.export import write_policy
    from twinpilot.training.policy.learner import Learner

    began_s = time.monotonic()
    learner = Learner(load_scenario("rover", keys, origin="--set"), ROVER_STEPS, seed)
    for _ in learner.updates():
        pass
    wall_s = time.monotonic() - began_s
    write_policy(learner, out, {}, Progress(disable=True))
    return wall_s


def _drive_rover(keys: dict[str, Any], seed: int) -> Figures:
    scenario, tally = load_scenario("rover", ROVER_DRIVING | keys, origin="--set"), Tally()
    run_in_process(Run(scenario, ROVER_DRIVES, seed), tally)
    summary = tally.summary()
    return {
        "success_%": 100 * summary["successes"] / ROVER_DRIVES,
        "collisions": summary["crashes"],
        "speed_mps": summary["mean_speed"],
        "altered_%": 100 * summary["gate_overrides"] / summary["ticks"],
    }


def _subgoals_row(arm: str, runs: list[Figures]) -> dict[str, object]:
    return {"arm": arm, "steps": ROVER_STEPS, **means_of(runs), "details": runs}
