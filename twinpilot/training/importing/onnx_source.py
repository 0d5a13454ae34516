"""Loads an ONNX file from another tool, and works out which tensors are its state and its action.

This module needs no torch.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

from twinpilot.policies.description import METADATA_KEY, Input, StatePair
from twinpilot.policies.network import LARGEST_FILE_BYTES
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.standard_readings import DEPTH
from twinpilot.training.importing.actions import choices_behind, scores_behind
from twinpilot.training.importing.graph import OLDEST_OPSET, Graph
from twinpilot.training.importing.source import (
    Observation,
    Options,
    OriginalGraph,
    Source,
    Spread,
    as_input_error,
    continuous,
    state_pair,
)


def load_onnx(path: Path, options: Options) -> Source:
    """Load the file as a source with a batch of one, leaving out what its action does not need."""
    model = read_model(path, path.parent.joinpath)
    graph, zeros = Graph(model), _zero_inputs(model, options.shape)
    with as_input_error("onnxruntime cannot run it"):
        original = OriginalGraph(model, zeros)
    results = original.outputs
    defaults = _possible_state(model, results, options.state or {})
    outputs = {
        name: values.shape
        for name, values in results.items()
        if isinstance(values, np.ndarray) and not graph.needs([name]).isdisjoint(zeros | defaults)
    }
    shapes = {name: each.shape for name, each in (zeros | defaults).items()}
    pairs = state_pairs(shapes, outputs, options.state, options.output)
    resting = zeros | {name: defaults[name] for name in pairs if name in defaults}
    if len(resting) > len(zeros):
        original = OriginalGraph(model, resting)
    notes: list[str] = []
    rest = {name: shape for name, shape in outputs.items() if name not in pairs.values()}
    output = _choose_output(graph, rest, options.output, notes)
    has_own = output != "uncertainty" and np.prod(rest.get("uncertainty", 0)) == 1
    own = ["uncertainty"] if has_own else []
    used = _used_inputs(graph, [output, *own], pairs)
    if unused := [name for name in zeros if name not in used]:
        notes.append(f"Left out, as the action does not depend on it: {', '.join(unused)}.")
    inputs = {
        name: _adapt_input(graph, name, zero, name in (DEPTH, options.depth, options.image))
        for name, zero in zeros.items()
        if name in used and name not in pairs
    }
    if not inputs:
        raise InputError(f"its output '{output}' depends on no observation")
    if unset := [name for name in pairs if name in used and name in zeros]:
        notes.append(f"Zero after a reset, as the graph has no initializer: {', '.join(unset)}.")
    whole = outputs[output]
    lone_chunk = options.chunk > 1 and whole[:1] == (options.chunk,)
    shape = whole if lone_chunk else _without_batch(output, whole) or (1,)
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
        state=[_pair(name, pairs[name], resting[name]) for name in pairs if name in used],
        spreads={name: spread_of(zeros[name]) for name in inputs},
        uncertainty=_adapt_output(graph, own[0], results[own[0]], (1,)) if own else None,
        action_name=output,
        notes=notes,
    )


def read_model(path: Path, side_file: Callable[[str], Path]) -> ModelProto:
    """Read an ONNX file and its weights. `side_file` finds a file that it names."""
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
    entries = [entry for weight in model.graph.initializer for entry in weight.external_data]
    files = {entry.value: side_file(entry.value) for entry in entries if entry.key == "location"}
    for location, file in files.items():
        if not file.is_file():
            raise InputError(f"its weights are in {location}, which is missing beside it")
    if sum(file.stat().st_size for file in files.values()) > LARGEST_FILE_BYTES:
        raise InputError("its weights are larger than 1 GiB")
    with as_input_error("the side file with its weights is cut off or cannot be read"):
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


def _possible_state(model: ModelProto, results: Observation, given: dict[str, str]) -> Observation:
    """Return the inputs with an initializer that may be state, which then starts from that.

    Some exporters list every weight as an input. Among those only a name is a sign of state.
    """
    weights = {each.name: each for each in model.graph.initializer}
    optional = [each.name for each in model.graph.input if each.name in weights]
    like = {
        name: [out for out, values in results.items() if np.shape(values) == tuple(weight.dims)]
        for name, weight in weights.items()
    }
    all_listed = len(optional) == len(weights) and not all(like.values())
    return {
        name: numpy_helper.to_array(weights[name])
        for name in optional
        if name in given or any(not all_listed or _stem(out) == _stem(name) for out in like[name])
    }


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
        others = (_marked(name, name in sampled) for name in outputs if name != output)
        notes.append(f"The action is '{output}'. Left out: {', '.join(others)}.")
    steady = [name for name in outputs if name not in sampled and outputs[name] == outputs[output]]
    if output in sampled and steady:
        notes.append(f"For an action that is not sampled, try --output {steady[0]}.")
    return output


def _marked(label: str, is_sampled: bool) -> str:
    return f"{label} (sampled)" if is_sampled else label


def _by_products(graph: Graph, outputs: Shapes) -> dict[str, set[str]]:
    """For each output that is a choice, return the outputs it is made from, such as its logits."""
    scores = {name: scores_behind(graph, name) for name in outputs}
    needs = {name: graph.needs([name]) for name in outputs if choices_behind(graph, name)}
    return {
        choice: {name for name in outputs if name not in needs and scores[name] in needed}
        for choice, needed in needs.items()
    }


def _used_inputs(graph: Graph, outputs: list[str], pairs: dict[str, str]) -> set[str]:
    """Return the tensors that the outputs depend on, directly or through the recurrent state."""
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


def _adapt_input(graph: Graph, name: str, zero: NDArray[Any], is_image: bool) -> Input:
    lone_image = is_image and zero.ndim in (2, 3) and len(zero) > 1
    shape = zero.shape if lone_image else _without_batch(name, zero.shape)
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


def _pair(name: str, output: str, start: NDArray[Any]) -> StatePair:
    if start.dtype != np.float32:
        raise InputError(f"its state '{name}' is {start.dtype}; export it as float32")
    return state_pair(name, output, start)


def spread_of(zero: NDArray[Any]) -> Spread:
    """Return where the values of an input lie, as far as its type tells."""
    if zero.dtype == np.uint8:
        return Spread(128, 64, 0, 255)
    # 0 and 1 are the only indices that any table is likely to have.
    return Spread() if zero.dtype.kind == "f" else Spread(0.5, 1, 0, 1)


Shapes = dict[str, tuple[int, ...]]

_DIRECTIONS = {"in", "ins", "input", "out", "outs", "output", "next", "new", "prev", "n", "last"}
_NOT_AN_ACTION = re.compile(r"value|critic|log_?p|std|sigma|^uncertainty$", re.IGNORECASE)


def state_pairs(
    inputs: Shapes, outputs: Shapes, given: dict[str, str] | None, action: str | None
) -> dict[str, str]:
    """Map each state input to its output: as given, else by name, else by a unique shape."""
    if given is not None:
        for name, output in given.items():
            _check_pair(name, output, inputs, outputs)
        return given
    if len(inputs) == 1 or len(outputs) == 1:
        return {}
    possible = [name for name in outputs if name != action and not _NOT_AN_ACTION.search(name)]
    fitting = [
        (name, each) for name in inputs for each in possible if inputs[name] == outputs[each]
    ]
    pairs = [(name, output) for name, output in fitting if _stem(name) == _stem(output) != []]
    taken = {name for pair in pairs for name in pair}
    # An input with the action's shape is more likely the last command than state.
    taken |= {name for name in outputs if "action" in name.lower()}
    if action is not None or len(possible) - len(pairs) > 1:
        pairs += [pair for pair in fitting if taken.isdisjoint(pair)]
    one_to_one = len({name for pair in pairs for name in pair}) == 2 * len(pairs)
    if not one_to_one or len(pairs) >= min(len(inputs), len(outputs)):
        raise InputError(
            "its state is ambiguous; give --state IN=OUT for each pair, or --state none. "
            f"Candidates: {', '.join(map('='.join, pairs))}"
        )
    return dict(pairs)


def action_output(outputs: Shapes, sampled: set[str], choices: dict[str, set[str]]) -> str:
    """Pick the output that is the action, or raise if that is ambiguous.

    `outputs` leaves out constants and state. `choices` maps each output that is a choice to the
    outputs that it is made from.
    """
    likely = [name for name in outputs if not _NOT_AN_ACTION.search(name)] or list(outputs)
    kinds = {name: (outputs[name], name in choices) for name in likely}
    steady_kinds = {kinds[name] for name in likely if name not in sampled}
    likely = [name for name in likely if name not in sampled or kinds[name] not in steady_kinds]
    if len(chosen := [name for name in likely if name in choices]) == 1:
        rivals = [name for name in likely if name not in choices[chosen[0]]]
        likely = [name for name in rivals if _may_act_beside(chosen[0], name, outputs[name])]
    if len(likely) == 1:
        return likely[0]
    if not likely:
        raise InputError("none of its outputs depends on an observation")
    listed = ", ".join(_marked(f"{name} {list(outputs[name])}", name in sampled) for name in likely)
    raise InputError(f"its action is ambiguous; choose with --output NAME. Candidates: {listed}")


def _may_act_beside(choice: str, name: str, shape: tuple[int, ...]) -> bool:
    """Say whether the output `name` could be the action, in a graph that also gives `choice`.

    A lone number beside a choice is its value or probability, which exports leave unnamed.
    """
    if name == choice or "action" in name.lower():
        return True
    return math.prod(shape) > 1 and "action" not in choice.lower()


def _check_pair(name: str, output: str, inputs: Shapes, outputs: Shapes) -> None:
    if name not in inputs:
        raise InputError(f"--state: it has no input '{name}'; {suggest(name, inputs)}")
    if output not in outputs:
        raise InputError(f"--state: it has no output '{output}'; {suggest(output, outputs)}")
    if inputs[name] != outputs[output]:
        raise InputError(
            f"--state: '{name}' has shape {inputs[name]} but '{output}' has {outputs[output]}"
        )


def _stem(name: str) -> list[str]:
    """Reduce a name to what a state pair shares: `h_in`, `h_out`, `next_h` and `hn` give `h`."""
    name = re.sub(r"^([hc])_?[0n]$", r"\1", name.lower())
    return [word for word in re.findall(r"[a-z]+|\d+", name) if word not in _DIRECTIONS]
