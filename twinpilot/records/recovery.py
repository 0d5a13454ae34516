"""Makes a damaged part a valid MCAP file again. Every byte that it takes out is kept beside it."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

from twinpilot.files import replacing, writing
from twinpilot.records.container import (
    BARE_ENDING,
    LOST,
    Damage,
    is_being_written,
    is_finished,
    walk,
)
from twinpilot.records.encoding import part_metadata, standing_in
from twinpilot.records.reader import Copies, PartReader, Record, Timed, read_header
from twinpilot.records.writer import Part
from twinpilot.runtime.errors import InputError

_NEVER_CLOSED = (
    "needs no mending: all that was written can be read. It was never closed, so its last moments "
    "may be missing, and replay and report still call it cut off."
)


def recover_part(file: Path) -> str:
    """Mend one part if it needs that, and say in a sentence what was done."""
    if is_being_written(file):
        return f"{file} is still being written, and is left alone."
    intact_bytes, damaged, goes_on = _examine(file)
    if not damaged:
        return f"{file} needs no mending." if is_finished(file) else f"{file} {_NEVER_CLOSED}"
    if not any(isinstance(found, Timed) for found in PartReader(file).read()):
        return f"{file} holds no entry that can be read."
    return _rewrite(file) if goes_on or is_finished(file) else _cut(file, intact_bytes)


def _examine(file: Path) -> tuple[int, bool, bool]:
    """Return how many bytes are intact, whether damage follows, and whether data follows that."""
    intact_bytes, damaged = 0, False
    with file.open("rb") as stream:
        for found in walk(stream):
            if isinstance(found, Damage):
                damaged = True
            elif damaged:
                return intact_bytes, True, True
            else:
                intact_bytes = found.end
    return intact_bytes, damaged, False


def _cut(file: Path, intact_bytes: int) -> str:
    """Cut a torn end off in place, since the disk may have no room for a copy."""
    torn = file.with_name(f"{file.name}.torn")
    with writing(file), file.open("r+b") as stream:
        stream.seek(intact_bytes)
        with writing(torn), torn.open("ab") as kept:
            shutil.copyfileobj(stream, kept)
            kept.flush()
            os.fsync(kept.fileno())
        torn_bytes = stream.tell() - intact_bytes
        stream.truncate(intact_bytes)
        stream.seek(intact_bytes)
        stream.write(BARE_ENDING)
    return f"{file} opens again, without its torn end; those {torn_bytes:,} bytes are in {torn}."


def _rewrite(file: Path) -> str:
    names = (file.with_name(f"{file.name}.damaged-{number}") for number in itertools.count(1))
    kept, metadata = next(name for name in names if not os.path.lexists(name)), _metadata_of(file)
    with replacing(file) as scratch:
        scratch.unlink()  # a part makes its own file
        with closing(Part(scratch, metadata, sys.maxsize)) as part:
            _copy(file, part)
        shutil.copystat(file, scratch)  # or it would become its folder's newest record
        file.rename(kept)
    return f"{file} opens again, with only what could be read; the damaged file is kept as {kept}."


def _copy(file: Path, part: Part) -> None:
    """Copy all that can be read, and mark each loss so that readers go on reporting it."""
    reader, lost = PartReader(file), False
    for found in reader.read():
        if isinstance(found, Timed):
            (entry, logged_ns), lost = found, False
            part.add(entry, part.encode(entry), logged_ns)
        elif isinstance(found, Copies):
            if lost:
                part.add_copies(found.entries)
        elif found.loses_entries and not lost:
            part.mark(LOST)
            lost = True
    if not (lost or is_finished(file)):
        part.mark(LOST)
    part.finish(continued=reader.continued)


def _metadata_of(file: Path) -> dict[str, str]:
    """Make the part's metadata again, in the present format, since its entries will be in that."""
    try:
        metadata, _, number = read_header(file)
        standing = standing_in(metadata)
    except InputError:
        record = Record(file)  # its other parts have the run's header too
        metadata, number, standing = read_header(record.path).metadata, record.number_of(file), []
    return part_metadata(metadata.get("run", "{}"), number, standing)
