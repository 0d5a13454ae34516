"""Exports a torch module as an ONNX graph."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx
import torch
from torch import Tensor, nn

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
