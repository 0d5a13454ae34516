"""Reads a record from front to back, so that one that was cut off gives all that it holds."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcap.opcode import Opcode
from mcap.records import Channel, Metadata, Schema

from twinpilot.records import container
from twinpilot.records.encoding import FORMAT_VERSION, METADATA_NAME, decoder
from twinpilot.runtime import wire
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Notice

BEGINS_LATE = "The record's first parts are gone; it begins in the middle of the run."
ENDS_EARLY = "The record's last parts are not here; the run went on."
DAMAGED = "The record is cut off or damaged; this is all that can be read."
GAP = Notice("warning", "A part of the record is damaged; it goes on with the next that is not.")

Timed = tuple[Entry, int]


class _Opening(NamedTuple):
    """What a part begins with: its metadata, and from that the run's header and its own number."""

    metadata: dict[str, str]
    header: dict[str, Any]
    number: int


class Record:
    """A run's `parts`, found from any one of them. `path` is the first that opens.

    Entries are lost with the first parts, if it `begins_late`, and from a tear to the end of that
    part. A notice then says so, followed by what came into force meanwhile: the episode, its goal,
    a swapped policy. From a tear on, `damaged` is true. If later parts were moved away, the entries
    close with a notice.
    """

    def __init__(self, path: Path) -> None:
        named = _newest_in(path) if path.is_dir() else path
        if not named.is_file():
            raise InputError(f"{path}: there is no such record")
        self.parts, self.damaged = container.parts_around(named), False
        self.path, self._first = _first_that_opens(self.parts)
        self.header, self.begins_late = self._first.header, self._first.number > 1

    def entries(self) -> Iterator[Entry]:
        return (entry for entry, _ in self.timed_entries())

    def timed_entries(self) -> Iterator[Timed]:
        """Each with the wall clock's nanoseconds when it was logged, which all streams share."""
        unopened = self.parts.index(self.path)
        self.damaged |= unopened > 0
        loss = Notice("warning", BEGINS_LATE) if self.begins_late else None
        numbers: dict[str, int] = {}  # of each stream's latest entry
        logged_ns = 0
        for number, file in enumerate(self.parts[unopened:], start=self._first.number):
            part = _PartReader()
            try:
                metadata = self._metadata_of(file, number)
                for entry, logged_ns in part.read(file):
                    if loss is not None:
                        bridge, loss = _bridge(loss, metadata, numbers), None
                        yield from ((each, logged_ns) for each in bridge)
                    numbers[entry.stream] = entry.number
                    yield entry, logged_ns
            except Exception:  # damage shows as any error of the container, zstd or CDR
                self.damaged, loss = True, loss or GAP
                continue
            if not part.continued:
                return  # what follows has only the name of a part
        if loss is None:
            yield _entry_of(Notice("warning", ENDS_EARLY)), logged_ns

    def _metadata_of(self, file: Path, number: int) -> dict[str, str]:
        metadata, _, found = _opening(file)
        if (metadata.get("run"), found) != (self._first.metadata.get("run"), number):
            raise ValueError("this part is of another run")
        return metadata


def _bridge(loss: Notice, metadata: dict[str, str], numbers: dict[str, int]) -> list[Entry]:
    """The notice, and those of a part's standing entries that were lost."""
    standing = map(wire.decode_entry, metadata.get("standing", "").splitlines())
    return [_entry_of(loss), *(e for e in standing if e.number > numbers.get(e.stream, -1))]


class _PartReader:
    def __init__(self) -> None:
        self.continued = False
        self._schemas: dict[int, Schema] = {}
        self._decoders: dict[int, Callable[[bytes], Entry]] = {}

    def read(self, file: Path) -> Iterator[Timed]:
        with file.open("rb") as stream:
            yield from self._entries(container.walk(stream))
        if not container.is_finished(file):
            raise EOFError

    def _entries(self, records: Iterator[tuple[int, bytes]]) -> Iterator[Timed]:
        for opcode, body in records:
            if opcode == Opcode.MESSAGE:
                channel, logged_ns = container.MESSAGE.unpack_from(body)
                yield self._decoders[channel](body[container.MESSAGE.size :]), logged_ns
            elif opcode == Opcode.CHUNK:
                yield from self._entries(container.records_in(body))
            else:
                self._note(opcode, body)

    def _note(self, opcode: int, body: bytes) -> None:
        if opcode == Opcode.SCHEMA:
            schema = container.parse(Schema, body)
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = container.parse(Channel, body)
            schema = self._schemas[channel.schema_id]
            self._decoders[channel.id] = decoder(channel.topic, schema.name, schema.data.decode())
        elif opcode == Opcode.METADATA:
            self.continued |= container.parse(Metadata, body).name == container.CONTINUED


def _entry_of(notice: Notice) -> Entry:
    return Entry("planner", 0, 0, notice)


def _first_that_opens(parts: list[Path]) -> tuple[Path, _Opening]:
    """With none, the error is about the first."""
    for file in parts:
        with suppress(InputError):
            return file, _opening(file)
    return parts[0], _opening(parts[0])


def _opening(file: Path) -> _Opening:
    try:
        with file.open("rb") as stream:
            bodies = (body for opcode, body in container.walk(stream) if opcode == Opcode.METADATA)
            records = (container.parse(Metadata, body) for body in bodies)
            metadata = next(each.metadata for each in records if each.name == METADATA_NAME)
        if (version := int(metadata["format_version"])) <= FORMAT_VERSION:
            header = {**json.loads(metadata.get("run", "{}"))}
            return _Opening(metadata, header, int(metadata.get("part", 1)))
    except PermissionError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except Exception:
        raise InputError(
            f"{file}: this is not a twinpilot record; `twinpilot run --record` makes one"
        ) from None
    raise InputError(
        f"{file}: the record has format version {version} and this twinpilot reads "
        f"up to {FORMAT_VERSION}; upgrade twinpilot"
    )


def _newest_in(folder: Path) -> Path:
    records = [file for file in folder.glob("*.mcap") if file.is_file()]
    if not records:
        raise InputError(f"{folder}: there is no .mcap record in this folder")
    return max(records, key=lambda file: (file.stat().st_mtime_ns, file.name))
