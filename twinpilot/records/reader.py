"""Reads a record from front to back, past whatever is damaged or missing, and says what was."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from mcap.opcode import Opcode
from mcap.records import Channel, Header, Metadata, Schema, Statistics

from twinpilot.records import container
from twinpilot.records.container import (
    Damage,
    Stored,
    is_finished,
    part_path,
    parts_around,
    split_part_name,
)
from twinpilot.records.encoding import (
    FORMAT_VERSION,
    METADATA_NAME,
    SPARE,
    SPARED,
    Spare,
    decoder,
    is_intact,
    standing_in,
)
from twinpilot.records.images import ImageUnpacker
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Event, Notice, SimulatorNews

BEGINS_LATE = "The record's first parts are gone; it begins in the middle of the run."
ENDS_EARLY = "The record's last parts are not here; the run went on."
DAMAGED = "The record is cut off or damaged; this is all that can be read."
GAP = Notice("warning", "Some of the record is damaged or missing here; it goes on after that.")
MOST_DAMAGE_NOTES = 3  # that are named

_LATE = Notice("warning", BEGINS_LATE)
_UNREADABLE = Damage(None, loses_entries=True)
_JournalKey = tuple[str, bool]


class PartHeader(NamedTuple):
    """The metadata that a part begins with, and from it the run's header and the part's number."""

    metadata: dict[str, str]
    header: dict[str, Any]
    number: int


class Timed(NamedTuple):
    """An entry with its log time, which is on the wall clock that all streams share."""

    entry: Entry
    logged_ns: int


class Copies(NamedTuple):
    """Spare copies of earlier entries, for a reader that has lost the originals."""

    entries: list[Entry]


class PartReader:
    """Reads one file. Afterwards, `continued` says whether the run went on in another part."""

    def __init__(self, file: Path) -> None:
        self._file, self.continued = file, False
        self._schemas: dict[int, Schema] = {}
        self._decoders: dict[int, Callable[[bytes], Entry]] = {}
        self._images = ImageUnpacker()

    def read(self) -> Iterator[Timed | Copies | Damage]:
        with self._file.open("rb") as stream:
            # The summary repeats the channels, for when the chunk that brought one is lost.
            with suppress(Exception):
                for opcode, body in container.records_in(container.summary_in(stream)):
                    self._note(opcode, body)
            for found in container.walk(stream):
                if isinstance(found, Damage):
                    yield found
                else:
                    yield from self._contents(found)

    def _contents(self, stored: Stored) -> Iterator[Timed | Copies | Damage]:
        try:
            if stored.opcode == Opcode.METADATA:
                yield from self._from_metadata(container.parse(Metadata, stored.body))
            elif stored.opcode == Opcode.CHUNK:
                yield from self._entries(container.records_in(stored.body))
            else:
                yield from self._entries([(stored.opcode, stored.body)])
        except Exception:  # damage shows as any error of the container, zlib or JSON
            yield Damage(None, loses_entries=stored.opcode != Opcode.METADATA)

    def _entries(self, records: Iterable[tuple[int, bytes]]) -> Iterator[Timed | Damage]:
        for opcode, body in records:
            try:
                if opcode == Opcode.MESSAGE:
                    channel, logged_ns = container.MESSAGE.unpack_from(body)
                    entry = self._decoders[channel](body[container.MESSAGE.size :])
                    yield Timed(self._images.unpacked(entry), logged_ns)
                else:
                    self._note(opcode, body)
            except Exception:  # any error of CDR, or a channel or an image that was lost
                yield _UNREADABLE

    def _note(self, opcode: int, body: bytes) -> None:
        if opcode == Opcode.SCHEMA:
            schema = container.parse(Schema, body)
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = container.parse(Channel, body)
            if channel.id not in self._decoders:
                schema = self._schemas[channel.schema_id]
                definition = schema.data.decode()
                self._decoders[channel.id] = decoder(channel.topic, schema.name, definition)

    def _from_metadata(self, record: Metadata) -> Iterator[Copies | Damage]:
        if record.name == container.CONTINUED:
            self.continued = True
        elif record.name == container.LOST:
            yield _UNREADABLE
        elif record.name == METADATA_NAME:
            if not is_intact(record.metadata):
                raise ValueError("the header's checksum is wrong")
        elif record.name == SPARE:
            spare = Spare.unpacked(record.metadata)
            for channel, *definition in spare.channels:
                self._decoders.setdefault(channel, decoder(*definition))
            yield Copies(spare.entries)


def read_header(file: Path) -> PartHeader:
    """Read a part's header or its spare copy, or raise `InputError`."""
    problem = "this is not a twinpilot record; `twinpilot run --record` makes one"
    try:
        with file.open("rb") as stream:
            for metadata in _headers_in(stream):
                problem = "the record's header is cut off or damaged, and there is no copy of it"
                if header := _header_from(metadata, file):
                    return header
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    raise InputError(f"{file}: {problem}")


def count_in(file: Path) -> int:
    """Count a part's entries from its index, which is quick. With no intact index, return 0."""
    with suppress(Exception), file.open("rb") as stream:
        summary = dict(container.records_in(container.summary_in(stream)))
        return int(container.parse(Statistics, summary[Opcode.STATISTICS]).message_count)
    return 0


def _headers_in(stream: BinaryIO) -> Iterator[dict[str, str]]:
    """Yield the part's metadata and its copy. An empty one says only that we wrote the file."""
    for found in container.walk(stream):
        if isinstance(found, Damage):
            continue
        if found.opcode == Opcode.HEADER:
            if container.parse(Header, found.body).library == container.LIBRARY:
                yield {}
        elif found.opcode == Opcode.METADATA:
            record = container.parse(Metadata, found.body)
            if record.name == METADATA_NAME:
                yield record.metadata
            elif record.name == SPARE:
                with suppress(Exception):
                    yield Spare.unpacked(record.metadata).metadata


def _header_from(metadata: dict[str, str], file: Path) -> PartHeader | None:
    if not is_intact(metadata):
        return None
    try:
        if (version := int(metadata["format_version"])) <= FORMAT_VERSION:
            header = {**json.loads(metadata.get("run", "{}"))}
            return PartHeader(metadata, header, int(metadata.get("part", 1)))
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    raise NewerFormatError(
        f"{file}: the record has format version {version} and this twinpilot reads "
        f"up to {FORMAT_VERSION}; upgrade twinpilot"
    )


class NewerFormatError(InputError):
    """The record was written by a later release, in a format that this one does not know."""


class Record:
    """A run's record, found from any of its `parts`. `path` is the first part that opens.

    Entries are lost with the first parts (`begins_late`), with a missing part, and with a damaged
    chunk. The reader then yields a notice, followed by what came into force meanwhile: the episode,
    its goal, its mission's stage and signals, a swapped policy. If later parts were moved away
    (`ends_early`), a notice comes last.
    """

    def __init__(self, path: Path) -> None:
        named = _newest_in(path) if path.is_dir() else path
        if not named.is_file():
            raise InputError(f"{path}: there is no such record")
        self.parts = parts_around(named)
        self.path, self._first = _first_that_opens(self.parts)
        self.header, self.begins_late = self._first.header, self.number_of(self.parts[0]) > 1
        self.ends_early = False
        self._flaws: dict[Path, str] = {}

    @property
    def damaged(self) -> bool:
        """Whether damage has been found in what was read so far."""
        return bool(self._flaws)

    def damage_notes(self) -> list[str]:
        """Give a sentence for each part that was found damaged or missing."""
        damage_notes = [f"{file.name} {flaw}." for file, flaw in self._flaws.items()]
        if (more := len(damage_notes) - MOST_DAMAGE_NOTES) > 1:
            damage_notes[MOST_DAMAGE_NOTES:] = [f"So are {more} more parts."]
        return damage_notes

    def losses(self) -> list[str]:
        """Say in sentences all that the record lacks, once it has been read."""
        losses = [BEGINS_LATE] if self.begins_late else []
        losses += [DAMAGED, *self.damage_notes()] if self.damaged else []
        return [*losses, ENDS_EARLY] if self.ends_early else losses

    def number_of(self, part: Path) -> int:
        """Return a part's number in the run, even if the record was renamed."""
        return self._first.number + split_part_name(part)[1] - split_part_name(self.path)[1]

    def entries(self) -> Iterator[Entry]:
        return (entry for entry, _ in self.timed_entries())

    def timed_entries(self) -> Iterator[Timed]:
        loss = _LATE if self.begins_late else None
        seen = _Seen()
        restored: list[Entry] = []
        logged_ns = 0
        for found in self._contents():
            if isinstance(found, Damage):
                loss = loss or GAP
            elif isinstance(found, Copies):
                if loss is not None:
                    restored += filter(seen.note, found.entries)
            else:
                entry, logged_ns = found
                if loss is not None:
                    yield from (Timed(each, logged_ns) for each in (_entry_of(loss), *restored))
                    loss, restored = None, []
                seen.note(entry)
                yield found
        if loss is not None and restored:
            yield from (Timed(each, logged_ns) for each in (_entry_of(loss), *restored))
        if self.ends_early:
            yield Timed(_entry_of(Notice("warning", ENDS_EARLY)), logged_ns)

    def _contents(self) -> Iterator[Timed | Copies | Damage]:
        """Yield the contents of all parts, with only such damage as may have cost entries."""
        first, next_number = split_part_name(self.parts[0])
        continued, closed = False, False
        for file in self.parts:
            copies = self._copies_in_header(file)
            if copies is None and closed and not continued:
                break  # what follows has only the name of a part
            if (number := split_part_name(file)[1]) > next_number:
                yield self._lose(part_path(first, next_number), _missing(number - next_number))
            next_number = number + 1
            if copies is None:
                yield self._lose(file, "is not this record's part of that number")
                continue
            yield copies
            part = PartReader(file)
            try:
                closed = is_finished(file)  # before it is read, since it may still be growing
                yield from self._noting_damage(file, part)
            except OSError as error:
                yield self._lose(file, f"cannot be read: {error.strerror}")
            if not closed:
                yield self._lose(file, "was never closed, or is cut off")
            continued = part.continued
        self.ends_early = continued

    def _copies_in_header(self, file: Path) -> Copies | None:
        """Return what was in force as a part began, or None if it is not this record's."""
        try:
            metadata, _, number = read_header(file)
        except NewerFormatError:  # `recover` under a later release rewrites single parts
            raise
        except InputError:
            self._flaws.setdefault(file, "has no header that can be read")
            return Copies([])
        if (metadata.get("run"), number) != (self._first.metadata.get("run"), self.number_of(file)):
            return None
        return Copies(standing_in(metadata))

    def _noting_damage(self, file: Path, part: PartReader) -> Iterator[Timed | Copies | Damage]:
        for found in part.read():
            if isinstance(found, Damage):
                where = "" if found.at is None else f" from byte {found.at:,}"
                self._flaws.setdefault(file, f"is damaged{where}")
                if not found.loses_entries:
                    continue
            yield found

    def _lose(self, file: Path, flaw: str) -> Damage:
        self._flaws.setdefault(file, flaw)
        return _UNREADABLE


def is_loss(event: Event) -> bool:
    """Tell whether this event is the reader's notice that entries are missing before it."""
    return event is GAP or event is _LATE


def _missing(count: int) -> str:
    return "is missing" if count == 1 else f"and the next {count - 1} are missing"


def _journal_of(entry: Entry) -> _JournalKey:
    """Name an entry's numbering. A simulator and the gate's host each number `vehicle` entries."""
    return entry.stream, isinstance(entry.event, SimulatorNews)


class _Seen:
    """Knows how far each journal has been read, which may be amid an input's outputs."""

    def __init__(self) -> None:
        self._numbers: dict[_JournalKey, int] = {}
        self._spared: dict[_JournalKey, set[str]] = {}  # those with the latest number

    def note(self, entry: Entry) -> bool:
        """Take an entry or a copy of one, and say whether it is new."""
        journal = _journal_of(entry)
        if entry.number < (number := self._numbers.get(journal, -1)):
            return False
        if entry.number > number:
            self._numbers[journal], self._spared[journal] = entry.number, set()
        if not isinstance(entry.event, SPARED):
            return True
        text, spared = repr(entry.event), self._spared[journal]  # arrays do not compare
        is_new = text not in spared
        spared.add(text)
        return is_new


def _entry_of(notice: Notice) -> Entry:
    return Entry("planner", 0, 0, notice)


def _first_that_opens(parts: list[Path]) -> tuple[Path, PartHeader]:
    """Find the first part with a header, or raise the first part's error."""
    for file in parts:
        with suppress(InputError):
            return file, read_header(file)
    return parts[0], read_header(parts[0])


def _newest_in(folder: Path) -> Path:
    records = [file for file in folder.glob("*.mcap") if file.is_file()]
    if not records:
        raise InputError(f"{folder}: there is no .mcap record in this folder")
    return max(records, key=lambda file: (file.stat().st_mtime_ns, file.name))
