"""Writes a trained policy as a policy file, with its uncertainty, through the parity check."""

from __future__ import annotations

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
from twinpilot.policies.network import Network
from twinpilot.policies.parity import TOLERANCE
from twinpilot.runtime.actions import ActionSpace, Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import RunError
from twinpilot.training.importing.torch_export import export
from twinpilot.training.importing.writing import write_checked
from twinpilot.training.policy.learner import Learner
from twinpilot.training.policy.uncertainty import FAMILIAR_SHARE, fit_ensemble

MOST_FAMILIAR_STATES = 1_000_000
CHECKED_STATES = 1000
FAMILIAR_AMONG_MOMENTS = (
    0.9  # most of those states are hard ones, where the planner is still of use
)


class _Bounded(nn.Module):
    """From the -1 to 1 of practice to the domain's own units."""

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
        actor.append(_Bounded(domain.actions))
    model = _Exported(actor, ensemble).eval()
    _write(model, _describe(domain, origin), features[:CHECKED_STATES], out)
    _check_uncertainty(ensemble, features[:CHECKED_STATES], out)


def _visited_states(learner: Learner, count: int) -> Tensor:
    """States of whole episodes, driven as the policy will be deployed, in random order."""
    practice = learner.env.practice
    visited = [learner.env.reset()]
    while len(visited) * len(visited[0]) < max(count, CHECKED_STATES):
        step = practice.step(learner.act(visited[-1]))
        practice.restart(step.terminated | step.truncated)
        visited.append(practice.features())
    states = torch.from_numpy(np.concatenate(visited))
    return states[torch.randperm(len(states))]


def _describe(domain: Domain, origin: dict[str, Any]) -> Description:
    name, features = next(iter(domain.features.items()))
    return Description(
        domain=domain.name,
        period_s=domain.period_s,
        inputs=(Input(name="features", shape=features.shape, features=name),),
        action=_action_part(domain.actions),
        uncertainty_output="uncertainty",
        origin=origin,
    )


def _action_part(actions: ActionSpace) -> ActionPart:
    if isinstance(actions, Continuous):
        shape = (len(actions.names),)
        return ContinuousAction(output="action", shape=shape, low=actions.low, high=actions.high)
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
