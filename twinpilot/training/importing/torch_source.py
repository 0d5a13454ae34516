"""Loads any torch module: from TorchScript, from `torch.save` or from the user's function.

The module's recurrent state, whether it is passed to `forward` or kept in attributes, becomes
inputs and outputs of the graph.
"""

from __future__ import annotations

import copy
import inspect
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from twinpilot.policies.description import Input
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.graph import Graph
from twinpilot.training.importing.source import (
    ONLY_INPUT,
    Observation,
    Options,
    Reference,
    Source,
    Spread,
    as_input_error,
    continuous,
    state_pair,
)
from twinpilot.training.importing.torch_export import export, recorded
from twinpilot.training.importing.user_code import Pickles, call_function


@dataclass(frozen=True)
class _Convention:
    """How a module's `forward` takes its observations and state, and where its action is."""

    names: list[str]
    as_dict: bool
    state_as_tuple: bool
    output: str | None

    def __call__(
        self, module: nn.Module, observations: Sequence[Tensor], state: Sequence[Tensor]
    ) -> list[Tensor]:
        results = _flattened(self._forward(module, observations, state))
        first_state = len(results) - len(state)
        return [results[self._action_key(results, state)], *list(results.values())[first_state:]]

    def action_name(
        self, module: nn.Module, observations: Sequence[Tensor], state: Sequence[Tensor]
    ) -> str | None:
        """Return the action's key in a dict, or its field in a named tuple, if it has one."""
        result = self._forward(copy.deepcopy(module), observations, copy.deepcopy(state))
        results = _flattened(result)
        place = list(results).index(self._action_key(results, state))
        name = list(_flattened(result, by_field=True))[place]
        return name if any(map(str.isalpha, name)) else None

    def _forward(
        self, module: nn.Module, observations: Sequence[Tensor], state: Sequence[Tensor]
    ) -> Any:
        first = [dict(zip(self.names, observations, strict=True))] if self.as_dict else observations
        return module(*first, *([tuple(state)] if self.state_as_tuple else state))

    def _action_key(self, results: dict[str, Tensor], state: Sequence[Tensor]) -> str:
        keys = list(results)[: max(len(results) - len(state), 0)]
        if not keys:
            raise InputError("its forward should return the action, and then any state, as tensors")
        key = keys[0] if self.output is None and len(keys) == 1 else self.output
        if key is None or key not in keys:
            listed = ", ".join(f"{key} {list(results[key].shape)}" for key in keys)
            raise InputError(
                f"choose its action with --output NAME. Candidates: {listed}. If some are state, "
                "import a function that returns (module, example, initial state)"
            )
        return key


def _load_script(path: str, options: Options) -> Source:
    with as_input_error("it cannot be loaded as TorchScript"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # deprecated, yet what many trainers write
        module = torch.jit.load(path, map_location="cpu")  # type: ignore[no-untyped-call]
    return _load("TorchScript", options, module)


def _load_saved(path: str, options: Options) -> Source:
    with Pickles(Path(path)) as pickles:
        with as_input_error("torch cannot load it"):
            like_pickle = SimpleNamespace(__name__="pickle", Unpickler=pickles.unpickler())
            module = torch.load(path, "cpu", like_pickle, weights_only=False)
        if not isinstance(module, nn.Module):
            raise InputError(
                "it is not a whole module; for weights from torch.save, write a function that "
                "builds the network and loads them, and import FILE.py:NAME"
            )
        source = _load("torch", options, module)
    source.notes += pickles.notes
    return source


def _load_function(name: str, options: Options) -> Source:
    result = call_function(name)
    parts = result if isinstance(result, tuple) else (result,)
    if not 1 <= len(parts) <= 3 or not isinstance(parts[0], nn.Module):
        raise InputError(
            "it should return a torch.nn.Module, (module, example observation) or "
            f"(module, example observation, initial state), not a {type(result).__name__}"
        )
    return _load("torch", options, *parts)


LOADERS = {"TorchScript": _load_script, "torch.save": _load_saved, "function": _load_function}


@torch.no_grad()
def _load(
    algorithm: str, options: Options, module: nn.Module, example: Any = None, state: Any = ()
) -> Source:
    module = module.cpu().float().eval()
    _reset(module)  # it may have been saved in mid-episode
    examples = _examples(example, options)
    passed = [each.detach().cpu() for each in _flattened(state).values()]
    one_state = isinstance(state, Tensor | np.ndarray)
    convention = _convention(module, examples, one_state, len(passed), options)
    examples = {name: examples[name] for name in convention.names}
    shapes = ", ".join(str(tuple(each.shape)) for each in examples.values())
    with as_input_error(f"it fails on a batch of one observation, of shape {shapes}"):
        hidden = hidden_state(module, convention, list(examples.values()), passed)
    stateless = Stateless(module, convention, passed, hidden)
    pairs = [
        state_pair(f"state_in_{index}", f"state_out_{index}", start.float().numpy())
        for index, start in enumerate(stateless.starts)
    ]
    arguments = examples | {pair.input: torch.tensor(pair.after_reset()) for pair in pairs}
    outputs = ["network_output", *(pair.output for pair in pairs)]
    with as_input_error("torch cannot export it to ONNX"):
        whole = tuple(stateless(*arguments.values())[0].shape)
        graph = Graph(export(stateless.traceable(list(arguments.values())), arguments, outputs))
    if graph.samples(outputs):
        raise InputError("it samples its action; import a module that gives the mean or the logits")
    shape = (whole[1:] if whole[:1] == (1,) else whole) or (1,)
    output = outputs[0] if whole == (1, *shape) else graph.reshape(outputs[0], (1, *shape))
    inputs = {name: _input(name, each) for name, each in examples.items()}
    return Source(
        algorithm,
        graph,
        _reference(module, convention, passed, shape),
        inputs,
        continuous(output, shape),
        state=pairs,
        spreads={
            name: Spread() if part.dtype == "float32" else Spread(0.5, 1, 0, 1)
            for name, part in inputs.items()
        },
        action_name=convention.action_name(module, list(examples.values()), passed),
        notes=_state_notes(module, hidden),
    )


_RESETS = ("reset", "reset_memory", "reset_state", "reset_hidden", "reset_hidden_state")


def _resetter(module: nn.Module) -> Any:
    """Return the method that begins an episode, which may ask whose episodes are done."""
    methods = (getattr(module, name) for name in _RESETS if callable(getattr(module, name, None)))
    return next((each for each in methods if _required(each) in ([], ["dones"])), None)


def _reset(module: nn.Module) -> None:
    if (reset := _resetter(module)) is not None:
        reset(*[torch.ones(1, dtype=torch.bool)] * len(_required(reset)))


def _state_notes(module: nn.Module, hidden: dict[str, Tensor]) -> list[str]:
    notes = [f"State found inside the module: {', '.join(hidden)}."] if hidden else []
    if _resetter(module) is None and (saved := [path for path in hidden if hidden[path].any()]):
        notes.append(
            f"It has no reset(), so these start as they were saved, and not at zero: "
            f"{', '.join(saved)}. If that was in mid-episode, save it again after a reset."
        )
    return notes


def _examples(example: Any, options: Options) -> dict[str, Tensor]:
    """Return an example of each input, with a batch axis. A lone input is named `ONLY_INPUT`."""
    if example is not None and options.shape:
        raise InputError("--shape does not apply, since the function gives an example")
    if example is None:
        if not options.shape:
            raise InputError("the shape of its observation is unknown; give it as in --shape 48")
        return {name or ONLY_INPUT: torch.zeros(1, *shape) for name, shape in options.shape.items()}
    examples = {}
    for name, each in (example if isinstance(example, Mapping) else {ONLY_INPUT: example}).items():
        values = torch.as_tensor(each).detach().cpu()
        values = values.long() if values.dtype in (torch.int32, torch.int64) else values.float()
        examples[name] = values if values.ndim > 1 and len(values) == 1 else values[None]
    return examples


def _convention(
    module: nn.Module, examples: dict[str, Tensor], one_state: bool, states: int, options: Options
) -> _Convention:
    parameters, names = list(_parameters(module.forward)), list(examples)
    by_name = set(parameters[: len(names)]) == set(names)
    as_dict = not by_name and names != [ONLY_INPUT]
    further = parameters[1 if as_dict else len(names) :]
    spare = len(further)
    if not states and options.output is not None:
        _refuse_optional_state(further)
    return _Convention(
        parameters[: len(names)] if by_name else names,
        as_dict,
        state_as_tuple=states > 0 and not one_state and (spare < states or states == 1),
        output=options.output,
    )


_STATE_NAME = re.compile(r"^[hc][x0n]?$|hid|state|memory|carry|rnn|lstm", re.IGNORECASE)


def _refuse_optional_state(parameters: list[str]) -> None:
    """A module that makes its own state when given none would begin an episode on every call."""
    for name in filter(_STATE_NAME.search, parameters):
        raise InputError(
            f"its forward takes the state '{name}', which it would forget on every step; "
            "import a function that returns (module, example, initial state)"
        )


def _parameters(method: Any) -> dict[str, bool]:
    """Map the name of each of the method's parameters to whether it has a default."""
    if hasattr(method, "schema"):  # TorchScript
        return {each.name: each.has_default_value() for each in method.schema.arguments[1:]}
    parameters = inspect.signature(method).parameters
    return {name: each.default is not each.empty for name, each in parameters.items()}


def _required(method: Any) -> list[str]:
    return [name for name, optional in _parameters(method).items() if not optional]


def _flattened(result: Any, path: str = "", *, by_field: bool = False) -> dict[str, Tensor]:
    """Return the tensors in nested tuples and dicts, under paths such as `0` and `1.mean`."""
    if isinstance(result, Tensor | np.ndarray):
        return {path or "0": result if isinstance(result, Tensor) else torch.tensor(result).float()}
    if not isinstance(result, Mapping | tuple | list):
        return {}
    if by_field and hasattr(result, "_asdict"):
        result = result._asdict()
    found: dict[str, Tensor] = {}
    for key, part in result.items() if isinstance(result, Mapping) else enumerate(result):
        found |= _flattened(part, f"{path}.{key}".lstrip("."), by_field=by_field)
    return found


def _input(name: str, example: Tensor) -> Input:
    shape = tuple(example.shape[1:])
    return Input(
        name=name, shape=shape, dtype="float32" if example.is_floating_point() else "int64"
    )


def _reference(
    module: nn.Module, convention: _Convention, passed: list[Tensor], shape: tuple[int, ...]
) -> Reference:
    running, state = copy.deepcopy(module), passed
    has_reset = _resetter(module) is not None

    @torch.no_grad()
    def reference(observation: Observation, first: bool) -> NDArray[Any]:
        nonlocal running, state
        if first:
            # Its own reset, or else a whole copy, so that overlooked state shows as a difference.
            running = running if has_reset else copy.deepcopy(module)
            _reset(running)
            state = [each.clone() for each in passed]
        tensors = [torch.tensor(observation[name])[None] for name in convention.names]
        action, *state = convention(running, tensors, state)
        return np.array(action.numpy()).reshape(shape)

    return reference


# From a module, observations and the state that is passed along, to the action and the next state.
Step = Callable[[nn.Module, Sequence[Tensor], Sequence[Tensor]], list[Tensor]]

PROBING_CALLS = 8


def hidden_state(
    module: nn.Module, step: Step, observations: Sequence[Tensor], passed: Sequence[Tensor]
) -> dict[str, Tensor]:
    """Find the module's tensors that calls change, and return their starting values by path."""
    probe, before = copy.deepcopy(module), _tensors(module)
    random = torch.Generator().manual_seed(0)
    changed: set[str] = set()
    for _ in range(PROBING_CALLS):
        # An example of zeros might leave the state as it is.
        varied = [
            each + torch.rand(each.shape, generator=random) if each.is_floating_point() else each
            for each in observations
        ]
        step(probe, varied, [each.clone() for each in passed])
        after = _tensors(probe)
        changed |= {path for path in before if not torch.equal(before[path], after[path])}
    return {path: values for path, values in before.items() if path in changed}


class Stateless(nn.Module):
    """Wraps a module as a function from observations and state to the action and the next state."""

    def __init__(
        self, module: nn.Module, step: Step, passed: Sequence[Tensor], hidden: dict[str, Tensor]
    ) -> None:
        super().__init__()
        self.module, self._step, self._paths = copy.deepcopy(module), step, list(hidden)
        self._passed = len(passed)
        self.starts = [each.clone() for each in (*passed, *hidden.values())]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        count = len(tensors) - len(self.starts)
        state = [
            each.to(start.dtype).clone()  # the module may write into it
            for each, start in zip(tensors[count:], self.starts, strict=True)
        ]
        places = [_place(self.module, path) for path in self._paths]
        saved = [getattr(*place) for place in places]
        for place, values in zip(places, state[self._passed :], strict=True):
            setattr(*place, values)
        action, *after = self._step(self.module, tensors[:count], state[: self._passed])
        after += [getattr(*place) for place in places]
        for place, values in zip(places, saved, strict=True):
            setattr(*place, values)
        ends = zip(after, self.starts, strict=True)
        return action.float(), *(each.float().reshape(start.shape) for each, start in ends)

    def traceable(self, examples: Sequence[Tensor]) -> nn.Module:
        """Return a module that the exporter can trace.

        The exporter cannot see into TorchScript's attributes, so a script's operations are recorded
        first.
        """
        if not any(isinstance(each, torch.jit.ScriptModule) for each in self.modules()):
            return self
        if not self._paths:  # with no hidden state, it can stay a script and keep its branches
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                traced: nn.Module = torch.jit.trace(self, tuple(examples), check_trace=False)  # type: ignore[no-untyped-call]
            return traced
        return recorded(self, examples)


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the module's buffers and plain tensor attributes, by path.

    TorchScript names its attributes only in the code that reads them.
    """
    found = dict(module.named_buffers())
    read: set[str] = set()
    for prefix, part in module.named_modules():
        if hasattr(part, "inlined_graph"):
            code: Any = part.inlined_graph
            read |= {node.s("name") for node in code.findAllNodes("prim::GetAttr")}
        for name in sorted(read.union(vars(part)) - dict(part.named_parameters()).keys()):
            if isinstance(value := getattr(part, name, None), Tensor):
                found[f"{prefix}.{name}".lstrip(".")] = value
    return found


def _place(module: Any, path: str) -> tuple[Any, str]:
    *owners, name = path.split(".")
    for owner in owners:
        module = getattr(module, owner)
    return module, name
