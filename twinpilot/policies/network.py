"""Opens a policy file on its provider, binds it to buffers, checks it and warms it up."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.extras import require
from twinpilot.policies.description import (
    ActionPart,
    ContinuousAction,
    Description,
    DiscreteAction,
    Samples,
    read_description,
)
from twinpilot.policies.providers import candidates, metadata_of, open_session
from twinpilot.runtime.errors import InputError

TOLERANCE = 1e-4
FP16_TOLERANCE = 2e-2  # half precision keeps about three digits, and a few layers lose one


class Parity(NamedTuple):
    """How far two runs of a policy differ.

    `difference` is absolute up to an expected magnitude of 1, and relative above that.
    """

    calls: int
    difference: float
    changed_choices: int
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance and self.changed_choices == 0

    def __str__(self) -> str:
        choices = f", and {self.changed_choices} other choices" if self.changed_choices else ""
        return (
            f"largest difference {self.difference:.2g} (limit {self.tolerance:g}) "
            f"over {self.calls} calls{choices}"
        )


def chooser(action: ActionPart) -> Callable[[NDArray[Any]], NDArray[np.int64]]:
    """Return a function that gives the index chosen in each group of logits, on the last axis."""
    if isinstance(action, ContinuousAction):
        return lambda outputs: np.empty((len(outputs), 0), np.int64)
    sizes = np.array(action.shape if isinstance(action, DiscreteAction) else action.groups)
    # A row of indices for each group. Short ones repeat their last, which cannot win a tie.
    table = (np.cumsum(sizes) - sizes)[:, None] + np.minimum(
        np.arange(sizes.max()), sizes[:, None] - 1
    )
    return lambda outputs: outputs.take(table, axis=-1).argmax(axis=-1)


def differences(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """Return each value's difference. A NaN on either side counts as the largest there is."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(got - expected) / np.maximum(np.abs(expected), 1)
    return np.where(np.isfinite(gaps), gaps, np.finfo(np.float32).max)


def compare(
    action: ActionPart, got: NDArray[Any], expected: NDArray[Any], tolerance: float = TOLERANCE
) -> Parity:
    """Compare two arrays of outputs, each with one row for each call."""
    choose = chooser(action)
    changed = (choose(got) != choose(expected)).any(axis=-1)
    return Parity(len(got), float(differences(got, expected).max()), int(changed.sum()), tolerance)


LARGEST_FILE_BYTES = 1 << 30
WARM_UP_RUNS = 3

logger = logging.getLogger("twinpilot")


class Network:
    """A policy file that is ready to run.

    Write into `inputs`, call `run`, then read `output` and `uncertainty`. With `checked`, a file
    that does not reproduce its own samples on this device is refused.
    """

    def __init__(
        self, path: Path, provider: str = "cpu", *, fp16: bool = False, checked: bool = True
    ) -> None:
        try:
            model = _read(path)
            self.description = _describe(model)
            self._open_first_that_works(model, provider, fp16, checked)
        except InputError as error:
            raise InputError(f"policy file {path}: {error}") from None

    def reset(self) -> None:
        for state, _ in self._state:
            state.fill(0)

    def run(self) -> None:
        for on_device, buffer in self._uploads:
            on_device.update_inplace(buffer)
        self._session.run_with_iobinding(self._binding)
        for state, next_state in self._state:
            state[...] = next_state

    def replay(self, samples: Samples) -> Parity:
        """Run a sequence of samples, compare the outputs, and end in the reset state."""
        inputs = {name: packed.array() for name, packed in samples.inputs.items()}
        expected = samples.outputs.array()
        shapes = {name: (len(expected), *buffer.shape) for name, buffer in self.inputs.items()}
        if {name: each.shape for name, each in inputs.items()} != shapes or (
            expected.shape[1:] != self.output.shape
        ):
            raise InputError("its samples do not fit its description")
        got = np.empty_like(expected)
        for index in range(len(expected)):
            if index == 0 or index in samples.resets:
                self.reset()
            for name, buffer in self.inputs.items():
                buffer[...] = inputs[name][index]
            self.run()
            got[index] = self.output
        self.reset()
        return compare(
            self.description.action, got, expected, FP16_TOLERANCE if self.fp16 else TOLERANCE
        )

    def parity(self) -> Parity | None:
        """Replay the file's own samples, or return None if it has none that repeat."""
        samples = None if self.description.stochastic else self.description.samples
        return self.replay(samples) if samples else None

    def _open_first_that_works(self, model: bytes, wanted: str, fp16: bool, checked: bool) -> None:
        if fp16 and wanted not in ("tensorrt", "auto"):
            raise InputError("fp16 needs the provider tensorrt or auto")
        providers = candidates(wanted)
        for provider in providers:
            try:
                self._open(model, provider, fp16 and provider == "tensorrt", checked)
                return
            except InputError as error:
                if provider == providers[-1]:
                    raise
                logger.warning("provider auto passes over %s: %s", provider, error)

    def _open(self, model: bytes, provider: str, fp16: bool, checked: bool) -> None:
        self.provider, self.fp16 = provider, fp16
        try:
            self._session = open_session(model, provider, fp16)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"it cannot run on {provider} ({cause(error)})") from None
        try:
            self._bind(on_gpu=provider != "cpu")
            for _ in range(WARM_UP_RUNS):
                self.run()
        except Exception as error:
            raise InputError(f"its graph does not fit its description ({cause(error)})") from None
        self.reset()
        samples = self.description.samples
        if checked and samples is not None and not self.description.stochastic:
            parity = self.replay(samples)
            if not parity.passed:
                where = f"{provider} in fp16" if fp16 else provider
                raise InputError(f"on {where} it is not the policy that was imported: {parity}")
        elif checked and fp16:
            raise InputError("fp16 cannot be checked, since the file has no samples that repeat")

    def _bind(self, on_gpu: bool) -> None:
        description = self.description
        self.inputs: dict[str, NDArray[Any]] = {
            part.name: np.zeros(part.shape, part.dtype) for part in description.inputs
        }
        self.output = np.zeros(description.action.shape, np.float32)
        self.uncertainty = np.zeros(1, np.float32)
        self._state = [
            (np.zeros(pair.shape, np.float32), np.zeros(pair.shape, np.float32))
            for pair in description.state
        ]
        feeds = {name: buffer[None] for name, buffer in self.inputs.items()}
        fetches = {description.action.output: self.output[None]}
        if description.uncertainty_output is not None:
            fetches[description.uncertainty_output] = self.uncertainty[None]
        for pair, (state, next_state) in zip(description.state, self._state, strict=True):
            feeds[pair.input], fetches[pair.output] = state, next_state

        self._binding = self._session.io_binding()
        self._uploads: list[tuple[Any, NDArray[Any]]] = []
        for name, buffer in feeds.items():
            if on_gpu:
                # A host buffer bound to a GPU session is copied once, and never read again.
                on_device = require("onnxruntime").OrtValue.ortvalue_from_numpy(buffer, "cuda", 0)
                self._binding.bind_ortvalue_input(name, on_device)
                self._uploads.append((on_device, buffer))
            else:
                self._binding.bind_input(name, *_in_place(buffer))
        for name, buffer in fetches.items():
            self._binding.bind_output(name, *_in_place(buffer))


def description_of(path: Path) -> Description:
    """Read a policy file's description, without making it ready to run."""
    try:
        return _describe(_read(path))
    except InputError as error:
        raise InputError(f"policy file {path}: {error}") from None


def _in_place(buffer: NDArray[Any]) -> tuple[Any, ...]:
    return "cpu", 0, buffer.dtype.type, buffer.shape, buffer.ctypes.data


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"there is no such file{_shipped_like(path)}")
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise InputError("it is larger than 1 GiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror)) from None


def _shipped_like(path: Path) -> str:
    shipped = Path(__file__).resolve().parents[1] / "scenarios" / f"{path.stem}.onnx"
    return f"; the shipped one is {shipped}" if shipped.is_file() else ""


def _describe(model: bytes) -> Description:
    if model.startswith(b"PK"):
        raise InputError("it is a checkpoint, not ONNX; bring it in with `twinpilot policy import`")
    try:
        metadata = metadata_of(model)
    except InputError:
        raise
    except Exception:  # it is damaged, or the CPU cannot run it
        metadata = _parsed_metadata(model)
    return read_description(metadata)


def _parsed_metadata(model: bytes) -> dict[str, str]:
    onnx = require("onnx")  # which would add a second to every start
    try:
        parsed = onnx.load_model_from_string(model)
    except Exception:  # protobuf's error, which onnx does not export
        parsed = None
    if parsed is None or not parsed.graph.node or not parsed.opset_import:
        raise InputError("it is cut off or not an ONNX model; copy it again")
    return {entry.key: entry.value for entry in parsed.metadata_props}


def cause(error: Exception) -> str:
    """Shorten an error of onnxruntime to its cause, on one line."""
    return " ".join(str(error).rsplit("failed:", 1)[-1].split())[:200]
