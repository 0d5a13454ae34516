"""Keeps machine code on disk, so that it is compiled once, and says why a first start is slow.

There is a folder for each function, and in it a file for each fingerprint. No file is ever changed
and there is no index, so processes and installations can share the cache.

This rests on numba's private parts. Whatever goes wrong with them is a miss, and only costs time.
"""

from __future__ import annotations

import hashlib
import logging
import os
import pickle
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event, serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.extending import is_jitted

from twinpilot.cache import cache_path, locking
from twinpilot.config.fingerprint import fingerprint, name_of
from twinpilot.files import replacing
from twinpilot.runtime.errors import InputError, RunError

PATIENCE_S = 10.0
MOST_FILES_PER_FUNCTION = 32
LOG_VARIABLE = "TWINPILOT_COMPILE_LOG"  # names a file, which gets a line for each function readied
CHECKSUM_BYTES = 32
UNFIT = "Compiled code cannot be kept with this version of numba, so every start will be slow."


def keep_on_disk(function: Any) -> None:
    if is_jitted(function):  # it is not while numba is off
        store = _Store(function)
        function._cache, function.compile = store, store.compile_in_turn
        _listen()


class _Store(NullCache):  # type: ignore[misc]
    def __init__(self, function: Dispatcher) -> None:
        self._function, self._compile = function, function.compile

    def compile_in_turn(self, signature: Any) -> Any:
        """Nodes that start together would otherwise each compile the same code."""
        with global_compiler_lock:
            file = None
            with suppress(Exception):
                file = self._file(signature)
            if file is None or os.path.exists(file):
                return self._compile(signature)
            _say_if_slow()
            with locking(file.parent):
                return self._compile(signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return self._load(signature, context)
        except Exception:
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            self._save(signature, result)
        except Exception:
            _warn_once(UNFIT)

    def _load(self, signature: Any, context: Any) -> Any:
        stored = self._file(signature).read_bytes()
        checksum, code = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() != checksum:  # as after a power cut
            return None
        context.refresh()
        result = CompileResult._rebuild(context, *pickle.loads(code))
        _log("loaded", self._function, signature)
        return result

    def _save(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        file, code = self._file(signature), serialize.dumps(result._reduce())
        try:
            with replacing(file) as scratch:
                scratch.write_bytes(hashlib.sha256(code).digest() + code)
        except (InputError, RunError, OSError):
            _warn_once(
                f"Compiled code cannot be kept in {file.parents[1]}, so every start will be slow. "
                "Make room there, or set XDG_CACHE_HOME to a folder that can be written."
            )
        with suppress(OSError):
            by_age = sorted(file.parent.glob("*.code"), key=os.path.getmtime)
            for old in set(by_age[:-MOST_FILES_PER_FUNCTION]) - {file}:
                old.unlink()

    def _file(self, signature: Any) -> Path:
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        name = Path(
            name_of(self._function.py_func), f"{fingerprint(self._function, arguments)}.code"
        )
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        return Path(chosen, name) if chosen else cache_path(f"compiled/{name}")


class _Log(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        _log("compiled", started.data["dispatcher"], started.data["args"])

    def on_end(self, _: Any) -> None:
        pass


@cache
def _listen() -> None:
    event.register("numba:compile", _Log())


def _log(how: str, function: Dispatcher, signature: Any) -> None:
    with suppress(KeyError, OSError), open(os.environ[LOG_VARIABLE], "a") as log:
        print(how, name_of(function.py_func), signature, file=log)


def _say_if_slow() -> None:
    if time.process_time() - _first_miss_s() > PATIENCE_S:
        _warn_once("Compiling what this run needs. It takes about a minute, and is then kept.")


@cache
def _first_miss_s() -> float:
    return time.process_time()


@cache
def _warn_once(text: str) -> None:
    logging.getLogger("twinpilot").warning("%s", text)
