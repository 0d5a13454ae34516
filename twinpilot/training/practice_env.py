"""A domain's compiled practice episodes, as a Stable-Baselines3 vector environment."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from twinpilot.runtime.domain import Practice


class PracticeEnv(VecEnv):
    def __init__(self, practice: Practice, action_count: int) -> None:
        self._practice = practice
        episodes, *shape = practice.features().shape
        self._actions = np.zeros(episodes, np.int64)
        observations = spaces.Box(-np.inf, np.inf, shape, np.float32)
        super().__init__(episodes, observations, spaces.Discrete(action_count))

    def reset(self) -> NDArray[np.float32]:
        self._practice.restart(np.ones(self.num_envs, np.bool_))
        return self._practice.features()

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions[:] = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards, terminated, truncated = self._practice.step(self._actions)
        features, done = self._practice.features(), terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in done]
        for index in np.flatnonzero(truncated):
            # PPO then bootstraps from the last state, rather than learning that the road ends.
            infos[index] = {"terminal_observation": features[index], "TimeLimit.truncated": True}
        if done.any():
            self._practice.restart(done)
            features = self._practice.features()
        return features, rewards.astype(np.float32), done, infos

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
