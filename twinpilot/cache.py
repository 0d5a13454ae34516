"""The cache folder keeps what is slow to make: machine code, models, engines and bytecode."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

LOCK_TIMEOUT_S = 120.0  # so that a suspended process holds nobody up for good


def cache_path(name: str) -> Path:
    """Return the path of `name` in the user's cache folder, or in its stand-in."""
    try:
        folder = user_cache_path("twinpilot")
    except RuntimeError:  # the user has no home at all
        folder = Path(os.devnull)
    return writable_or_fallback(folder / name, name)


def writable_or_fallback(usual: Path, name: str) -> Path:
    """Return `usual` if it exists or can be made, and else `name` in the fallback folder."""
    if not usual.is_absolute():  # or code would be loaded from wherever the command is run
        usual = Path(os.devnull, usual)
    if os.path.exists(usual) or _can_make(usual):
        return usual
    return fallback_path(name) or usual


def fallback_path(name: str) -> Path | None:
    """Return the path of `name` in a private temporary folder, if one can be had.

    What is cached gets run, so a folder that anyone else could have written will not do.
    """
    with suppress(OSError):
        folder = Path(tempfile.gettempdir()) / f"twinpilot-{os.geteuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.geteuid(), stat.S_IFDIR | 0o700):
            return folder / name
    return None


@contextmanager
def locking(folder: Path) -> Iterator[None]:
    """Let one process at a time fill `folder`, so that the others find its work done.

    If the lock cannot be had, or the wait is too long, the block runs anyway.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # of which a timeout is one
            stack.enter_context(FileLock(folder / ".lock", timeout=LOCK_TIMEOUT_S))
        yield


def keep_bytecode() -> None:
    """Cache the bytecode of a read-only installation that has none, also for child processes."""
    if sys.dont_write_bytecode or sys.pycache_prefix:
        return
    beside = Path(cache_from_source(__file__))
    if not (os.path.exists(beside) or _can_make(beside)):
        sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"] = str(cache_path("bytecode"))


def _can_make(path: Path) -> bool:
    nearest = next(each for each in path.parents if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
