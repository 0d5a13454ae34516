"""A domain's compiled practice episodes, as a Stable-Baselines3 vector environment."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from twinpilot.runtime.actions import ActionSpace, Discrete
from twinpilot.runtime.domain import Practice


class PracticeEnv(VecEnv):
    """Continuous actions run from -1 to 1 here, as PPO's exploration assumes."""

    def __init__(self, practice: Practice, actions: ActionSpace) -> None:
        self._practice, self._space = practice, actions
        episodes, *shape = practice.features().shape
        observations = spaces.Box(-np.inf, np.inf, shape, np.float32)
        count, discrete = len(actions.names), isinstance(actions, Discrete)
        space = spaces.Discrete(count) if discrete else spaces.Box(-1, 1, (count,), np.float32)
        super().__init__(episodes, observations, space)

    def reset(self) -> NDArray[np.float32]:
        self._practice.restart(np.ones(self.num_envs, np.bool_))
        return self._practice.features()

    def step_async(self, actions: NDArray[Any]) -> None:
        if isinstance(self._space, Discrete):
            self._actions = actions.astype(np.int64)
        else:
            low, high = np.array(self._space.low), np.array(self._space.high)
            self._actions = low + (actions + 1) / 2 * (high - low)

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
