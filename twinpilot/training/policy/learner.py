"""Puts a training world, PPO and the scenario's aids together, to train one policy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from twinpilot.config.building import build_domain, timing_of
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.training_world import Adaptive, Coaching, TrainingWorld, weights_of
from twinpilot.training.policy.guide import Guide
from twinpilot.training.policy.imitation import Coach, Examples, warm_start
from twinpilot.training.policy.mixture import Mixture
from twinpilot.training.policy.moments import Moment, as_cases
from twinpilot.training.policy.ppo import STEPS_PER_UPDATE, SteeredPPO, TrainingEnv, to_domain
from twinpilot.training.policy.subgoals import aligned
from twinpilot.training.policy.worlds import (
    CorrectedWorld,
    Episode,
    GatedWorld,
    JoinedWorld,
    open_training_world,
    play,
)

EPISODES_AT_ONCE = 512
LEARNING_RATE = 1e-3
WARM_LOG_STD = -1.1  # a policy that drives already would be spoilt by a beginner's exploration
# The rest are for learning from moments.
RESTARTED_EPISODES = 384  # the others keep the policy from forgetting
CRITIC_ALONE = 0.04  # of the steps, since a policy file has no value function
RECORDS_WEIGHT, CORRECTIONS_WEIGHT = 0.02, 1.8


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Round tiny floats to zero, which is quicker. It holds for all that this thread computes."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class Learner:
    """A policy in training. With `moments`, or `training.warm`, it starts as the scenario's."""

    def __init__(
        self, scenario: Scenario, steps: int, seed: int, moments: Sequence[Moment] = ()
    ) -> None:
        torch.set_num_threads(1)  # the same result on any number of cores
        self.scenario, self.domain, self.steps = scenario, build_domain(scenario), steps
        self._settings, self.moments = scenario.settings.training, moments
        self._corrected: CorrectedWorld | None = None
        self._adaptive: Adaptive | None = None
        self._coaching: Coaching | None = None
        self._warm = bool(moments) or self._settings.warm
        with explaining(scenario.origins):
            self.weights = weights_of(self.domain.reward_terms, self._settings.reward)
            world = self._open_world(seed)
            self._mixture = self._open_mixture(world, seed)
        self.env = TrainingEnv(world, self.domain.actions, self.weights)
        self.ppo = SteeredPPO(self.env, self.domain.actions, seed, self._settings.discount)
        if self._warm:
            warm_start(self.ppo.actor, scenario, self.domain, world)
        if self._settings.warm:
            self.ppo.narrow_exploration(WARM_LOG_STD)
        self._coach = self._coaching and Coach(
            self._coaching, self.ppo.actor, self.domain, anchored=self._warm
        )
        helped = [moment for moment in moments if moment.action]
        self._examples = Examples.of(helped, self.domain) if helped else None

    @property
    def steps_done(self) -> int:
        return self.ppo.num_timesteps

    @property
    def figures(self) -> dict[str, float]:
        """The guide's statistics, which are empty if there is no guide."""
        if self._mixture is None:
            return {}
        share = 0.0 if self.ppo.policy.steering is None else self._mixture.mean_share
        return {"share": share, **self._mixture.guide.figures}

    def updates(self) -> Iterator[list[Episode]]:
        """Train while being iterated, and yield the episodes that ended during each update."""
        while self.steps_done < self.steps:
            self.env.finished, done = [], self.steps_done / self.steps
            acting = not self._warm or done >= CRITIC_ALONE
            # Help fades to nothing, so that the policy has time to do better than its teachers.
            strength = 1 - done / self._settings.fade
            self._steer(done, strength)
            self.ppo.freeze_actor(not acting)
            self.ppo.auxiliary_losses = list(self._auxiliary_losses(strength)) if acting else []
            with _flushing_denormals():
                self.ppo.update(LEARNING_RATE * (1 - done))
                if self._coach is not None and acting:
                    self._coach.teach(
                        self.ppo.rollout_buffer.observations, LEARNING_RATE * (1 - done)
                    )
            if self._adaptive is not None:
                self._adaptive.adapt()
            yield self.env.finished

    @torch.no_grad()
    def act(self, features: NDArray[np.float32]) -> NDArray[Any]:
        """Choose actions deterministically, as the exported policy will."""
        actions = self.ppo.policy.get_distribution(torch.from_numpy(features)).mode()
        return to_domain(actions.numpy(), self.domain.actions)

    def validate(self, episodes: int, seed: int) -> list[Episode]:
        """Play episodes with no aid. The same seed gives the same episodes."""
        world = open_training_world(self.scenario, self.domain, episodes, seed, validating=True)
        return play(world, self.act)

    def state(self) -> dict[str, Any]:
        """Return what the networks have learned. Cases, lessons and tallies can be found again."""
        discriminator = self._mixture and self._mixture.discriminator.state_dict()
        return {"ppo": self.ppo.state(), "discriminator": discriminator}

    def restore(self, state: dict[str, Any]) -> None:
        self.ppo.restore(state["ppo"])
        if self._mixture is not None:
            self._mixture.discriminator.load_state_dict(state["discriminator"])

    def _steer(self, done: float, strength: float) -> None:
        if self._mixture is not None:
            # Plans and questions are spent in the first half, while they can still be of use.
            ahead = done + self.env.num_envs * STEPS_PER_UPDATE / self.steps
            self._mixture.budget_share = min(2 * ahead / self._settings.fade, 1.0)
            self._mixture.strength = strength
            self.ppo.policy.steering = self._mixture if strength > 0 else None

    def _auxiliary_losses(
        self, strength: float
    ) -> Iterator[tuple[float, Callable[[nn.Module], Tensor]]]:
        """Yield the imitation losses with their weights.

        The loss on the gate's corrections does not fade, since the gate stays when the policy is
        deployed.
        """
        if self._examples is not None and strength > 0:
            yield strength * RECORDS_WEIGHT, self._examples.loss
        recent = self._corrected.recent if self._corrected else ()
        if count := sum(len(sent) for _, sent in recent):
            features, sent = map(np.concatenate, zip(*recent, strict=True))
            # By how often it happens, or a few old corrections would outweigh the reward.
            share = count / (len(recent) * RESTARTED_EPISODES)
            yield share * CORRECTIONS_WEIGHT, Examples(features, sent, self.domain).loss

    def _open_world(self, seed: int) -> TrainingWorld:
        scenario, domain, aids = self.scenario, self.domain, set(self._settings.aids)
        timing = timing_of(scenario, domain)
        restarted = RESTARTED_EPISODES if self.moments else 0
        world = open_training_world(scenario, domain, EPISODES_AT_ONCE - restarted, seed)
        if "curriculum" in aids:
            if not isinstance(world, Adaptive):
                raise SettingError("training.aids", f"'{domain.name}' has no curriculum")
            self._adaptive = world
        if "coach" in aids:
            if not isinstance(world, Coaching):
                raise SettingError("training.aids", f"'{domain.name}' has no coach")
            self._coaching = world
        if "subgoals" in aids:
            world = aligned(world, scenario, domain)
        if world.envelope is not None and (restarted or aids & {"gate", "explore"}):
            world = GatedWorld(world, domain, timing)
        if not restarted:
            return world
        starts = [moment.situation for moment in self.moments]
        restarts = open_training_world(scenario, domain, restarted, seed + 1, starts)
        if restarts.envelope is not None:
            restarts = self._corrected = CorrectedWorld(restarts, domain, timing)
        return JoinedWorld(world, restarts)

    def _open_mixture(self, world: TrainingWorld, seed: int) -> Mixture | None:
        if not {"explore", "mix"} & set(self._settings.aids):
            return None
        torch.manual_seed(seed)
        cases, rng = as_cases(self.moments, self.domain), np.random.default_rng([seed, 1])
        guide = Guide(self.scenario, self.domain, cases, rng)
        return Mixture(guide, world, self.domain.actions, self._settings.aids)
