"""Tells the guide's actions from the policy's. How guide-like an action is, is its reward."""

from __future__ import annotations

import torch
from torch import Tensor, nn

TOKENS, WIDTH = 8, 16
BATCH, UPDATES = 512, 24


class Discriminator(nn.Module):
    """The features become a few tokens, and the action attends to those that bear on it."""

    def __init__(self, features: int, actions: int) -> None:
        super().__init__()
        self._actions = actions
        self.tokens = nn.Sequential(nn.Linear(features, TOKENS * WIDTH), nn.ReLU())
        self.query = nn.Linear(actions, WIDTH)
        self.verdict = nn.Sequential(nn.Linear(2 * WIDTH, 32), nn.ReLU(), nn.Linear(32, 1))
        self.optimiser = torch.optim.Adam(self.parameters(), lr=5e-3)

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """The log-odds that each action is the guide's."""
        if not actions.is_floating_point():
            actions = nn.functional.one_hot(actions, self._actions).float()
        tokens, query = self.tokens(features).view(-1, TOKENS, WIDTH), self.query(actions)
        attention = (tokens * query[:, None]).sum(dim=2).softmax(dim=1)
        attended = (attention[..., None] * tokens).sum(dim=1)
        odds: Tensor = self.verdict(torch.cat([attended * query, query], dim=1))[:, 0]
        return odds

    def learn(self, features: Tensor, guides: Tensor, policys: Tensor) -> None:
        """From what each of the two would have done in the same states."""
        softplus = nn.functional.softplus
        for rows in torch.randint(len(features), (UPDATES, BATCH)):
            seen = features[rows]
            loss = softplus(-self(seen, guides[rows])) + softplus(self(seen, policys[rows]))
            self.optimiser.zero_grad()
            loss.mean().backward()  # type: ignore[no-untyped-call]
            self.optimiser.step()

    @torch.no_grad()
    def reward(self, features: Tensor, actions: Tensor) -> Tensor:
        """From -1 to 1, and 0 once the two cannot be told apart."""
        return torch.tanh(self(features, actions) / 2)
