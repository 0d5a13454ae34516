"""The predictor's network, in which no sign of danger can lower the probability.

Collisions are rare, and one action seldom decides them. A free network fits that noise, and then
ranks actions at random. Positive weights, drawn toward where they began, rank them sensibly where
the examples say little, and keep a user's few records from undoing what a shipped predictor knows.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from twinpilot.policies.predictor import INPUT, METADATA_KEY, OUTPUT, PredictorDescription
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.torch_export import export
from twinpilot.training.predictor.examples import Examples

UNITS = 16
UPDATES, BATCH = 1500, 4096
PULL = 3.0  # toward the start, in units of log-likelihood for a squared step of one


class Monotone(nn.Module):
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


def fit(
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


def load(network: Monotone, file: Path) -> None:
    stored = onnx.load_model_from_string(file.read_bytes()).graph.initializer
    weights = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in stored}
    try:
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
    except (KeyError, RuntimeError):
        raise InputError(f"{file}: twinpilot did not train it, and cannot go on from it") from None


def save(network: Monotone, description: PredictorDescription, file: Path) -> None:
    example = {INPUT: torch.zeros(2, len(network.direct))}
    model = export(network, example, [OUTPUT], any_batch=True, keep_weights=True)
    for port in (*model.graph.input, *model.graph.output):  # a session pins "batch" to one row
        port.type.tensor_type.shape.dim[0].dim_param = "actions"
    onnx.helper.set_model_props(model, {METADATA_KEY: description.model_dump_json()})
    file.write_bytes(model.SerializeToString())
