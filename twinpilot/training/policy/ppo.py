"""Runs Stable-Baselines3's PPO on a training world, an update at a time, and lets a guide act."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3 import PPO
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor, nn

from twinpilot.runtime.actions import ActionSpace, Continuous, Discrete
from twinpilot.runtime.training_world import TrainingWorld
from twinpilot.runtime.types import FloatArray
from twinpilot.training.policy.worlds import Episode, Scorer


def to_domain(actions: NDArray[Any], space: ActionSpace) -> NDArray[Any]:
    """Convert the network's actions to the domain's units.

    The network's continuous actions run from -1 to 1, as PPO's exploration assumes.
    """
    if isinstance(space, Discrete):
        return actions.astype(np.int64)
    scaled: FloatArray = (actions.clip(-1, 1) + 1) / 2 * np.subtract(space.high, space.low)
    return scaled + space.low


def to_network(actions: FloatArray, space: ActionSpace) -> NDArray[Any]:
    """Convert rows of actions from the domain's units. A discrete action is a row of one."""
    if isinstance(space, Discrete):
        return actions[..., 0].astype(np.int64)
    spans = np.maximum(np.subtract(space.high, space.low), 1e-9)
    return np.asarray((actions - space.low) / spans * 2 - 1, np.float32)


class TrainingEnv(VecEnv):
    """A training world as a vector environment, whose reward is a weighted sum of its terms.

    Each episode that ends is added to `finished`.
    """

    def __init__(self, world: TrainingWorld, actions: ActionSpace, weights: FloatArray) -> None:
        self.world, self._space, self._weights = world, actions, weights
        episodes, *shape = world.features().shape
        self._scorer = Scorer(episodes, len(weights))
        self.finished: list[Episode] = []
        observations = spaces.Box(-np.inf, np.inf, shape, np.float32)
        count, discrete = len(actions.names), isinstance(actions, Discrete)
        space = spaces.Discrete(count) if discrete else spaces.Box(-1, 1, (count,), np.float32)
        super().__init__(episodes, observations, space)

    def reset(self) -> NDArray[np.float32]:
        self.world.restart(np.ones(self.num_envs, np.bool_))
        self._scorer = Scorer(self.num_envs, len(self._weights))
        return self.world.features()

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = to_domain(actions, self._space)

    def step_wait(self) -> VecEnvStepReturn:
        step = self.world.step(self._actions)
        self.finished += self._scorer.note(step).values()
        features, done = self.world.features(), step.terminated | step.truncated
        infos: list[dict[str, Any]] = [{} for _ in done]
        for index in np.flatnonzero(step.truncated):
            # PPO then bootstraps from the last state, rather than learning that the road ends.
            infos[index] = {"terminal_observation": features[index], "TimeLimit.truncated": True}
        if done.any():
            self.world.restart(done)
            features = self.world.features()
        return features, (step.terms @ self._weights).astype(np.float32), done, infos

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name, None)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError("the episodes of a training world have no attributes")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise AttributeError("the episodes of a training world have no methods")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


STEPS_PER_UPDATE = 32
WIDTH = 128


class _Recipe(NamedTuple):
    discount: float
    entropy_bonus: float


_FOR_CHOICES = _Recipe(0.95, 0.01)
_FOR_VALUES = _Recipe(0.97, 0.0)  # steps are shorter, and the Gaussian explores by itself


class Steering(Protocol):
    """A behaviour policy that chooses actions in the place of the policy being trained."""

    def choose(self, features: Tensor, policy: Distribution) -> Tensor:
        """Return every episode's action for this tick."""

    def correct(self, advantages: Tensor) -> Tensor:
        """Reweight the advantages of all ticks since the last call for an on-policy update."""


class _Steered(ActorCriticPolicy):
    steering: Steering | None = None

    def forward(self, obs: Tensor, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """Let the steering act, but give the policy's own log-probability, which PPO clips by."""
        if self.steering is None:
            return super().forward(obs, deterministic)
        distribution = self.get_distribution(obs)
        actions = self.steering.choose(obs, distribution)
        return actions, self.predict_values(obs), distribution.log_prob(actions)


class SteeredPPO(PPO):
    """PPO with optional steering. The weighted `auxiliary_losses` are added to each minibatch's."""

    policy: _Steered
    auxiliary_losses: Sequence[tuple[float, Callable[[nn.Module], Tensor]]] = ()

    def __init__(
        self, env: VecEnv, actions: ActionSpace, seed: int, discount: float | None = None
    ) -> None:
        recipe = _FOR_VALUES if isinstance(actions, Continuous) else _FOR_CHOICES
        recipe = recipe._replace(discount=discount or recipe.discount)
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
        self.policy.optimizer.register_step_pre_hook(self._add_auxiliary_gradients)

    @property
    def actor(self) -> nn.Sequential:
        """The network that maps features to logits, or to the mean action."""
        return nn.Sequential(self.policy.mlp_extractor.policy_net, self.policy.action_net)

    def freeze_actor(self, frozen: bool) -> None:
        self.actor.requires_grad_(not frozen)
        if hasattr(self.policy, "log_std"):
            self.policy.log_std.requires_grad_(not frozen)

    def narrow_exploration(self, log_std: float) -> None:
        if hasattr(self.policy, "log_std"):
            nn.init.constant_(self.policy.log_std, log_std)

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

    def _add_auxiliary_gradients(self, *_: Any) -> None:
        for weight, loss_of in self.auxiliary_losses:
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
