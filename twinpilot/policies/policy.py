"""Runs a policy file on one thread, with buffers that are bound once."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.extras import require
from twinpilot.policies.description import read_description
from twinpilot.runtime.errors import InputError

Buffer = NDArray[np.float32]


class Network:
    """Write into `inputs`, call `run`, then read `logits` and `uncertainty`."""

    def __init__(self, path: Path) -> None:
        self._runtime = require("onnxruntime")
        try:
            self._session = self._open(path)
            self.description = read_description(self._session.get_modelmeta().custom_metadata_map)
            self._bind()
        except InputError as error:
            raise InputError(f"policy file {path}: {error}") from None

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)

    def _open(self, path: Path) -> Any:
        if not path.is_file():
            raise InputError("there is no such file")
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its errors reach us as exceptions anyway
        try:
            return self._runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(
                f"it is cut off or not an ONNX model; copy it again ({_cause(error)})"
            ) from None

    def _bind(self) -> None:
        description = self.description
        self.inputs = {part.name: np.zeros(part.shape, np.float32) for part in description.inputs}
        self.logits: Buffer = np.zeros(len(description.action.names), np.float32)
        self.uncertainty: Buffer = np.zeros(1, np.float32)
        self._binding = self._session.io_binding()
        try:
            for name, buffer in self.inputs.items():
                self._binding.bind_input(name, *_as_batch_of_one(buffer))
            self._binding.bind_output(description.action.output, *_as_batch_of_one(self.logits))
            self._binding.bind_output(
                description.uncertainty_output, *_as_batch_of_one(self.uncertainty)
            )
            self.run()
        except Exception as error:
            raise InputError(f"its graph does not fit its description ({_cause(error)})") from None


def _as_batch_of_one(buffer: Buffer) -> tuple[Any, ...]:
    return "cpu", 0, np.float32, (1, *buffer.shape), buffer.ctypes.data


def _cause(error: Exception) -> str:
    return " ".join(str(error).rsplit("failed:", 1)[-1].split())[:200]


class Policy:
    """A policy file on its own, with no gate: features in, action out."""

    def __init__(self, file: str | os.PathLike[str]) -> None:
        self._network = Network(Path(file).expanduser())

    def reset(self) -> None:
        """Begin an episode. A feed-forward network has nothing to forget."""

    def act(self, observation: ArrayLike | Mapping[str, ArrayLike]) -> int:
        """Choose an action for one observation, given without a batch axis."""
        inputs = self._network.inputs
        named = (
            observation if isinstance(observation, Mapping) else {next(iter(inputs)): observation}
        )
        if named.keys() != inputs.keys():
            raise InputError(f"the policy takes the inputs {list(inputs)}, not {list(named)}")
        for name, buffer in inputs.items():
            try:
                values = np.asarray(named[name], np.float32)
            except (TypeError, ValueError):
                raise InputError(f"input '{name}' is not an array of numbers") from None
            if values.shape != buffer.shape:
                raise InputError(
                    f"input '{name}' has shape {values.shape}; it needs {buffer.shape}"
                )
            buffer[...] = values
        self._network.run()
        if not np.isfinite(self._network.logits).all():
            raise InputError("the policy's output is not finite; check the observation for NaN")
        return int(self._network.logits.argmax())
