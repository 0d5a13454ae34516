"""Loads the user's own code: a function that builds a network, or the classes that a pickle needs.

A function is named as `module:function` or `file.py:function`. Modules are looked for beside the
named file and in the working folder. A pickle may come from gym, another NumPy or another Python.
"""

from __future__ import annotations

import ast
import importlib.util
import io
import pickle
import re
import runpy
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.extras import load_failure, require
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.source import as_input_error


@contextmanager
def importing_from(*folders: Path) -> Iterator[None]:
    """Let the modules in these folders be imported, as a script's neighbours can be."""
    entries = [str(folder.resolve()) for folder in folders]
    sys.path[:0] = entries
    try:
        yield
    finally:
        for entry in entries:
            sys.path.remove(entry)


def scripts_defining(name: str, folders: Iterable[Path]) -> list[Path]:
    """Find the scripts that define the class `name`, in the first folder that has any.

    Of several scripts that define it alike, only the first is returned.
    """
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
    """Run only a script's imports, constants and definitions, and return its namespace.

    The rest of the script would train again, and overwrite the checkpoint.
    """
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
        with as_input_error(f"{where} failed"):
            names = runpy.run_path(where) if is_file else vars(importlib.import_module(where))
        if not callable(names.get(function)):
            raise InputError(f"{where} has no function '{function}'")
        with as_input_error(f"{function}() failed"):
            return names[function]()


_NUMPY_CORE = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
# The random generator of each space, whose pickle changes with most releases.
_RANDOM = ("numpy.random", "gym.utils.seeding", "gymnasium.utils.seeding")
_WHERE = "beside the checkpoint or in the working folder"


class LostFunction:
    """Replaces a function that another Python pickled, and ignores whatever is done to it."""

    def __call__(self, *_: Any, **__: Any) -> LostFunction:
        return self

    def __getattr__(self, _: str) -> LostFunction:
        return self


class _FreshGenerator(np.random.Generator):
    """Replaces each part of a pickled random generator, and the function that builds that part."""

    def __call__(self, *_: Any) -> _FreshGenerator:
        return self

    def __setstate__(self, _: Any) -> None:
        pass

    _generator_ctor = __call__  # what the pickles of gym 0.22 to 0.25 ask their class for


class Pickles(ExitStack):
    """A context for unpickling, in which the user's modules can be imported.

    They are looked for beside `file` and in the working folder. A pickle holds the classes of the
    training script itself as bytecode. With `other_python`, that would crash the interpreter, so
    their source is looked for instead.
    """

    def __init__(self, file: Path, *, other_python: bool = False) -> None:
        super().__init__()
        self.notes: list[str] = []
        self._folders, self._other_python = (file.parent, Path.cwd()), other_python
        self._scripts: dict[Path, dict[str, Any]] = {}

    def __enter__(self) -> Pickles:
        self.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")  # of old names, and advice about training
        self.enter_context(_gymnasium_as_gym())
        self.enter_context(importing_from(*self._folders))
        return self

    def loads(self, data: bytes) -> Any:
        return self.unpickler()(io.BytesIO(data)).load()

    def unpickler(self) -> type[pickle.Unpickler]:
        find = self._find

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                try:
                    found = find(module, name)
                    if found is not None:
                        return found
                    return super().find_class(re.sub(r"^numpy\._?core", _NUMPY_CORE, module), name)
                except InputError:
                    raise
                except Exception as error:  # importing runs the user's code
                    raise load_failure(error) or _not_found(module, name, error) from None

        return Unpickler

    def _find(self, module: str, name: str) -> Any:
        """Return a replacement for a pickled name, or None to import it in the usual way."""
        if module.startswith(_RANDOM):
            return _FreshGenerator(np.random.PCG64(0))
        if module.startswith("gym.") and name == "MultiDiscrete":
            return _old_multi_discrete()
        if module == "__main__":
            return self._from_script(name)
        if not (self._other_python and module.startswith("cloudpickle")):
            return None
        if name == "_make_skeleton_class":
            return lambda _metaclass, class_name, *_: self._from_script(class_name)
        if name == "_rehydrate_skeleton_class":
            return lambda skeleton, _members: skeleton
        return LostFunction()

    def _from_script(self, name: str) -> Any:
        scripts = scripts_defining(name, self._folders)
        if not scripts:
            raise InputError(
                f"it needs the class {name} of the script that trained it; put that script {_WHERE}"
            )
        if len(scripts) > 1:
            raise InputError(
                f"it needs the class {name}, which differs between {scripts[0]} and {scripts[1]}; "
                "put the checkpoint in a folder with only the script that trained it"
            )
        (script,) = scripts
        if script not in self._scripts:
            self._scripts[script] = definitions_in(script)
            self.notes.append(f"Its classes are taken from {script}, as they are there today.")
        if name not in self._scripts[script]:
            raise InputError(
                f"the class {name} in {script} builds on something that cannot be imported; "
                "install what that script imports"
            )
        return self._scripts[script][name]


def _not_found(module: str, name: str, error: Exception) -> InputError:
    needs = f"it needs {module}.{name}"
    if not isinstance(error, ModuleNotFoundError):
        return InputError(
            f"{needs}, which cannot be imported ({type(error).__name__}: {error}); "
            f"put the module as it was in training {_WHERE}"
        )
    if not f"{module}.".startswith(f"{error.name}."):
        return InputError(f"{needs}, whose module imports '{error.name}'; install that")
    return InputError(
        f"{needs}, but there is no module '{error.name}'; put {module.replace('.', '/')}.py "
        f"{_WHERE}, or install the package that has it"
    )


@contextmanager
def _gymnasium_as_gym() -> Iterator[None]:
    """Make `import gym` give Gymnasium, for pickled spaces and for the user's modules."""
    require("gymnasium")
    aliases = {
        "gym" + name.removeprefix("gymnasium"): module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] == "gymnasium"
    }
    real = {name: sys.modules[name] for name in aliases if name in sys.modules}
    sys.modules.update(aliases)
    try:
        yield
    finally:
        for name in aliases:
            del sys.modules[name]
        sys.modules.update(real)


def _old_multi_discrete() -> type:
    """Return a class that reads a MultiDiscrete from before gym 0.21, as Gymnasium's cannot."""
    from gymnasium.spaces import MultiDiscrete

    class OldMultiDiscrete(MultiDiscrete):
        def __setstate__(self, state: Any) -> None:
            super().__setstate__({"_shape": state["nvec"].shape, **state})

    return OldMultiDiscrete
