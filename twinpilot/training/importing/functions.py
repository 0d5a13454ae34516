"""Finds and calls the user's function, named as `module:function` or `file.py:function`."""

from __future__ import annotations

import importlib.util
import runpy
from pathlib import Path
from typing import Any

from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.own_code import importing_from
from twinpilot.training.importing.source import explained


def names_a_function(name: str) -> bool:
    where, _, function = name.rpartition(":")
    return bool(where) and function.isidentifier() and not Path(name).exists()


def function_file(name: str) -> Path:
    where = name.rpartition(":")[0]
    if where.endswith(".py"):
        if not Path(where).is_file():
            raise InputError(f"there is no file {where}")
        return Path(where)
    with importing_from(Path.cwd()):
        spec = importlib.util.find_spec(where)
    if spec is None or spec.origin is None:
        raise InputError(f"there is no module '{where}'")
    return Path(spec.origin)


def call_function(name: str) -> Any:
    where, _, function = name.rpartition(":")
    is_file = where.endswith(".py")
    with importing_from(Path(where).parent if is_file else Path.cwd(), Path.cwd()):
        with explained(f"{where} failed"):
            names = runpy.run_path(where) if is_file else vars(importlib.import_module(where))
        if not callable(names.get(function)):
            raise InputError(f"{where} has no function '{function}'")
        with explained(f"{function}() failed"):
            return names[function]()
