"""Chooses the folder in which numba caches each module's machine code.

numba freezes into a function the functions that it calls and the constants that it reads, from
whatever file, but its cache looks at the function's own file alone. After an upgrade that could
leave old code in the gate. So a module's folder is named by a hash of its source, and of all the
source that it imports from its package, directly or not.
"""

from __future__ import annotations

import hashlib
import logging
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import event

from twinpilot.cache import cache_path, fallback_path, locking

LOG_VARIABLE = "TWINPILOT_COMPILE_LOG"  # names a file, which gets a line for each function readied
NOTICE_AFTER_S = 10.0
KEPT_UNUSED_S = 14 * 24 * 3600
LEAST_FREE_BYTES = 32 << 20  # numba raises in the middle of a call if it cannot save

# A parse of every file would add half a second to each start. Ruff refuses relative imports.
_IMPORT = re.compile(rb"^ *(?:from (\S+) )?import (\([^)]*|.*)", re.MULTILINE)
_functions: dict[Any, Path | None] = {}  # each with the folder that it is cached in
_logged: set[tuple[Any, Any]] = set()


def cached_njit(function: Callable[..., Any], **options: Any) -> Any:
    """Apply `numba.njit`, with the machine code cached in the folder of the function's module."""
    if numba.config.DISABLE_JIT:
        return function
    if folder := _folder(function.__module__):
        # numba reads this once, when it decorates, so the user's own code is cached where it was.
        users, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        jitted = numba.njit(cache=True, **options)(function)
        numba.config.CACHE_DIR = users
    # numba makes a subfolder as it decorates. With none, it has gone where code could go stale.
    if not (folder and _subfolders(folder)):
        _warn_once(
            f"Compiled code cannot be kept in {_root()}, so every start will be slow. "
            "Make room there, or set XDG_CACHE_HOME to a folder that can be written."
        )
        jitted, folder = numba.njit(**options)(function), None
    _functions[jitted] = folder
    return jitted


def _root() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or cache_path("compiled")).absolute()


@cache
def _folder(module: str) -> Path | None:
    """Return a module's folder, ready to be written, or None if there can be none."""
    with suppress(OSError):
        usual = _root() / f"{module}-{_source_hash(module)}"
        with suppress(OSError):
            return _prepared(usual)
        if fallback := fallback_path(f"compiled/{usual.name}"):
            _copy_once(usual, fallback)  # so that a read-only cache is still of use
            return _prepared(fallback)
    return None


def _prepared(folder: Path) -> Path:
    if not all(map(_is_whole, folder.glob("*/*.nb[ic]"))):
        shutil.rmtree(folder)
    if not folder.exists():
        _remove_unused(folder.parent, folder.name.partition(".")[0])
        folder.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise OSError("the disk is full")
    for each in (folder, *_subfolders(folder)):
        TemporaryFile(dir=each).close()  # where numba cannot write, it takes a folder of its own
    os.utime(folder)  # which marks it as in use
    return folder


def _subfolders(folder: Path) -> list[Path]:
    return list(folder.glob("[!.]*"))


def _is_whole(file: Path) -> bool:
    """A power cut can leave a file short, on which numba would raise. A pickle ends in a dot."""
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - 1, 0))
        return stream.read() == b"."


def _remove_unused(root: Path, package: str) -> None:
    for folder in root.glob(f"{package}.*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > KEPT_UNUSED_S:
                shutil.rmtree(folder)


def _copy_once(source: Path, target: Path) -> None:
    with locking(target.parent):
        for file in () if target.exists() else source.glob("*/*.nb[ic]"):
            (target / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target / file.parent.name / file.name)


def _source_hash(module: str) -> str:
    """Hash all that a module's machine code is made from. numba itself tells CPUs apart."""
    package = module.partition(".")[0]
    site = Path(sys.modules[package].__path__[0]).parent
    digests, waiting = dict[str, str](), [module]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imported = _read_module(site, name)
            waiting += (each for each in imported if each.partition(".")[0] == package)
    versions = [sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__]
    switches = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    switches.pop("NUMBA_CACHE_DIR", None)
    parts = [versions, sorted(switches.items()), sorted(digests.items())]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def _read_module(site: Path, module: str) -> tuple[str, set[str]]:
    """Return the digest of a module's source, and the modules that it imports."""
    path = site.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    imported = set()
    for parent, listed in _IMPORT.findall(source):
        for name in re.findall(rb"(?:^|,)[\s(]*([\w.]+)", re.sub(rb"#.*", b"", listed)):
            dotted = (parent + b"." + name).decode().lstrip(".")
            inner = site.joinpath(*dotted.split("."))
            is_module = inner.is_dir() or inner.with_suffix(".py").is_file()
            imported.add(dotted if is_module else parent.decode())
    return hashlib.sha256(source).hexdigest(), imported


class _Listener(event.Listener, threading.local):  # type: ignore[misc]
    """Follows the compiler, to say why a start is slow, to lock each save, and to write the log.

    numba saves a function between the end of its `compile` event and the end of the `compiler_lock`
    event round that. Two processes that saved at once could file one signature's code under
    another signature.
    """

    def __init__(self) -> None:
        self._depth, self._saving = 0, ExitStack()

    def on_start(self, started: Any) -> None:
        if started.kind == "numba:compiler_lock":
            self._depth += 1
        elif _is_ours(started) and time.process_time() - _first_compile_s() > NOTICE_AFTER_S:
            _warn_once("Compiling what this run needs. It takes about a minute, and is then kept.")

    def on_end(self, ended: Any) -> None:
        if ended.kind == "numba:compiler_lock":
            self._saving.close()
            self._depth -= 1
            if self._depth == 0 and LOG_VARIABLE in os.environ:
                for function in _functions:
                    for signature in function.signatures:
                        _log_if_new("loaded", function, signature)
        elif _is_ours(ended):
            _log_if_new("compiled", ended.data["dispatcher"], tuple(ended.data["args"]))
            if folder := _functions[ended.data["dispatcher"]]:
                self._saving.enter_context(locking(folder))


def _is_ours(compiling: Any) -> bool:
    return compiling.data["dispatcher"] in _functions


def _log_if_new(how: str, function: Any, signature: Any) -> None:
    if LOG_VARIABLE in os.environ and (function, signature) not in _logged:
        _logged.add((function, signature))
        with suppress(OSError), open(os.environ[LOG_VARIABLE], "a") as log:
            print(how, f"{function.__module__}.{function.__name__}", signature, file=log)


@cache
def _first_compile_s() -> float:
    return time.process_time()


@cache
def _warn_once(text: str) -> None:
    logging.getLogger("twinpilot").warning("%s", text)


_listener = _Listener()
event.register("numba:compile", _listener)
event.register("numba:compiler_lock", _listener)
