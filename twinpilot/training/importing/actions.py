"""Decides what an imported network's output means, and adds the nodes that make it an action.

Flags can scale, offset and clip the output, or declare it to be logits. A graph that ends in a
choice, such as an ArgMax, is cut before it, since guidance and uncertainty need the logits.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper

from twinpilot.policies.description import ContinuousAction, DiscreteAction, MultiDiscreteAction
from twinpilot.policies.mapping import NEVER
from twinpilot.policies.network import chooser
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.graph import Graph
from twinpilot.training.importing.source import (
    Observation,
    Options,
    OriginalGraph,
    Source,
    continuous,
)


def indexed(output: str, count: int) -> DiscreteAction:
    """Describe a choice among `count` actions, which are named by their indices."""
    return DiscreteAction(output=output, names=tuple(map(str, range(count))))


def grouped(output: str, groups: tuple[int, ...]) -> DiscreteAction | MultiDiscreteAction:
    """Describe one choice for each group of logits."""
    if len(groups) == 1:
        return indexed(output, groups[0])
    return MultiDiscreteAction(output=output, groups=groups)


def shape_action(source: Source, options: Options) -> None:
    """Apply the flags that say what the source's output is, and how it becomes the action."""
    logits = options.discrete or options.groups
    if options.names or options.chunk > 1:
        if logits or not isinstance(source.action, ContinuousAction):
            raise InputError("--names and --chunk do not apply to logits")
        source.action = _named(_chunked(source, source.action, options.chunk), options.names)
    action = source.action
    if options.maps_action and (logits or not isinstance(action, ContinuousAction)):
        raise InputError("--scale, --offset and --clip do not apply to logits")
    if not isinstance(action, ContinuousAction):
        groups = action.shape if isinstance(action, DiscreteAction) else action.groups
        if options.groups not in ((), groups):
            raise InputError(f"its choices are among {list(groups)} already; leave out --groups")
    elif logits and action.chunk > 1:
        raise InputError("it gives a chunk of actions, which cannot be read as logits")
    elif logits:
        _read_as_logits(source, options.groups)
    elif options.maps_action:
        _map(source, action, options)


def _chunked(source: Source, action: ContinuousAction, chunk: int) -> ContinuousAction:
    """Read the output as `chunk` actions: along its first axis, or one after another."""
    if chunk in (1, action.chunk):
        return action
    if action.chunk > 1:
        raise InputError(f"it gives {action.chunk} actions already; leave out --chunk")
    first, *rest = action.shape
    if first % chunk or (rest and first != chunk):
        raise InputError(
            f"--chunk: its output of shape {list(action.shape)} is not {chunk} actions"
        )
    shape, inner = tuple(rest) or (first // chunk,), source.reference
    low, high = action.bounds().reshape(2, chunk, *shape)
    output = source.graph.reshape(action.output, (1, chunk, *shape))
    source.reference = lambda observation, first: inner(observation, first).reshape(chunk, *shape)
    one = continuous(output, shape, low.min(axis=0), high.max(axis=0))
    return one.model_copy(update={"chunk": chunk, "quantity": action.quantity})


def _named(action: ContinuousAction, names: tuple[str, ...]) -> ContinuousAction:
    if names and len(names) != (count := math.prod(action.shape)):
        advice = "; if that is several actions, give --chunk" * (count % len(names) == 0)
        raise InputError(f"--names has {len(names)} names for an action of {count} values{advice}")
    return action.model_copy(update={"names": names or action.names})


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

    bounds = mapped(np.where(scale == 0, 0, action.bounds()).astype("f4"))
    bounded = continuous(output, action.shape, bounds.min(axis=0), bounds.max(axis=0))
    source.action = action.model_copy(update=bounded.model_dump())
    source.reference = lambda observation, first: mapped(inner(observation, first))


def _each_value(flag: str, values: tuple[float, ...], shape: tuple[int, ...]) -> NDArray[Any]:
    if len(values) not in (1, math.prod(shape)):
        raise InputError(f"{flag} has {len(values)} values; it needs 1 or {math.prod(shape)}")
    return np.resize(np.array(values, np.float32), shape)


_RESHAPING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_CHOOSING = {"ArgMax", "ArgMin", "TopK", "Multinomial"}
ROUNDING = 1e-6  # between logits that a Softmax in float32 may not tell apart


def choices_behind(graph: Graph, tensor: str) -> list[NodeProto]:
    """Return the choosing nodes whose indices `tensor` holds, or none if it holds anything else."""
    tensor = _before(graph, tensor, _RESHAPING | {"Gather", "Transpose"})
    if (node := graph.maker(tensor)) is None:
        return []
    if node.op_type == "Concat":
        parts = [choices_behind(graph, each) for each in node.input]
        return [each for part in parts for each in part] if all(parts) else []
    # TopK gives the values first, and the indices last.
    return [node] if node.op_type in _CHOOSING and tensor == node.output[-1] else []


def scores_behind(graph: Graph, tensor: str) -> str:
    """Return the logits behind `tensor`, looking back through any softmax or reshaping."""
    return _before(graph, tensor, _RESHAPING | {"Softmax", "LogSoftmax"})


def undo_choice(source: Source) -> None:
    """Make the action the logits, and have the reference check each choice against them."""
    graph, inner = source.graph, source.reference
    nodes = choices_behind(graph, source.action.output)
    if not nodes:
        return
    scores = [node.input[0] for node in nodes]
    logits = [scores_behind(graph, each) for each in scores]
    original = _runner(source, [*scores, *logits])
    shapes = [original.outputs[each].shape for each in scores]
    orders = [_by_choice(node, shape) for node, shape in zip(nodes, shapes, strict=True)]
    groups = tuple(len(row) for order in orders for row in order)
    if len(groups) != math.prod(source.action.shape):  # it ranks, or gives only some of its choices
        return
    parts = list(zip(logits, orders, map(_sign, nodes), strict=True))
    rows = [_row(graph, *part) for part in parts]
    # A mask often sets logits to minus infinity, which would pass for a fault.
    output = graph.add("Max", graph.add("Concat", *rows, axis=1), graph.constant(NEVER))
    source.action = grouped(output, groups)
    choose, starts = chooser(source.action), np.cumsum(groups) - groups
    pairs = {pair.input: pair.output for pair in source.state}
    draws = any(node.op_type == "Multinomial" for node in nodes)

    def reference(observation: Observation, first: bool) -> NDArray[Any]:
        results = original.step(observation, first, pairs)
        each = [
            sign * results[name].astype("f4").take(order.ravel()) for name, order, sign in parts
        ]
        values: NDArray[Any] = np.maximum(np.concatenate(each), NEVER)
        made = inner(observation, first).ravel().astype(int)
        if not draws:
            _check_choices(values, starts + choose(values), starts + made)
        return values

    source.reference = reference
    source.notes.append(
        "It drew its choice at random; the policy takes the likeliest."
        if draws
        else "It ends in its choice; the policy gives the scores before that, read as logits."
    )


def _before(graph: Graph, tensor: str, operators: set[str]) -> str:
    while (node := graph.maker(tensor)) is not None and node.op_type in operators:
        tensor = node.input[0]
    return tensor


def _runner(source: Source, tensors: list[str]) -> OriginalGraph:
    zeros = {name: np.zeros((1, *part.shape), part.dtype) for name, part in source.inputs.items()}
    model = source.graph.up_to(tensors, source.inputs.values(), source.state)
    return OriginalGraph(model, zeros | {pair.input: pair.after_reset() for pair in source.state})


def _attribute(node: NodeProto, name: str, default: int) -> int:
    given = (helper.get_attribute_value(each) for each in node.attribute if each.name == name)
    return int(next(given, default))


def _by_choice(node: NodeProto, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """Return indices into the flattened scores, with a row for each choice that the node makes."""
    axis = _attribute(node, "axis", 0 if node.op_type.startswith("Arg") else -1)
    indices = np.arange(math.prod(shape)).reshape(shape)
    return np.moveaxis(indices, axis, -1).reshape(-1, shape[axis])


def _sign(node: NodeProto) -> int:
    return -1 if node.op_type == "ArgMin" or not _attribute(node, "largest", 1) else 1


def _row(graph: Graph, logits: str, order: NDArray[np.int64], sign: int) -> str:
    flat = graph.reshape(graph.add("Cast", logits, to=TensorProto.FLOAT), (1, -1))
    row = graph.take(flat, order.ravel(), axis=1)
    return row if sign > 0 else graph.add("Neg", row)


def _check_choices(logits: NDArray[Any], largest: NDArray[Any], made: NDArray[Any]) -> None:
    gaps = logits[largest] - logits[made]
    if not ((largest == made) | ((gaps > 0) & (gaps < ROUNDING))).all():
        raise RunError(
            "its choice is not always the first of its largest scores; nothing was written. "
            "Export it with its logits as an output, and give --discrete"
        )
