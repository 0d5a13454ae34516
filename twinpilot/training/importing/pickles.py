"""Opens pickles from another age or computer: of gym, of another NumPy, or of another Python."""

from __future__ import annotations

import io
import pickle
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.extras import load_failure, require
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.own_code import definitions_in, importing_from, scripts_defining

_NUMPY_CORE = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
# The random generator of each space, whose pickle changes with most releases.
_RANDOM = ("numpy.random", "gym.utils.seeding", "gymnasium.utils.seeding")
_WHERE = "beside the checkpoint or in the working folder"


class Lost:
    """Stands in for another Python's function, and takes whatever the pickle does to it."""

    def __call__(self, *_: Any, **__: Any) -> Lost:
        return self

    def __getattr__(self, _: str) -> Lost:
        return self


class _FreshGenerator(np.random.Generator):
    """Stands in for each part of a pickled random generator, and for what builds that part."""

    def __call__(self, *_: Any) -> _FreshGenerator:
        return self

    def __setstate__(self, _: Any) -> None:
        pass

    _generator_ctor = __call__  # what the pickles of gym 0.22 to 0.25 ask their class for


class Pickles(ExitStack):
    """While this is open, the modules beside `file` and in the working folder can be imported.

    A pickle holds the classes of the training script itself as bytecode. With `other_python`, that
    would crash the interpreter, so their source is looked for instead.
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
        """None for whatever is to be imported in the usual way."""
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
        return Lost()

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
    """For the pickles' spaces, and for the user's module that begins with `import gym`."""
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
    """Gymnasium's spaces read gym's state, but for this one before gym 0.21."""
    from gymnasium.spaces import MultiDiscrete

    class OldMultiDiscrete(MultiDiscrete):
        def __setstate__(self, state: Any) -> None:
            super().__setstate__({"_shape": state["nvec"].shape, **state})

    return OldMultiDiscrete
