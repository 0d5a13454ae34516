"""Trains or fine-tunes a collision predictor on records, and tries it on episodes held back."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.progress import Progress

from twinpilot.files import sha256_of
from twinpilot.policies.predictor import (
    SHIPPED_PREDICTOR,
    FilePredictor,
    PredictorDescription,
    hazards_of,
    shipped_predictor,
)
from twinpilot.records.finding import first_parts, warn_of_losses
from twinpilot.records.reader import Record
from twinpilot.run.replay_parts import Parts
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.predictor import network as networks
from twinpilot.training.predictor.examples import Collector, Examples
from twinpilot.training.predictor.scores import auroc, calibration_error

HELD_BACK_EVERY = 5
FEWEST_COLLIDING_FRAMES = 50  # to calibrate on; with fewer, the motion model's odds stand

logger = logging.getLogger("twinpilot")


class Recipe(NamedTuple):
    """`base` is a file to go on from, `shipped` for the domain's own, or `none`."""

    base: str = SHIPPED_PREDICTOR
    horizon_s: float | None = None
    rollouts: int = 4
    seed: int = 0
    trusted: bool = False


def train_predictor(
    paths: Sequence[Path],
    out: Path,
    recipe: Recipe,
    overrides: Mapping[str, Any],
    command: str,
    progress: Progress,
) -> dict[str, Any]:
    """Gives what it learned from, and how it does on the recorded frames that it did not."""
    runs = _open(paths, overrides, recipe.trusted)
    domain = runs[0][1].domain
    base = _base_file(recipe.base, domain)
    before = FilePredictor(base, domain) if base else None
    network, hazards = _start(domain, base, recipe.seed), hazards_of(domain)
    horizon_s = recipe.horizon_s or (before.description if before else hazards).horizon_s

    reading = partial(progress.advance, progress.add_task("episodes", total=None))
    collector = Collector(horizon_s, recipe.rollouts, recipe.seed, reading)
    for record, parts in runs:
        collector.add(record, parts)
        warn_of_losses(record)
    examples = _usable(collector.examples())
    # By seed, since two runs of one seed share their world.
    held_back = examples.seeds % HELD_BACK_EVERY == HELD_BACK_EVERY - 1
    held_back &= not held_back.all()
    _learn(network, examples.where(~held_back), progress)

    description = PredictorDescription(
        domain=domain.name,
        features=hazards.name,
        horizon_s=horizon_s,
        origin={"command": command, "base_sha256": base and sha256_of(base)},
    )
    networks.save(network, description, out)
    after, trial = FilePredictor(out, domain), examples.where(held_back & examples.recorded)
    _check_parity(network, after, examples)
    if before is not None and before.description.horizon_s != horizon_s:
        before = None  # it answered another question
    scores = {"before": _scores(before, trial), "after": _scores(after, trial)}
    return _counts(examples, list(collector.episodes.values())) | scores


def _open(
    paths: Sequence[Path], overrides: Mapping[str, Any], trusted: bool
) -> list[tuple[Record, Parts]]:
    # File by file, or a folder's unfinished records would be left out, and with them the crash.
    files = [file for path in paths for file in sorted(path.glob("*.mcap")) or [path]]
    settings, runs = {**overrides, "gate.predictor": None}, []
    for record in map(Record, first_parts(files, logger.warning)):
        parts = Parts(record, settings, logger.warning, trusted=trusted)
        runs.append((record, parts))
        if parts.domain.hazards is None:
            raise InputError(f"{record.path}: its domain, '{parts.domain.name}', has no predictor")
        if parts.domain.name != (first := runs[0][1].domain.name):
            raise InputError(
                f"{record.path}: its domain is '{parts.domain.name}', and that of "
                f"{runs[0][0].path.name} is '{first}'; train one predictor for each"
            )
    return runs


def _base_file(base: str, domain: Domain) -> Path | None:
    if base == SHIPPED_PREDICTOR:
        return shipped_predictor(domain.name)
    return None if base == "none" else Path(base).expanduser()


def _start(domain: Domain, base: Path | None, seed: int) -> networks.Monotone:
    torch.set_num_threads(1)  # the same result on any number of cores
    torch.manual_seed(seed)
    situation = domain.example()
    row = hazards_of(domain).features(situation, [domain.envelope.backup(situation.setpoint)[0]])
    network = networks.Monotone(row.shape[1])
    if base is not None:
        networks.load(network, base)
    return network


def _usable(examples: Examples | None) -> Examples:
    if examples is None:
        raise InputError("no episode in the records outlasts the horizon; record longer ones")
    examples = examples.where(np.isfinite(examples.features.sum(axis=1)))
    if not examples.collided.any():
        raise InputError(
            "nothing collides in the records, or in rollouts from them, so there is nothing to "
            "learn from; record more or harder episodes"
        )
    return examples


def _learn(network: networks.Monotone, examples: Examples, progress: Progress) -> None:
    advance = partial(progress.advance, progress.add_task("fitting", total=2 * networks.UPDATES))
    networks.fit(network, examples, list(network.parameters()), advance)
    # Rollouts say which action is worse, but only the records say how often things go wrong.
    recorded = examples.where(examples.recorded)
    if recorded.collided.sum() >= FEWEST_COLLIDING_FRAMES:
        networks.fit(network, recorded, [network.calibration], advance)


@torch.no_grad()
def _check_parity(network: networks.Monotone, written: FilePredictor, examples: Examples) -> None:
    wanted = network(torch.from_numpy(examples.features)).numpy()
    if not np.allclose(written.run(examples.features), wanted, atol=1e-4):
        raise RunError("the exported predictor differs from the trained one; nothing was written")


def _counts(examples: Examples, endings: list[bool]) -> dict[str, int]:
    recorded, imagined = examples.where(examples.recorded), examples.where(~examples.recorded)
    return {
        "episodes": len(endings),
        "collisions": sum(endings),
        "frames": len(recorded.collided),
        "rollouts": round(imagined.trials.sum()),
        "rollout_collisions": round((imagined.collided * imagined.trials).sum()),
    }


def _scores(predictor: FilePredictor | None, trial: Examples) -> dict[str, float] | None:
    collided = trial.collided > 0
    if predictor is None or collided.all() or not collided.any():
        return None
    probabilities = predictor.run(trial.features).astype(np.float64)
    return {
        "auroc": auroc(probabilities, collided),
        "calibration_error": calibration_error(probabilities, collided),
    }
