"""Loads a graph of a LEAPP bundle that is TorchScript or an exported program."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import ModelProto, helper
from torch import Tensor, nn

from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.source import as_input_error
from twinpilot.training.importing.torch_export import export, recorded

Arrays = list[NDArray[Any]]


class _Wrapped(nn.Module):
    """Gives a tuple of outputs, and hides that an exported program has no `eval`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def train(self, mode: bool = True) -> _Wrapped:
        self.training = mode
        return self

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        results = self.module(*tensors)
        return (results,) if isinstance(results, Tensor) else tuple(results)


@torch.no_grad()
def load_torch(
    file: Path, backend: str, zeros: Arrays
) -> tuple[ModelProto, Callable[[Arrays], Arrays]]:
    """Return the graph as ONNX, and a function that runs the original."""
    with as_input_error("torch cannot load it"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if backend == "jit":
            module = _Wrapped(torch.jit.load(file, map_location="cpu"))  # type: ignore[no-untyped-call]
        else:
            module = _Wrapped(torch.export.load(file).module())

    @torch.no_grad()
    def run(arguments: Arrays) -> Arrays:
        return [each.numpy().copy() for each in module(*map(torch.tensor, arguments))]

    ones = [each + each.dtype.type(each.dtype.kind == "f") for each in zeros]
    results = run(ones)
    if not all(map(np.array_equal, results, run(ones), [True] * len(results))):
        raise InputError(
            "it keeps state that the bundle does not list, or draws random numbers; "
            "declare state with annotate.state_tensors or annotate.module"
        )
    examples = {f"input_{index}": torch.tensor(each) for index, each in enumerate(ones)}
    with as_input_error("torch cannot export it to ONNX"):
        model = _exported(module, examples, [f"output_{index}" for index in range(len(results))])
    # The exporter leaves out an input that is not used, and the bundle goes by their order.
    del model.graph.input[:]
    model.graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in zip(examples, zeros, strict=True)
    )
    return model, run


def _exported(module: nn.Module, examples: dict[str, Tensor], outputs: list[str]) -> ModelProto:
    """Export the script as it is, with its branches, unless it has operators that ONNX lacks."""
    arguments = tuple(examples.values())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            traced = torch.jit.trace(module, arguments, check_trace=False)  # type: ignore[no-untyped-call]
            return export(traced, examples, outputs)
        except RuntimeError:  # as for a GRUCell
            return export(recorded(module, arguments), examples, outputs)
