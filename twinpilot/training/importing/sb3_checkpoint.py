"""Builds the policy of a Stable-Baselines3 checkpoint, of version 1 or 2.

The trainer's own `load` would also rebuild schedules, buffers and optimisers. Those are most of
what fails in another version or another Python, and acting needs none of them.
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

import torch
from torch import Tensor

from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.pickles import Lost, Pickles
from twinpilot.training.importing.source import explained

Weights = dict[str, Tensor]

_UNREADABLE = "it cannot be loaded as a Stable-Baselines3 checkpoint"
# A setting that each algorithm saves, and that none later in this table does.
_TELLTALES = {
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
    """The algorithm, its policy, and notes. The user's own modules can be imported meanwhile."""
    with explained(_UNREADABLE), zipfile.ZipFile(path) as archive:
        settings = json.loads(archive.read("data"))
        algorithm, other_python = _algorithm(settings), not _is_of_this_python(archive)
        weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
    with Pickles(path, other_python=other_python) as pickles:
        with explained(_UNREADABLE):
            policy = _policy(algorithm, settings, weights, pickles)
        yield algorithm, policy, pickles.notes


def _algorithm(settings: dict[str, Any]) -> str:
    package = settings["policy_class"].get("__module__", "").split(".")
    known = [name for setting, name in _TELLTALES.items() if setting in settings]
    if not known or (package[0] == "sb3_contrib" and set(package) & set(_UNSUPPORTED)):
        raise InputError(
            "its algorithm is not PPO, A2C, DQN, SAC, TD3 or RecurrentPPO; "
            "import its network through a function, as FILE.py:NAME"
        )
    return "RecurrentPPO" if "_last_lstm_states" in settings or "recurrent" in package else known[0]


def _is_of_this_python(archive: zipfile.ZipFile) -> bool:
    """Checkpoints before version 1.3 do not say, and are older than Python 3.10."""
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
    return isinstance(value, Lost)


def _had_no_hidden_layers(policy: Any, weights: Weights) -> bool:
    """That was the default behind a features extractor in early versions."""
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
    """Before 1.8, actor and critic could share their first layers. Each gets a copy of those."""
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
