"""Compares the inputs that a scenario builds with those that a policy was given in training."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.mapping import Concatenation
from twinpilot.policies.network import TOLERANCE, differences
from twinpilot.runtime.domain import Domain, FeatureSet
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.types import Situation

LARGEST_TRACE_BYTES = 1 << 30
Trace = Mapping[str, NDArray[Any]]


class Finding(NamedTuple):
    """The value of one term that differs most from the trace, with its place in that term."""

    input: str
    term: str
    step: int
    position: int
    built: float
    trained: float
    difference: float

    @property
    def passed(self) -> bool:
        return self.difference <= TOLERANCE


def compare_with_trace(
    file: Path, domain: Domain, feature_sets: Mapping[str, FeatureSet]
) -> list[Finding]:
    """Build each input from the readings in a trace, and return a finding for each term."""
    try:
        trace = _read(file)
        terms = [each.terms for each in feature_sets.values() if isinstance(each, Concatenation)]
        if any(term.name in ("last_action", "last_command") for each in terms for term in each):
            _array(trace, "command")
        situations = list(_situations(trace, domain))
        return [
            finding
            for name, features in feature_sets.items()
            for finding in _findings(name, features, situations, _array(trace, f"input/{name}"))
        ]
    except InputError as error:
        raise InputError(f"trace {file}: {error}") from None


def _read(file: Path) -> Trace:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_TRACE_BYTES:
                raise InputError("it holds more than 1 GiB; keep fewer steps")
        with np.load(file) as arrays:
            trace = {name: np.asarray(arrays[name], np.float64) for name in arrays}
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError("there is no such file") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError("it is not an .npz file of numeric arrays") from None
    lengths = {name: array.shape[:1] for name, array in trace.items()}
    if len(set(lengths.values())) != 1 or set(lengths.values()) & {(), (0,)}:
        raise InputError(f"its arrays need one row for each step, but have {lengths}")
    return trace


def _array(trace: Trace, key: str) -> NDArray[Any]:
    if key not in trace:
        raise InputError(f"it has no array '{key}', only {', '.join(trace)}")
    return trace[key]


def _situations(trace: Trace, domain: Domain) -> Iterator[Situation]:
    names = [key for key in trace if key.startswith("reading/")]
    known = [f"reading/{name}" for name in domain.sensors.example()]
    for name in set(names) - set(known):
        raise InputError(f"the domain has no '{name}'; {suggest(name, known)}")
    memory = domain.memory()
    for step in range(len(next(iter(trace.values())))):
        if names:
            given = {name.removeprefix("reading/"): trace[name][step] for name in names}
            readings = dict(domain.sensors.example())
            readings |= {name: each.astype(readings[name].dtype) for name, each in given.items()}
        else:
            readings = dict(domain.sensors.read(_array(trace, "observation")[step]))
        if fault := domain.sensors.fault(readings):
            raise InputError(f"at step {step}, {fault}")
        setpoint = domain.envelope.holding(readings)
        if "command" in trace:
            if trace["command"][step].shape != (len(setpoint),):
                raise InputError(f"'command' needs {len(setpoint)} values for each step")
            setpoint = tuple(trace["command"][step].tolist())
        goal = tuple(trace["goal"][step].ravel().tolist()) if "goal" in trace else ()
        yield Situation(memory.recall(readings, step * domain.period_s), setpoint, goal)


def _findings(
    name: str, features: FeatureSet, situations: list[Situation], trained: NDArray[Any]
) -> Iterator[Finding]:
    built = np.zeros((len(situations), *features.shape), np.float32)
    if built.size != trained.size:
        raise InputError(f"'input/{name}' has shape {trained.shape}; it needs {built.shape}")
    for step, situation in enumerate(situations):
        features.fill(situation, built[step, ...])
    built, trained = built.reshape(len(built), -1), trained.reshape(len(built), -1)
    is_same = (built == trained) | (np.isnan(built) & np.isnan(trained))  # as raw depths may be
    gaps, start = np.where(is_same, 0, differences(built, trained)), 0
    terms = [("all", built.shape[1])]
    if isinstance(features, Concatenation):
        terms = [(term.name, term.size) for term in features.terms]
    for term, size in terms:
        step, offset = divmod(int(gaps[:, start : start + size].argmax()), size)
        at = (step, start + offset)
        worst = (float(values[at]) for values in (built, trained, gaps))
        yield Finding(name, term, step, offset, *worst)
        start += size
