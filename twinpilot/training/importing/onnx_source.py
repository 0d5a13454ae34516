"""An ONNX file from elsewhere. This needs no torch."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, ValueInfoProto, helper

from twinpilot.policies.description import METADATA_KEY, Input, StatePair
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.training.importing.choices import choices_behind, scores_behind
from twinpilot.training.importing.graph import OLDEST_OPSET, Graph
from twinpilot.training.importing.onnx_roles import Shapes, action_output, state_pairs
from twinpilot.training.importing.options import Options
from twinpilot.training.importing.original import Original
from twinpilot.training.importing.source import Observation, Source, Spread, continuous, explained


def load_onnx(path: Path, options: Options) -> Source:
    model = _read(path)
    graph, zeros = Graph(model), _zero_inputs(model, options.shape)
    with explained("onnxruntime cannot run it"):
        original = Original(model, zeros)
    results = original.outputs
    outputs = {
        name: values.shape
        for name, values in results.items()
        if isinstance(values, np.ndarray) and not graph.needs([name]).isdisjoint(zeros)
    }
    shapes = {name: zero.shape for name, zero in zeros.items()}
    pairs = state_pairs(shapes, outputs, options.state, options.output)
    notes: list[str] = []
    rest = {name: shape for name, shape in outputs.items() if name not in pairs.values()}
    output = _choose_output(graph, rest, options.output, notes)
    has_own = output != "uncertainty" and np.prod(rest.get("uncertainty", 0)) == 1
    own = ["uncertainty"] if has_own else []
    used = _used_inputs(graph, [output, *own], pairs)
    if unused := [name for name in zeros if name not in used]:
        notes.append(f"Left out, as the action does not depend on it: {', '.join(unused)}.")
    inputs = {
        name: _adapt_input(graph, name, zero)
        for name, zero in zeros.items()
        if name in used and name not in pairs
    }
    if not inputs:
        raise InputError(f"its output '{output}' depends on no observation")
    shape = _without_batch(output, outputs[output]) or (1,)
    if results[output].dtype.kind != "f" and not choices_behind(graph, output):
        notes.append(f"'{output}' holds whole numbers, which the policy gives as floats.")

    def reference(observation: Observation, first: bool) -> NDArray[Any]:
        return original.step(observation, first, pairs)[output].reshape(shape)

    return Source(
        "ONNX",
        graph,
        reference,
        inputs,
        continuous(_adapt_output(graph, output, results[output], shape), shape),
        state=[_pair(name, pairs[name], zeros[name]) for name in pairs if name in used],
        spreads={name: _spread(zeros[name]) for name in inputs},
        uncertainty=_adapt_output(graph, own[0], results[own[0]], (1,)) if own else None,
        action_name=output,
        notes=notes,
    )


def _read(path: Path) -> ModelProto:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except Exception:  # protobuf's error, which onnx does not export
        model = ModelProto()
    if not model.graph.node or not model.opset_import:
        raise InputError("it is cut off, or not ONNX, TorchScript or a Stable-Baselines3 .zip")
    if any(entry.key == METADATA_KEY for entry in model.metadata_props):
        raise InputError("it is a policy file already; to change it, import its source again")
    if any(not each.domain and each.version < OLDEST_OPSET for each in model.opset_import):
        raise InputError(f"its opset is older than {OLDEST_OPSET}; export it again")
    for weight in model.graph.initializer:
        for entry in weight.external_data:
            if entry.key == "location" and not (path.parent / entry.value).is_file():
                raise InputError(f"its weights are in {entry.value}, which is missing beside it")
    with explained("the side file with its weights is cut off or cannot be read"):
        onnx.load_external_data_for_model(model, str(path.parent))
    return model


def _zero_inputs(model: ModelProto, shapes: Shapes) -> Observation:
    weights = {each.name for each in model.graph.initializer}
    values = {each.name: each for each in model.graph.input if each.name not in weights}
    if "" in shapes and values:
        shapes = {name or next(iter(values)): shape for name, shape in shapes.items()}
    for name in shapes.keys() - values.keys():
        raise InputError(f"--shape: it has no input '{name}'; {suggest(name, values)}")
    return {name: _zero(value, shapes.get(name)) for name, value in values.items()}


def _zero(value: ValueInfoProto, given: tuple[int, ...] | None) -> NDArray[Any]:
    tensor = value.type.tensor_type
    sizes = [max(each.dim_value, 0) for each in tensor.shape.dim]
    if not tensor.elem_type:
        raise InputError(f"its input '{value.name}' is not a tensor")
    # One open size is the batch's, which recurrent state has on its second axis.
    batch_only = sizes.count(0) == 1 and (sizes[0] == 0 or (len(sizes) == 3 and sizes[1] == 0))
    if given is None and not (tensor.HasField("shape") and (all(sizes) or batch_only)):
        raise InputError(f"the size of '{value.name}' is open; give --shape {value.name}=N,...")
    shape = [size or 1 for size in sizes] if given is None else [1, *given]
    return np.zeros(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def _choose_output(graph: Graph, outputs: Shapes, given: str | None, notes: list[str]) -> str:
    if given is not None and given not in outputs:
        raise InputError(f"--output: '{given}' cannot be its action; {suggest(given, outputs)}")
    sampled = {name for name in outputs if graph.samples([name])}
    output = given or action_output(outputs, sampled, _by_products(graph, outputs))
    if len(outputs) > 1:
        others = (name + " (sampled)" * (name in sampled) for name in outputs if name != output)
        notes.append(f"The action is '{output}'. Left out: {', '.join(others)}.")
    steady = [name for name in outputs if name not in sampled and outputs[name] == outputs[output]]
    if output in sampled and steady:
        notes.append(f"For an action that is not sampled, try --output {steady[0]}.")
    return output


def _by_products(graph: Graph, outputs: Shapes) -> dict[str, set[str]]:
    """For each output that is a choice, the others that it is made from, such as its logits."""
    scores = {name: scores_behind(graph, name) for name in outputs}
    needs = {name: graph.needs([name]) for name in outputs if choices_behind(graph, name)}
    return {
        choice: {name for name in outputs if name not in needs and scores[name] in needed}
        for choice, needed in needs.items()
    }


def _used_inputs(graph: Graph, outputs: list[str], pairs: dict[str, str]) -> set[str]:
    """Now, or through the state on a later call."""
    used = graph.needs(outputs)
    for _ in pairs:
        used |= graph.needs(output for name, output in pairs.items() if name in used)
    return used


def _without_batch(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) > 1 and shape[0] != 1:
        raise InputError(
            f"'{name}' has shape {shape}, so a batch fixed at {shape[0]}; export it with a batch "
            "of 1, or if it is state, pair it with --state IN=OUT"
        )
    return shape[1:] if shape[:1] == (1,) else shape


def _adapt_input(graph: Graph, name: str, zero: NDArray[Any]) -> Input:
    shape = _without_batch(name, zero.shape)
    part = Input(name=name, shape=shape, dtype="int64" if zero.dtype.kind == "i" else "float32")
    if zero.dtype != part.dtype or zero.shape != (1, *shape):
        inner, kind = graph.detach(name), helper.np_dtype_to_tensor_dtype(zero.dtype)
        graph.add("Cast", graph.reshape(name, zero.shape), to=kind, out=inner)
    return part


def _adapt_output(graph: Graph, name: str, example: NDArray[Any], shape: tuple[int, ...]) -> str:
    name = graph.set_aside(name)
    if example.dtype != np.float32:
        name = graph.add("Cast", name, to=onnx.TensorProto.FLOAT)
    return name if example.shape == (1, *shape) else graph.reshape(name, (1, *shape))


def _pair(name: str, output: str, zero: NDArray[Any]) -> StatePair:
    if zero.dtype != np.float32:
        raise InputError(f"its state '{name}' is {zero.dtype}; export it as float32")
    return StatePair(input=name, output=output, shape=zero.shape)


def _spread(zero: NDArray[Any]) -> Spread:
    if zero.dtype == np.uint8:
        return Spread(128, 64, 0, 255)
    # 0 and 1 are the only indices that any table is likely to have.
    return Spread() if zero.dtype.kind == "f" else Spread(0.5, 1, 0, 1)
