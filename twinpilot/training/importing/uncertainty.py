"""Adds an uncertainty output to a policy that has none. Familiar inputs stay below about 1."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import ContinuousAction, DiscreteAction
from twinpilot.training.importing.parity import real_calls
from twinpilot.training.importing.source import Observation, Source

QUANTILE = 0.99
# In deviations. One normal value is within it 99 times in 100, as are many that move together.
DISTANCE_EDGE = 2.6
LEAST_EDGE = 0.1  # or a policy that was always sure would be alarmed by any doubt at all


def add_uncertainty(source: Source, real: Observation) -> None:
    """Use the larger of the action's entropy and the input's distance from the training data."""
    if source.uncertainty is not None:
        source.notes.append("Its uncertainty is its own output of that name.")
        return
    measures = {
        "the entropy of its choice": _entropy(source, real),
        "the distance from its training observations": _distance(source, real),
    }
    found = {words: tensor for words, tensor in measures.items() if tensor is not None}
    if not found:
        source.notes.append("It has no uncertainty; --observations FILE would give it one.")
        return
    source.uncertainty = source.graph.add("Max", *found.values())
    larger = "the larger of " if len(found) > 1 else ""
    source.notes.append(f"Its uncertainty is {larger}{' and '.join(found)}.")


def _entropy(source: Source, real: Observation) -> str | None:
    action, graph = source.action, source.graph
    if isinstance(action, ContinuousAction):
        return None
    groups = action.shape if isinstance(action, DiscreteAction) else action.groups
    most = sum(map(math.log, groups))
    if most == 0:
        return None
    edge = most
    # Running a graph that samples would put it out of step with the file it is compared with.
    if real and not graph.samples([action.output]):
        seen = [_entropy_of(source.reference(*call), groups) for call in real_calls(real)]
        edge = max(float(np.quantile(seen, QUANTILE)), LEAST_EDGE * most)
    logits = action.output if len(groups) == 1 else _one_row_each(source, groups)
    logs = graph.add("LogSoftmax", logits, axis=1)
    total = graph.add("ReduceSum", graph.add("Mul", graph.add("Exp", logs), logs))
    return graph.add("Mul", total, graph.constant(-1 / edge))


def _one_row_each(source: Source, groups: tuple[int, ...]) -> str:
    graph, logits = source.graph, source.action.output
    if len(set(groups)) > 1:
        # Short rows are padded with a logit too low ever to be chosen.
        padded = graph.add("Concat", logits, graph.constant([[-1e30]]), axis=1)
        indices = [
            sum(groups[:row]) + column if column < size else sum(groups)
            for row, size in enumerate(groups)
            for column in range(max(groups))
        ]
        logits = graph.take(padded, indices, axis=1)
    return graph.reshape(logits, (len(groups), max(groups)))


def _entropy_of(logits: NDArray[Any], groups: tuple[int, ...]) -> float:
    parts = np.split(logits.astype(float), np.cumsum(groups)[:-1])
    logs = np.concatenate([part - np.logaddexp.reduce(part) for part in parts])
    return float(-np.exp(logs) @ logs)


def _distance(source: Source, real: Observation) -> str | None:
    """Add nodes for the input's root mean square distance from its mean, in standard deviations."""
    graph = source.graph
    moments = _moments(source, real)
    if not moments:
        return None
    edge = DISTANCE_EDGE * math.sqrt(sum(mean.size for mean, _ in moments.values()))
    if real:
        squares = sum(
            np.square((real[name] - mean) / deviation).reshape(len(real[name]), -1).sum(axis=1)
            for name, (mean, deviation) in moments.items()
        )
        edge = max(math.sqrt(np.quantile(squares, QUANTILE)), LEAST_EDGE)
    rows = []
    for name, (mean, deviation) in moments.items():
        centred = graph.add("Sub", name, graph.constant(mean))
        scaled = graph.add("Mul", centred, graph.constant(1 / (deviation * edge)))
        rows.append(scaled if mean.ndim == 1 else graph.reshape(scaled, (1, -1)))
    joined = graph.add("Concat", *rows, axis=1) if len(rows) > 1 else rows[0]
    return graph.add("ReduceL2", joined)


def _moments(source: Source, real: Observation) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
    moments = {}
    for name, part in source.inputs.items():
        spread = source.spreads[name]
        if part.dtype == "int64" or part.reading or not (real or spread.measured):
            continue
        mean = np.asarray(real[name].mean(axis=0, dtype=float) if real else spread.mean)
        deviation = real[name].std(axis=0, dtype=float) if real else spread.deviation
        # The floor keeps rounding in a value that never changed from looking like a real deviation.
        moments[name] = mean, np.maximum(deviation, 1e-4 + 1e-6 * np.abs(mean))
    return moments
