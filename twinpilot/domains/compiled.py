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
    """Compile an inner loop that allocates nothing into each of its callers.

    `_nrt=False` turns off reference counting, for which numba has no public option. With it on, the
    highway's motion model takes three times as long.
    """
    return _jit(function, forceinline=True, _nrt=False)


def compilable(function: Function) -> Function:
    """Let compiled code call a function, which stays plain Python for every other caller."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def _jit(function: Function, **options: Any) -> Function:
    return cast(Function, cached_njit(function, error_model="numpy", **options))
