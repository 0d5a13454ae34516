"""The collision predictor: how well it foresees, beside a time-to-collision rule."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinpilot.assembly.building import build_domain, build_predictor
from twinpilot.assembly.loading import load_scenario
from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import GATE_ALONE, tallied
from twinpilot.bench.reliability import plot_reliability
from twinpilot.policies.predictor import hazards_of
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.training.predictor import scores
from twinpilot.training.predictor.frames import Frame, Frames, collided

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
PLOT = Path("runs/reliability.png")


class Foresight(NamedTuple):
    """For each frame, what was predicted, the rival's time to collision, and what happened."""

    frames: list[tuple[float, float, bool]]
    collisions: int


def predictor(options: Options) -> Rows:
    """The shipped predictors look on while the envelope alone guards, as in their training."""
    rows, curves = [], {}
    for domain, conditions in CONDITIONS.items():
        seen = {
            label: _look_on(label, name, keys, options._replace(episodes=times * options.episodes))
            for label, name, keys, times in conditions
        }
        frames = [frame for each in seen.values() for frame in each.frames]
        pooled = Foresight(frames, sum(each.collisions for each in seen.values()))
        rows += [_scored(label, each) for label, each in {domain: pooled, **seen}.items()]
        probabilities, _, outcomes = np.array(frames).reshape(-1, 3).T
        curves[domain] = scores.reliability(probabilities, outcomes > 0)
    plot_reliability(curves, PLOT)
    print(f"Reliability plot: {PLOT}")
    return rows


def _look_on(label: str, name: str, settings: Mapping[str, Any], options: Options) -> Foresight:
    keys = {**GATE_ALONE, "gate.predictor": "shipped", **settings, **options.overrides}
    scenario = load_scenario(name, keys, origin="--set")
    domain = build_domain(scenario)
    model, hazards = build_predictor(scenario, domain), hazards_of(domain)
    if model is None:
        raise InputError("--set: this suite needs a predictor, and the gate")
    seen: list[tuple[float, float, bool]] = []
    endings: list[bool] = []

    def take(frame: Frame) -> None:
        (probability,) = model.probabilities(frame.situation, [frame.action])
        seen.append(
            (
                probability,
                hazards.time_to_collision_s(frame.situation, frame.action),
                frame.collided,
            )
        )

    frames = Frames(domain, model.description.horizon_s, take)

    def listener(entry: Entry) -> None:
        frames(entry)
        if isinstance(entry.event, Ending):
            endings.append(collided(entry.event))

    tallied(load_scenario(name, keys | ENVELOPE_ALONE, origin="--set"), label, options, listener)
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
