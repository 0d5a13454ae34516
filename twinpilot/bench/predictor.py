"""The suites `predictor`, `predictor-paired` and `vetoes` score predictions, and what they buy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.progress import Progress

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import NO_PLANNER, drive_suite, record, rows_of, suite_of
from twinpilot.bench.figures import Episodes, Figure, mean_of
from twinpilot.bench.files import Suite
from twinpilot.bench.training import train_quietly
from twinpilot.config.building import build_domain, build_predictor
from twinpilot.config.loading import load_scenario
from twinpilot.extras import require, require_all
from twinpilot.files import replacing
from twinpilot.policies.predictor import hazards_of
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.training.predictor import scores
from twinpilot.training.predictor.examples import Frame, Frames
from twinpilot.training.predictor.scores import Bin

ENVELOPE_ALONE = {**NO_PLANNER, "gate.predictor": None}
DENSITY = "sim.config.vehicles_density"
# For each domain: a label, the scenario, its settings, and how many times `--episodes` it gets.
CONDITIONS: dict[str, list[tuple[str, str, dict[str, Any], int]]] = {
    "highway": [
        ("density 1.5", "highway-dense", {}, 1),
        ("density 1.8, random", "highway", {DENSITY: 1.8, "policy": "random"}, 1),
        ("density 2", "highway", {DENSITY: 2}, 1),
        ("density 2, random", "highway", {DENSITY: 2, "policy": "random"}, 1),
    ],
    "navigation": [
        (f"{body}, plaza", body, {"sim.world": "plaza"}, 1) for body in ("rover", "racecar", "uav")
    ],
}


class Predictions(NamedTuple):
    """For each frame, the predicted probability, the rival's time to collision, and the outcome."""

    frames: list[tuple[float, float, bool]]
    collisions: int


def predictor(options: Options) -> Rows:
    """Score the shipped predictors beside a time-to-collision rule.

    They only watch while the envelope alone guards, as in their training.
    """
    jobs = {
        label: partial(
            _predict_passively, name, keys | options.overrides, n * options.episodes, options.seed
        )
        for conditions in CONDITIONS.values()
        for label, name, keys, n in conditions
    }
    results = dict(zip(jobs, options.finish([*jobs.values()], "conditions"), strict=True))
    rows, curves = [], {}
    for domain, conditions in CONDITIONS.items():
        seen = {label: Predictions(*results[label]) for label, *_ in conditions}
        frames = [frame for each in seen.values() for frame in each.frames]
        pooled = Predictions(frames, sum(each.collisions for each in seen.values()))
        rows += [_scored(label, each) for label, each in {domain: pooled, **seen}.items()]
        probabilities, _, outcomes = np.array(frames).reshape(-1, 3).T
        curves[domain] = scores.reliability(probabilities, outcomes > 0)
    plot_reliability(curves, options.folder / "reliability.png")
    return rows


def _predict_passively(
    name: str, settings: Mapping[str, Any], episodes: int, seed: int
) -> Predictions:
    keys = {**NO_PLANNER, "gate.predictor": "shipped", **settings}
    scenario = load_scenario(name, keys, origin="--set")
    domain = build_domain(scenario)
    model, hazards = build_predictor(scenario, domain), hazards_of(domain)
    if model is None:
        raise InputError("--set: this suite needs a predictor, and the gate")
    seen: list[tuple[float, float, bool]] = []
    endings: list[bool] = []

    def take(frame: Frame) -> None:
        (probability,) = model.probabilities(frame.situation, [frame.action])
        rival_s = hazards.time_to_collision_s(frame.situation, frame.action)
        seen.append((float(probability), float(rival_s), bool(frame.collided)))

    frames = Frames(domain, model.description.horizon_s, take)

    def listener(entry: Entry) -> None:
        frames(entry)
        if isinstance(entry.event, Ending):
            endings.append(entry.event.crashed)

    alone = load_scenario(name, keys | ENVELOPE_ALONE, origin="--set")
    run_in_process(Run(alone, episodes, seed), listener)
    return Predictions(seen, sum(endings))


def _scored(label: str, predictions: Predictions) -> dict[str, Any]:
    """Score predictions by AUROC, expected calibration error and average precision."""
    probabilities, times_s, outcomes = np.array(predictions.frames).reshape(-1, 3).T
    row: dict[str, Any] = {"table": "predictor", "in": label, "collisions": predictions.collisions}
    if (hit := outcomes > 0).all() or not hit.any():
        return row
    return row | {
        "auroc_%": 100 * scores.auroc(probabilities, hit),
        "ece_%": 100 * scores.calibration_error(probabilities, hit),
        "ap_%": 100 * scores.average_precision(probabilities, hit),
        "ttc_auroc_%": 100 * scores.auroc(-times_s, hit),
        "ttc_ap_%": 100 * scores.average_precision(-times_s, hit),
    }


def plot_reliability(curves: Mapping[str, Sequence[Bin]], file: Path) -> None:
    """Plot how often collisions came, against how likely they were said to be."""
    figure = require("matplotlib.figure").Figure((4.2 * len(curves), 4.2), layout="constrained")
    for index, (title, bins) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(1, len(curves), index, title=title, aspect="equal")
        axes.set(xlabel="predicted probability", ylabel="share of frames before a collision")
        axes.plot((0, 1), (0, 1), "--", color="grey", linewidth=1, label="perfect calibration")
        predicted, observed = [each.predicted for each in bins], [each.observed for each in bins]
        axes.plot(predicted, observed, "o-", label="held-out frames, with their count")
        for each in bins:
            place = each.predicted, each.observed
            axes.annotate(f"{each.frames:,}", place, (5, -10), textcoords="offset points", size=7)
        axes.legend(loc="upper left", fontsize=8, frameon=False)
    with replacing(file) as scratch:
        figure.savefig(scratch, format="png", dpi=90, bbox_inches="tight")


BODIES, WORLDS = ("rover", "racecar", "uav"), ("plaza", "forest")
AS_IN_THE_BODIES_SUITES = {"sim.time_limit": 60, "domain.places": {}}


def paired(options: Options) -> Rows:
    """Drive each body with the predictor off and on, in a crowd and where nothing moves."""
    options = options._replace(overrides=AS_IN_THE_BODIES_SUITES | options.overrides)
    columns, tables = ("success_%", "crashes", "struck", "arrival_s", "vetoed_%"), []
    for world, body in product(WORLDS, BODIES):
        arms: dict[str, dict[str, Any]] = {
            "predictor off": {"sim.world": world, "gate.predictor": None},
            "predictor on": {"sim.world": world, "gate.predictor": "shipped"},
        }
        (table,) = suite_of(body, arms, columns, options).tables
        tables.append(table._replace(title=f"{body}, {world}"))
    driven, rows = drive_suite(Suite(options.seeds, tables), options), []
    for table, off, on in zip(tables, driven[::2], driven[1::2], strict=True):
        without, with_it = rows_of(table, iter([off, on]))
        rows += [without, with_it | _against(on, off)]
    return rows


JAM = {DENSITY: 1.68, **ENVELOPE_ALONE}
WEAK_STEPS, NEARLY_EMPTY = 100_000, {"domain.practice_density": 0.2}
TRAINING_EPISODES, TRAINING_SEED = 200, 600_000
HORIZON_S = 20.0  # past the envelope's own, which is where its crashes begin


def vetoes(options: Options) -> Rows:
    """Measure what vetoes buy where the envelope is not enough: for a weak policy in a jam.

    It records the envelope alone on other seeds, fine-tunes on that, and drives paired episodes.
    """
    require_all("torch", "stable_baselines3")
    folder, jam = options.work_folder, {**JAM, **options.overrides}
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
    train_quietly(load_scenario("highway", NEARLY_EMPTY), WEAK_STEPS, folder / "weak.onnx")


def _fine_tune(run: Run, folder: Path) -> None:
    from twinpilot.training.predictor.train import Recipe, train_predictor

    record(run, records := folder / "records")
    recipe, silent = Recipe(horizon_s=HORIZON_S), Progress(disable=True)
    train_predictor([records], folder / "tuned.onnx", recipe, {}, "", silent)


def _against(arm: Episodes, rival: Episodes) -> dict[str, Figure]:
    """Give the drop in crashes and in speed, paired by seed, as a share of the rival's."""

    def drop(key: str) -> Figure:
        theirs, ours = (np.array([each[key] for each in side]) for side in (rival, arm))
        return mean_of(100 * (theirs - ours) / (theirs.mean() or 1))

    return {} if arm is rival else {"fewer_crashes_%": drop("crash"), "slower_%": drop("speed_mps")}
