"""Fits a trained policy's uncertainty, and writes both as a policy file after a parity check.

The uncertainty is epistemic, and comes from an ensemble of heads with randomised priors. Each head
is a small network added to a frozen random one, and all learn the policy's value on the states that
it visited. Where there was data they have to agree. Elsewhere their priors show through, and their
spread says so (Osband, Aslanides and Cassirer, 2018).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor, nn

from twinpilot.policies.description import (
    ActionPart,
    ContinuousAction,
    Description,
    DiscreteAction,
    Input,
)
from twinpilot.policies.network import TOLERANCE, Network
from twinpilot.runtime import thrust_and_rates
from twinpilot.runtime.actions import ActionSpace, Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import RunError
from twinpilot.training.importing.parity import write_checked
from twinpilot.training.importing.torch_export import export
from twinpilot.training.policy.learner import Learner

HEADS = 6
HEAD_WIDTH = 48
PRIOR_WIDTH = 16
PRIOR_SCALE = 4.0
BATCH = 512
FAMILIAR_SHARE = 0.96


class _Heads(nn.Module):
    """Runs several networks of one hidden layer as a single module."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, HEADS * width)
        self.weights = nn.Parameter(torch.randn(HEADS, width) / width**0.5)

    def forward(self, features: Tensor) -> Tensor:
        hidden = torch.relu(self.hidden(features)).reshape(-1, *self.weights.shape)
        return (hidden * self.weights).sum(dim=2)


class Ensemble(nn.Module):
    """Value heads with randomised priors. Its output is their spread, divided by `unit`."""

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


MOST_FAMILIAR_STATES = 1_000_000
CHECKED_STATES = 1000
# Most states of a training from records are hard ones, where the planner is still of use.
FAMILIAR_AMONG_MOMENTS = 0.9


class Bounded(nn.Module):
    """Maps the network's output, from -1 to 1, to the domain's own units."""

    def __init__(self, actions: Continuous) -> None:
        super().__init__()
        self.low, self.high = torch.tensor(actions.low), torch.tensor(actions.high)

    def forward(self, unit: Tensor) -> Tensor:
        return self.low + (unit.clamp(-1, 1) + 1) / 2 * (self.high - self.low)


class _Exported(nn.Module):
    def __init__(self, actor: nn.Module, ensemble: nn.Module) -> None:
        super().__init__()
        self.actor, self.ensemble = actor, ensemble

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(features), self.ensemble(features)


def write_policy(learner: Learner, out: Path, origin: dict[str, Any], progress: Progress) -> None:
    """Fit the uncertainty on states that the policy visits, and write the policy file `out`."""
    features = _visited_states(learner, min(learner.steps // 16, MOST_FAMILIAR_STATES))
    with torch.no_grad():
        parts = torch.split(features, 8192)
        values = torch.cat([learner.ppo.policy.predict_values(part) for part in parts])
    updates = len(features) // 50
    task = progress.add_task("uncertainty heads", total=updates)
    familiar = FAMILIAR_AMONG_MOMENTS if learner.moments else FAMILIAR_SHARE
    ensemble = fit_ensemble(features, values, updates, partial(progress.advance, task), familiar)

    actor, domain = learner.ppo.actor, learner.domain
    if isinstance(domain.actions, Continuous):
        actor.append(Bounded(domain.actions))
    model = _Exported(actor, ensemble).eval()
    _write(model, _describe(domain, origin), features[:CHECKED_STATES], out)
    _check_uncertainty(ensemble, features[:CHECKED_STATES], out)


def _visited_states(learner: Learner, count: int) -> Tensor:
    """Drive whole episodes as the deployed policy will, and return their states shuffled."""
    world = learner.env.world
    visited = [learner.env.reset()]
    while len(visited) * len(visited[0]) < max(count, CHECKED_STATES):
        step = world.step(learner.act(visited[-1]))
        world.restart(step.terminated | step.truncated)
        visited.append(world.features())
    states = torch.from_numpy(np.concatenate(visited))
    return states[torch.randperm(len(states))]


def _describe(domain: Domain, origin: dict[str, Any]) -> Description:
    name, features = next(iter(domain.features.items()))
    return Description(
        domain=domain.name,
        period_s=domain.period_s,
        inputs=(Input(name="features", shape=features.shape, features=name),),
        action=action_part(domain.actions),
        uncertainty_output="uncertainty",
        origin=origin,
    )


def action_part(actions: ActionSpace) -> ActionPart:
    if isinstance(actions, Continuous):
        return ContinuousAction(
            output="action",
            shape=(len(actions.names),),
            low=actions.low,
            high=actions.high,
            # Thrust has to be declared. Without names, a file opens in earlier versions too.
            names=actions.names if actions.names == thrust_and_rates.NAMES else (),
        )
    return DiscreteAction(output="logits", names=actions.names)


@torch.no_grad()
def _write(model: _Exported, description: Description, features: Tensor, out: Path) -> None:
    outputs = [description.action.output, "uncertainty"]
    write_checked(
        export(model, {"features": features[:1]}, outputs, any_batch=True),
        description,
        lambda observation, _: model.actor(torch.from_numpy(observation["features"])).numpy(),
        (({"features": row}, False) for row in features.numpy()),
        out,
    )


@torch.no_grad()
def _check_uncertainty(ensemble: nn.Module, features: Tensor, file: Path) -> None:
    network = Network(file)
    for row, wanted in zip(features.numpy(), ensemble(features).numpy(), strict=True):
        network.inputs["features"][:] = row
        network.run()
        got = network.uncertainty
        if not np.allclose(got, wanted, rtol=TOLERANCE, atol=TOLERANCE):
            raise RunError(f"the exported uncertainty is {got} where the trained one is {wanted}")
