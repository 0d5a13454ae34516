"""Trains or fine-tunes a collision predictor on records, and scores it on held-out episodes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from rich.progress import Progress
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from twinpilot.files import sha256_of
from twinpilot.policies.predictor import (
    INPUT,
    METADATA_KEY,
    OUTPUT,
    SHIPPED_PREDICTOR,
    FilePredictor,
    PredictorDescription,
    hazards_of,
    shipped_predictor,
)
from twinpilot.records.finding import first_parts, warn_of_losses
from twinpilot.records.reader import Record
from twinpilot.run.replay_setup import ReplaySetup
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.prediction import Hazards
from twinpilot.training.importing.torch_export import export
from twinpilot.training.predictor.examples import Collector, Examples
from twinpilot.training.predictor.scores import auroc, calibration_error

UNITS = 16
UPDATES, BATCH = 1500, 4096
PULL = 3.0  # toward the start, in units of log-likelihood for a squared step of one


class Monotone(nn.Module):
    """The predictor's network, in which no sign of danger can lower the probability.

    Collisions are rare, and one action seldom decides them. A free network fits that noise, and
    then ranks actions at random. Positive weights, drawn toward where they began, rank them
    sensibly where the examples say little, and keep a user's few records from undoing what a
    shipped predictor knows.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.direct = nn.Parameter(torch.full((inputs,), -1.0))
        self.inward = nn.Parameter(torch.randn(inputs, UNITS) - 1.5)
        self.thresholds = nn.Parameter(6 * torch.rand(UNITS))
        self.outward = nn.Parameter(torch.full((UNITS,), -1.5))
        self.calibration = nn.Parameter(torch.tensor([1.0, -5.0]))

    def score(self, features: Tensor) -> Tensor:
        units = torch.sigmoid(features @ softplus(self.inward) - self.thresholds)
        return features @ softplus(self.direct) + units @ softplus(self.outward)

    def logits(self, features: Tensor) -> Tensor:
        return self.score(features) * self.calibration[0].abs() + self.calibration[1]

    def forward(self, features: Tensor) -> Tensor:
        return torch.sigmoid(self.logits(features))


def _fit(
    network: Monotone, examples: Examples, learned: list[nn.Parameter], advance: Callable[[], None]
) -> None:
    features, collided, trials = (torch.tensor(each, dtype=torch.float32) for each in examples[:3])
    starts = [each.detach().clone() for each in learned]
    optimiser = torch.optim.Adam(learned, lr=0.03)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, UPDATES)
    for _ in range(UPDATES):
        rows = torch.randint(len(features), (min(BATCH, len(features)),))
        logits = network.logits(features[rows])
        loss = binary_cross_entropy_with_logits(logits, collided[rows], trials[rows])
        for each, start in zip(learned, starts, strict=True):
            loss = loss + PULL * (each - start).square().sum() / len(features)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        advance()


def _load(network: Monotone, file: Path) -> None:
    stored = onnx.load_model_from_string(file.read_bytes()).graph.initializer
    weights = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in stored}
    try:
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
    except (KeyError, RuntimeError):
        raise InputError(f"{file}: twinpilot did not train it, and cannot go on from it") from None


def _save(network: Monotone, description: PredictorDescription, file: Path) -> None:
    example = {INPUT: torch.zeros(2, len(network.direct))}
    model = export(network, example, [OUTPUT], any_batch=True, keep_weights=True)
    for port in (*model.graph.input, *model.graph.output):  # a session pins "batch" to one row
        port.type.tensor_type.shape.dim[0].dim_param = "actions"
    onnx.helper.set_model_props(model, {METADATA_KEY: description.model_dump_json()})
    file.write_bytes(model.SerializeToString())


HELD_BACK_EVERY = 5
FEWEST_COLLIDING_FRAMES = 50  # to calibrate on; with fewer, the motion model's odds stand

logger = logging.getLogger("twinpilot")


class Recipe(NamedTuple):
    """A training's options. `base` is a file to fine-tune, `shipped` or `none`."""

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
    """Write the predictor `out`, and return counts of its data and its held-out scores."""
    runs = _open(paths, overrides, recipe.trusted)
    domain = runs[0][1].domain
    base = _base_file(recipe.base, domain)
    before = FilePredictor(base, domain) if base else None
    hazards = before.hazards if before else hazards_of(domain)
    network = _start(domain, hazards, base, recipe.seed)
    horizon_s = recipe.horizon_s or (before.description if before else hazards).horizon_s

    reading = partial(progress.advance, progress.add_task("episodes", total=None))
    collector = Collector(hazards.name, horizon_s, recipe.rollouts, recipe.seed, reading)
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
    _save(network, description, out)
    after, trial = FilePredictor(out, domain), examples.where(held_back & examples.recorded)
    _check_parity(network, after, examples)
    if before is not None and before.description.horizon_s != horizon_s:
        before = None  # it answered another question
    scores = {"before": _scores(before, trial), "after": _scores(after, trial)}
    return _counts(examples, list(collector.episodes.values())) | scores


def _open(
    paths: Sequence[Path], overrides: Mapping[str, Any], trusted: bool
) -> list[tuple[Record, ReplaySetup]]:
    # File by file, or a folder's unfinished records would be left out, and with them the crash.
    files = [file for path in paths for file in sorted(path.glob("*.mcap")) or [path]]
    settings, runs = {**overrides, "gate.predictor": None}, []
    for record in map(Record, first_parts(files, logger.warning)):
        parts = ReplaySetup(record, settings, logger.warning, trusted=trusted)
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


def _start(domain: Domain, hazards: Hazards, base: Path | None, seed: int) -> Monotone:
    torch.set_num_threads(1)  # the same result on any number of cores
    torch.manual_seed(seed)
    situation = domain.example()
    row = hazards.features(situation, [domain.envelope.backup(situation.setpoint)[0]])
    network = Monotone(row.shape[1])
    if base is not None:
        _load(network, base)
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


def _learn(network: Monotone, examples: Examples, progress: Progress) -> None:
    advance = partial(progress.advance, progress.add_task("fitting", total=2 * UPDATES))
    _fit(network, examples, list(network.parameters()), advance)
    # Rollouts say which action is worse, but only the records say how often things go wrong.
    recorded = examples.where(examples.recorded)
    if recorded.collided.sum() >= FEWEST_COLLIDING_FRAMES:
        _fit(network, recorded, [network.calibration], advance)


@torch.no_grad()
def _check_parity(network: Monotone, written: FilePredictor, examples: Examples) -> None:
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
