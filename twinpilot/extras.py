"""Dependencies that are missing or fail to load, each with the one line that gives the cure."""

from __future__ import annotations

import importlib
import re
import shlex
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib import metadata
from types import ModuleType
from typing import Any, TextIO, cast

from twinpilot.runtime.errors import InputError, RunError

_BASE = (
    *("numpy", "numba", "llvmlite", "onnxruntime", "onnx", "pydantic", "yaml", "PIL"),
    *("typer", "rich", "mcap", "zstandard", "rosbags"),
)
_EXTRAS = {
    "lm": ("llama_cpp", "gguf", "huggingface_hub"),
    "sim": ("gymnasium", "highway_env", "pygame", "pybullet", "matplotlib"),
    "mavlink": ("pymavlink", "serial"),
    "can": ("can", "cantools"),
    "ray": ("ray",),
    "train": ("torch", "stable_baselines3", "sb3_contrib", "transformers", "peft", "tensorboard"),
}
_EXTRA_OF = {module: extra for extra, modules in _EXTRAS.items() for module in modules}
_KNOWN = {*_BASE, *_EXTRA_OF, "rclpy"}
_PIP_NAMES = {
    "yaml": "PyYAML",
    "PIL": "Pillow",
    "llama_cpp": "llama-cpp-python",
    "pygame": "pygame-ce",
    "serial": "pyserial",
    "can": "python-can",
}
_SOURCE_ROS = "source your ROS 2 installation, for example: source /opt/ros/jazzy/setup.bash"
# What NumPy, Cython and numba say of a module that was built for another NumPy.
_OTHER_NUMPY = re.compile(
    r"compiled using NumPy|_ARRAY_API|_UFUNC_API|numpy\S* failed to import|numpy\S* size changed"
    r"|compiled against (ABI|API|NumPy)|needs NumPy",
    re.IGNORECASE,
)
_LOST_LIBRARY = re.compile(r"([\w.+-]+): cannot open shared object file")
_NUMPY_COMPLAINT = "compiled using NumPy"

# These get through their import although NumPy refuses them, and crash when they are used.
# NumPy raises nothing that reaches the importer, so its printed complaint is the only sign.
_CRASH_LATER = ("onnxruntime", "pybullet", "torch")
_refused: set[ModuleType] = set()


def require(module: str) -> ModuleType:
    """What the import prints is held back, since NumPy prints a traceback of its own."""
    held = _HeldStream(sys.stderr)
    try:
        with redirect_stderr(cast(TextIO, held)):
            loaded = importlib.import_module(module)
    except Exception as error:
        if failure := load_failure(error, module, held.text):
            raise failure from None
        held.release()
        raise
    if module in _CRASH_LATER and _NUMPY_COMPLAINT in held.text:
        _refused.add(loaded)
    if loaded in _refused:
        raise _failure(module, "NumPy refuses it", _how_to_match_numpy(module))
    held.release()
    return loaded


def require_all(*modules: str) -> None:
    for module in modules:
        require(module)


@contextmanager
def explaining_dependencies() -> Iterator[None]:
    """For a whole command, process or job, any line of which may import something."""
    try:
        yield
    except Exception as error:
        if failure := load_failure(error):
            raise failure from None
        raise


def load_failure(error: Exception, module: str = "", printed: str = "") -> InputError | None:
    """The cause and the cure, with "; " between them, if importing a dependency raised `error`."""
    package = _package_at_fault(error, module)
    if package is None or isinstance(error, InputError | RunError):
        return None
    if isinstance(error, ModuleNotFoundError) and _is_absent(package, error):
        return InputError(f"{package} is not installed; {_how_to_add(package)}")
    said = " ".join(str(error).replace(";", ",").split())
    cause = f"{type(error).__name__}: {said:.160}".removesuffix(": ")
    return _failure(package, cause, _how_to_mend(package, error, printed))


def _failure(package: str, cause: str, cure: str) -> InputError:
    return InputError(f"{package} is installed but fails to load ({cause}); {cure}")


class _HeldStream:
    """Once released it passes text on, since a library's logger may have kept hold of it."""

    def __init__(self, stream: TextIO) -> None:
        self.text, self._stream, self._holding = "", stream, True

    def write(self, text: str) -> int:
        if not self._holding:
            return self._stream.write(text)
        self.text += text
        return len(text)

    def release(self) -> None:
        self._holding = False
        self._stream.write(self.text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _package_at_fault(error: Exception, module: str) -> str | None:
    """The innermost dependency that was being imported."""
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
    """An extra goes by its packages, which needs no checkout and no index that has twinpilot."""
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


def _how_to_mend(package: str, error: Exception, printed: str) -> str:
    # Under another NumPy, a module that is made with pybind11 raises an ImportError with no text.
    wordless = isinstance(error, ImportError) and not str(error)
    said = "".join(traceback.format_exception(error)) + printed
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
