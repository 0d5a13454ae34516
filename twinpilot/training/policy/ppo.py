"""Stable-Baselines3's PPO, one update at a time, with room for a guide to act in its place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from torch import Tensor, nn

from twinpilot.runtime.actions import ActionSpace, Continuous

STEPS_PER_UPDATE = 32
WIDTH = 128


class _Recipe(NamedTuple):
    discount: float
    entropy_bonus: float


_FOR_CHOICES = _Recipe(0.95, 0.01)
_FOR_VALUES = _Recipe(0.97, 0.0)  # steps are shorter, and the Gaussian explores by itself


class Steering(Protocol):
    def choose(self, features: Tensor, policy: Distribution) -> Tensor:
        """Every episode's action for this tick."""

    def correct(self, advantages: Tensor) -> Tensor:
        """Make the advantages of all ticks since the last call fit for an on-policy update."""


class _Steered(ActorCriticPolicy):
    steering: Steering | None = None

    def forward(self, obs: Tensor, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """The log-probability stays the policy's own, so PPO's clip keeps it near itself."""
        if self.steering is None:
            return super().forward(obs, deterministic)
        distribution = self.get_distribution(obs)
        actions = self.steering.choose(obs, distribution)
        return actions, self.predict_values(obs), distribution.log_prob(actions)


class SteeredPPO(PPO):
    """The losses of `lessons` are added to that of every minibatch, each with its weight."""

    policy: _Steered
    lessons: Sequence[tuple[float, Callable[[nn.Module], Tensor]]] = ()

    def __init__(self, env: VecEnv, actions: ActionSpace, seed: int) -> None:
        recipe = _FOR_VALUES if isinstance(actions, Continuous) else _FOR_CHOICES
        # Only rewards are scaled, so there are no observation statistics to lose on export.
        self._scaled, self._rate = VecNormalize(env, norm_obs=False, gamma=recipe.discount), 0.0
        super().__init__(
            _Steered,
            self._scaled,
            learning_rate=lambda _: self._rate,
            n_steps=STEPS_PER_UPDATE,
            batch_size=env.num_envs * STEPS_PER_UPDATE // 8,
            n_epochs=3,
            gamma=recipe.discount,
            gae_lambda=0.9,
            ent_coef=recipe.entropy_bonus,
            normalize_advantage=False,  # `train` does, since that has to come before the weights
            policy_kwargs={"net_arch": [WIDTH] * 2, "activation_fn": nn.ReLU, "log_std_init": -0.7},
            seed=seed,
            device="cpu",
        )
        self.set_logger(Logger(None, []))
        self.policy.optimizer.register_step_pre_hook(self._add_lessons)

    @property
    def actor(self) -> nn.Sequential:
        """From features to logits, or to the mean action."""
        return nn.Sequential(self.policy.mlp_extractor.policy_net, self.policy.action_net)

    def freeze_actor(self, frozen: bool) -> None:
        self.actor.requires_grad_(not frozen)
        if hasattr(self.policy, "log_std"):
            self.policy.log_std.requires_grad_(not frozen)

    def update(self, learning_rate: float) -> None:
        self._rate = learning_rate
        self.learn(1, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]

    def train(self) -> None:
        advantages = torch.from_numpy(self.rollout_buffer.advantages)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        if self.policy.steering is not None:
            # The clipped objective is linear in a positive factor on the advantage.
            advantages = self.policy.steering.correct(advantages)
        self.rollout_buffer.advantages = advantages.numpy()
        super().train()

    def _add_lessons(self, *_: Any) -> None:
        for weight, loss_of in self.lessons:
            (weight * loss_of(self.actor)).backward()  # type: ignore[no-untyped-call]

    def state(self) -> dict[str, Any]:
        returns = self._scaled.ret_rms
        return {
            "steps": self.num_timesteps,
            "network": self.policy.state_dict(),
            "optimiser": self.policy.optimizer.state_dict(),
            "returns": [float(returns.mean), float(returns.var), float(returns.count)],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.num_timesteps, returns = state["steps"], self._scaled.ret_rms
        self.policy.load_state_dict(state["network"])
        self.policy.optimizer.load_state_dict(state["optimiser"])
        mean, variance, returns.count = state["returns"]
        returns.mean, returns.var = np.array(mean), np.array(variance)
