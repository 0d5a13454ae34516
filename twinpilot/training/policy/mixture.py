"""Draws each action from a mixture of guide and policy, and corrects the update by importance.

The aid `explore` gives the guide a fixed share of the actions, and adds an imitation reward from a
discriminator. The aid `mix` gives it 1 - h, where h is its normalised entropy. With both, it has
the larger share.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from stable_baselines3.common.distributions import Distribution
from torch import Tensor, nn
from torch import distributions as dist

from twinpilot.runtime.actions import ActionSpace, Discrete
from twinpilot.runtime.training_world import Aid, TrainingWorld
from twinpilot.training.policy.guide import Guide, Suggestions
from twinpilot.training.policy.ppo import to_domain, to_network

TOKENS, WIDTH = 8, 16
BATCH, UPDATES = 512, 24


class Discriminator(nn.Module):
    """Tells the guide's actions from the policy's, and rewards those that resemble the guide's.

    The features become a few tokens, and the action attends to those that bear on it.
    """

    def __init__(self, features: int, actions: int) -> None:
        super().__init__()
        self._actions = actions
        self.tokens = nn.Sequential(nn.Linear(features, TOKENS * WIDTH), nn.ReLU())
        self.query = nn.Linear(actions, WIDTH)
        self.verdict = nn.Sequential(nn.Linear(2 * WIDTH, 32), nn.ReLU(), nn.Linear(32, 1))
        self.optimiser = torch.optim.Adam(self.parameters(), lr=5e-3)

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """Return the log-odds that each action is the guide's."""
        if not actions.is_floating_point():
            actions = nn.functional.one_hot(actions, self._actions).float()
        tokens, query = self.tokens(features).view(-1, TOKENS, WIDTH), self.query(actions)
        attention = (tokens * query[:, None]).sum(dim=2).softmax(dim=1)
        attended = (attention[..., None] * tokens).sum(dim=1)
        odds: Tensor = self.verdict(torch.cat([attended * query, query], dim=1))[:, 0]
        return odds

    def learn(self, features: Tensor, guide_actions: Tensor, policy_actions: Tensor) -> None:
        """Train on what guide and policy would each have done in the same states."""
        softplus = nn.functional.softplus
        for rows in torch.randint(len(features), (UPDATES, BATCH)):
            seen = features[rows]
            loss = softplus(-self(seen, guide_actions[rows])) + softplus(
                self(seen, policy_actions[rows])
            )
            self.optimiser.zero_grad()
            loss.mean().backward()  # type: ignore[no-untyped-call]
            self.optimiser.step()

    @torch.no_grad()
    def reward(self, features: Tensor, actions: Tensor) -> Tensor:
        """Return a reward from -1 to 1, which is 0 once the two cannot be told apart."""
        return torch.tanh(self(features, actions) / 2)


EXPLORING_SHARE = 0.5
IMITATION_WEIGHT = 1.0  # in standard deviations of the advantage
HEAVIEST_SAMPLE = 4.0  # importance weights are cut off here, for a little bias and less variance
ALIKE = 0.5  # continuous actions this far apart, on the scale from -1 to 1, half agree


class _Tick(NamedTuple):
    features: Tensor
    guide_actions: Tensor
    policy_actions: Tensor
    taken: Tensor
    shares: Tensor
    weights: Tensor


class Mixture:
    """Chooses PPO's actions from guide and policy, and reweights its advantages to match.

    `strength` scales the guide's share and the imitation reward, and the learner fades it to zero.
    """

    def __init__(
        self, guide: Guide, world: TrainingWorld, actions: ActionSpace, aids: Collection[Aid]
    ) -> None:
        self.guide, self._world, self._space = guide, world, actions
        self._explores, self._mixes = "explore" in aids, "mix" in aids
        self.discriminator = Discriminator(world.features().shape[1], len(actions.names))
        self._ticks: list[_Tick] = []
        self.strength, self.budget_share, self.mean_share = 1.0, 0.0, 0.0

    def choose(self, features: Tensor, policy: Distribution) -> Tensor:
        policy_actions = policy.sample()
        wanted = (
            to_domain(policy_actions.numpy(), self._space).reshape(len(features), -1).astype(float)
        )
        situations = [self._world.situation(row) for row in range(len(features))]
        suggestions = self.guide.suggest(
            situations, list(map(tuple, wanted.tolist())), self.budget_share
        )
        guide, entropy = as_distribution(suggestions, self._space, policy)
        shares = 1 - entropy if self._mixes else torch.zeros_like(entropy)
        shares = shares.clamp(min=EXPLORING_SHARE if self._explores else 0.0)
        shares *= self.strength
        guide_actions, taken = guide.sample(), policy_actions.clone()
        guided = torch.rand(len(shares)) < shares
        taken[guided] = guide_actions[guided]
        weights = importance(policy.log_prob(taken), guide.log_prob(taken), shares)
        self._ticks.append(_Tick(features, guide_actions, policy_actions, taken, shares, weights))
        return taken

    def correct(self, advantages: Tensor) -> Tensor:
        ticks = _Tick(*map(torch.cat, zip(*self._ticks, strict=True)))
        self._ticks, self.mean_share = [], float(ticks.shares.mean())
        if self._explores:
            self.discriminator.learn(ticks.features, ticks.guide_actions, ticks.policy_actions)
            # For its own tick alone: summed over ticks, it would pay to end or drag out episodes.
            imitation = self.discriminator.reward(ticks.features, ticks.taken)
            advantages += self.strength * IMITATION_WEIGHT * imitation.view_as(advantages)
        return advantages * ticks.weights.view_as(advantages)


def importance(policy_log: Tensor, guide_log: Tensor, guide_shares: Tensor) -> Tensor:
    """Return how much likelier each action is under the policy than under the mixture."""
    mixture_log = torch.logaddexp(
        guide_shares.log() + guide_log, torch.log1p(-guide_shares) + policy_log
    )
    return (policy_log - mixture_log).exp().clamp(max=HEAVIEST_SAMPLE)


def as_distribution(
    suggestions: Suggestions, space: ActionSpace, policy: Distribution
) -> tuple[dist.Distribution, Tensor]:
    """Turn the guide's suggestions into a distribution, and give its entropy from 0 to 1.

    Continuous actions get the same Gaussian noise as the policy's.
    """
    actions = torch.from_numpy(to_network(suggestions.actions, space))
    chances = torch.from_numpy(suggestions.chances.astype(np.float32))
    if isinstance(space, Discrete):
        totals = torch.zeros(len(chances), len(space.names)).scatter_add(1, actions, chances)
        entropy = -torch.xlogy(totals, totals).sum(dim=1) / math.log(max(len(space.names), 2))
        return dist.Categorical(totals), entropy.clamp(0, 1)
    assert isinstance(policy.distribution, dist.Normal)
    blurred = dist.Independent(dist.Normal(actions, policy.distribution.scale[:, None]), 1)
    # The entropy of a choice among the actions, in which those that are alike count as one.
    likeness = 0.5 ** torch.cdist(actions, actions).div(ALIKE).square()
    support = (likeness * chances[:, None]).sum(dim=2)
    entropy = -torch.xlogy(chances, support).sum(dim=1) / math.log(2 * len(space.names) + 1)
    return dist.MixtureSameFamily(dist.Categorical(chances), blurred), entropy.clamp(0, 1)
