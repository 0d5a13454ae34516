"""The MCAP container, walked strictly, and the names of a record's parts.

The `mcap` package's reader skips whatever it does not know. A stretch of zeros, as a power cut
leaves, would so pass for nothing at all, with the entries that it replaced silently gone.
"""

from __future__ import annotations

import os
import re
import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import zstandard
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Chunk
from mcap.writer import MCAP0_MAGIC

LARGEST_RECORD_BYTES = 64 << 20
CONTINUED = "twinpilot_continued"  # the metadata at the end of each part but the last
MESSAGE = struct.Struct("<H4xQ8x")  # the channel and the log time, before the data
_PREFIX = struct.Struct("<BQ")
_FOOTER = struct.Struct("<BQQQI8s")
# What makes a file whole without an index: the end of the data, and a footer that names no summary.
BARE_ENDING = struct.pack("<BQI", Opcode.DATA_END, 4, 0) + _FOOTER.pack(
    Opcode.FOOTER, 20, 0, 0, 0, MCAP0_MAGIC
)
_LATER_PART = re.compile(r"(.+)\.part(\d{4,9})\.mcap", re.DOTALL)


def walk(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each record's opcode and body, up to the footer. Damage raises any error at all."""
    if stream.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
        raise ValueError("this is no MCAP file")
    opcode = None
    while opcode != Opcode.FOOTER:
        opcode, body = _next_record(stream)
        yield opcode, body


def records_in(chunk_body: bytes) -> Iterator[tuple[int, bytes]]:
    chunk: Chunk = parse(Chunk, chunk_body)
    # Decompression would allocate whatever the frame claims.
    if not 0 < zstandard.frame_content_size(chunk.data) <= LARGEST_RECORD_BYTES:
        raise ValueError("the chunk is empty or too large")
    data = zstandard.decompress(chunk.data)
    if zlib.crc32(data) != chunk.uncompressed_crc:
        raise ValueError("the chunk's checksum is wrong")
    stream = BytesIO(data)
    while stream.tell() < len(data):
        yield _next_record(stream)


def parse(record_type: Any, body: bytes) -> Any:
    return record_type.read(ReadDataStream(BytesIO(body)))


def is_finished(file: Path) -> bool:
    """Whether its writer got as far as the index."""
    if not file.is_file() or file.stat().st_size < _FOOTER.size:
        return False
    with file.open("rb") as stream:
        stream.seek(-_FOOTER.size, os.SEEK_END)
        _, _, summary_start, _, _, magic = _FOOTER.unpack(stream.read(_FOOTER.size))
    return bool(summary_start and magic == MCAP0_MAGIC)


def part_path(first: Path, number: int) -> Path:
    """`run.mcap` is followed by `run.part0002.mcap`, which also sorts after it."""
    return first if number == 1 else first.with_name(f"{first.stem}.part{number:04}.mcap")


def parts_around(file: Path) -> list[Path]:
    """The unbroken row of parts that `file` is in."""
    later = _LATER_PART.fullmatch(file.name)
    first = file.with_name(f"{later[1]}.mcap") if later else file
    low = high = int(later[2]) if later else 1
    if part_path(first, low) != file:
        return [file]
    while low > 1 and os.path.isfile(part_path(first, low - 1)):
        low -= 1
    while os.path.isfile(part_path(first, high + 1)):
        high += 1
    return [part_path(first, number) for number in range(low, high + 1)]


def _next_record(stream: BinaryIO) -> tuple[int, bytes]:
    opcode, length = _PREFIX.unpack(stream.read(_PREFIX.size))
    if not (opcode and 0 < length <= LARGEST_RECORD_BYTES):
        raise ValueError("this is no MCAP record")
    if len(body := stream.read(length)) < length:
        raise EOFError
    return opcode, body
