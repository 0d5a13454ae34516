"""One policy in training, with the aids that its scenario asks for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from twinpilot.assembly.building import build_domain
from twinpilot.assembly.scenario import Scenario, explaining
from twinpilot.runtime.practice import Practice, weights_of
from twinpilot.training.policy.env import PracticeEnv, to_domain
from twinpilot.training.policy.episodes import Episode, play
from twinpilot.training.policy.ppo import SteeredPPO
from twinpilot.training.policy.practices import Screened, open_practice, timing_of

EPISODES_AT_ONCE = 512
LEARNING_RATE = 1e-3


class Learner:
    def __init__(self, scenario: Scenario, steps: int, seed: int) -> None:
        torch.set_num_threads(1)  # the same result on any number of cores
        torch.set_flush_denormal(True)
        self.scenario, self.domain, self.steps = scenario, build_domain(scenario), steps
        with explaining(scenario.origins):
            self.weights = weights_of(self.domain.reward_terms, scenario.settings.training.reward)
        self.env = PracticeEnv(self._practice(seed), self.domain.actions, self.weights)
        self.ppo = SteeredPPO(self.env, self.domain.actions, seed)

    @property
    def steps_done(self) -> int:
        return self.ppo.num_timesteps

    def updates(self) -> Iterator[list[Episode]]:
        """Trains as it is iterated, and yields the episodes that ended during each update."""
        while self.steps_done < self.steps:
            self.env.finished = []
            self.ppo.update(LEARNING_RATE * (1 - self.steps_done / self.steps))
            yield self.env.finished

    @torch.no_grad()
    def act(self, features: NDArray[np.float32]) -> NDArray[Any]:
        """As the exported policy will."""
        actions = self.ppo.policy.get_distribution(torch.from_numpy(features)).mode()
        return to_domain(actions.numpy(), self.domain.actions)

    def validate(self, episodes: int, seed: int) -> list[Episode]:
        """The policy by itself, with no aid. The same seed gives the same episodes."""
        return play(open_practice(self.scenario, self.domain, episodes, seed), self.act)

    def _practice(self, seed: int) -> Practice:
        practice = open_practice(self.scenario, self.domain, EPISODES_AT_ONCE, seed)
        if self.scenario.settings.training.aids and practice.envelope is not None:
            timing = timing_of(self.scenario, self.domain)
            return Screened(practice, practice.envelope, self.domain, timing)
        return practice
