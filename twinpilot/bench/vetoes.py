"""What the predictor's vetoes buy where the envelope is not enough: a weak policy in a jam."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinpilot.assembly.episodes import Run, run_in_process
from twinpilot.assembly.loading import load_scenario
from twinpilot.assembly.outputs import Outputs
from twinpilot.assembly.scenario import Scenario
from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import tallied
from twinpilot.bench.predictor import DENSITY, ENVELOPE_ALONE
from twinpilot.extras import require_all
from twinpilot.runtime.journal import Ending, Entry

EPISODES = 500
JAM = {DENSITY: 1.68, **ENVELOPE_ALONE}
WEAK_STEPS, NEARLY_EMPTY = 100_000, {"domain.practice_density": 0.2}
TRAINING_EPISODES, TRAINING_SEED = 200, 600_000
HORIZON_S = 20.0  # past the envelope's own, which is where its crashes begin


class _Arm(NamedTuple):
    crashed: list[bool]
    speed_mps: float
    vetoed: float


def vetoes(options: Options) -> Rows:
    """Records the envelope alone on other seeds, fine-tunes on that, and drives paired episodes."""
    require_all("torch", "stable_baselines3")
    with tempfile.TemporaryDirectory() as name:
        folder, jam = Path(name), {**JAM, **options.overrides}
        if not any(key.partition(".")[0] == "policy" for key in jam):
            jam["policy"] = _weak_policy(folder, options)
        tuned = _fine_tuned(_scenario(jam), folder, options)
        changes: dict[str, dict[str, Any]] = {
            "envelope alone": {},
            "fine-tuned predictor": {"gate.predictor": tuned},
            "always brake": {"policy": "backup"},
        }
        arms = {arm: _drive(_scenario(jam | each), arm, options) for arm, each in changes.items()}
    return [{"arm": arm, **_row(each, arms["envelope alone"])} for arm, each in arms.items()]


def _scenario(settings: Mapping[str, Any]) -> Scenario:
    return load_scenario("highway", settings, origin="--set")


def _weak_policy(folder: Path, options: Options) -> Path:
    from twinpilot.training.policy.train import train_policy

    empty, file = _scenario(NEARLY_EMPTY), folder / "weak.onnx"
    train_policy(empty, file, steps=WEAK_STEPS, seed=0, origin={}, progress=options.progress)
    return file


def _fine_tuned(scenario: Scenario, folder: Path, options: Options) -> Path:
    from twinpilot.training.predictor.train import Recipe, train_predictor

    run, file = (
        Run(scenario, min(TRAINING_EPISODES, options.episodes), TRAINING_SEED),
        folder / "tuned.onnx",
    )
    with closing(Outputs(run, folder)) as outputs:
        run_in_process(run, outputs)
    train_predictor([folder], file, Recipe(horizon_s=HORIZON_S), {}, "", options.progress)
    return file


def _drive(scenario: Scenario, arm: str, options: Options) -> _Arm:
    crashed: list[bool] = []

    def listener(entry: Entry) -> None:
        if isinstance(entry.event, Ending):
            crashed.append(entry.event.crashed)

    summary = tallied(scenario, arm, options, listener).summary()
    return _Arm(crashed, summary["mean_speed"], summary["vetoes"] / summary["ticks"])


def _row(arm: _Arm, rival: _Arm) -> dict[str, float]:
    """The interval is the 95 % one of the paired difference."""
    saved = np.subtract(rival.crashed, arm.crashed, dtype=float)
    percent = 100 / max(sum(rival.crashed), 1)
    return {
        "crashes": sum(arm.crashed),
        "speed_mps": arm.speed_mps,
        "vetoed_%": 100 * arm.vetoed,
        "fewer_crashes_%": float(saved.sum() * percent),
        "interval_%": float(1.96 * saved.std() * math.sqrt(len(saved)) * percent),
        "slower_%": 100 * (1 - arm.speed_mps / rival.speed_mps),
    }
