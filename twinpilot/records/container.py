"""Reads the MCAP container strictly and past any damage, and names a record's parts.

The `mcap` package's reader skips whatever it does not know. A stretch of zeros, as a power cut
leaves, would so pass for nothing at all, with the entries that it replaced silently gone.
"""

from __future__ import annotations

import fcntl
import glob
import os
import re
import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import zstandard
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Attachment, Channel, Chunk, DataEnd, Header, Metadata, Schema
from mcap.writer import MCAP0_MAGIC

LARGEST_RECORD_BYTES = 64 << 20
LIBRARY = "twinpilot"  # the writer, as MCAP's own header names it
CONTINUED = "twinpilot_continued"  # the metadata at the end of each part but the last
LOST = "twinpilot_lost"  # the metadata that stands where `twinpilot recover` took damage out
MESSAGE = struct.Struct("<H4xQ8x")  # the channel and the log time, before the data
_PREFIX = struct.Struct("<BQ")
_INDEX = struct.Struct("<2xI")  # the length of a message index's entries, before them
_DATA_END = struct.Struct("<BQI")
_FOOTER = struct.Struct("<BQQQI8s")
# What makes a file whole without an index: the end of the data, and a footer that names no summary.
BARE_ENDING = _DATA_END.pack(Opcode.DATA_END, 4, 0) + _FOOTER.pack(
    Opcode.FOOTER, 20, 0, 0, 0, MCAP0_MAGIC
)
_TYPES: dict[int, Any] = {
    Opcode.HEADER: Header,
    Opcode.SCHEMA: Schema,
    Opcode.CHANNEL: Channel,
    Opcode.ATTACHMENT: Attachment,
    Opcode.METADATA: Metadata,
    Opcode.DATA_END: DataEnd,
}
# How a chunk or our metadata begins, which is where a walk picks up after damage.
_SYNC_MARK = re.compile(rb"\x06.{36}\x04\0\0\0zstd|\x0c.{9}\0\0\0twinpilot", re.DOTALL)
_SYNC_MARK_BYTES, _SEARCH_BYTES = 45, 1 << 16
_LATER_PART = re.compile(r"(.+)\.part(\d{4,9})\.mcap", re.DOTALL)


class Stored(NamedTuple):
    """An intact MCAP record. A chunk's `body` is decompressed, ready for `records_in`."""

    opcode: int
    body: bytes
    end: int


class Damage(NamedTuple):
    """Damage that begins `at` a byte of the file, or at None if only a checksum shows it."""

    at: int | None
    loses_entries: bool


def walk(stream: BinaryIO) -> Iterator[Stored | Damage]:
    """Yield each intact record of the data section in order, with the damage in between."""
    data_end, at, previous = _data_end(stream), len(MCAP0_MAGIC), 0
    stream.seek(0)
    if (magic := stream.read(at)) != MCAP0_MAGIC:
        yield Damage(0, loses_entries=False)
    checksum, unbroken = zlib.crc32(magic), magic == MCAP0_MAGIC
    while True:
        stream.seek(at)
        try:
            opcode, body = _next_record(stream)
            stored = Stored(opcode, _checked(opcode, body, previous), stream.tell())
        except Exception:  # damage shows as any error of the container or zstd
            stored = None
        if stored and opcode != Opcode.DATA_END:
            checksum = zlib.crc32(body, zlib.crc32(_PREFIX.pack(opcode, len(body)), checksum))
            at, previous = stored.end, opcode
            yield stored
        elif stored and at == data_end:
            if unbroken and parse(DataEnd, body).data_section_crc not in (0, checksum):
                yield Damage(None, loses_entries=False)
            return
        else:  # a power cut can leave an earlier ending in the middle, so look on past one too
            mark, unbroken = _next_sync_mark(stream, at + 1), False
            yield Damage(at, loses_entries=stored is None or mark is not None)
            if mark is None:
                return
            at = mark


def records_in(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the opcode and body of each record in a chunk or a summary."""
    stream = BytesIO(data)
    while stream.tell() < len(data):
        yield _next_record(stream)


def parse(record_type: Any, body: bytes) -> Any:
    """Parse a record. It has to fill the body, or a wrong length could swallow those after it."""
    stream = ReadDataStream(BytesIO(body))
    record = record_type.read(stream)
    if stream.count != len(body):
        raise ValueError("the record's length is wrong")
    return record


def summary_in(stream: BinaryIO) -> bytes:
    """Return the index at a finished file's end, or nothing if it is missing or damaged."""
    size, start = stream.seek(0, os.SEEK_END), _summary_start(stream)
    if not (start and _FOOTER.size <= size - start <= LARGEST_RECORD_BYTES):
        return b""
    stream.seek(start)
    data = stream.read(size - start)
    checksum = _FOOTER.unpack(data[-_FOOTER.size :])[4]
    covered = data[: -struct.calcsize("<I8s")]
    return data[: -_FOOTER.size] if checksum in (0, zlib.crc32(covered)) else b""


def is_finished(file: Path) -> bool:
    """Tell whether the file's writer got as far as the index."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(_summary_start(stream))


def is_being_written(file: Path) -> bool:
    """Tell whether a writer holds the file's lock, where the file system has locks."""
    try:
        with file.open("rb") as stream:
            # filelock's locks are exclusive, so two readers would take each other for a writer.
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def part_path(first: Path, number: int) -> Path:
    """Name a part: `run.mcap` is followed by `run.part0002.mcap`, which also sorts after it."""
    return first if number == 1 else first.with_name(f"{first.stem}.part{number:04}.mcap")


def split_part_name(file: Path) -> tuple[Path, int]:
    """Return the record's first part and this part's number, going by the file's name."""
    if later := _LATER_PART.fullmatch(file.name):
        first, number = file.with_name(f"{later[1]}.mcap"), int(later[2])
        if number > 1 and part_path(first, number) == file:
            return first, number
    return file, 1


def parts_around(file: Path) -> list[Path]:
    """List, in order, the existing parts of the record that `file` belongs to."""
    first, _ = split_part_name(file)
    named = [first, *first.parent.glob(f"{glob.escape(first.stem)}.part*.mcap")]
    parts = {each for each in named if split_part_name(each)[0] == first and os.path.isfile(each)}
    return sorted(parts | {file}, key=split_part_name)


def _next_record(stream: BinaryIO) -> tuple[int, bytes]:
    opcode, length = _PREFIX.unpack(stream.read(_PREFIX.size))
    if not (opcode and 0 < length <= LARGEST_RECORD_BYTES):
        raise ValueError("this is no MCAP record")
    if len(body := stream.read(length)) < length:
        raise EOFError
    return opcode, body


def _checked(opcode: int, body: bytes, previous: int) -> bytes:
    """Return the body, or raise any error at all if it is not what its opcode says."""
    if opcode == Opcode.CHUNK:
        return _decompressed(parse(Chunk, body))
    if opcode == Opcode.MESSAGE_INDEX:
        if _INDEX.size + _INDEX.unpack_from(body)[0] != len(body):
            raise ValueError("the index's length is wrong")
    elif opcode == Opcode.MESSAGE:  # it has no checksum, and its opcode is one bit from an index's
        if previous not in (Opcode.CHANNEL, Opcode.MESSAGE):
            raise ValueError("only a file with no chunks has messages outside them")
    else:
        parse(_TYPES[opcode], body)
    return body


def _decompressed(chunk: Chunk) -> bytes:
    # Decompression would allocate whatever the frame claims.
    if not 0 < zstandard.frame_content_size(chunk.data) <= LARGEST_RECORD_BYTES:
        raise ValueError("the chunk is empty or too large")
    data = zstandard.decompress(chunk.data)
    if zlib.crc32(data) != chunk.uncompressed_crc:
        raise ValueError("the chunk's checksum is wrong")
    return data


def _next_sync_mark(stream: BinaryIO, start: int) -> int | None:
    while True:
        stream.seek(start)
        block = stream.read(_SEARCH_BYTES + _SYNC_MARK_BYTES)
        if found := _SYNC_MARK.search(block):
            return start + found.start()
        if len(block) <= _SEARCH_BYTES:
            return None
        start += _SEARCH_BYTES


def _data_end(stream: BinaryIO) -> int | None:
    """Return where the file's ending says that its data ends, if that ending is intact."""
    if _last_bytes(stream, len(BARE_ENDING)) == BARE_ENDING:
        return stream.tell() - len(BARE_ENDING)
    return _summary_start(stream) - _DATA_END.size if summary_in(stream) else None


def _summary_start(stream: BinaryIO) -> int:
    if len(footer := _last_bytes(stream, _FOOTER.size)) < _FOOTER.size:
        return 0
    _, _, start, _, _, magic = _FOOTER.unpack(footer)
    return int(start) if magic == MCAP0_MAGIC else 0


def _last_bytes(stream: BinaryIO, count: int) -> bytes:
    stream.seek(max(stream.seek(0, os.SEEK_END) - count, 0))
    return stream.read(count)
