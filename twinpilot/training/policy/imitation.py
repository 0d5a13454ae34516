"""Imitation learning, from the deployed policy and from the planner's and gate's interventions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from twinpilot.config.building import build_policy
from twinpilot.config.scenario import Scenario
from twinpilot.policies.driving import FilePolicy
from twinpilot.policies.settings import PolicySettings
from twinpilot.runtime.domain import Domain, Extension
from twinpilot.runtime.pilot import PilotPolicy
from twinpilot.runtime.training_world import TrainingWorld
from twinpilot.runtime.types import Action, Situation
from twinpilot.training.policy.ppo import to_domain, to_network

COPIED_TICKS, COPYING_UPDATES, BATCH = 100, 2000, 512
SMOOTHING = 0.05  # so that a copy still explores


class Examples:
    """Features, each with the action that the policy should learn to take."""

    def __init__(self, features: NDArray[np.float32], actions: ArrayLike, domain: Domain) -> None:
        self._features = torch.from_numpy(features)
        self._actions = torch.from_numpy(to_network(np.array(actions), domain.actions))

    @classmethod
    def of(cls, pairs: Sequence[tuple[Situation, Action]], domain: Domain) -> Examples:
        feature_set = next(iter(domain.features.values()))
        features = np.zeros((len(pairs), *feature_set.shape), np.float32)
        for (situation, _), row in zip(pairs, features, strict=True):
            feature_set.fill(situation, row)
        return cls(features, [action for _, action in pairs], domain)

    def loss(self, actor: nn.Module, smoothing: float = 0.0) -> Tensor:
        """Return the actor's behaviour cloning loss on a random batch."""
        rows = torch.randint(len(self._features), (BATCH,))
        output, wanted = actor(self._features[rows]), self._actions[rows]
        if wanted.is_floating_point():
            return nn.functional.mse_loss(output, wanted)
        return nn.functional.cross_entropy(output, wanted, label_smoothing=smoothing)


def warm_start(actor: nn.Module, scenario: Scenario, domain: Domain, world: TrainingWorld) -> None:
    """Initialise the actor as the scenario's policy.

    A policy that twinpilot trained gives its weights, and any other is copied by behaviour cloning.
    """
    policy = build_policy(scenario, domain)
    if not (
        isinstance(policy, FilePolicy) and _load(actor, scenario.settings.policy, policy, domain)
    ):
        examples = _collect_examples(policy, domain, world)
        optimiser = torch.optim.Adam(actor.parameters(), lr=1e-3)
        for _ in range(COPYING_UPDATES):
            optimiser.zero_grad()
            examples.loss(actor, SMOOTHING).backward()  # type: ignore[no-untyped-call]
            optimiser.step()


def _load(actor: nn.Module, settings: PolicySettings, policy: FilePolicy, domain: Domain) -> bool:
    if not policy.network.description.trained_here or settings.is_rewired:
        return False
    stored = {
        each.name.removeprefix("actor."): torch.tensor(onnx.numpy_helper.to_array(each))
        for each in onnx.load(Path(settings.file)).graph.initializer
        if each.name.startswith("actor.")
    }
    wanted = {name: weights.shape for name, weights in actor.state_dict().items()}
    features, taken = next(iter(domain.features.values())), policy.network.description.inputs[0]
    if isinstance(features, Extension) and taken.features == features.begins_with:
        first, added = next(iter(wanted)), features.shape[0] - taken.shape[0]
        stored[first] = nn.functional.pad(stored[first], (0, added))
    if wanted != {name: weights.shape for name, weights in stored.items()}:
        return False
    actor.load_state_dict(stored)
    return True


def _collect_examples(policy: PilotPolicy, domain: Domain, world: TrainingWorld) -> Examples:
    """Drive the policy, and collect its actions. It is reset each time, as a copy has no memory."""
    seen, taken = [], list[Action]()
    for _ in range(COPIED_TICKS):
        seen.append(world.features())
        for row in range(len(seen[-1])):
            policy.reset(len(taken))
            taken.append(domain.actions.pick(policy.evaluate(world.situation(row)).values))
        latest = to_network(np.array(taken[-len(seen[-1]) :]), domain.actions)
        step = world.step(to_domain(latest, domain.actions))
        world.restart(step.terminated | step.truncated)
    return Examples(np.concatenate(seen), taken, domain)
