"""Where what is slow to make is kept: machine code, converted models, engines and bytecode."""

from __future__ import annotations

import fcntl
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path

TURN_LIMIT_S = 120.0  # so that a suspended process holds nobody up for good


def cache_path(name: str) -> Path:
    """In the user's cache folder, unless that neither has it nor can be written."""
    base = os.path.expanduser(os.environ.get("XDG_CACHE_HOME", ""))
    # A relative one would have code loaded from wherever the command happens to be run.
    base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
    return usual_or_spare(Path(base, "twinpilot", name), name)


def usual_or_spare(usual: Path, name: str) -> Path:
    if not usual.is_absolute():  # a user with no home at all
        usual = Path(os.devnull, usual)
    if os.path.exists(usual) or _can_make(usual):
        return usual
    spare = _spare_folder()
    return spare / name if spare else usual


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """One process at a time, so that the others find its work done.

    This only saves work. Where there are no locks, or the wait is too long, the block runs anyway.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            give_up_s = time.monotonic() + TURN_LIMIT_S
            while not _locked(descriptor) and time.monotonic() < give_up_s:
                time.sleep(0.02)
        yield


def keep_bytecode() -> None:
    """For an installation that came without bytecode and is read-only, here and in children."""
    if sys.dont_write_bytecode or sys.pycache_prefix:
        return
    beside = Path(cache_from_source(__file__))
    if not (os.path.exists(beside) or _can_make(beside)):
        sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"] = str(cache_path("bytecode"))


def _spare_folder() -> Path | None:
    """What is kept gets run, so a folder that anyone else could have written will not do."""
    with suppress(OSError):
        folder = Path(tempfile.gettempdir()) / f"twinpilot-{os.geteuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.geteuid(), stat.S_IFDIR | 0o700):
            return folder
    return None


def _can_make(path: Path) -> bool:
    nearest = next(each for each in path.parents if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
