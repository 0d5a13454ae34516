"""Draws each action from a mixture of guide and policy, and corrects the update for that.

`explore` gives the guide a fixed share of the actions, and adds the imitation reward. `mix` gives
it 1 - h, where h is its normalised entropy. Together it has the larger share.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from stable_baselines3.common.distributions import Distribution
from torch import Tensor
from torch import distributions as dist

from twinpilot.runtime.actions import ActionSpace, Discrete
from twinpilot.runtime.training_world import Aid, TrainingWorld
from twinpilot.training.policy.discriminator import Discriminator
from twinpilot.training.policy.env import to_domain, to_network
from twinpilot.training.policy.guide import Counsel, Guide

EXPLORING_SHARE = 0.5
IMITATION_WEIGHT = 1.0  # in standard deviations of the advantage
HEAVIEST_SAMPLE = 4.0  # importance weights are cut off here, for a little bias and less variance
ALIKE = 0.5  # continuous actions this far apart, on the scale from -1 to 1, half agree


class _Tick(NamedTuple):
    features: Tensor
    guides: Tensor
    policys: Tensor
    taken: Tensor
    shares: Tensor
    weights: Tensor


class Mixture:
    """`strength` scales the guide's share and the imitation reward. Its owner lets it fade."""

    def __init__(
        self, guide: Guide, practice: TrainingWorld, actions: ActionSpace, aids: Collection[Aid]
    ) -> None:
        self.guide, self._practice, self._space = guide, practice, actions
        self._explores, self._mixes = "explore" in aids, "mix" in aids
        self.discriminator = Discriminator(practice.features().shape[1], len(actions.names))
        self._ticks: list[_Tick] = []
        self.strength, self.spendable, self.mean_share = 1.0, 0.0, 0.0

    def choose(self, features: Tensor, policy: Distribution) -> Tensor:
        policys = policy.sample()
        wanted = to_domain(policys.numpy(), self._space).reshape(len(features), -1).astype(float)
        situations = [self._practice.situation(row) for row in range(len(features))]
        counsel = self.guide.counsel(situations, list(map(tuple, wanted.tolist())), self.spendable)
        guide, entropy = as_distribution(counsel, self._space, policy)
        shares = ((1 - entropy) * self._mixes).clamp(min=EXPLORING_SHARE * self._explores)
        shares *= self.strength
        guides, taken = guide.sample(), policys.clone()
        guided = torch.rand(len(shares)) < shares
        taken[guided] = guides[guided]
        weights = importance(policy.log_prob(taken), guide.log_prob(taken), shares)
        self._ticks.append(_Tick(features, guides, policys, taken, shares, weights))
        return taken

    def correct(self, advantages: Tensor) -> Tensor:
        ticks = _Tick(*map(torch.cat, zip(*self._ticks, strict=True)))
        self._ticks, self.mean_share = [], float(ticks.shares.mean())
        if self._explores:
            self.discriminator.learn(ticks.features, ticks.guides, ticks.policys)
            # For its own tick alone: summed over ticks, it would pay to end or drag out episodes.
            imitation = self.discriminator.reward(ticks.features, ticks.taken)
            advantages += self.strength * IMITATION_WEIGHT * imitation.view_as(advantages)
        return advantages * ticks.weights.view_as(advantages)


def importance(policy_log: Tensor, guide_log: Tensor, guide_shares: Tensor) -> Tensor:
    """How much likelier each action is under the policy than under the mixture."""
    mixture_log = torch.logaddexp(
        guide_shares.log() + guide_log, torch.log1p(-guide_shares) + policy_log
    )
    return (policy_log - mixture_log).exp().clamp(max=HEAVIEST_SAMPLE)


def as_distribution(
    counsel: Counsel, space: ActionSpace, policy: Distribution
) -> tuple[dist.Distribution, Tensor]:
    """With its entropy, from 0 to 1. Continuous actions are blurred as the policy's are."""
    actions = torch.from_numpy(to_network(counsel.actions, space))
    chances = torch.from_numpy(counsel.chances.astype(np.float32))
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
