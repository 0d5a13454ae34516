"""Imitation learning, from the deployed policy and from the planner's and gate's interventions."""

from __future__ import annotations

import copy
from collections import deque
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
from twinpilot.runtime.training_world import Coaching, TrainingWorld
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


LESSONS, UPDATES_KEPT = 250, 16


class Coach:
    """Teaches a continuous policy the training world's own action, in the states that it visits.

    This is DAgger (Ross, Gordon and Bagnell, 2011). If `anchored`, the policy is held to how it
    began wherever the world has no action to offer, or the lessons would undo that.
    """

    def __init__(
        self, world: Coaching, actor: nn.Module, domain: Domain, *, anchored: bool
    ) -> None:
        self._world, self._actor, self._actions = world, actor, domain.actions
        self._anchor = copy.deepcopy(actor).requires_grad_(False) if anchored else None
        self._optimiser = torch.optim.Adam(actor.parameters())
        self._recent: deque[tuple[Tensor, Tensor]] = deque(maxlen=UPDATES_KEPT)

    def teach(self, visited: NDArray[np.float32], learning_rate: float) -> None:
        """Take in the features of the last update, and learn from those of the last few."""
        self._recent.append(self._labelled(visited.reshape(-1, visited.shape[-1])))
        features, wanted = map(torch.cat, zip(*self._recent, strict=True))
        self._optimiser.param_groups[0]["lr"] = learning_rate
        for _ in range(LESSONS if len(features) else 0):
            rows = torch.randint(len(features), (BATCH,))
            errors = self._actor(features[rows]) - wanted[rows]
            # Asking for more than a limit is as good as asking for the limit.
            beyond = (wanted[rows].abs() >= 1) & (errors * wanted[rows] > 0)
            self._optimiser.zero_grad()
            errors.masked_fill(beyond, 0).square().mean().backward()
            self._optimiser.step()

    def _labelled(self, visited: NDArray[np.float32]) -> tuple[Tensor, Tensor]:
        coached, actions = self._world.coached(visited)
        features, rows = torch.tensor(visited), torch.from_numpy(coached)
        wanted = torch.from_numpy(to_network(actions, self._actions))
        if self._anchor is None:
            return features[rows], wanted[rows].clamp(-1, 1)
        return features, torch.where(rows[:, None], wanted, self._anchor(features)).clamp(-1, 1)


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
