"""Imports dependencies, and gives the cure in one line if one is missing or fails to load."""

from __future__ import annotations

import importlib
import re
import shlex
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from types import ModuleType

from twinpilot.runtime.errors import InputError, RunError

_BASE = (
    *("numpy", "numba", "llvmlite", "onnxruntime", "onnx", "pydantic", "yaml", "PIL"),
    *("typer", "rich", "mcap", "zstandard", "rosbags", "msgspec", "ruamel", "safetensors"),
)
_EXTRAS = {
    "lm": ("llama_cpp", "gguf", "huggingface_hub"),
    "sim": ("gymnasium", "highway_env", "pygame", "pybullet", "matplotlib"),
    "mavlink": ("pymavlink", "serial"),
    "can": ("can", "cantools"),
    "ray": ("ray",),
    "rotorpy": ("rotorpy",),
    "sumo": ("libsumo", "sumolib", "sumo"),
    "train": ("torch", "stable_baselines3", "sb3_contrib", "transformers", "peft", "tensorboard"),
}
_EXTRA_OF = {module: extra for extra, modules in _EXTRAS.items() for module in modules}
_KNOWN = {*_BASE, *_EXTRA_OF, "rclpy"}
_PIP_NAMES = {
    "yaml": "PyYAML",
    "ruamel": "ruamel.yaml",
    "PIL": "Pillow",
    "llama_cpp": "llama-cpp-python",
    "pygame": "pygame-ce",
    "serial": "pyserial",
    "can": "python-can",
    "sumo": "eclipse-sumo",
}
_SOURCE_ROS = "source your ROS 2 installation, for example: source /opt/ros/jazzy/setup.bash"
# What the errors of NumPy, Cython and numba say of a module that was built for another NumPy.
_OTHER_NUMPY = re.compile(
    r"compiled using NumPy|_ARRAY_API|_UFUNC_API|numpy\S* failed to import|numpy\S* size changed"
    r"|compiled against (ABI|API|NumPy)|needs NumPy",
    re.IGNORECASE,
)
_LOST_LIBRARY = re.compile(r"([\w.+-]+): cannot open shared object file")


def require(module: str) -> ModuleType:
    """Import a dependency, or raise an `InputError` that says how to add or mend it."""
    with explaining_dependencies(module):
        return importlib.import_module(module)


def require_all(*modules: str) -> None:
    """Import each of the modules, as `require` does."""
    for module in modules:
        require(module)


@contextmanager
def explaining_dependencies(module: str = "") -> Iterator[None]:
    """Turn the failure to import `module`, or any dependency in the block, into one message."""
    try:
        yield
    except Exception as error:
        if failure := load_failure(error, module):
            raise failure from None
        raise


def load_failure(error: Exception, module: str = "") -> InputError | None:
    """Return "cause; cure" as an error, if it was importing a dependency that raised `error`."""
    package = _package_at_fault(error, module)
    if package is None or isinstance(error, InputError | RunError):
        return None
    if isinstance(error, ModuleNotFoundError) and _is_absent(package, error):
        return InputError(f"{package} is not installed; {_how_to_add(package)}")
    said = " ".join(str(error).replace(";", ",").split())
    cause = f"{type(error).__name__}: {said:.160}".removesuffix(": ")
    cure = _how_to_mend(package, error)
    return InputError(f"{package} is installed but fails to load ({cause}); {cure}")


def _package_at_fault(error: Exception, module: str) -> str | None:
    """Return the innermost dependency that was being imported."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = (frame for frame in frames if frame.f_code.co_name == "<module>")
    importing = [frame.f_globals.get("__name__", "") for frame in modules]
    # A name that NumPy no longer has is the fault of the package that asks for it.
    lacking = [error.name or ""] if isinstance(error, ModuleNotFoundError) else []
    lacking = [name for name in lacking if not name.startswith("numpy.")]
    packages = [name.partition(".")[0] for name in (module, *importing, *lacking)]
    return next((each for each in reversed(packages) if each in _KNOWN), None)


def _is_absent(package: str, error: ModuleNotFoundError) -> bool:
    """Python lets an entry of None in `sys.modules` stand for a package that is not there."""
    return error.name == package or (package in sys.modules and sys.modules[package] is None)


def _how_to_add(package: str) -> str:
    """List an extra's packages, which needs no checkout and no index that has twinpilot."""
    if package == "rclpy":
        return _SOURCE_ROS
    if package == "onnxruntime":
        return "install onnxruntime, or on a Jetson its onnxruntime-gpu build"
    if package not in _EXTRA_OF:
        return f"add it with: pip install {_pip_name(package)}"
    extra = _EXTRA_OF[package]
    listed = [each.partition(";") for each in metadata.requires("twinpilot") or ()]
    wanted = [each.strip() for each, _, marker in listed if extra in re.findall(r"\w+", marker)]
    return f"add the extra '{extra}' with: pip install {shlex.join(wanted)}"


def _how_to_mend(package: str, error: Exception) -> str:
    # Under another NumPy, a module that is made with pybind11 raises an ImportError with no text.
    wordless = isinstance(error, ImportError) and not str(error)
    said = "".join(traceback.format_exception(error))
    if package != "numpy" and (wordless or _OTHER_NUMPY.search(said)):
        return _how_to_match_numpy(package)
    if package == "rclpy":
        return f"use the Python that ROS 2 was built for, and {_SOURCE_ROS}"
    reinstall = f"reinstall it with: pip install --force-reinstall {_pip_name(package)}"
    if package == "onnxruntime":
        reinstall += " (for a GPU, the build of onnxruntime-gpu that fits its CUDA)"
    if lost := _LOST_LIBRARY.search(said):
        return f"install {lost[1]} or add its folder to LD_LIBRARY_PATH, or else {reinstall}"
    return reinstall


def _how_to_match_numpy(package: str) -> str:
    version = metadata.version("numpy")
    other = "'numpy>=2'" if version.startswith("1.") else "'numpy<2'"
    return (
        f"it was built for another NumPy than {version}, so run: pip install {other}, "
        f"or get a build of {_pip_name(package)} for this NumPy"
    )


def _pip_name(package: str) -> str:
    return _PIP_NAMES.get(package, package.replace("_", "-"))
