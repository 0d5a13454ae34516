"""What the predictor's vetoes buy where the envelope is not enough: a weak policy in a jam."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import Progress

from twinpilot.bench import Options, Rows
from twinpilot.bench.columns import Episodes
from twinpilot.bench.driving import drive_suite, record, rows_of, suite_of
from twinpilot.bench.estimates import Figure, mean_of
from twinpilot.bench.predictor import DENSITY, ENVELOPE_ALONE
from twinpilot.config.loading import load_scenario
from twinpilot.extras import require_all
from twinpilot.run.episodes import Run

EPISODES = 500
JAM = {DENSITY: 1.68, **ENVELOPE_ALONE}
WEAK_STEPS, NEARLY_EMPTY = 100_000, {"domain.practice_density": 0.2}
TRAINING_EPISODES, TRAINING_SEED = 200, 600_000
HORIZON_S = 20.0  # past the envelope's own, which is where its crashes begin


def vetoes(options: Options) -> Rows:
    """Records the envelope alone on other seeds, fine-tunes on that, and drives paired episodes."""
    require_all("torch", "stable_baselines3")
    folder, jam = options.made, {**JAM, **options.overrides}
    if not any(key.partition(".")[0] == "policy" for key in jam):
        jam["policy"] = folder / "weak.onnx"
        options.finish([partial(_train_weak_policy, folder)], "weak policy")
    scenario = load_scenario("highway", jam, origin="--set")
    run = Run(scenario, min(TRAINING_EPISODES, options.episodes), TRAINING_SEED)
    options.finish([partial(_fine_tune, run, folder)], "fine-tuning")
    arms = {
        "envelope alone": jam,
        "fine-tuned predictor": jam | {"gate.predictor": folder / "tuned.onnx"},
        "always brake": jam | {"policy": "backup"},
    }
    suite = suite_of("highway", arms, ("crashes", "speed_mps", "vetoed_%"), options)
    driven = drive_suite(suite, options)
    rows = rows_of(suite.tables[0], iter(driven))
    return [row | _against(each, driven[0]) for row, each in zip(rows, driven, strict=True)]


def _train_weak_policy(folder: Path) -> None:
    from twinpilot.training.policy.train import train_policy

    empty, silent = load_scenario("highway", NEARLY_EMPTY), Progress(disable=True)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # its checkpoints are of no use
        file = Path(scratch) / "weak.onnx"
        train_policy(empty, file, steps=WEAK_STEPS, seed=0, origin={}, progress=silent)
        file.replace(folder / file.name)


def _fine_tune(run: Run, folder: Path) -> None:
    from twinpilot.training.predictor.train import Recipe, train_predictor

    record(run, records := folder / "records")
    recipe, silent = Recipe(horizon_s=HORIZON_S), Progress(disable=True)
    train_predictor([records], folder / "tuned.onnx", recipe, {}, "", silent)


def _against(arm: Episodes, rival: Episodes) -> dict[str, Figure]:
    """Paired by seed, as a share of the rival's."""

    def drop(key: str) -> Figure:
        theirs, ours = (np.array([each[key] for each in side]) for side in (rival, arm))
        return mean_of(100 * (theirs - ours) / (theirs.mean() or 1))

    return {} if arm is rival else {"fewer_crashes_%": drop("crash"), "slower_%": drop("speed_mps")}
