"""Reads a record from front to back, so that one that was cut off gives all that it holds."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcap.records import Channel, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import StreamReader

from twinpilot.records.encoding import FORMAT_VERSION, METADATA_NAME, Codec
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry

LARGEST_CHUNK_BYTES = 64 << 20


class Record:
    """`header` describes the run. After `entries`, `damaged` says whether they ended early."""

    def __init__(self, path: Path) -> None:
        self.path = _newest_in(path) if path.is_dir() else path
        self.damaged = False
        if not self.path.is_file():
            raise InputError(f"{path}: there is no such record")
        self.header = self._read_header()

    def entries(self) -> Iterator[Entry]:
        return (entry for entry, _ in self.timed_entries())

    def timed_entries(self) -> Iterator[tuple[Entry, int]]:
        """Each with the wall clock's nanoseconds when it was logged, which all streams share."""
        schemas: dict[int, Schema] = {}
        topics: dict[int, tuple[str, str, Codec]] = {}
        try:
            for part in self._parts():
                if isinstance(part, Schema):
                    schemas[part.id] = part
                elif isinstance(part, Channel) and part.id not in topics:
                    schema = schemas[part.schema_id]
                    codec = Codec([(schema.name, schema.data.decode())])
                    topics[part.id] = (part.topic, schema.name, codec)
                elif isinstance(part, Message):
                    topic, type_name, codec = topics[part.channel_id]
                    yield codec.decode(topic, type_name, part.data), part.log_time
        except Exception:  # damage shows as any error of the container, zstd or CDR
            self.damaged = True

    def _parts(self) -> Iterator[McapRecord]:
        with self.path.open("rb") as stream:
            reader = StreamReader(stream, validate_crcs=True, record_size_limit=LARGEST_CHUNK_BYTES)
            yield from reader.records

    def _read_header(self) -> dict[str, Any]:
        try:
            metadata = next(
                part.metadata
                for part in self._parts()
                if isinstance(part, Metadata) and part.name == METADATA_NAME
            )
            version = int(metadata["format_version"])
            header: dict[str, Any] = json.loads(metadata.get("run", "{}"))
        except PermissionError as error:
            raise InputError(f"{self.path}: {error.strerror}") from None
        except Exception:
            raise InputError(
                f"{self.path}: this is not a twinpilot record; `twinpilot run --record` makes one"
            ) from None
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path}: the record has format version {version} and this twinpilot reads "
                f"up to {FORMAT_VERSION}; upgrade twinpilot"
            )
        return header


def _newest_in(folder: Path) -> Path:
    records = sorted(folder.glob("*.mcap"), key=lambda file: file.stat().st_mtime_ns)
    if not records:
        raise InputError(f"{folder}: there is no .mcap record in this folder")
    return records[-1]
