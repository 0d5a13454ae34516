"""Loads a checkpoint of Stable-Baselines3 1 or 2, or of sb3-contrib, and its VecNormalize file.

Only the policy is built. The trainer's own `load` would also rebuild schedules, buffers and
optimisers. Those are most of what fails in another version or another Python, and acting needs none
of them.
"""

from __future__ import annotations

import base64
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

from twinpilot.policies.description import ActionPart, Input, MultiDiscreteAction, StatePair
from twinpilot.policies.network import chooser
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.actions import indexed
from twinpilot.training.importing.graph import Graph
from twinpilot.training.importing.history import add_history
from twinpilot.training.importing.source import (
    ONLY_INPUT,
    Observation,
    Options,
    Source,
    Spread,
    as_input_error,
    continuous,
)
from twinpilot.training.importing.torch_export import export
from twinpilot.training.importing.user_code import LostFunction, Pickles

_OUTPUT = "network_output"


class _Actor(nn.Module):
    """Computes what the policy's `predict` does, but gives logits in place of a choice."""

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
    """The import's reference, which calls the trainer's `predict`. For a choice it gives logits."""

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
    """Load the checkpoint's policy, and export it to ONNX as a source."""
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
    with as_input_error("torch cannot export it to ONNX"):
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
            for name in sorted(transposed - {options.image, options.depth})
        ],
    )


def _is_transposed(space: Any) -> bool:
    """Guess whether the trainer moved an image's channels to the front, which it does not save."""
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


Weights = dict[str, Tensor]

_UNREADABLE = "it cannot be loaded as a Stable-Baselines3 checkpoint"
# A setting that each algorithm saves, and that none later in this table does.
_MARKER_SETTINGS = {
    "target_entropy": "SAC",
    "policy_delay": "TD3",
    "exploration_fraction": "DQN",
    "clip_range": "PPO",
    "gae_lambda": "A2C",
}
_ON_POLICY = ("PPO", "A2C", "RecurrentPPO")
_UNSUPPORTED = ("maskable", "tqc", "qrdqn", "crossq", "ars")
_TRAINING_ARGUMENTS = ("device", "optimizer_class", "optimizer_kwargs", "sde_net_arch")
# Weights that only judge or explore, and whose names or shapes have changed between versions.
_TRAINING_WEIGHTS = re.compile(
    r"(critic|critic_target|vf_features_extractor|(actor\.)?(log_std|sde_features_extractor))\b"
)
_LAYER = re.compile(
    r"mlp_extractor\.(?P<net>shared|policy|value)_net\.(?P<index>\d+)\.(?P<rest>.+)"
)


@contextmanager
def opened_policy(path: Path) -> Iterator[tuple[str, Any, list[str]]]:
    """Yield the algorithm, its policy and notes, while the user's modules can be imported."""
    with as_input_error(_UNREADABLE), zipfile.ZipFile(path) as archive:
        settings = json.loads(archive.read("data"))
        algorithm, other_python = _algorithm(settings), not _is_of_this_python(archive)
        weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
    with Pickles(path, other_python=other_python) as pickles:
        with as_input_error(_UNREADABLE):
            policy = _policy(algorithm, settings, weights, pickles)
        yield algorithm, policy, pickles.notes


def _algorithm(settings: dict[str, Any]) -> str:
    package = settings["policy_class"].get("__module__", "").split(".")
    known = [name for setting, name in _MARKER_SETTINGS.items() if setting in settings]
    if not known or (package[0] == "sb3_contrib" and set(package) & set(_UNSUPPORTED)):
        raise InputError(
            "its algorithm is not PPO, A2C, DQN, SAC, TD3 or RecurrentPPO; "
            "import its network through a function, as FILE.py:NAME"
        )
    return "RecurrentPPO" if "_last_lstm_states" in settings or "recurrent" in package else known[0]


def _is_of_this_python(archive: zipfile.ZipFile) -> bool:
    """Say whether this version of Python wrote the checkpoint.

    Checkpoints before version 1.3 do not say, and are older than Python 3.10.
    """
    told = archive.read("system_info.txt") if "system_info.txt" in archive.namelist() else b""
    return f"Python: {sys.version_info.major}.{sys.version_info.minor}.".encode() in told


def _policy(algorithm: str, settings: dict[str, Any], weights: Weights, pickles: Pickles) -> Any:
    def setting(key: str) -> Any:
        saved = settings.get(key, {})
        pickled = saved.get(":serialized:")
        return pickles.loads(base64.b64decode(pickled)) if pickled else saved

    kind, arguments = setting("policy_class"), _arguments(setting("policy_kwargs"))
    spaces = setting("observation_space"), setting("action_space")
    if algorithm in _ON_POLICY:
        arguments["use_sde"] = settings.get("use_sde", False)
    policy = kind(*spaces, lambda _: 0.0, **arguments)
    if "net_arch" not in arguments and _had_no_hidden_layers(policy, weights):
        policy = kind(*spaces, lambda _: 0.0, **arguments, net_arch=[])
    _fill(policy, weights)
    layers = getattr(policy, "mlp_extractor", None)
    if layers is not None and not hasattr(layers, "forward_actor"):  # a user's own, before 1.3
        layers.forward_actor = lambda features: layers(features)[0]
    policy.set_training_mode(False)
    return policy


def _arguments(saved: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: value for name, value in saved.items() if name not in _TRAINING_ARGUMENTS}
    for name in arguments:
        if _holds_lost(arguments[name]):
            raise InputError(
                f"its policy_kwargs['{name}'] is a function that only the Python that trained it "
                "can run; export the policy to ONNX there, or build its network in a function "
                "and import FILE.py:NAME"
            )
    layers = arguments.get("net_arch")
    if isinstance(layers, list) and layers and isinstance(layers[-1], dict):
        *shared, own = layers
        arguments["net_arch"] = {net: [*shared, *own.get(net, ())] for net in ("pi", "vf")}
    return arguments


def _holds_lost(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_holds_lost, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, LostFunction)


def _had_no_hidden_layers(policy: Any, weights: Weights) -> bool:
    """Detect a network with no hidden layers, which early versions built behind an extractor."""
    first_hidden = r"mlp_extractor\.\w+_net\.0|actor\.latent_pi\.0|(actor\.mu|q_net\.q_net)\.2"

    def has_any(names: Weights) -> bool:
        return any(re.match(first_hidden, name) for name in names)

    return has_any(policy.state_dict()) and not has_any(weights)


def _fill(policy: Any, saved: Weights) -> None:
    wanted = policy.state_dict()
    if not any(name.startswith("mlp_extractor.shared_net.") for name in wanted):
        saved = _unshared(saved)
    # Before 1.7 the one features extractor had only one name.
    saved = {f"pi_{name}": saved[name] for name in saved if f"pi_{name}" in wanted} | saved
    fitting = {
        name: saved[name]
        for name in wanted
        if name in saved and getattr(saved[name], "shape", ()) == getattr(wanted[name], "shape", ())
    }
    for name in wanted | saved:
        if name not in fitting and not _TRAINING_WEIGHTS.match(name):
            raise InputError(
                f"its weights do not fit the network that its classes build, at '{name}'; "
                "use the code as it was in training"
            )
    policy.load_state_dict(fitting, strict=False)


def _unshared(saved: Weights) -> Weights:
    """Give actor and critic each a copy of the first layers, which they could share before 1.8."""
    layers = [match for name in saved if (match := _LAYER.fullmatch(name))]
    # Linear layers have the even places, and each is followed by its activation.
    shared = 2 * len({int(each["index"]) // 2 for each in layers if each["net"] == "shared"})
    weights = {name: saved[name] for name in saved if not _LAYER.fullmatch(name)}
    for each in layers:
        is_shared = each["net"] == "shared"
        index = int(each["index"]) + (0 if is_shared else shared)
        for net in ("policy", "value") if is_shared else (each["net"],):
            weights[f"mlp_extractor.{net}_net.{index}.{each['rest']}"] = saved[each[0]]
    return weights


def add_history_and_normalisation(source: Source, options: Options) -> None:
    """Add frame stacking and VecNormalize's statistics, in the order that training had them.

    The statistics' shape tells whether training stacked its frames before normalising them.
    """
    wrapper = _read(options.vec_normalize) if options.vec_normalize else None
    if wrapper is None or not wrapper.norm_obs:
        source.notes.append(
            "Observations are not normalised; if training did so, give --vec-normalize FILE."
        )
        add_history(source, options)
    elif _misfit(source, wrapper) is None:
        _normalise(source, wrapper)
        add_history(source, options)
    else:
        add_history(source, options)
        if problem := _misfit(source, wrapper):
            raise InputError(f"--vec-normalize: {problem}")
        _normalise(source, wrapper)


def _read(path: Path) -> VecNormalize:
    with as_input_error(f"--vec-normalize: cannot load {path}"), Pickles(path) as pickles:
        wrapper = pickles.loads(path.read_bytes())
    if not isinstance(wrapper, VecNormalize):
        raise InputError(f"--vec-normalize: {path} was not written by VecNormalize.save")
    return wrapper


def _statistics(wrapper: VecNormalize) -> dict[str, Any]:
    if isinstance(wrapper.obs_rms, dict):
        return {name: wrapper.obs_rms[name] for name in wrapper.norm_obs_keys or ()}
    return {ONLY_INPUT: wrapper.obs_rms}


def _misfit(source: Source, wrapper: VecNormalize) -> str | None:
    shapes = {name: part.shape for name, part in source.inputs.items()}
    for name, statistics in _statistics(wrapper).items():
        if shapes.get(name) != statistics.mean.shape:
            return (
                f"it is for '{name}' of shape {statistics.mean.shape}, but the policy takes "
                f"{shapes}; give the file of the same run, and --history N if it stacked frames"
            )
    return None


def _normalise(source: Source, wrapper: VecNormalize) -> None:
    graph, inner, limit = source.graph, source.reference, wrapper.clip_obs
    for name, statistics in _statistics(wrapper).items():
        mean, deviation = statistics.mean, np.sqrt(statistics.var + wrapper.epsilon)
        normalised = graph.detach(name)
        centred = graph.add("Sub", name, graph.constant(mean))
        # What float32 loses of a mean matters where the value hardly varies.
        lost = mean - mean.astype(np.float32)
        if (np.abs(lost) > 1e-6 * deviation).any():
            centred = graph.add("Sub", centred, graph.constant(lost))
        scaled = graph.add("Div", centred, graph.constant(deviation))
        graph.add("Clip", scaled, graph.constant(-limit), graph.constant(limit), out=normalised)
        source.spreads[name] = Spread(mean, deviation, farthest=min(limit, 20), measured=True)

    def reference(observation: Observation, first: bool) -> NDArray[Any]:
        is_dict = isinstance(wrapper.obs_rms, dict)
        result = wrapper.normalize_obs(observation if is_dict else observation[ONLY_INPUT])
        return inner(result if isinstance(result, dict) else {ONLY_INPUT: result}, first)

    source.reference = reference
