"""One round of learning from records: drive, train on what went wrong, and drive again."""

from __future__ import annotations

import tempfile
import time
from functools import partial
from pathlib import Path

from rich.progress import Progress

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import record
from twinpilot.bench.estimates import means_of
from twinpilot.config.loading import load_scenario, overridden
from twinpilot.config.scenario import Scenario
from twinpilot.extras import require_all
from twinpilot.run.comparison import episode_figures
from twinpilot.run.episodes import Run

EPISODES = 5  # seeds, each with records and a training of its own
RECORDED, DRIVES, STEPS = 40, 100, 2_000_000
RECORDS_SEED_OFFSET = 300_000
# With the scenario's rollouts it plans as the language model does, in a tenth of the time.
QUICK = {"planner.proposer": "uniform"}
# The cheap way to fewer requests, with no learning.
ASKING_LESS = {"pilot.triggers.uncertainty": 1.6}


def deployment(options: Options) -> Rows:
    """Every policy drives the same episodes of the simulator, and none of them was recorded."""
    require_all("torch", "stable_baselines3", "tensorboard")
    scenario = load_scenario("highway-dense", QUICK | options.overrides, origin="--set")
    rival = overridden(scenario, ASKING_LESS, "the benchmark")
    jobs = [partial(_learn, scenario, index, options.seed) for index in range(options.episodes)]
    jobs += [partial(_drive, each, options.seed) for each in (scenario, rival)]
    *afters, before, asking_less = options.finish(jobs, "policies")
    return [
        {"policy": "before", **before},
        {"policy": "before, asking less", **asking_less},
        {"policy": "after", **means_of(afters), "details": afters},
    ]


def _learn(scenario: Scenario, index: int, first_seed: int) -> dict[str, float]:
    from twinpilot.training.policy.train import train_policy

    train = partial(train_policy, steps=STEPS, origin={}, progress=Progress(disable=True))
    with tempfile.TemporaryDirectory() as name:
        folder, policy = Path(name), Path(name) / "learned.onnx"
        record(Run(scenario, RECORDED, first_seed + RECORDS_SEED_OFFSET + index * RECORDED), folder)
        began_s = time.monotonic()
        train(scenario, policy, seed=first_seed + index, records=[folder])
        training_s = time.monotonic() - began_s
        learned = overridden(scenario, {"policy": policy}, "the benchmark")
        return _drive(learned, first_seed) | {"training_s": training_s}


def _drive(scenario: Scenario, seed: int) -> dict[str, float]:
    figures = episode_figures(scenario, DRIVES, seed)
    return {name: float(values.mean()) for name, values in figures.items()}
