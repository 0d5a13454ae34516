"""A name for everything that a compiled function's machine code is made from.

numba freezes into a function the functions that it calls and the constants that it reads, from
whatever file, but its own cache looks at the function's file alone. After an upgrade that could
leave old code in the gate. This looks at the objects in memory, which are what gets compiled.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.dispatcher import Dispatcher

_VERSIONED = {"numba", "numpy", *sys.stdlib_module_names}  # whose version stands for their content


def fingerprint(function: Dispatcher, argument_types: tuple[Any, ...]) -> str:
    reached, waiting = set(), [function]
    while waiting:
        if (each := waiting.pop()) not in reached:
            reached.add(each)
            waiting += _reading(each).callees
    parts = [_toolchain(), function.targetctx.codegen().magic_tuple(), _reading(function).digest]
    parts += [sorted(_reading(each).digest for each in reached), _shape_of(argument_types)]
    return _digest(parts)


def name_of(named: Any) -> str:
    return f"{named.__module__}.{named.__qualname__}"


class _Reading:
    """One function's own code, options and constants. Those that it calls are only named."""

    def __init__(self, function: Dispatcher) -> None:
        source = function.py_func
        self.callees: list[Dispatcher] = []
        self._names = sorted(set(_names_in(source.__code__)))
        self._entered: set[ModuleType] = set()
        cells = [cell.cell_contents for cell in source.__closure__ or ()]
        own = [source.__code__, source.__defaults__, source.__kwdefaults__, cells]
        read = self._used(source.__globals__)
        self.digest = _digest(self._plain([name_of(source), function.targetoptions, own, read]))

    def _used(self, namespace: dict[str, Any]) -> dict[str, Any]:
        return {name: namespace[name] for name in self._names if name in namespace}

    def _plain(self, value: Any) -> Any:
        """As something whose `repr` leaves nothing out, and is the same in every process."""
        if value is None or type(value) in (bool, int, float, str, bytes):
            return value
        if isinstance(value, Dispatcher):
            self.callees.append(value)
            return name_of(value.py_func)
        if isinstance(value, ModuleType):
            if value.__name__.partition(".")[0] in _VERSIONED or value in self._entered:
                return value.__name__
            self._entered.add(value)
            return self._plain(self._used(vars(value)))
        if isinstance(value, (set, frozenset, dict)):
            members = value.items() if isinstance(value, dict) else value
            return sorted(repr(self._plain(each)) for each in members)
        if isinstance(value, (tuple, list)):
            return [_shape_of(type(value)), *map(self._plain, value)]
        return self._plain(_content_of(value))


_reading = cache(_Reading)


def _content_of(value: Any) -> Any:
    if isinstance(value, CodeType):  # without line numbers, so a new comment compiles nothing
        handlers = getattr(value, "co_exceptiontable", b"")
        variables = value.co_argcount, value.co_varnames, value.co_freevars
        return value.co_code, value.co_consts, value.co_names, variables, handlers
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype, value.shape, value.strides, value.tobytes()
    if isinstance(value, np.dtype):
        return repr(value)
    if isinstance(value, type):
        members = {name: each.value for name, each in getattr(value, "__members__", {}).items()}
        return _shape_of(value), getattr(value, "_field_defaults", None), members
    return pickle.dumps(value)


def _shape_of(kind: Any) -> Any:
    """numba's name for a type leaves out the fields of a named tuple, and so their order."""
    if isinstance(kind, numba.types.Type):
        return kind.name, _shape_of(kind.key)
    if isinstance(kind, tuple):
        return [_shape_of(each) for each in kind]
    return (name_of(kind), getattr(kind, "_fields", ())) if isinstance(kind, type) else None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@cache
def _toolchain() -> list[Any]:
    versions = [sys.implementation.cache_tag, numba.__version__, llvmlite.__version__]
    switches = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    switches.pop("NUMBA_CACHE_DIR", None)
    return [versions, np.__version__, sorted(switches.items())]


def _digest(parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
