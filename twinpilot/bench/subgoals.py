"""What subgoal alignment buys: rovers trained with and without it, then driven with the planner."""

from __future__ import annotations

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import Progress

from twinpilot.bench import Options, Rows
from twinpilot.bench.estimates import means_of
from twinpilot.config.loading import load_scenario
from twinpilot.extras import require
from twinpilot.records.summary import Tally
from twinpilot.run.episodes import Run, run_in_process

EPISODES = 5  # seeds of training
STEPS = 300_000
DRIVES = 6
DRIVING: dict[str, Any] = {"domain.places": {}, "sim.time_limit": 40}
ARMS = {"plain": [], "subgoals": ["subgoals"]}
WORLDS = ("traps", "forest")

Figures = dict[str, float]


def subgoals(options: Options) -> Rows:
    """Each figure is a mean over the seeds, with its 95 % interval."""
    require("stable_baselines3")
    seeds = range(options.episodes)
    keys = {arm: {**options.overrides, "training.aids": aids} for arm, aids in ARMS.items()}
    jobs = [partial(_run, keys[arm], index, options.seed) for arm in ARMS for index in seeds]
    done, rows = iter(options.finish(jobs, "trainings")), []
    for arm in ARMS:
        runs = [next(done) for _ in seeds]
        rows += [_row(f"{world}, {arm}", [run[world] for run in runs]) for world in WORLDS]
    return rows


def _run(keys: dict[str, Any], index: int, first_seed: int) -> dict[str, Figures]:
    """Both arms of a seed are driven in the same worlds, which no other seed has."""
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder) / "rover.onnx"
        timing = {"training_s": _train(keys, first_seed + index, policy)}
        keys, seed = {**keys, "policy": policy}, first_seed + index * DRIVES
        return {world: _drive({"sim.world": world} | keys, seed) | timing for world in WORLDS}


def _train(keys: dict[str, Any], seed: int, out: Path) -> float:
    from twinpilot.training.policy.export import write_policy
    from twinpilot.training.policy.learner import Learner

    began_s = time.monotonic()
    learner = Learner(load_scenario("rover", keys, origin="--set"), STEPS, seed)
    for _ in learner.updates():
        pass
    wall_s = time.monotonic() - began_s
    write_policy(learner, out, {}, Progress(disable=True))
    return wall_s


def _drive(keys: dict[str, Any], seed: int) -> Figures:
    scenario, tally = load_scenario("rover", DRIVING | keys, origin="--set"), Tally()
    run_in_process(Run(scenario, DRIVES, seed), tally)
    summary = tally.summary()
    return {
        "success_%": 100 * summary["successes"] / DRIVES,
        "collisions": summary["crashes"],
        "speed_mps": summary["mean_speed"],
        "altered_%": 100 * summary["gate_overrides"] / summary["ticks"],
    }


def _row(arm: str, runs: list[Figures]) -> dict[str, object]:
    return {"arm": arm, "steps": STEPS, **means_of(runs), "details": runs}
