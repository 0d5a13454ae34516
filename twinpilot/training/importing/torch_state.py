"""Brings a module's state, passed along or hidden inside it, out as inputs and outputs."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

# From a module, observations and the state that is passed along, to the action and the next state.
Step = Callable[[nn.Module, Sequence[Tensor], Sequence[Tensor]], list[Tensor]]

PROBING_CALLS = 8


def hidden_state(
    module: nn.Module, step: Step, observations: Sequence[Tensor], passed: Sequence[Tensor]
) -> dict[str, Tensor]:
    """The tensors that calls change, by path, with the values they start from."""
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
    """Takes observations and state, and gives the action and the next state.

    The state is the difference from its starting value, which makes it zero after a reset.
    """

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
            each.to(start.dtype) + start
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
        changes = (
            (each.float() - start.float()).reshape(start.shape)
            for each, start in zip(after, self.starts, strict=True)
        )
        return action.float(), *changes

    def traceable(self, examples: Sequence[Tensor]) -> nn.Module:
        """The exporter cannot see into TorchScript's attributes, so record its operations first."""
        if not any(isinstance(each, torch.jit.ScriptModule) for each in self.modules()):
            return self
        if not self._paths:  # with no hidden state, it can stay a script and keep its branches
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                traced: nn.Module = torch.jit.trace(self, tuple(examples), check_trace=False)  # type: ignore[no-untyped-call]
            return traced
        # oneDNN would fuse an LSTM, and the optimiser anything, into operations that ONNX lacks.
        with (
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            torch.jit.optimized_execution(False),  # type: ignore[attr-defined]
        ):
            recorded = make_fx(lambda *tensors: self(*tensors))(*examples)
        # The exporter loses a recorded write through a view, such as `self.h[:] = h`.
        pure: nn.Module = make_fx(torch.func.functionalize(recorded), _REWRITES)(*examples)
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


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    """Buffers, and plain attributes, which TorchScript names only in the code that reads them."""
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
