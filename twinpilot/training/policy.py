"""Trains a policy by PPO on a domain's compiled practice episodes, and writes the policy file."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.progress import Progress
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from torch import Tensor, nn

from twinpilot.policies.description import (
    ActionPart,
    ContinuousAction,
    Description,
    DiscreteAction,
    Input,
)
from twinpilot.policies.network import Network
from twinpilot.policies.parity import TOLERANCE
from twinpilot.runtime.actions import ActionSpace, Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.torch_export import export
from twinpilot.training.importing.writing import write_checked
from twinpilot.training.practice_env import PracticeEnv
from twinpilot.training.uncertainty import fit_ensemble

EPISODES_AT_ONCE = 512
STEPS_PER_UPDATE = 32
MOST_FAMILIAR_STATES = 1_000_000
CHECKED_STATES = 1000


class _Recipe(NamedTuple):
    discount: float
    entropy_bonus: float


_FOR_CHOICES = _Recipe(0.95, 0.01)
_FOR_VALUES = _Recipe(0.97, 0.0)  # steps are shorter, and the Gaussian explores by itself


class _Bounded(nn.Module):
    """From the -1 to 1 of practice to the domain's own units."""

    def __init__(self, actions: Continuous) -> None:
        super().__init__()
        self.low, self.high = torch.tensor(actions.low), torch.tensor(actions.high)

    def forward(self, unit: Tensor) -> Tensor:
        return self.low + (unit.clamp(-1, 1) + 1) / 2 * (self.high - self.low)


class _Exported(nn.Module):
    def __init__(self, actor: nn.Module, ensemble: nn.Module) -> None:
        super().__init__()
        self.actor, self.ensemble = actor, ensemble

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(features), self.ensemble(features)


def train_policy(
    domain: Domain, out: Path, *, steps: int, seed: int, origin: dict[str, Any], progress: Progress
) -> None:
    if domain.practice is None:
        raise InputError(f"the domain '{domain.name}' has no practice episodes to train on")
    torch.set_num_threads(1)  # the same result on any number of cores
    torch.set_flush_denormal(True)
    env = PracticeEnv(domain.practice(EPISODES_AT_ONCE, seed), domain.actions)
    recipe = _FOR_VALUES if isinstance(domain.actions, Continuous) else _FOR_CHOICES
    ppo = _reinforce(env, recipe, steps, seed, progress)

    features = _visited_states(ppo, env, min(steps // 16, MOST_FAMILIAR_STATES))
    with torch.no_grad():
        values = torch.cat(
            [ppo.policy.predict_values(part) for part in torch.split(features, 8192)]
        )
    updates = len(features) // 50
    task = progress.add_task("uncertainty heads", total=updates)
    ensemble = fit_ensemble(features, values, updates, lambda done: progress.advance(task, done))

    actor = nn.Sequential(ppo.policy.mlp_extractor.policy_net, ppo.policy.action_net)
    if isinstance(domain.actions, Continuous):
        actor.append(_Bounded(domain.actions))
    model = _Exported(actor, ensemble).eval()
    _write(model, _describe(domain, origin), features[:CHECKED_STATES], out)
    _check_uncertainty(ensemble, features[:CHECKED_STATES], out)


def _reinforce(env: VecEnv, recipe: _Recipe, steps: int, seed: int, progress: Progress) -> PPO:
    ppo = PPO(
        "MlpPolicy",
        # Only rewards are scaled, so there are no observation statistics to lose on export.
        VecNormalize(env, norm_obs=False, gamma=recipe.discount),
        learning_rate=lambda remaining: 1e-3 * remaining,
        n_steps=STEPS_PER_UPDATE,
        batch_size=2048,
        n_epochs=3,
        gamma=recipe.discount,
        gae_lambda=0.9,
        ent_coef=recipe.entropy_bonus,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": nn.ReLU, "log_std_init": -0.7},
        seed=seed,
        device="cpu",
    )
    task = progress.add_task("reinforcement learning", total=steps)

    def show_progress(*_: Any) -> bool:
        progress.update(task, completed=ppo.num_timesteps)
        return True

    return ppo.learn(steps, callback=show_progress)


def _visited_states(ppo: PPO, env: PracticeEnv, count: int) -> Tensor:
    """States of whole episodes, driven as the policy will be deployed, in random order."""
    visited = [env.reset()]
    while len(visited) * env.num_envs < count:
        actions, _ = ppo.predict(visited[-1], deterministic=True)
        visited.append(np.asarray(env.step(actions)[0]))
    states = torch.from_numpy(np.concatenate(visited))
    return states[torch.randperm(len(states))]


def _describe(domain: Domain, origin: dict[str, Any]) -> Description:
    name, features = next(iter(domain.features.items()))
    return Description(
        domain=domain.name,
        period_s=domain.period_s,
        inputs=(Input(name="features", shape=features.shape, features=name),),
        action=_action_part(domain.actions),
        uncertainty_output="uncertainty",
        origin=origin,
    )


def _action_part(actions: ActionSpace) -> ActionPart:
    if isinstance(actions, Continuous):
        shape = (len(actions.names),)
        return ContinuousAction(output="action", shape=shape, low=actions.low, high=actions.high)
    return DiscreteAction(output="logits", names=actions.names)


@torch.no_grad()
def _write(model: _Exported, description: Description, features: Tensor, out: Path) -> None:
    outputs = [description.action.output, "uncertainty"]
    write_checked(
        export(model, {"features": features[:1]}, outputs, any_batch=True),
        description,
        lambda observation, _: model.actor(torch.from_numpy(observation["features"])).numpy(),
        (({"features": row}, False) for row in features.numpy()),
        out,
    )


@torch.no_grad()
def _check_uncertainty(ensemble: nn.Module, features: Tensor, file: Path) -> None:
    network = Network(file)
    for row, wanted in zip(features.numpy(), ensemble(features).numpy(), strict=True):
        network.inputs["features"][:] = row
        network.run()
        got = network.uncertainty
        if not np.allclose(got, wanted, rtol=TOLERANCE, atol=TOLERANCE):
            raise RunError(f"the exported uncertainty is {got} where the trained one is {wanted}")
