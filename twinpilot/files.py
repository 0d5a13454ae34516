"""Small things to do with files: reading text, hashes, writing all or nothing."""

from __future__ import annotations

import codecs
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twinpilot.runtime.errors import InputError


def read_text(file: Path, most_bytes: int, too_large: str) -> str:
    """UTF-8 or UTF-16, as editors save it. `too_large` is what to say past `most_bytes`."""
    try:
        with file.open("rb") as stream:
            data = stream.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    if len(data) > most_bytes:
        raise InputError(f"{file}: {too_large}")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file}: it is not UTF-8 text; save it as UTF-8") from None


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
