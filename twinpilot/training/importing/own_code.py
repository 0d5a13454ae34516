"""Finds the user's own modules and classes, in the folders where they would expect it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


@contextmanager
def importing_from(*folders: Path) -> Iterator[None]:
    """As when Python runs a script: its neighbours can be imported."""
    entries = [str(folder.resolve()) for folder in folders]
    sys.path[:0] = entries
    try:
        yield
    finally:
        for entry in entries:
            sys.path.remove(entry)


def scripts_defining(name: str, folders: Iterable[Path]) -> list[Path]:
    """Those of the first folder that has any. Of scripts that define it alike, only the first."""
    for folder in folders:
        versions: dict[str, Path] = {}
        for script in sorted(folder.glob("*.py")):
            for statement in _statements(script):
                if isinstance(statement, ast.ClassDef) and statement.name == name:
                    versions.setdefault(ast.dump(statement), script)
        if versions:
            return list(versions.values())
    return []


def definitions_in(script: Path) -> dict[str, Any]:
    """Its imports, constants, functions and classes. The rest would train, and overwrite."""
    names: dict[str, Any] = {"__name__": "__main__", "__file__": str(script)}
    for statement in filter(_only_defines, _statements(script)):
        # Acting needs neither the simulator that it imports, nor what is built on that.
        with suppress(ImportError, NameError):
            exec(compile(ast.Module([statement], []), script, "exec"), names)
    return names


def _statements(script: Path) -> list[ast.stmt]:
    try:
        return ast.parse(script.read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return []


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
