"""These decorators compile a domain's hot code with numba.

There is no fast math: with it, the last digit would depend on which function was compiled first,
and a run would not repeat on another installation.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

from twinpilot.machine_code import cached_njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function on its first call, and keep the machine code for later starts."""
    return _jit(function)


def inlined(function: Function) -> Function:
    """Compile a small function, or an inner loop, into each of its callers.

    numba counts the references to an array that is passed in, which can triple a loop's time. It
    leaves the counting out if all paths through the function last use the array at the same place.
    So a hot function does not return early, or last use an array inside an `if`. What is left of
    the counting shows as `NRT_incref` in the function's `inspect_llvm()`.
    """
    return _jit(function, forceinline=True)


def compilable(function: Function) -> Function:
    """Let compiled code call a function, which stays plain Python for every other caller."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def _jit(function: Function, **options: Any) -> Function:
    return cast(Function, cached_njit(function, error_model="numpy", **options))
