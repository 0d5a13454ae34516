"""Small things to do with files: the cache folder, hashes, and writing all or nothing."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twinpilot.runtime.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "twinpilot"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` only if the block succeeds.

    It is made at once, so that a path that cannot be written is refused before any long work.
    """
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def sha256_of(file: Path) -> str | None:
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
    except OSError:
        return None
