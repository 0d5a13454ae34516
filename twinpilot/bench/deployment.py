"""One round of learning from records: drive, train on what went wrong, and drive again."""

from __future__ import annotations

import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from twinpilot.assembly.comparison import Figures, episode_figures
from twinpilot.assembly.episodes import Run, run_in_process
from twinpilot.assembly.loading import load_scenario, overridden
from twinpilot.assembly.outputs import Outputs
from twinpilot.assembly.scenario import Scenario
from twinpilot.bench import Options, Rows
from twinpilot.bench.teaching import with_intervals
from twinpilot.extras import require_all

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
    before, afters, walls_s = _means(_drive(scenario, "before", options)), [], []
    for index in range(options.episodes):
        with tempfile.TemporaryDirectory() as folder:
            policy = Path(folder) / "learned.onnx"
            walls_s.append(_learn(scenario, index, policy, options))
            learned = overridden(scenario, {"policy": policy}, "the benchmark")
            afters.append(_means(_drive(learned, f"after, seed {index + 1}", options)))
    after = with_intervals({name: [each[name] for each in afters] for name in before})
    rival = _drive(overridden(scenario, ASKING_LESS, "the benchmark"), "asking less", options)
    return [
        {"policy": "before", **before},
        {"policy": "before, asking less", **_means(rival)},
        {"policy": "after", **after, "training_s": sum(walls_s) / len(walls_s), "details": afters},
    ]


def _learn(scenario: Scenario, index: int, out: Path, options: Options) -> float:
    """Returns how long the training took."""
    from twinpilot.training.policy.train import train_policy

    run = Run(scenario, RECORDED, options.seed + RECORDS_SEED_OFFSET + index * RECORDED)
    with closing(Outputs(run, out.parent)) as outputs:
        run_in_process(run, outputs)
    began_s, seed = time.monotonic(), options.seed + index
    train = partial(train_policy, origin={}, progress=options.progress)
    train(scenario, out, steps=STEPS, seed=seed, records=[out.parent])
    return time.monotonic() - began_s


def _drive(scenario: Scenario, arm: str, options: Options) -> Figures:
    task = options.progress.add_task(arm, total=DRIVES)
    return episode_figures(scenario, DRIVES, options.seed, partial(options.progress.advance, task))


def _means(figures: Figures) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in figures.items()}
