"""Imports that an installation may lack, each with the one line that says what to install."""

from __future__ import annotations

import importlib
import re
import shlex
from importlib import metadata
from types import ModuleType

from twinpilot.runtime.errors import InputError

_EXTRAS = {
    "lm": ("llama_cpp", "gguf", "huggingface_hub"),
    "sim": ("gymnasium", "highway_env", "pygame", "pybullet", "matplotlib"),
    "mavlink": ("pymavlink", "serial"),
    "can": ("can", "cantools"),
    "ray": ("ray",),
    "train": ("torch", "stable_baselines3", "sb3_contrib", "transformers", "peft", "tensorboard"),
}
_EXTRA_OF = {module: extra for extra, modules in _EXTRAS.items() for module in modules}
_ADVICE = {
    "onnxruntime": "install onnxruntime, or on a Jetson its onnxruntime-gpu build",
    "rclpy": "source your ROS 2 installation, for example: source /opt/ros/jazzy/setup.bash",
}


def require(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        missing = error.name or module
        known = missing if missing in _ADVICE | _EXTRA_OF else module.partition(".")[0]
        advice = _ADVICE.get(known) or _how_to_add(_EXTRA_OF[known])
        raise InputError(f"{missing} is not installed; {advice}") from None


def _how_to_add(extra: str) -> str:
    """By the names of its packages, which needs no checkout and no index that has twinpilot."""
    listed = [each.partition(";") for each in metadata.requires("twinpilot") or ()]
    wanted = [each.strip() for each, _, marker in listed if extra in re.findall(r"\w+", marker)]
    return f"add the extra '{extra}' with: pip install {shlex.join(wanted)}"


def require_all(*modules: str) -> None:
    for module in modules:
        require(module)
