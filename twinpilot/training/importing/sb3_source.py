"""A Stable-Baselines3 or sb3-contrib checkpoint."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from torch import Tensor, nn

from twinpilot.policies.description import ActionPart, Input, MultiDiscreteAction, StatePair
from twinpilot.policies.parity import chooser
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.actions import indexed
from twinpilot.training.importing.graph import Graph
from twinpilot.training.importing.options import Options
from twinpilot.training.importing.sb3_checkpoint import opened_policy
from twinpilot.training.importing.source import (
    ONLY_INPUT,
    Observation,
    Source,
    Spread,
    continuous,
    explained,
)
from twinpilot.training.importing.torch_export import export

_OUTPUT = "network_output"


class _Actor(nn.Module):
    """What `predict` computes, but with logits in place of a choice."""

    def __init__(self, policy: Any, names: list[str], transposed: set[str]) -> None:
        super().__init__()
        self.policy, self._names, self._transposed = policy, names, transposed

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        policy, space = self.policy, self.policy.action_space
        named = {
            name: each.permute(0, 3, 1, 2) if name in self._transposed else each
            for name, each in zip(self._names, tensors, strict=False)
        }
        is_dict = isinstance(policy.observation_space, spaces.Dict)
        output, state = self._network(
            named if is_dict else named[ONLY_INPUT], tensors[len(named) :]
        )
        if isinstance(space, spaces.MultiBinary):
            output = torch.stack([torch.zeros_like(output), output], dim=2).flatten(1)
        elif isinstance(space, spaces.Box):
            low, high = torch.tensor(space.low).float(), torch.tensor(space.high).float()
            output = output.reshape(1, *space.shape)
            if policy.squash_output:
                output = low + (output + 1) * (0.5 * (high - low))
            output = torch.minimum(torch.maximum(output, low), high)
        return output, *state

    def _network(self, observation: Any, state: tuple[Tensor, ...]) -> tuple[Tensor, Any]:
        policy = self.policy
        if hasattr(policy, "q_net"):
            return policy.q_net(observation), ()
        if hasattr(policy, "actor_target"):
            return policy.actor(observation), ()
        if hasattr(policy, "actor"):
            return policy.actor.get_action_dist_params(observation)[0].tanh(), ()
        features = policy.extract_features(observation)
        features = features if policy.share_features_extractor else features[0]
        if state:
            sequence, state = policy.lstm_actor(features[None], state)
            features = sequence[0]
        output = policy.action_net(policy.mlp_extractor.forward_actor(features))
        return output.tanh() if policy.squash_output else output, state


class _Predictor:
    """The trainer's own `predict`. For a choice, the logits that it was made from."""

    def __init__(self, policy: Any, action: ActionPart) -> None:
        self._policy, self._action, self._state = policy, action, None
        if action.kind != "continuous":
            head = getattr(policy, "q_net", None) or policy.action_net
            head.register_forward_hook(self._keep_logits)

    def _keep_logits(self, _module: nn.Module, _inputs: Any, logits: Tensor) -> None:
        self._logits: NDArray[Any] = logits.numpy().ravel()

    def __call__(self, observation: Observation, first: bool) -> NDArray[Any]:
        policy = self._policy
        is_dict = isinstance(policy.observation_space, spaces.Dict)
        given = observation if is_dict else observation[ONLY_INPUT]
        action, self._state = policy.predict(given, self._state, np.array([first]), True)
        if self._action.kind == "continuous":
            return np.reshape(action, self._action.shape)
        logits = self._logits
        if isinstance(policy.action_space, spaces.MultiBinary):
            logits = np.column_stack([np.zeros_like(logits), logits]).ravel()
        if not np.array_equal(chooser(self._action)(logits), np.ravel(action)):
            raise RunError("the trainer's predict does not choose the largest logit")
        return logits


def load_sb3(path: Path, options: Options) -> Source:
    with opened_policy(path) as (algorithm, policy, notes):
        source = _exported(algorithm, policy, options)
    source.notes += notes
    return source


def _exported(algorithm: str, policy: Any, options: Options) -> Source:
    space = policy.observation_space
    parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {ONLY_INPUT: space}
    transposed = {
        name for name in parts if _is_transposed(parts[name]) and not options.channels_first
    }
    inputs = {name: _input(name, part, name in transposed) for name, part in parts.items()}
    action, pairs = _action(policy.action_space), _state(policy)
    examples = {
        name: torch.from_numpy(np.zeros((1, *part.shape), part.dtype))
        for name, part in inputs.items()
    } | {pair.input: torch.zeros(pair.shape) for pair in pairs}
    with explained("torch cannot export it to ONNX"):
        actor = _Actor(policy, list(inputs), transposed)
        graph = Graph(export(actor, examples, [_OUTPUT, *(pair.output for pair in pairs)]))
    return Source(
        algorithm,
        graph,
        _Predictor(policy, action),
        inputs,
        action,
        state=pairs,
        spreads={name: _spread(part) for name, part in parts.items()},
        notes=[
            f"'{name}' is an image of height, width and channels, from 0 to 255; "
            "for channels first, give --channels-first."
            for name in sorted(transposed)
        ],
    )


def _is_transposed(space: Any) -> bool:
    """The trainer moves an image's channels to the front, and saves no word of having done so."""
    return bool(is_image_space(space) and is_image_space_channels_first(space))


def _input(name: str, space: Any, transposed: bool) -> Input:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Input(name=name, shape=space.shape or (), dtype="int64")
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise InputError(f"its observation space {space} is not supported")
    return Input(name=name, shape=(*space.shape[1:], space.shape[0]) if transposed else space.shape)


def _spread(space: Any) -> Spread:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        last = (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
        return Spread(last / 2, last / 2, 0, last)
    if isinstance(space, spaces.MultiBinary):
        return Spread(0.5, 1, 0, 1)
    if is_image_space(space):
        return Spread(128, 64, 0, 255)
    # Wider bounds than this mostly stand for none.
    bounded = (space.low > -1e4) & (space.high < 1e4)
    low, high = np.where(bounded, space.low, -2.0), np.where(bounded, space.high, 2.0)
    return Spread((low + high) / 2, (high - low) / 4)


def _action(space: Any) -> ActionPart:
    if isinstance(space, spaces.Box):
        return continuous(_OUTPUT, space.shape, space.low, space.high)
    if isinstance(space, spaces.Discrete):
        return indexed(_OUTPUT, int(space.n))
    groups = space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else [2] * space.n
    return MultiDiscreteAction(output=_OUTPUT, groups=tuple(groups))


def _state(policy: Any) -> list[StatePair]:
    if not hasattr(policy, "lstm_actor"):
        return []
    shape = (policy.lstm_actor.num_layers, 1, policy.lstm_actor.hidden_size)
    return [StatePair(input=f"lstm_{n}_in", output=f"lstm_{n}_out", shape=shape) for n in "hc"]
