"""Reads a record from front to back, so that one that was cut off gives all that it holds."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from mcap.opcode import Opcode
from mcap.records import Channel, Metadata, Schema

from twinpilot.records import container
from twinpilot.records.encoding import FORMAT_VERSION, METADATA_NAME, decoder
from twinpilot.runtime import wire
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Notice

BEGINS_LATE = "The record's first parts are gone; it begins in the middle of the run."
ENDS_EARLY = "The record's last parts are not here; the run went on."


class Record:
    """A run's `parts`, found from any one of them. `path` is the first, and `header` describes it.

    After `entries`, `damaged` says whether they ended early. If it `begins_late`, they open with a
    notice of that, and with what was still in force: the episode, its goal, a swapped policy. If
    later parts were moved away, they close with a notice.
    """

    def __init__(self, path: Path) -> None:
        named = _newest_in(path) if path.is_dir() else path
        if not named.is_file():
            raise InputError(f"{path}: there is no such record")
        self.parts = container.parts_around(named)
        self.path, self.damaged = self.parts[0], False
        self._metadata, self.header, self._first_part = _opening(self.path)
        self.begins_late = self._first_part > 1

    def entries(self) -> Iterator[Entry]:
        return (entry for entry, _ in self.timed_entries())

    def timed_entries(self) -> Iterator[tuple[Entry, int]]:
        """Each with the wall clock's nanoseconds when it was logged, which all streams share."""
        try:
            entries = self._stored()
            for entry, logged_ns in islice(entries, 1):
                yield from ((each, logged_ns) for each in (*self._standing(), entry))
            yield from entries
        except Exception:  # damage shows as any error of the container, zstd or CDR
            self.damaged = True

    def _standing(self) -> list[Entry]:
        if not self.begins_late:
            return []
        lines = self._metadata.get("standing", "").splitlines()
        return [_warning(BEGINS_LATE), *map(wire.decode_entry, lines)]

    def _stored(self) -> Iterator[tuple[Entry, int]]:
        continued, logged_ns = True, 0
        for number, file in enumerate(self.parts, start=self._first_part):
            if not continued:
                return  # what follows has only the name of a part
            metadata, _, found = _opening(file)
            if (metadata.get("run"), found) != (self._metadata.get("run"), number):
                raise ValueError("this part is of another run")
            part = _PartReader()
            with file.open("rb") as stream:
                for entry, logged_ns in part.entries(container.walk(stream)):
                    yield entry, logged_ns
            if not container.is_finished(file):
                raise EOFError
            continued = part.continued
        if continued:
            yield _warning(ENDS_EARLY), logged_ns


class _PartReader:
    def __init__(self) -> None:
        self.continued = False
        self._schemas: dict[int, Schema] = {}
        self._decoders: dict[int, Callable[[bytes], Entry]] = {}

    def entries(self, records: Iterator[tuple[int, bytes]]) -> Iterator[tuple[Entry, int]]:
        for opcode, body in records:
            if opcode == Opcode.MESSAGE:
                channel, logged_ns = container.MESSAGE.unpack_from(body)
                yield self._decoders[channel](body[container.MESSAGE.size :]), logged_ns
            elif opcode == Opcode.CHUNK:
                yield from self.entries(container.records_in(body))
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


def _warning(text: str) -> Entry:
    return Entry("planner", 0, 0, Notice("warning", text))


def _opening(file: Path) -> tuple[dict[str, str], dict[str, Any], int]:
    """A part's metadata, with the run's header and the part's number that are in it."""
    try:
        with file.open("rb") as stream:
            bodies = (body for opcode, body in container.walk(stream) if opcode == Opcode.METADATA)
            records = (container.parse(Metadata, body) for body in bodies)
            metadata = next(each.metadata for each in records if each.name == METADATA_NAME)
        if (version := int(metadata["format_version"])) <= FORMAT_VERSION:
            return metadata, {**json.loads(metadata.get("run", "{}"))}, int(metadata.get("part", 1))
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
