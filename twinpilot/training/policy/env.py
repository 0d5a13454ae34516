"""Practice episodes as a Stable-Baselines3 vector environment, which pays a weighted sum."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from twinpilot.runtime.actions import ActionSpace, Discrete
from twinpilot.runtime.training_world import TrainingWorld
from twinpilot.runtime.types import FloatArray
from twinpilot.training.policy.episodes import Episode, Scorer


def to_domain(actions: NDArray[Any], space: ActionSpace) -> NDArray[Any]:
    """The network's continuous actions run from -1 to 1, as PPO's exploration assumes."""
    if isinstance(space, Discrete):
        return actions.astype(np.int64)
    scaled: FloatArray = (actions.clip(-1, 1) + 1) / 2 * np.subtract(space.high, space.low)
    return scaled + space.low


def to_network(actions: FloatArray, space: ActionSpace) -> NDArray[Any]:
    """From rows in the domain's units, in which a discrete action is a row of one."""
    if isinstance(space, Discrete):
        return actions[..., 0].astype(np.int64)
    spans = np.maximum(np.subtract(space.high, space.low), 1e-9)
    return np.asarray((actions - space.low) / spans * 2 - 1, np.float32)


class TrainingEnv(VecEnv):
    """Each episode that ends is added to `finished`."""

    def __init__(self, practice: TrainingWorld, actions: ActionSpace, weights: FloatArray) -> None:
        self.practice, self._space, self._weights = practice, actions, weights
        episodes, *shape = practice.features().shape
        self._scorer = Scorer(episodes, len(weights))
        self.finished: list[Episode] = []
        observations = spaces.Box(-np.inf, np.inf, shape, np.float32)
        count, discrete = len(actions.names), isinstance(actions, Discrete)
        space = spaces.Discrete(count) if discrete else spaces.Box(-1, 1, (count,), np.float32)
        super().__init__(episodes, observations, space)

    def reset(self) -> NDArray[np.float32]:
        self.practice.restart(np.ones(self.num_envs, np.bool_))
        self._scorer = Scorer(self.num_envs, len(self._weights))
        return self.practice.features()

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = to_domain(actions, self._space)

    def step_wait(self) -> VecEnvStepReturn:
        step = self.practice.step(self._actions)
        self.finished += self._scorer.note(step).values()
        features, done = self.practice.features(), step.terminated | step.truncated
        infos: list[dict[str, Any]] = [{} for _ in done]
        for index in np.flatnonzero(step.truncated):
            # PPO then bootstraps from the last state, rather than learning that the road ends.
            infos[index] = {"terminal_observation": features[index], "TimeLimit.truncated": True}
        if done.any():
            self.practice.restart(done)
            features = self.practice.features()
        return features, (step.terms @ self._weights).astype(np.float32), done, infos

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name, None)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError("practice episodes have no attributes of their own")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise AttributeError("practice episodes have no methods of their own")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs
