"""What subgoal alignment buys: rovers trained with and without it, then driven with the planner."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

from twinpilot.assembly.loading import load_scenario
from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import tallied
from twinpilot.bench.navigation import NO_CLEARINGS
from twinpilot.bench.teaching import with_intervals
from twinpilot.extras import require

EPISODES = 5  # seeds of training
STEPS = 300_000
DRIVES, TIME_LIMIT_S = 6, 40
ARMS = {"plain": [], "subgoals": ["subgoals"]}
WORLDS = ("traps", "forest")

Figures = dict[str, float]


def subgoals(options: Options) -> Rows:
    """Each figure is a mean over the seeds, with the half width of its 95 % interval."""
    require("stable_baselines3")
    rows: Rows = []
    for arm in ARMS:
        runs = [_run(arm, index, options) for index in range(options.episodes)]
        rows += [_row(f"{world}, {arm}", [run[world] for run in runs]) for world in WORLDS]
    return rows


def _run(arm: str, index: int, options: Options) -> dict[str, Figures]:
    """Both arms of a seed are driven in the same worlds, which no other seed has."""
    drives = options._replace(episodes=DRIVES, seed=options.seed + index * DRIVES)
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder) / "rover.onnx"
        wall_s = _train(arm, options.seed + index, policy, options)
        return {world: _drive(policy, world, drives) | {"training_s": wall_s} for world in WORLDS}


def _train(arm: str, seed: int, out: Path, options: Options) -> float:
    from twinpilot.training.policy.export import write_policy
    from twinpilot.training.policy.learner import Learner

    settings = {**options.overrides, "training.aids": ARMS[arm]}
    task, began_s = options.progress.add_task(f"{arm}, seed {seed}", total=STEPS), time.monotonic()
    learner = Learner(load_scenario("rover", settings, origin="--set"), STEPS, seed)
    for _ in learner.updates():
        options.progress.update(task, completed=learner.steps_done)
    wall_s = time.monotonic() - began_s
    write_policy(learner, out, {}, options.progress)
    return wall_s


def _drive(policy: Path, world: str, options: Options) -> Figures:
    settings = {**NO_CLEARINGS, "sim.world": world, "sim.time_limit": TIME_LIMIT_S}
    settings |= {**options.overrides, "policy": str(policy)}
    summary = tallied(load_scenario("rover", settings, origin="--set"), world, options).summary()
    return {
        "success_%": 100 * summary["successes"] / options.episodes,
        "collisions": summary["crashes"],
        "speed_mps": summary["mean_speed"],
        "altered_%": 100 * summary["gate_overrides"] / summary["ticks"],
    }


def _row(arm: str, runs: list[Figures]) -> dict[str, object]:
    figures = with_intervals({name: [run[name] for run in runs] for name in runs[0]})
    return {"arm": arm, "steps": STEPS, **figures, "details": runs}
