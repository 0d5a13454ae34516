"""The flags that say what the source's output means, and what is done to it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import ContinuousAction, DiscreteAction, MultiDiscreteAction
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.options import Options
from twinpilot.training.importing.source import Source, continuous


def indexed(output: str, count: int) -> DiscreteAction:
    return DiscreteAction(output=output, names=tuple(map(str, range(count))))


def grouped(output: str, groups: tuple[int, ...]) -> DiscreteAction | MultiDiscreteAction:
    if len(groups) == 1:
        return indexed(output, groups[0])
    return MultiDiscreteAction(output=output, groups=groups)


def shape_action(source: Source, options: Options) -> None:
    logits = options.discrete or options.groups
    action = source.action
    if options.maps_action and (logits or not isinstance(action, ContinuousAction)):
        raise InputError("--scale, --offset and --clip do not apply to logits")
    if not isinstance(action, ContinuousAction):
        groups = action.shape if isinstance(action, DiscreteAction) else action.groups
        if options.groups not in ((), groups):
            raise InputError(f"its choices are among {list(groups)} already; leave out --groups")
    elif logits:
        _read_as_logits(source, options.groups)
    elif options.maps_action:
        _map(source, action, options)


def _read_as_logits(source: Source, groups: tuple[int, ...]) -> None:
    output, count, inner = source.action.output, math.prod(source.action.shape), source.reference
    if groups and sum(groups) != count:
        raise InputError(f"--groups adds up to {sum(groups)}, but it gives {count} logits")
    if count == 1:
        raise InputError(
            "it gives one value, so not logits to choose between; "
            "export it with the scores that it chooses by as an output"
        )
    if len(source.action.shape) != 1:
        output = source.graph.reshape(output, (1, count))
    source.action = (
        MultiDiscreteAction(output=output, groups=groups) if groups else indexed(output, count)
    )
    source.reference = lambda observation, first: inner(observation, first).ravel()


def _map(source: Source, action: ContinuousAction, options: Options) -> None:
    graph, output, inner = source.graph, action.output, source.reference
    scale = _each_value("--scale", options.scale or (1,), action.shape)
    offset = _each_value("--offset", options.offset or (0,), action.shape)
    low, high = options.clip or (-math.inf, math.inf)
    if options.scale:
        output = graph.add("Mul", output, graph.constant(scale))
    if options.offset:
        output = graph.add("Add", output, graph.constant(offset))
    if options.clip:
        output = graph.clip(output, low, high)

    def mapped(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.clip(values * scale + offset, low, high))

    ends = [
        [-math.inf if each is None else each for each in action.low],
        [math.inf if each is None else each for each in action.high],
    ]
    bounds = mapped(np.where(scale == 0, 0, np.reshape(ends, (2, *action.shape))).astype("f4"))
    source.action = continuous(output, action.shape, bounds.min(axis=0), bounds.max(axis=0))
    source.reference = lambda observation, first: mapped(inner(observation, first))


def _each_value(flag: str, values: tuple[float, ...], shape: tuple[int, ...]) -> NDArray[Any]:
    if len(values) not in (1, math.prod(shape)):
        raise InputError(f"{flag} has {len(values)} values; it needs 1 or {math.prod(shape)}")
    return np.resize(np.array(values, np.float32), shape)
