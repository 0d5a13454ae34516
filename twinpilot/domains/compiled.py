"""The ways that a domain's hot code is compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

from twinpilot.runtime.hooks import compile_hooks

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    return _jit(function)


def inlined(function: Function) -> Function:
    """For inner loops that allocate nothing.

    Without numba's runtime there is no reference counting, which would otherwise take several
    times as long as the arithmetic. The fast-math flags leave NaN and infinity as they are.
    """
    return _jit(function, forceinline=True, _nrt=False, fastmath={"contract", "arcp"})


def compilable(function: Function) -> Function:
    """For arithmetic that compiled code shares with plain Python, which then compiles nothing."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def _jit(function: Function, **options: Any) -> Function:
    jitted = njit(error_model="numpy", **options)(function)
    for hook in compile_hooks:
        hook(jitted)
    return cast(Function, jitted)
