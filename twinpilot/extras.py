"""Imports that an installation may lack, each with the one line that says what to install."""

from __future__ import annotations

import importlib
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
_ADVICE = {
    module: f"in twinpilot's folder, run: pip install '.[{extra}]'"
    for extra, modules in _EXTRAS.items()
    for module in modules
} | {
    "onnxruntime": "install onnxruntime, or on a Jetson its onnxruntime-gpu build",
    "rclpy": "source your ROS 2 installation, for example: source /opt/ros/jazzy/setup.bash",
}


def require(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        advice = _ADVICE.get(error.name or module) or _ADVICE[module.partition(".")[0]]
        raise InputError(f"{error.name or module} is not installed; {advice}") from None


def require_all(*modules: str) -> None:
    for module in modules:
        require(module)
