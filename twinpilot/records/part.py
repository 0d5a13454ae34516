"""Writes one file of a record, so that it is a whole MCAP file after every write."""

from __future__ import annotations

import errno
import fcntl
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from filelock import lock_descriptor
from mcap.writer import Writer

from twinpilot.records import json_lines
from twinpilot.records.container import BARE_ENDING, CONTINUED, LARGEST_RECORD_BYTES, LIBRARY
from twinpilot.records.encoding import METADATA_NAME, definition_of, topic_of, type_name_of
from twinpilot.records.spares import SPARE, SPARED, Spare, sealed
from twinpilot.runtime.journal import Entry

CHUNK_BYTES = 1 << 20
MOST_CHUNKS = 7200  # the index is held in memory until the end; in real time this is an hour
# Upper bounds on what MCAP adds, so that a part stays under its limit with its index.
_MESSAGE_BYTES, _CHANNEL_BYTES, _CHUNK_INDEX_BYTES, _SLACK_BYTES = 48, 256, 100, 8192


class _WriteBuffer(BytesIO):
    """Collects what the MCAP writer gives, while telling it its place in the file."""

    written = 0

    def tell(self) -> int:
        return self.written + super().tell()


class Part:
    """One file of a record, which must not exist yet. Nothing is written before `sync`."""

    def __init__(self, path: Path, metadata: Mapping[str, str], most_bytes: int) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        with suppress(OSError):  # tells `recover` and training to keep off, where there are locks
            lock_descriptor(self._descriptor, blocking=False)
        self._unwritten = _WriteBuffer()
        self._writer = Writer(
            self._unwritten, chunk_size=LARGEST_RECORD_BYTES, enable_data_crcs=True
        )
        self._writer.start(profile="ros2", library=LIBRARY)
        self._writer.add_metadata(METADATA_NAME, sealed(metadata))
        self._spare = Spare(dict(metadata))
        self._spare_bytes = self._unwritten.tell()
        # A huge header, as with a large map's scenery, must not leave room for nothing else.
        self._most_bytes = max(most_bytes, 2 * (2 * self._spare_bytes + _SLACK_BYTES))
        self._channels: dict[tuple[str, type], int] = {}
        self._chunk_bytes = self._index_bytes = self._chunks = self._synced_bytes = 0

    def has_room(self, entry: Entry, data: bytes) -> bool:
        """Tell whether the entry fits. An empty part has room for anything."""
        size = len(data) + _copy_bytes(entry, data)
        if not self._fits(size):
            self._write()  # which compresses, and so may make room
        return not self._channels or (self._fits(size) and self._chunks < MOST_CHUNKS)

    def add(self, entry: Entry, data: bytes, logged_ns: int) -> None:
        self._writer.add_message(self._channel(entry), logged_ns, data, logged_ns)
        self._chunk_bytes += len(data) + _MESSAGE_BYTES
        if isinstance(entry.event, SPARED):
            self._spare.entries.append(json_lines.encode_entry(entry))
            self._spare_bytes += _copy_bytes(entry, data)
        if self._chunk_bytes >= CHUNK_BYTES:
            self._write()

    def add_copies(self, entries: Iterable[str]) -> None:
        """Store the spare copies of entries that are themselves lost."""
        self._writer.add_metadata(SPARE, Spare(entries=list(entries)).packed())

    def mark(self, name: str) -> None:
        """Put metadata of that name after all that was added."""
        self._write()
        self._writer.add_metadata(name, {})

    def sync(self) -> None:
        """Write all that was added, so that it outlasts a power cut."""
        self._write()
        if self._synced_bytes < self._unwritten.written:
            os.fsync(self._descriptor)
            if not self._synced_bytes:
                _sync_folder(self.path.parent)
            self._synced_bytes = self._unwritten.written

    def finish(self, *, continued: bool) -> None:
        """Write the index. `continued` marks that the record goes on in another part."""
        self._write()
        if continued:
            self.mark(CONTINUED)
        self._writer.finish()  # type: ignore[no-untyped-call]
        self._put(b"")
        self.sync()

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)

    def fill_disk(self) -> None:
        """Inject a full disk: the kernel refuses each later write for lack of space."""
        if not os.path.exists("/dev/full"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with open("/dev/full", "wb") as full:
            os.dup2(full.fileno(), self._descriptor, inheritable=False)

    def _fits(self, size: int) -> bool:
        taken = self._unwritten.tell() + self._chunk_bytes + self._spare_bytes + self._index_bytes
        return taken + size + _SLACK_BYTES <= self._most_bytes

    def _channel(self, entry: Entry) -> int:
        key = entry.stream, type(entry.event)
        if key not in self._channels:
            topic, definition = topic_of(entry), definition_of(type_name := type_name_of(entry))
            schema = self._writer.register_schema(type_name, "ros2msg", definition.encode())
            self._channels[key] = self._writer.register_channel(
                topic, "cdr", schema, {"offered_qos_profiles": ""}
            )
            self._spare.channels.append((self._channels[key], topic, type_name, definition))
            self._spare_bytes += len(definition) + _CHANNEL_BYTES
            self._chunk_bytes += len(definition) + _CHANNEL_BYTES
            self._index_bytes += len(definition) + _CHANNEL_BYTES
        return self._channels[key]

    def _write(self) -> None:
        if self._chunk_bytes:
            self._writer.flush()  # type: ignore[no-untyped-call]
            self._chunk_bytes, self._chunks = 0, self._chunks + 1
            self._index_bytes += _CHUNK_INDEX_BYTES + 10 * len(self._channels)
            if self._spare:
                self._writer.add_metadata(SPARE, self._spare.packed())
                self._spare, self._spare_bytes = Spare(), 0
                self._index_bytes += _CHUNK_INDEX_BYTES
        if self._unwritten.tell() > self._unwritten.written:
            self._put(BARE_ENDING)

    def _put(self, ending: bytes) -> None:
        """Write over the last ending in one call, so that the file has one whenever we die."""
        data, at = self._unwritten.getvalue(), self._unwritten.written
        try:
            _write_all(self._descriptor, data + ending, at)
        except OSError:
            with suppress(OSError):  # the room that the last ending took is still ours
                os.ftruncate(self._descriptor, at and at + len(BARE_ENDING))
                _write_all(self._descriptor, BARE_ENDING if at else b"", at)
            raise
        self._unwritten.seek(0)
        self._unwritten.truncate(0)
        self._unwritten.written += len(data)


def is_being_written(file: Path) -> bool:
    """Tell whether a writer holds the file's lock, where the file system has locks."""
    try:
        with file.open("rb") as stream:
            # filelock's locks are exclusive, so two readers would take each other for a writer.
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _copy_bytes(entry: Entry, data: bytes) -> int:
    """Return an upper bound on the size of an entry's spare copy, which is text."""
    return 2 * len(data) + _CHANNEL_BYTES if isinstance(entry.event, SPARED) else 0


def _write_all(descriptor: int, data: bytes, at: int) -> None:
    while data:
        count = os.pwrite(descriptor, data, at)
        data, at = data[count:], at + count


def _sync_folder(folder: Path) -> None:
    """Keep a power cut from taking a new file's name, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
