"""The observations that an import is checked on: the user's real ones, and made-up ones."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import Input
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.source import Observation, Source, Spread, explained

Call = tuple[Observation, bool]  # and whether a reset comes before it

MADE_UP_CALLS = 1000
MOST_REAL_CALLS = 1000
EPISODE_CALLS = 100


def read_observations(path: Path, inputs: dict[str, Input]) -> Observation:
    with explained(f"--observations: cannot read {path} as .npy or .npz"):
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
    if values.dtype.kind not in "fiub" or not (np.abs(values) <= np.finfo("f4").max).all():
        raise InputError(f"--observations: '{part.name}' should hold finite numbers")
    return values.astype(part.dtype)


def real_calls(real: Observation) -> Iterator[Call]:
    """Stretches from all over the recording, each run as an episode."""
    count = len(next(iter(real.values()), ()))
    stride = max(EPISODE_CALLS, count * EPISODE_CALLS // MOST_REAL_CALLS)
    for start in range(0, count, stride):
        for index in range(start, min(start + EPISODE_CALLS, count)):
            yield {name: values[index] for name, values in real.items()}, index == start


def made_up_calls(source: Source) -> Iterator[Call]:
    """Calm ones, which leave nothing saturated, mixed with wild ones, which reach any clip."""
    random = np.random.default_rng(0)
    for index in range(MADE_UP_CALLS):
        wildness = random.choice(3, p=(0.3, 0.5, 0.2))
        observation = {
            name: _draw(part, source.spreads[name], wildness, random)
            for name, part in source.inputs.items()
        }
        yield observation, index % EPISODE_CALLS == 0


def _draw(part: Input, spread: Spread, wildness: int, random: np.random.Generator) -> NDArray[Any]:
    noise = random.standard_normal(part.shape) * (0.2, 1, spread.farthest)[wildness]
    values = np.clip(
        np.add(np.multiply(noise, spread.deviation), spread.mean), spread.low, spread.high
    )
    return np.asarray(values.round() if part.dtype == "int64" else values, part.dtype)
