"""Opens an onnxruntime session on the provider that was asked for, or not at all.

Left alone, onnxruntime falls back to a slower provider in four ways, none of them an error: when
the provider is not installed, when the session cannot be made on it, when it fails during a run,
and for single nodes that it does not support. Each is closed off below.
"""

from __future__ import annotations

import ctypes
import hashlib
import io
import logging
import os
import platform
import re
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from ctypes.util import find_library
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from twinpilot.cache import cache_path, locking
from twinpilot.extras import require
from twinpilot.runtime.errors import InputError

Provider = Literal["tensorrt", "cuda", "cpu", "auto"]

# Fastest first, which is the order in which `auto` tries them.
ORT_NAMES = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}

# Read when onnxruntime is imported. Left on, it keeps a database and an uploader in every process.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

TF32_VARIABLE = "NVIDIA_TF32_OVERRIDE"
BOTH_PACKAGES = "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other"

logger = logging.getLogger("twinpilot")


def candidates(provider: str) -> list[str]:
    """Return the providers to try for the one that was asked for, fastest first."""
    installed = require("onnxruntime").get_available_providers()
    if provider == "auto":
        if has_both_packages():
            logger.warning("%s; %s", BOTH_PACKAGES, _how_to_get_a_gpu_build())
        return [name for name, ort_name in ORT_NAMES.items() if ort_name in installed]
    if provider not in ORT_NAMES:
        raise InputError(
            f"the provider '{provider}' is unknown; choose from auto, {', '.join(ORT_NAMES)}"
        )
    if ORT_NAMES[provider] not in installed:
        since = f", since {BOTH_PACKAGES}" if has_both_packages() else ""
        raise InputError(
            f"the provider '{provider}' is not in this onnxruntime{since}; choose cpu, or "
            f"{_how_to_get_a_gpu_build()}"
        )
    return [provider]


def has_both_packages() -> bool:
    names = ("onnxruntime", "onnxruntime-gpu")
    return all(any(True for _ in metadata.distributions(name=name)) for name in names)


def _how_to_get_a_gpu_build() -> str:
    """Both have to go first, since removing either deletes files of the other."""
    remove = "run: pip uninstall -y onnxruntime onnxruntime-gpu"
    if platform.machine() == "aarch64":
        return f"{remove}, and install the build for your JetPack, as docs/deploy.md says"
    return f"{remove} && pip install 'onnxruntime-gpu[cuda,cudnn]'"


def open_session(model: bytes, provider: str, fp16: bool) -> Any:
    """Return a session that runs on this provider alone, or raise."""
    runtime = require("onnxruntime")
    options = _quiet_options()
    options.add_free_dimension_override_by_name("batch", 1)  # a new shape would rebuild an engine
    start = partial(runtime.InferenceSession, model, options, enable_fallback=False)
    if provider == "cpu":
        session = start([ORT_NAMES[provider]])
    else:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        session = _on_the_gpu(start, provider, model, fp16)
    session.disable_fallback()
    return session


def _on_the_gpu(start: Callable[..., Any], provider: str, model: bytes, fp16: bool) -> Any:
    # TF32, the default from Ampere on, rounds to ten bits, which no policy's parity survives.
    # TensorRT's provider has no option for it, and the variable is read at the first session.
    os.environ.setdefault(TF32_VARIABLE, "0")
    cuda, lacking = (ORT_NAMES["cuda"], {"use_tf32": "0"}), _preload_libraries()
    try:
        if provider == "cuda":
            session = start([cuda])
        else:
            folder = engine_folder(model, fp16)
            with locking(folder):  # or one process might read the engine that another is writing
                # CUDA is for the nodes that TensorRT lacks, which thus stay on the GPU.
                session = start([(ORT_NAMES[provider], _caching(folder, fp16)), cuda])
        if session.get_providers()[0] != ORT_NAMES[provider]:
            raise RuntimeError(f"onnxruntime chose {session.get_providers()[0]} instead")
    except Exception:
        if lacking:  # which onnxruntime's own error would hide
            raise RuntimeError(f"{lacking} is missing; {_how_to_get_a_gpu_build()}") from None
        raise
    return session


@cache
def _preload_libraries() -> str:
    """Load CUDA and cuDNN, also from pip's packages, and name the first library that is missing."""
    with redirect_stdout(io.StringIO()) as printed:  # where it would spoil --json
        if preload := getattr(require("onnxruntime"), "preload_dlls", None):  # since 1.21
            preload()
    failure = re.search(r"Failed to load ([\w.]+):", printed.getvalue())
    return failure[1] if failure else ""


def metadata_of(model: bytes) -> dict[str, str]:
    """Return an ONNX model's metadata, without optimising its graph."""
    runtime, options = require("onnxruntime"), _quiet_options()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(model, options, [ORT_NAMES["cpu"]], enable_fallback=False)
    return dict(session.get_modelmeta().custom_metadata_map)


def engine_folder(model: bytes, fp16: bool) -> Path:
    """Return where TensorRT keeps its engine for this model, precision, runtime and GPU."""
    identity = [hashlib.sha256(model).hexdigest(), str(fp16), require("onnxruntime").__version__]
    identity += [
        platform.machine(),
        os.environ.get(TF32_VARIABLE, ""),
        _tensorrt_version(),
        *gpus(),
    ]
    name = hashlib.sha256("\n".join(identity).encode()).hexdigest()[:24]
    return cache_path(f"engines/{name}")


def _quiet_options() -> Any:
    options = require("onnxruntime").SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors reach us as exceptions anyway
    return options


def _caching(folder: Path, fp16: bool) -> dict[str, Any]:
    return {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        "trt_timing_cache_enable": True,
        "trt_timing_cache_path": str(folder),
        "trt_fp16_enable": fp16,
    }


def _tensorrt_version() -> str:
    with suppress(OSError, AttributeError):
        return str(ctypes.CDLL(find_library("nvinfer")).getInferLibVersion())
    return ""


def gpus() -> list[str]:
    """Return the names of NVIDIA's GPUs or of the Jetson module, as far as the kernel tells."""
    files = sorted(Path("/proc/driver/nvidia/gpus").glob("*/information"))
    names = [_first_line(file).removeprefix("Model:").strip() for file in files]
    board = _first_line(Path("/proc/device-tree/model")).rstrip("\0")
    return [*names, board] if re.search("nvidia|jetson", board, re.IGNORECASE) else names


def _first_line(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace").partition("\n")[0]
    return ""
