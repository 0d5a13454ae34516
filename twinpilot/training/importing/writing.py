"""Compares a finished graph with its source, and writes it with its description and samples."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from twinpilot.policies.description import METADATA_KEY, Description, Packed, Samples
from twinpilot.policies.network import Network
from twinpilot.policies.parity import Parity, compare
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.graph import seeded
from twinpilot.training.importing.observations import Call
from twinpilot.training.importing.source import Reference

MOST_SAMPLES, FEWEST_SAMPLES = 32, 4
SAMPLE_VALUES = 50_000  # in all, which is what cuts the samples short for images


def write_checked(
    model: onnx.ModelProto,
    description: Description,
    reference: Reference,
    calls: Iterable[Call],
    file: Path,
) -> Parity:
    """`file` should be a scratch file: it is written to before the comparison is made."""
    _save(seeded(model), description, file)
    network = Network(file)
    size = sum(math.prod(part.shape) for part in description.inputs)
    count = min(max(SAMPLE_VALUES // size, FEWEST_SAMPLES), MOST_SAMPLES)
    kept: list[Call] = []
    got, expected = [], []
    for index, (observation, first) in enumerate(calls):
        first = first or index in (0, count // 2)  # so that the samples hold a reset
        if index < count:
            kept.append((observation, first))
        if first:
            network.reset()
        for name, buffer in network.inputs.items():
            buffer[...] = observation[name]
        network.run()
        got.append(network.output.copy())
        expected.append(np.array(reference(observation, first), np.float32))
    if not np.isfinite(expected).all():
        raise InputError("its output is not finite for some of the test observations")
    parity = compare(description.action, np.array(got), np.array(expected))
    if not parity.passed:
        raise RunError(f"the graph differs from its source: {parity}; nothing was written")
    _save(model, description.model_copy(update={"samples": _samples(kept, expected)}), file)
    Network(file)  # as a vehicle will open it
    return parity


def _samples(calls: list[Call], outputs: list[NDArray[Any]]) -> Samples:
    return Samples(
        inputs={name: Packed.of([each[name] for each, _ in calls]) for name in calls[0][0]},
        outputs=Packed.of(outputs[: len(calls)]),
        resets=tuple(index for index, (_, first) in enumerate(calls) if first),
    )


def _save(model: onnx.ModelProto, description: Description, file: Path) -> None:
    onnx.helper.set_model_props(model, {METADATA_KEY: description.model_dump_json()})
    try:
        file.write_bytes(model.SerializeToString())
    except OSError as error:
        raise RunError(f"cannot write in {file.parent}: {error.strerror}") from None
