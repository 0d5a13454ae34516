"""Makes a torn part a whole MCAP file again, in place, since its disk may have no room to spare."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from twinpilot.records.container import BARE_ENDING, is_finished, records_in, walk
from twinpilot.runtime.errors import InputError

_NEVER_CLOSED = (
    "needs no mending: all that was written can be read. It was never closed, so its last moments "
    "may be missing, and replay and report still call it cut off."
)


def recover_part(file: Path) -> str:
    """Says what it did. What it cuts off is kept beside the file, so nothing is lost."""
    try:
        with file.open("rb") as stream:
            if _is_being_written(stream):
                return f"{file} is still being written, and is left alone."
            good_bytes, whole = _examine(stream)
            if whole:
                return f"{file} is whole." if is_finished(file) else f"{file} {_NEVER_CLOSED}"
            if not good_bytes:
                return f"{file} holds no entry that can be read."
            torn = file.with_name(f"{file.name}.torn")
            torn_bytes = _keep_rest(stream, good_bytes, torn)
        with file.open("r+b") as stream:
            stream.truncate(good_bytes)
            stream.seek(good_bytes)
            stream.write(BARE_ENDING)
    except OSError as error:
        raise InputError(f"cannot recover {file}: {error}") from None
    return f"{file} is whole again; the {torn_bytes:,} bytes after its last entry are in {torn}."


def _is_being_written(stream: BinaryIO) -> bool:
    try:
        fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _examine(stream: BinaryIO) -> tuple[int, bool]:
    """Where the last sound chunk ends, and whether all after it is sound too."""
    good_bytes = 0
    with suppress(Exception):  # damage shows as any error of the container or zstd
        for opcode, body in walk(stream):
            if opcode == Opcode.CHUNK:
                deque(records_in(body), maxlen=0)
                good_bytes = stream.tell()
        return good_bytes, stream.read(len(MCAP0_MAGIC) + 1) == MCAP0_MAGIC
    return good_bytes, False


def _keep_rest(stream: BinaryIO, start: int, torn: Path) -> int:
    stream.seek(start)
    with torn.open("ab") as kept:
        shutil.copyfileobj(stream, kept)
        kept.flush()
        os.fsync(kept.fileno())
    return stream.tell() - start
