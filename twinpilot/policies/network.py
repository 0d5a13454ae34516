"""Opens a policy file on its provider, binds it to buffers, checks it and warms it up."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.extras import require
from twinpilot.policies.binding import Binding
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

    Write into `inputs`, call `run`, then read `output`, `uncertainty` and any further `outputs`.
    With `checked`, a file that does not reproduce its own samples on this device is refused.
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
        self._binding.reset()

    def run(self) -> None:
        self._binding.run()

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
            session = open_session(model, provider, fp16)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"it cannot run on {provider} ({cause(error)})") from None
        try:
            self._bind(session)
            for _ in range(WARM_UP_RUNS):
                self.run()
        except InputError:
            raise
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

    def _bind(self, session: Any) -> None:
        device = "cpu" if self.provider == "cpu" else "cuda"
        self._binding = binding = Binding(session, self.description, device)
        self.inputs, self.output = binding.inputs, binding.output
        self.outputs, self.uncertainty = binding.outputs, binding.uncertainty


def description_of(path: Path) -> Description:
    """Read a policy file's description, without making it ready to run."""
    try:
        return _describe(_read(path))
    except InputError as error:
        raise InputError(f"policy file {path}: {error}") from None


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
