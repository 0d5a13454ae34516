"""The two ways that a domain's hot code is compiled. Both keep their machine code on disk."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    return cast(Function, njit(cache=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """For inner loops that allocate nothing.

    Without numba's runtime there is no reference counting, which would otherwise take several
    times as long as the arithmetic. The fast-math flags leave NaN and infinity as they are.
    """
    options: dict[str, Any] = {"forceinline": True, "_nrt": False, "fastmath": {"contract", "arcp"}}
    return cast(Function, njit(cache=True, error_model="numpy", **options)(function))
