"""Reads text files, hashes files, and writes them so that nothing is lost."""

from __future__ import annotations

import hashlib
import math
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from twinpilot.runtime.errors import InputError, RunError

OPENING_BYTES = 1024


class Kind(NamedTuple):
    """A kind of file that a command may write over. `opening` is a pattern for how it begins."""

    name: str
    opening: bytes


def read_text(file: Path, most_bytes: int, too_large: str, legacy: Sequence[str] = ()) -> str:
    """Read a file in UTF-8, UTF-16 or one of the `legacy` encodings.

    `too_large` is the message for a file of more than `most_bytes`.
    """
    try:
        with file.open("rb") as stream:
            data = stream.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    if len(data) > most_bytes:
        raise InputError(f"{file}: {too_large}")
    # With no threshold, text is never refused for looking unlike prose.
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", *legacy], threshold=math.inf).best()
    if text is None:
        raise InputError(f"{file}: it is not UTF-8 text; save it as UTF-8")
    return str(text)


def check_output(path: Path, rewrites: Kind | None = None, *, force: bool) -> None:
    """Refuse, before any long work, a path that cannot be written or whose file would be lost.

    Without `force`, only an empty file may be replaced, or one of the kind that it `rewrites`.
    """
    check_writable(path)
    if force or not (opening := _opening_of(path)):
        return
    if rewrites is None or not re.match(rewrites.opening, opening, re.DOTALL):
        what = "it exists" if rewrites is None else f"it exists, and is not {rewrites.name}"
        raise InputError(f"{path}: {what}; name another file, or add --force to replace it")


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, and leave no file or folder behind."""
    try:
        if path.exists() and not path.is_file():
            problem = "it is a folder" if path.is_dir() else "it is a device or a pipe"
            raise InputError(f"cannot write {path}: {problem}")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        folder = next(each for each in path.absolute().parents if os.path.lexists(each))
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def writing(what: Path | str) -> Iterator[None]:
    """Turn a failure to write `what`, as on a full disk, into one message."""
    try:
        yield
    except OSError as error:
        raise unwritten(what, error) from None


def unwritten(what: Path | str, error: OSError) -> RunError:
    """Return the error that reports a failure to write `what`."""
    return RunError(f"cannot write {what}: {error.strerror or error}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` only if the block succeeds."""
    check_writable(path)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
    try:
        yield scratch
        with scratch.open("rb") as stream:
            os.fsync(stream.fileno())  # or a power cut could leave neither file's content
        scratch.replace(path)
    except OSError as error:
        if error.filename is not None and str(error.filename) != str(scratch):
            raise  # the block's trouble is with some other file
        raise unwritten(path, error) from None
    finally:
        scratch.unlink(missing_ok=True)


def sha256_of(file: Path) -> str | None:
    """Return a file's SHA-256 in hex, or None if it cannot be read."""
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
    except OSError:
        return None


def _opening_of(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(OPENING_BYTES)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; add --force to replace it unread") from None
