"""Reads one file of a record: its header, and every entry that damage has left."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from mcap.opcode import Opcode
from mcap.records import Channel, Header, Metadata, Schema, Statistics

from twinpilot.records import container, json_lines
from twinpilot.records.container import Damage, Stored
from twinpilot.records.encoding import FORMAT_VERSION, METADATA_NAME, decoder
from twinpilot.records.spares import SPARE, Spare, is_sound
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry

_UNREADABLE = Damage(None, costly=True)


class Opening(NamedTuple):
    """What a part begins with: its metadata, and from that the run's header and its own number."""

    metadata: dict[str, str]
    header: dict[str, Any]
    number: int


class Timed(NamedTuple):
    """`logged_ns` is on the wall clock, which all streams share."""

    entry: Entry
    logged_ns: int


class Copies(NamedTuple):
    """Entries that came before, for a reader who has lost them there."""

    lines: Iterable[str]

    def entries(self) -> list[Entry]:
        with suppress(Exception):  # in the first release's headers they have no checksum
            return [*map(json_lines.decode_entry, self.lines)]
        return []


class PartReader:
    """Once it is read, `continued` says whether the run went on in another part."""

    def __init__(self, file: Path) -> None:
        self._file, self.continued = file, False
        self._schemas: dict[int, Schema] = {}
        self._decoders: dict[int, Callable[[bytes], Entry]] = {}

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
            yield Damage(None, costly=stored.opcode != Opcode.METADATA)

    def _entries(self, records: Iterable[tuple[int, bytes]]) -> Iterator[Timed | Damage]:
        for opcode, body in records:
            try:
                if opcode == Opcode.MESSAGE:
                    channel, logged_ns = container.MESSAGE.unpack_from(body)
                    yield Timed(self._decoders[channel](body[container.MESSAGE.size :]), logged_ns)
                else:
                    self._note(opcode, body)
            except Exception:  # any error of CDR, or a channel that was lost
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
            if not is_sound(record.metadata):
                raise ValueError("the header's checksum is wrong")
        elif record.name == SPARE:
            spare = Spare.unpacked(record.metadata)
            for channel, *definition in spare.channels:
                self._decoders.setdefault(channel, decoder(*definition))
            yield Copies(spare.entries)


def opening_of(file: Path) -> Opening:
    problem = "this is not a twinpilot record; `twinpilot run --record` makes one"
    try:
        with file.open("rb") as stream:
            for metadata in _headers_in(stream):
                problem = "the record's header is cut off or damaged, and there is no copy of it"
                if opening := _opening_from(metadata, file):
                    return opening
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    raise InputError(f"{file}: {problem}")


def count_in(file: Path) -> int:
    """Its entries by its index, which takes no time. With no sound index, 0."""
    with suppress(Exception), file.open("rb") as stream:
        summary = dict(container.records_in(container.summary_in(stream)))
        return int(container.parse(Statistics, summary[Opcode.STATISTICS]).message_count)
    return 0


def _headers_in(stream: BinaryIO) -> Iterator[dict[str, str]]:
    """The part's metadata, and then its copy. An empty one says only that we wrote the file."""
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


def _opening_from(metadata: dict[str, str], file: Path) -> Opening | None:
    if not is_sound(metadata):
        return None
    try:
        if (version := int(metadata["format_version"])) <= FORMAT_VERSION:
            header = {**json.loads(metadata.get("run", "{}"))}
            return Opening(metadata, header, int(metadata.get("part", 1)))
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    raise InputError(
        f"{file}: the record has format version {version} and this twinpilot reads "
        f"up to {FORMAT_VERSION}; upgrade twinpilot"
    )
