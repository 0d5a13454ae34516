"""The collision predictor: how well it foresees, beside a time-to-collision rule."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import GATE_ALONE
from twinpilot.bench.reliability import plot_reliability
from twinpilot.config.building import build_domain, build_predictor
from twinpilot.config.loading import load_scenario
from twinpilot.policies.predictor import hazards_of
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.training.predictor import scores
from twinpilot.training.predictor.examples import Frame, Frames

ENVELOPE_ALONE = {**GATE_ALONE, "gate.predictor": None}
DENSITY = "sim.config.vehicles_density"
EPISODES = 200  # which gives over 200 collisions in each domain
# For each domain: a label, the scenario, its settings, and how many times `--episodes` it gets.
CONDITIONS: dict[str, list[tuple[str, str, dict[str, Any], int]]] = {
    "highway": [
        ("density 1.5", "highway-dense", {}, 1),
        ("density 1.8, random", "highway", {DENSITY: 1.8, "policy": "random"}, 1),
        ("density 2", "highway", {DENSITY: 2}, 1),
        ("density 2, random", "highway", {DENSITY: 2, "policy": "random"}, 1),
    ],
    "navigation": [
        (f"{body}, crowd", body, {"sim.world": "crowd"}, times)
        for body, times in (("rover", 1), ("racecar", 3), ("uav", 1))
    ],
}


class Foresight(NamedTuple):
    """For each frame, what was predicted, the rival's time to collision, and what happened."""

    frames: list[tuple[float, float, bool]]
    collisions: int


def predictor(options: Options) -> Rows:
    """The shipped predictors look on while the envelope alone guards, as in their training."""
    jobs = {
        label: partial(_look_on, name, keys | options.overrides, n * options.episodes, options.seed)
        for conditions in CONDITIONS.values()
        for label, name, keys, n in conditions
    }
    looked = dict(zip(jobs, options.finish([*jobs.values()], "conditions"), strict=True))
    rows, curves = [], {}
    for domain, conditions in CONDITIONS.items():
        seen = {label: Foresight(*looked[label]) for label, *_ in conditions}
        frames = [frame for each in seen.values() for frame in each.frames]
        pooled = Foresight(frames, sum(each.collisions for each in seen.values()))
        rows += [_scored(label, each) for label, each in {domain: pooled, **seen}.items()]
        probabilities, _, outcomes = np.array(frames).reshape(-1, 3).T
        curves[domain] = scores.reliability(probabilities, outcomes > 0)
    plot_reliability(curves, options.folder / "reliability.png")
    return rows


def _look_on(name: str, settings: Mapping[str, Any], episodes: int, seed: int) -> Foresight:
    keys = {**GATE_ALONE, "gate.predictor": "shipped", **settings}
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
    return Foresight(seen, sum(endings))


def _scored(label: str, foresight: Foresight) -> dict[str, Any]:
    """`ece` is the expected calibration error, `ap` the average precision, and `ttc` the rival."""
    probabilities, times_s, outcomes = np.array(foresight.frames).reshape(-1, 3).T
    row: dict[str, Any] = {"table": "predictor", "in": label, "collisions": foresight.collisions}
    if (hit := outcomes > 0).all() or not hit.any():
        return row
    return row | {
        "auroc_%": 100 * scores.auroc(probabilities, hit),
        "ece_%": 100 * scores.calibration_error(probabilities, hit),
        "ap_%": 100 * scores.average_precision(probabilities, hit),
        "ttc_auroc_%": 100 * scores.auroc(-times_s, hit),
        "ttc_ap_%": 100 * scores.average_precision(-times_s, hit),
    }
