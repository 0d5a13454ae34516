"""Opens an onnxruntime session on the provider that was asked for, or not at all.

Left alone, onnxruntime falls back to a slower provider in four ways, none of them an error: when
the provider is not installed, when the session cannot be made on it, when it fails during a run,
and for single nodes that it does not support. Each is closed off below.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
from contextlib import suppress
from ctypes.util import find_library
from functools import partial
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


def candidates(provider: str) -> list[str]:
    """Return the providers to try for the one that was asked for, fastest first."""
    installed = require("onnxruntime").get_available_providers()
    if provider == "auto":
        return [name for name, ort_name in ORT_NAMES.items() if ort_name in installed]
    if provider not in ORT_NAMES:
        raise InputError(
            f"the provider '{provider}' is unknown; choose from auto, {', '.join(ORT_NAMES)}"
        )
    if ORT_NAMES[provider] not in installed:
        raise InputError(
            f"the provider '{provider}' is not in this onnxruntime; install a build of "
            "onnxruntime-gpu that has it, or choose cpu"
        )
    return [provider]


def open_session(model: bytes, provider: str, fp16: bool) -> Any:
    """Return a session that runs on this provider alone, or raise."""
    runtime = require("onnxruntime")
    options = _quiet_options()
    options.add_free_dimension_override_by_name("batch", 1)  # a new shape would rebuild an engine
    if provider != "cpu":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    start = partial(runtime.InferenceSession, model, options, enable_fallback=False)
    if provider == "tensorrt":
        folder = engine_folder(model, fp16)
        with locking(folder):  # or one process might read the engine that another is writing
            # CUDA is for the nodes that TensorRT lacks, which thus stay on the GPU.
            session = start(
                [(ORT_NAMES[provider], _caching(folder, fp16)), (ORT_NAMES["cuda"], {})]
            )
    else:
        session = start([(ORT_NAMES[provider], {})])
    session.disable_fallback()
    if session.get_providers()[0] != ORT_NAMES[provider]:
        raise RuntimeError(f"onnxruntime chose {session.get_providers()[0]} instead")
    return session


def metadata_of(model: bytes) -> dict[str, str]:
    """Return an ONNX model's metadata, without optimising its graph."""
    runtime, options = require("onnxruntime"), _quiet_options()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(model, options, [ORT_NAMES["cpu"]], enable_fallback=False)
    return dict(session.get_modelmeta().custom_metadata_map)


def engine_folder(model: bytes, fp16: bool) -> Path:
    """Return where TensorRT keeps its engine for this model, precision, runtime and GPU."""
    identity = [hashlib.sha256(model).hexdigest(), str(fp16), require("onnxruntime").__version__]
    identity += [platform.machine(), *_nvidia_stack()]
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


def _nvidia_stack() -> list[str]:
    """Return TensorRT's version and the names of the GPUs or Jetson module, as far as known."""
    found = []
    with suppress(OSError, AttributeError):
        found.append(str(ctypes.CDLL(find_library("nvinfer")).getInferLibVersion()))
    files = [
        *Path("/proc/driver/nvidia/gpus").glob("*/information"),
        Path("/proc/device-tree/model"),
    ]
    for file in sorted(files):
        with suppress(OSError):
            found.append(file.read_text(errors="replace").partition("\n")[0])
    return found
