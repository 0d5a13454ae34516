"""Joins the graphs of a LEAPP bundle into one, with its feedback as state.

The reference runs each graph by itself, in its own backend, and passes values along the wires.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, compose, helper, inliner, version_converter

from twinpilot.extras import require_all
from twinpilot.policies.description import LONGEST_CHUNK, ContinuousAction, Input, Output, StatePair
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.bundle import Bundle, Model, Port, graph_of, inside
from twinpilot.training.importing.graph import Graph, opset_of
from twinpilot.training.importing.onnx_source import read_model, spread_of
from twinpilot.training.importing.source import (
    Observation,
    Options,
    OriginalGraph,
    Source,
    as_input_error,
    continuous,
    state_pair,
)

GAINS = ("kp", "kd")
TEMPORAL_AXIS = "__temporal_axis__"
MOST_NAMES = 4096  # for one tensor; an image with named channels would have millions

Arrays = list[NDArray[Any]]


class _Loaded(NamedTuple):
    """A graph as ONNX, and a function that runs it as it was saved."""

    model: ModelProto
    run: Callable[[Arrays], Arrays]


def load_bundle(bundle: Bundle, options: Options) -> Source:
    """Load the bundle as a source, whose other outputs, such as gains, stay beside the action."""
    loaded = {name: _load(name, model, bundle.files[name]) for name, model in bundle.models.items()}
    graph, tensors = _joined(bundle, loaded)
    ports, notes = bundle.input_ports, list[str]()
    observed = _short_names(graph, [port for port in ports if port not in bundle.sources])
    if not observed:
        raise InputError("its pipeline has no input")
    state = _wire(bundle, graph, tensors, observed)
    chosen = _action_port(bundle, options.output)
    action = _action(graph, tensors.outputs[chosen], bundle.output_ports[chosen])
    others = _short_names(graph, [port for port in bundle.results if port != chosen])
    pipeline = _Pipeline(bundle, loaded, observed)
    shape = action.shape if action.chunk == 1 else (action.chunk, *action.shape)
    return Source(
        "LEAPP",
        graph,
        lambda observation, first: pipeline.step(observation, first)[chosen].reshape(shape),
        {name: _input(name, ports[port], notes) for port, name in observed.items()},
        action,
        state=state,
        spreads={name: spread_of(ports[port].zeros()) for port, name in observed.items()},
        action_name=bundle.output_ports[chosen].name,
        period_s=_period_s(bundle, bundle.output_ports[chosen], action.chunk, notes),
        outputs=[
            _output(graph, tensors.outputs[port], name, bundle.output_ports[port], notes)
            for port, name in others.items()
        ],
        last_outputs=lambda: {name: pipeline.outputs[port] for port, name in others.items()},
        origin={"bundle": bundle.fields},
        notes=notes,
    )


class _Pipeline:
    """Runs a bundle as leapp's `InferenceManager` does."""

    def __init__(
        self, bundle: Bundle, loaded: dict[str, _Loaded], observed: dict[str, str]
    ) -> None:
        self._bundle, self._loaded, self._observed = bundle, loaded, observed
        self.outputs: Observation = {}

    def step(self, observation: Observation, first: bool) -> Observation:
        bundle = self._bundle
        given = {port: observation[name] for port, name in self._observed.items()}
        given |= bundle.initial if first else {}
        for graph, model in bundle.models.items():
            arguments = []
            for port in model.inputs:
                name = f"{graph}/{port.name}"
                values = given[name] if name in given else self.outputs[bundle.sources[name]]
                arguments.append(np.array(values, port.dtype).reshape(port.shape))
            results = zip(model.outputs, self._loaded[graph].run(arguments), strict=True)
            self.outputs |= {f"{graph}/{port.name}": values for port, values in results}
        return self.outputs


def _load(name: str, model: Model, file: Path) -> _Loaded:
    zeros = [port.zeros() for port in model.inputs]
    try:
        with as_input_error("it cannot run on the inputs that the bundle lists"):
            if model.parameters.backend == "onnx":
                loaded = _load_onnx(file, zeros)
            else:
                require_all("torch")
                from twinpilot.training.importing.bundle_torch import load_torch

                loaded = _Loaded(*load_torch(file, model.parameters.backend, zeros))
            given = [f"{each.dtype} {each.shape}" for each in loaded.run(zeros)]
        listed = [f"{port.dtype} {port.shape}" for port in model.outputs]
        if given != listed:
            raise InputError(f"it gives {given}, where the bundle lists {listed}")
    except InputError as error:
        raise InputError(f"the graph '{name}' ({file.name}): {error}") from None
    return loaded


def _load_onnx(file: Path, zeros: Arrays) -> _Loaded:
    model = read_model(file, lambda location: inside(file.parent, location))
    if Graph(model).samples(each.name for each in model.graph.output):
        raise InputError("it draws random numbers; export it with the noise as an input")
    names = _input_names(model)
    original = OriginalGraph(model, dict(zip(names, zeros, strict=True)))

    def run(arguments: Arrays) -> Arrays:
        return list(original.step(dict(zip(names, arguments, strict=True)), True, {}).values())

    return _Loaded(model, run)


def _input_names(model: ModelProto) -> list[str]:
    weights = {each.name for each in model.graph.initializer}
    return [each.name for each in model.graph.input if each.name not in weights]


class _Tensors(NamedTuple):
    """The joined graph's tensor for each port."""

    inputs: dict[str, str]
    outputs: dict[str, str]


def _joined(bundle: Bundle, loaded: dict[str, _Loaded]) -> tuple[Graph, _Tensors]:
    """Put the graphs side by side, under names of their own and in the newest of their opsets."""
    opset = max(opset_of(each.model) for each in loaded.values())
    whole = helper.make_graph([], "bundle", [], [])
    domains, tensors = dict[str, int](), _Tensors({}, {})
    for index, (name, described) in enumerate(bundle.models.items()):
        with as_input_error(f"the graph '{name}' cannot be brought to ONNX's opset {opset}"):
            model = inliner.inline_local_functions(loaded[name].model)
            if opset_of(model) < opset:
                model = version_converter.convert_version(model, opset)
        model = compose.add_prefix(model, f"graph{index}:")
        whole.node.extend(model.graph.node)
        whole.initializer.extend(model.graph.initializer)
        domains |= {each.domain: each.version for each in model.opset_import}
        for port, tensor in zip(described.inputs, _input_names(model), strict=True):
            tensors.inputs[f"{name}/{port.name}"] = tensor
        for port, value in zip(described.outputs, model.graph.output, strict=True):
            tensors.outputs[f"{name}/{port.name}"] = value.name
    imports = [helper.make_opsetid(*each) for each in domains.items()]
    ir_version = max(each.model.ir_version for each in loaded.values())
    return Graph(helper.make_model(whole, opset_imports=imports, ir_version=ir_version)), tensors


def _wire(
    bundle: Bundle, graph: Graph, tensors: _Tensors, observed: dict[str, str]
) -> list[StatePair]:
    """Feed each graph's inputs, and return the state that carries the feedback."""
    state = []
    for name, port in bundle.input_ports.items():
        given = observed.get(name) or tensors.outputs[bundle.sources[name]]
        if name in bundle.initial:
            start = np.atleast_1d(bundle.initial[name])
            after, given = _as_float(graph, given, start.shape), graph.fresh(name)
            state.append(state_pair(given, after, start))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
        graph.add("Cast", graph.reshape(given, port.shape), to=kind, out=tensors.inputs[name])
    return state


def _short_names(graph: Graph, ports: list[str]) -> dict[str, str]:
    """Reserve a name for each port: its own without its graph's, unless another has that too."""
    short = {port: port.removeprefix(f"{graph_of(port)}/") for port in ports}
    counts = Counter(short.values())
    return {port: graph.fresh(name if counts[name] == 1 else port) for port, name in short.items()}


def _as_float(graph: Graph, tensor: str, shape: tuple[int, ...]) -> str:
    return graph.reshape(graph.add("Cast", tensor, to=TensorProto.FLOAT), shape)


def _unbatched(port: Port) -> tuple[int, ...]:
    return port.shape[1:] if port.shape[:1] == (1,) and len(port.shape) > 1 else port.shape or (1,)


def _input(name: str, port: Port, notes: list[str]) -> Input:
    return Input(
        name=name,
        shape=_unbatched(port),
        dtype="int64" if port.dtype.startswith("int") else "float32",
        quantity=port.kind,
        names=_names_or_note(port, notes),
    )


def _output(graph: Graph, tensor: str, name: str, port: Port, notes: list[str]) -> Output:
    shape = _unbatched(port)
    graph.add("Identity", _as_float(graph, tensor, (1, *shape)), out=name)
    return Output(name=name, shape=shape, quantity=port.kind, names=_names_or_note(port, notes))


def _action_port(bundle: Bundle, given: str | None) -> str:
    """Return the output that `given` names, or else the only target, or the only one but gains."""
    ports = bundle.output_ports
    results = [name for name in bundle.results if ports[name].kind not in GAINS]
    if given is None:
        targets = [name for name in results if str(ports[name].kind).startswith("target/")]
        found = targets or results
    else:
        found = [name for name in ports if given in (name, ports[name].name)]
        found = [name for name in found if name in bundle.results] or found
    if len(found) != 1:
        listed = ", ".join(f"{name} {list(ports[name].shape)}" for name in found or ports)
        raise InputError(f"choose its action with --output NAME. Candidates: {listed}")
    return found[0]


def _action(graph: Graph, tensor: str, port: Port) -> ContinuousAction:
    whole, axes = _unbatched(port), _axes(port)
    chunk, shape = 1, whole
    if TEMPORAL_AXIS in axes:
        time = axes.index(TEMPORAL_AXIS)
        if len(axes) > len(port.shape) or math.prod(port.shape[:time]) > 1:
            raise InputError(f"time has to be the first axis of '{port.name}', after the batch")
        chunk, shape = port.shape[time], port.shape[time + 1 :] or (1,)
        whole, axes = shape if chunk == 1 else (chunk, *shape), axes[time + 1 :]
    if chunk > LONGEST_CHUNK:
        raise InputError(f"'{port.name}' has {chunk} actions; a chunk may have {LONGEST_CHUNK}")
    if (names := _names(axes, port.shape[len(port.shape) - len(axes) :])) is None:
        raise InputError(f"the element_names of '{port.name}' do not fit its shape {port.shape}")
    action = continuous(_as_float(graph, tensor, (1, *whole)), shape)
    return action.model_copy(update={"quantity": port.kind, "names": names, "chunk": chunk})


def _axes(port: Port) -> list[Any]:
    """Return the element names of each axis. A short list is for the last axes."""
    axes: list[Any] = port.element_names or []
    if axes and all(isinstance(each, str) for each in axes) and TEMPORAL_AXIS not in axes:
        axes = [axes]
    if axes == [TEMPORAL_AXIS]:
        axes = axes + [None] * (len(_unbatched(port)) - 1)
    return [None] * (len(port.shape) - len(axes)) + axes


def _names(axes: list[Any], shape: tuple[int, ...]) -> tuple[str, ...] | None:
    """Return a name for each value, such as `hand/x`, or None if the names do not fit the shape."""
    if not any(isinstance(each, list) for each in axes):
        return ()
    if len(axes) != len(shape):
        return None
    labels = []
    for names, size in zip(axes, shape, strict=True):
        if isinstance(names, list) and len(names) != size:
            return None
        if isinstance(names, list) or size > 1:
            labels.append(names if isinstance(names, list) else list(map(str, range(size))))
    return tuple(map("/".join, product(*labels))) if math.prod(shape) <= MOST_NAMES else ()


def _names_or_note(port: Port, notes: list[str]) -> tuple[str, ...]:
    if (names := _names(_axes(port), port.shape)) is None:
        notes.append(f"The element_names of '{port.name}' do not fit it, and are only in `origin`.")
    return names or ()


def _period_s(bundle: Bundle, action: Port, chunk: int, notes: list[str]) -> float | None:
    """Return the time between two actions, which within a chunk is not that between two runs."""
    if chunk == 1 or action.temporal_period_ms is None:
        return 1 / bundle.rate_hz if bundle.rate_hz else None
    if bundle.rate_hz:
        notes.append(
            f"The bundle's frequency of {bundle.rate_hz:g} Hz is only in `origin`: the pilot asks "
            "for the next chunk by the chunk's length and policy.latency."
        )
    return action.temporal_period_ms / 1000
