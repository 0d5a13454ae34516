"""Exports a torch module as an ONNX graph."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

OPSET = 17
_STANDARD_OUTPUT = 1


def export(
    module: nn.Module,
    examples: dict[str, Tensor],
    outputs: Sequence[str],
    *,
    any_batch: bool = False,
    keep_weights: bool = False,
) -> onnx.ModelProto:
    """Trace the module on `examples`, which are its arguments in order, keyed by input name.

    With `keep_weights` no constant is folded, so each weight can be read back by its name.
    """
    file = io.BytesIO()
    batched = [*examples, *outputs] if any_batch else []
    with warnings.catch_warnings(), torch.no_grad(), _quiet():
        warnings.simplefilter("ignore")  # the tracing exporter, which needs no more packages
        torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            file,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in batched},
            opset_version=OPSET,
            do_constant_folding=not keep_weights,
            dynamo=False,
        )
    return onnx.load_model_from_string(file.getvalue())


@contextmanager
def _quiet() -> Iterator[None]:
    """Discard standard output, to which a failing exporter always prints its whole graph."""
    saved = os.dup(_STANDARD_OUTPUT)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), _STANDARD_OUTPUT)
        yield
    finally:
        os.dup2(saved, _STANDARD_OUTPUT)
        os.close(saved)


def recorded(module: nn.Module, examples: Sequence[Tensor]) -> nn.Module:
    """Return the plain operations that a call carries out, which the exporter can trace."""
    # oneDNN would fuse an LSTM, and the optimiser anything, into operations that ONNX lacks.
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        torch.jit.optimized_execution(False),  # type: ignore[attr-defined]
    ):
        operations = make_fx(lambda *tensors: module(*tensors))(*examples)
    # The exporter loses a recorded write through a view, such as `self.h[:] = h`.
    pure: nn.Module = make_fx(torch.func.functionalize(operations), _REWRITES)(*examples)
    return pure


def _copy(old: Tensor, new: Tensor, non_blocking: bool = False) -> Tensor:
    return new.to(old.dtype).expand(old.shape)


def _write_slice(
    old: Tensor,
    new: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    if step != 1:
        raise NotImplementedError("it writes to a slice with a step")
    size = old.shape[dim]
    first, after, _ = slice(start, end).indices(size)
    parts = old.narrow(dim, 0, first), new, old.narrow(dim, after, size - after)
    return torch.cat([part for part in parts if part.shape[dim]], dim)


def _write_row(old: Tensor, new: Tensor, dim: int, index: int) -> Tensor:
    return _write_slice(old, new.unsqueeze(dim), dim, index, index + 1 or None)


def _batch_norm(
    values: Tensor,
    weight: Tensor | None,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *settings: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    shape = [-1] + [1] * (values.ndim - 2)
    result = (values - mean.view(shape)) / (variance.view(shape) + settings[-1]).sqrt()
    if weight is not None:
        result = result * weight.view(shape) + bias.view(shape)
    return result, mean, variance


# Recorded operations that the exporter does not know, in terms of those that it does.
_REWRITES: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.native_batch_norm.default: _batch_norm,
    torch.ops.aten.copy.default: _copy,
    torch.ops.aten.slice_scatter.default: _write_slice,
    torch.ops.aten.select_scatter.default: _write_row,
}
