"""Edits an ONNX graph by adding nodes before and after it.

Callers keep to operators that are written alike in every opset from 9 on, because converting a
graph to another opset is one more way to change what it computes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from twinpilot.policies.description import Description, Input, StatePair

OLDEST_OPSET = 9
_TYPES = {"float32": TensorProto.FLOAT, "int64": TensorProto.INT64, "uint8": TensorProto.UINT8}


class Graph:
    """An ONNX graph being edited.

    Nodes may be added in any order; `finish` sorts them and drops those that are not needed.
    """

    def __init__(self, model: ModelProto) -> None:
        self._model = copied(model)
        self._graph = self._model.graph
        self._names = {name for node in all_nodes(self._graph) for name in node.output}
        self._names |= {each.name for each in (*self._graph.input, *self._graph.initializer)}

    def fresh(self, wanted: str) -> str:
        """Reserve and return an unused tensor name that is based on `wanted`."""
        name, count = wanted, 1
        while name in self._names:
            name, count = f"{wanted}_{count}", count + 1
        self._names.add(name)
        return name

    def constant(self, values: ArrayLike, dtype: Any = np.float32) -> str:
        name = self.fresh("twinpilot/constant")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(self, operator: str, *inputs: str, out: str | None = None, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        out = out or self.fresh(f"twinpilot/{operator}")
        self._graph.node.append(helper.make_node(operator, inputs, [out], **attributes))
        return out

    def reshape(self, tensor: str, shape: Iterable[int]) -> str:
        return self.add("Reshape", tensor, self.constant(list(shape), np.int64))

    def take(self, tensor: str, indices: ArrayLike, axis: int) -> str:
        return self.add("Gather", tensor, self.constant(indices, np.int64), axis=axis)

    def clip(self, tensor: str, low: ArrayLike, high: ArrayLike) -> str:
        above_low = self.add("Max", tensor, self.constant(low))
        return self.add("Min", above_low, self.constant(high))

    def detach(self, name: str) -> str:
        """Make the users of an input read a new tensor instead, which the caller has to produce."""
        inner = self.fresh(f"twinpilot/{name}")
        for node in all_nodes(self._graph):
            node.input[:] = [inner if each == name else each for each in node.input]
        return inner

    def set_aside(self, name: str) -> str:
        """Rename a computed tensor, so that the finished graph's output can have its name."""
        if (maker := self.maker(name)) is None:
            return name
        inner = self.detach(name)
        maker.output[:] = [inner if each == name else each for each in maker.output]
        self._names.remove(name)
        return inner

    def maker(self, name: str) -> NodeProto | None:
        """Return the node that computes the tensor, or None for an input or a weight."""
        return next((node for node in self._graph.node if name in node.output), None)

    def first_operators(self, name: str, looking_through: set[str]) -> set[str]:
        """Return the operators that read a tensor, directly or by way of the given ones."""
        tensors, found = {name}, set()
        for node in self._nodes_for(self._names):
            if not tensors.isdisjoint(node.input):
                found.add(node.op_type)
                tensors.update(node.output if node.op_type in looking_through else ())
        return found - looking_through

    def needs(self, outputs: Iterable[str]) -> set[str]:
        """Return the names of these tensors and of all that they are computed from."""
        wanted = set(outputs)
        return wanted.union(*(_reads(node) for node in self._nodes_for(wanted)))

    def samples(self, outputs: Iterable[str]) -> bool:
        """Say whether any of these tensors depends on random numbers."""
        return any(
            _is_random(each) for node in self._nodes_for(outputs) for each in _with_nested(node)
        )

    def finish(self, description: Description) -> ModelProto:
        """Return the model with only the described inputs and outputs, for a batch of one."""
        outputs = [_value(description.action.output, (1, *description.output_shape))]
        outputs += [_value(part.name, (1, *part.shape)) for part in description.outputs]
        outputs += [_value(pair.output, pair.shape) for pair in description.state]
        if description.uncertainty_output is not None:
            outputs.append(_value(description.uncertainty_output, (1, 1)))
        return self._model_of(_inputs(description.inputs, description.state), outputs)

    def up_to(
        self, tensors: Iterable[str], inputs: Iterable[Input], state: Sequence[StatePair]
    ) -> ModelProto:
        """Return the model as it is so far, with these tensors and the state as its outputs."""
        names = dict.fromkeys([*tensors, *(pair.output for pair in state)])
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        return self._model_of(_inputs(inputs, state), outputs)

    def _model_of(self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> ModelProto:
        names = [each.name for each in outputs]
        needed = self.needs(names)
        needed -= {each.name for each in inputs}  # a state's initializer is in the description
        weights = [each for each in self._graph.initializer if each.name in needed]
        return helper.make_model(
            helper.make_graph(self._nodes_for(names), "policy", inputs, outputs, weights),
            ir_version=max(self._model.ir_version, 4),  # before 4, weights had to be inputs too
            opset_imports=self._model.opset_import,
            functions=self._model.functions,
            producer_name="twinpilot",
        )

    def _nodes_for(self, outputs: Iterable[str]) -> list[NodeProto]:
        """Sort the needed nodes topologically, without recursion since a graph can be very deep."""
        nodes = list(self._graph.node)
        makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
        pending = [(makers[name], False) for name in sorted(outputs) if name in makers]
        seen, ordered = set(), []
        while pending:
            index, ready = pending.pop()
            if ready:
                ordered.append(nodes[index])
            elif index not in seen:
                seen.add(index)
                pending.append((index, True))
                pending += [
                    (makers[name], False) for name in _reads(nodes[index]) if name in makers
                ]
        return ordered


def opset_of(model: ModelProto) -> int:
    return max(int(each.version) for each in model.opset_import if each.domain in ("", "ai.onnx"))


def copied(model: ModelProto) -> ModelProto:
    return onnx.load_model_from_string(model.SerializeToString())


def seeded(model: ModelProto) -> ModelProto:
    """Return a copy that draws the same random numbers in every session, so two can be compared."""
    model = copied(model)
    for node in filter(_is_random, all_nodes(model.graph)):
        if all(each.name != "seed" for each in node.attribute):
            node.attribute.append(helper.make_attribute("seed", 1.0))
    return model


def all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield from _with_nested(node)


def _with_nested(node: NodeProto) -> Iterator[NodeProto]:
    yield node
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from all_nodes(attribute.g)


def _reads(node: NodeProto) -> list[str]:
    return [name for each in _with_nested(node) for name in each.input]


def _is_random(node: NodeProto) -> bool:
    return node.op_type.startswith("Random") or node.op_type in ("Multinomial", "Bernoulli")


def _inputs(inputs: Iterable[Input], state: Iterable[StatePair]) -> list[ValueInfoProto]:
    observed = [_value(part.name, (1, *part.shape), part.dtype) for part in inputs]
    return observed + [_value(pair.input, pair.shape) for pair in state]


def _value(name: str, shape: tuple[int, ...], dtype: str = "float32") -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _TYPES[dtype], shape)
