"""Epistemic uncertainty from an ensemble of heads with randomised priors.

Each head is a small network added to a frozen random one, and all learn the policy's value on the
states that it visited. Where there was data they have to agree. Elsewhere their priors show
through, and their spread says so (Osband, Aslanides and Cassirer, 2018).
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

HEADS = 6
HEAD_WIDTH = 48
PRIOR_WIDTH = 16
PRIOR_SCALE = 4.0
BATCH = 512
FAMILIAR_SHARE = 0.96


class _Heads(nn.Module):
    """Several one-hidden-layer networks, run as one."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, HEADS * width)
        self.weights = nn.Parameter(torch.randn(HEADS, width) / width**0.5)

    def forward(self, features: Tensor) -> Tensor:
        hidden = torch.relu(self.hidden(features)).reshape(-1, *self.weights.shape)
        return (hidden * self.weights).sum(dim=2)


class Ensemble(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.learned = _Heads(inputs, HEAD_WIDTH)
        self.prior = _Heads(inputs, PRIOR_WIDTH).requires_grad_(False)
        self.unit = 1.0

    def estimates(self, features: Tensor) -> Tensor:
        estimates: Tensor = self.learned(features) + PRIOR_SCALE * self.prior(features)
        return estimates

    def forward(self, features: Tensor) -> Tensor:
        estimates = self.estimates(features)
        offsets = estimates - estimates.mean(dim=1, keepdim=True)
        return (offsets * offsets).sum(dim=1, keepdim=True).sqrt() / self.unit


def fit_ensemble(
    features: Tensor,
    values: Tensor,
    updates: int,
    advance: Callable[[int], None],
    familiar: float = FAMILIAR_SHARE,
) -> Ensemble:
    """Fit the heads, and scale their spread so that the share `familiar` of states lie below 1."""
    ensemble = Ensemble(features.shape[1])
    targets = (values - values.mean()) / (values.std() + 1e-6)
    held_out = len(features) // 10
    optimiser = torch.optim.Adam(ensemble.learned.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, updates)
    for _ in range(updates):
        rows = torch.randint(held_out, len(features), (BATCH,))
        loss = (ensemble.estimates(features[rows]) - targets[rows]).square().mean()
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        advance(1)
    with torch.no_grad():
        ensemble.unit = float(ensemble(features[:held_out]).quantile(familiar))
    return ensemble
