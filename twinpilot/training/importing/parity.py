"""Checks that an exported graph computes what its source does, and then writes the policy file.

The check runs on synthetic observations, and on the user's real ones if there are any. The first
few calls are stored in the file as its samples.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from twinpilot.policies.description import METADATA_KEY, Description, Input, Packed, Samples
from twinpilot.policies.network import TOLERANCE, Network, Parity, compare, differences
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.graph import seeded
from twinpilot.training.importing.image_reference import made_up_image
from twinpilot.training.importing.source import (
    Observation,
    Reference,
    Source,
    Spread,
    as_input_error,
)

Call = tuple[Observation, bool]  # and whether a reset comes before it

SYNTHETIC_CALLS = 1000
SYNTHETIC_CALLS_WITH_IMAGES = 200
MOST_REAL_CALLS = 1000
EPISODE_CALLS = 100


def read_observations(path: Path, inputs: dict[str, Input]) -> Observation:
    """Read the user's `--observations` file, with time as the first axis of each array."""
    with as_input_error(f"--observations: cannot read {path} as .npy or .npz"):
        loaded = np.load(path, allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if len(arrays) == len(inputs) == 1:
        arrays = dict(zip(inputs, arrays.values(), strict=True))
    if not arrays.keys() >= inputs.keys():
        raise InputError(f"--observations: {path} should be an .npz with {', '.join(inputs)}")
    real = {name: _checked(arrays[name], part) for name, part in inputs.items()}
    if len({len(values) for values in real.values()}) > 1:
        raise InputError("--observations: its arrays differ in length")
    return real


def _checked(values: NDArray[Any], part: Input) -> NDArray[Any]:
    if values.ndim == 0 or values.shape[1:] != part.shape or len(values) < 2:
        raise InputError(
            f"--observations: '{part.name}' has shape {values.shape}; "
            f"it needs two or more rows of shape {part.shape}"
        )
    if part.reading == "depth" and values.dtype.kind == "f":
        return values.astype(part.dtype)
    if part.reading and values.dtype != part.dtype:
        raise InputError(f"--observations: '{part.name}' is {values.dtype}; it needs {part.dtype}")
    if values.dtype.kind not in "fiub" or not (np.abs(values) <= np.finfo("f4").max).all():
        raise InputError(f"--observations: '{part.name}' should hold finite numbers")
    return values.astype(part.dtype)


def real_calls(real: Observation) -> Iterator[Call]:
    """Yield stretches from all over the recording, each as an episode."""
    count = len(next(iter(real.values()), ()))
    stride = max(EPISODE_CALLS, count * EPISODE_CALLS // MOST_REAL_CALLS)
    for start in range(0, count, stride):
        for index in range(start, min(start + EPISODE_CALLS, count)):
            yield {name: values[index] for name, values in real.items()}, index == start


def synthetic_calls(source: Source) -> Iterator[Call]:
    """Yield random observations: small ones that saturate nothing, and large ones that clip."""
    random = np.random.default_rng(0)
    has_image = any(part.reading for part in source.inputs.values())
    for index in range(SYNTHETIC_CALLS_WITH_IMAGES if has_image else SYNTHETIC_CALLS):
        wildness = random.choice(3, p=(0.3, 0.5, 0.2))
        observation = {
            name: made_up_image(part, random, plain=index < MOST_SAMPLES)
            if part.reading
            else _draw(part, source.spreads[name], wildness, random)
            for name, part in source.inputs.items()
        }
        yield observation, index % EPISODE_CALLS == 0


def _draw(part: Input, spread: Spread, wildness: int, random: np.random.Generator) -> NDArray[Any]:
    noise = random.standard_normal(part.shape) * (0.2, 1, spread.farthest)[wildness]
    values = np.clip(
        np.add(np.multiply(noise, spread.deviation), spread.mean), spread.low, spread.high
    )
    return np.asarray(values.round() if part.dtype == "int64" else values, part.dtype)


MOST_SAMPLES, FEWEST_SAMPLES = 32, 4
SAMPLE_VALUES = 50_000  # in all, which is what cuts the samples short for images


def write_checked(
    model: onnx.ModelProto,
    description: Description,
    reference: Reference,
    calls: Iterable[Call],
    file: Path,
    last_outputs: Callable[[], Observation] = dict,
) -> Parity:
    """Compare the model with `reference` on `calls`, and write it with its description.

    `file` should be a scratch file, since it is written to before the comparison is made.
    `last_outputs` gives the outputs beside the action, as of the reference's last call.
    """
    _save(seeded(model), description, file)
    network = Network(file)
    size = sum(math.prod(part.shape) for part in description.inputs)
    count = min(max(SAMPLE_VALUES // size, FEWEST_SAMPLES), MOST_SAMPLES)
    kept: list[Call] = []
    got, expected, firsts = [], [], []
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
        firsts.append(first)
        for name, values in last_outputs().items():
            _check_output(name, network.outputs[name], values)
    if not np.isfinite(expected).all():
        has_depth = any(part.reading == "depth" for part in description.inputs)
        advice = "; --depth-range NEAR,FAR would bound its depth" * has_depth
        raise InputError(f"its output is not finite for some of the test observations{advice}")
    parity = compare(description.action, np.array(got), np.array(expected))
    if not parity.passed:
        at_reset = compare(description.action, np.array(got)[firsts], np.array(expected)[firsts])
        when = "" if at_reset.passed else ", even on the first step after a reset"
        raise RunError(f"the graph differs from its source{when}: {parity}; nothing was written")
    _save(model, description.model_copy(update={"samples": _samples(kept, expected)}), file)
    Network(file)  # as a vehicle will open it
    return parity


def _check_output(name: str, got: NDArray[Any], expected: NDArray[Any]) -> None:
    if (worst := differences(got.ravel(), expected.astype("f4").ravel()).max()) > TOLERANCE:
        raise RunError(f"its output '{name}' differs by {worst:.2g}; nothing was written")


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
