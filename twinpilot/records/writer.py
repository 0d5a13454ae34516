"""Writes a record on a thread of its own, so that the control loop never waits for the disk.

A `Recorder` queues the entries, its `Rotation` divides them among files, and each `Part` is one of
those files, which is valid MCAP after every write.
"""

from __future__ import annotations

import errno
import itertools
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from filelock import lock_descriptor
from mcap.writer import Writer

from twinpilot.records.container import (
    BARE_ENDING,
    CONTINUED,
    LARGEST_RECORD_BYTES,
    LIBRARY,
    part_path,
    parts_around,
)
from twinpilot.records.encoding import (
    METADATA_NAME,
    OF_AN_EPISODE,
    SPARE,
    SPARED,
    STANDING,
    Spare,
    definition_of,
    encode,
    part_metadata,
    reading_bytes,
    subject_of,
    topic_of,
    type_name_of,
    with_checksum,
)
from twinpilot.records.images import ImagePacker
from twinpilot.records.settings import RecordSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Entry, Injection
from twinpilot.runtime.types import Reset

CHUNK_BYTES = 1 << 20
MOST_CHUNKS = 7200  # the index is held in memory until the end; in real time this is an hour
# Upper bounds on what MCAP adds, so that a part stays under its limit with its index.
_MESSAGE_BYTES, _CHANNEL_BYTES, _CHUNK_INDEX_BYTES, _SLACK_BYTES = 48, 256, 100, 8192

SYNC_PERIOD_S = 0.5
# What may wait for the disk, in entries and in bytes of their readings.
LONGEST_BACKLOG, LARGEST_BACKLOG_BYTES = 200_000, 1 << 30
# With this much waiting, the thread is woken early, and a patient recorder waits for it.
PATIENT_BACKLOG, PATIENT_BACKLOG_BYTES = 1000, 64 << 20
PATIENCE_S = 60.0  # for a disk that neither writes nor fails
TOO_SLOW = "the disk is too slow"
RECORDER_LOG = "twinpilot.recorder"

logger = logging.getLogger(RECORDER_LOG)
_run_logger = logging.getLogger("twinpilot")  # heard even while the recorder's own is silenced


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
        self._writer.add_metadata(METADATA_NAME, with_checksum(metadata))
        self._spare = Spare(dict(metadata))
        self._spare_bytes = self._unwritten.tell()
        # A huge header, as with a large map's scenery, must not leave room for nothing else.
        self._most_bytes = max(most_bytes, 2 * (2 * self._spare_bytes + _SLACK_BYTES))
        self._channels: dict[tuple[str, type], int] = {}
        self._chunk_bytes = self._index_bytes = self._chunks = self._synced_bytes = 0
        self._images = ImagePacker()

    def encode(self, entry: Entry) -> bytes:
        """Encode the next entry for this part, in which it may refer to an earlier one's image."""
        return encode(self._images.packed(entry))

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
            self._spare.entries.append(entry)
            self._spare_bytes += _copy_bytes(entry, data)
        if self._chunk_bytes >= CHUNK_BYTES:
            self._write()

    def add_copies(self, entries: Iterable[Entry]) -> None:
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


def _copy_bytes(entry: Entry, data: bytes) -> int:
    """Return an upper bound on the size of an entry's spare copy, which is in Base64."""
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


class Rotation:
    """Divides a record into parts under a size limit, and deletes the oldest past another.

    `part` is the one being written. Each part's header repeats the entries that are still in force,
    so that it can be understood alone.
    """

    def __init__(
        self, folder: Path, name: str, header: Mapping[str, Any], settings: RecordSettings
    ) -> None:
        self._run, self._settings = json.dumps(header), settings
        self._part_bytes = round(settings.part_mb * 1e6)
        self._standing: dict[tuple[object, ...], Entry] = {}
        self._older: deque[tuple[Path, os.stat_result]] = deque()
        self._number, self._older_bytes, self.deleted = 1, 0, 0
        self.part = self._first_part(folder, name)
        self._first = self.oldest = self.part.path

    def add(self, entry: Entry, data: bytes, logged_ns: int) -> None:
        if not self.part.has_room(entry, data):
            self._rotate()
            data = self.part.encode(entry)
        self.part.add(entry, data, logged_ns)
        if isinstance(entry.event, Reset | Ending):
            self._standing = {
                key: each
                for key, each in self._standing.items()
                if not (each.stream == entry.stream and isinstance(each.event, OF_AN_EPISODE))
            }
        if isinstance(entry.event, STANDING):
            key = subject_of(entry)
            self._standing.pop(key, None)  # so that they stay in the order in which they came
            self._standing[key] = entry

    def _first_part(self, folder: Path, name: str) -> Part:
        """Open a file under a new name, even when two runs start in the same second."""
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        folder.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            path = folder / (f"{stem}.mcap" if attempt == 1 else f"{stem}-{attempt}.mcap")
            if parts_around(path) == [path]:  # or it is the name of a run whose first part is gone
                with suppress(FileExistsError):
                    return self._open(path)
        raise AssertionError("unreachable")

    def _open(self, path: Path) -> Part:
        metadata = part_metadata(self._run, self._number, self._standing.values())
        return Part(path, metadata, self._part_bytes)

    def _rotate(self) -> None:
        """Open the next part before finishing this one, so that a live run never looks finished."""
        full, self._number = self.part, self._number + 1
        self.part = self._open(part_path(self._first, self._number))
        with closing(full):
            full.finish(continued=True)
        with suppress(FileNotFoundError):  # the user may move parts away at any time
            self._keep(full.path, full.path.stat())

    def _keep(self, path: Path, status: os.stat_result) -> None:
        if (keep_mb := self._settings.keep_mb) is None:
            return
        self._older.append((path, status))
        self._older_bytes += status.st_size
        while len(self._older) > 1 and self._older_bytes + self._part_bytes > keep_mb * 1e6:
            path, status = self._older.popleft()
            self._older_bytes -= status.st_size
            self.oldest = self._older[0][0]
            if _unchanged(path, status):
                path.unlink()
                self.deleted += 1
                _run_logger.warning("deleted %s to stay under record.keep_mb, %g", path, keep_mb)


def _unchanged(path: Path, written: os.stat_result) -> bool:
    """Tell whether a part is as we left it. A file that took its place is not ours to delete."""
    try:
        now = path.stat()
    except FileNotFoundError:
        return False
    return (now.st_size, now.st_mtime_ns) == (written.st_size, written.st_mtime_ns)


class Recorder:
    """A journal listener that writes a record. If the disk fails or lags, it stops and says so.

    A `patient` recorder, for a stepped run, makes its caller wait for the disk instead.
    `incomplete` says why entries are missing, if any are. It has then `failed`, unless the scenario
    asked for that by injecting a full disk.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        header: Mapping[str, Any],
        settings: RecordSettings | None = None,
        *,
        patient: bool = False,
    ) -> None:
        self.incomplete = ""
        self._folder, self._patient = folder, patient
        self._backlog: deque[tuple[Entry, int]] = deque()
        self._queued_bytes = self._taken_bytes = 0  # each thread adds to one, so they need no lock
        self._stopped = self._closing = self._injected = False
        self._wake, self._drained = threading.Event(), threading.Event()
        # The wall clock is read once: were it set back later, readers would reorder the entries.
        self._epoch_ns = time.time_ns() - time.monotonic_ns()
        self._parts = self._begin(name, header, settings or RecordSettings())
        self._thread = threading.Thread(target=self._run, args=(self._parts,), daemon=True)
        if self._parts is not None:
            self._thread.start()

    @property
    def path(self) -> Path | None:
        """The oldest part that is kept, or None if the disk had no room even for a header."""
        return self._parts.oldest if self._parts else None

    @property
    def deleted_parts(self) -> int:
        return self._parts.deleted if self._parts else 0

    @property
    def failed(self) -> bool:
        return bool(self.incomplete) and not self._injected

    def __call__(self, entry: Entry) -> None:
        if self._stopped:
            return
        self._backlog.append((entry, self._epoch_ns + time.monotonic_ns()))
        self._queued_bytes += reading_bytes(entry)
        count, size = len(self._backlog), self._queued_bytes - self._taken_bytes
        if self._patient:
            if count >= PATIENT_BACKLOG or size >= PATIENT_BACKLOG_BYTES:
                self._wait_for_room()
        elif count >= LONGEST_BACKLOG or size >= LARGEST_BACKLOG_BYTES:
            self._stop(f"{TOO_SLOW}, with {count:,} entries and {size / 1e6:,.0f} MB waiting")
        elif size >= PATIENT_BACKLOG_BYTES:
            self._wake.set()

    def note_loss(self, what: str) -> None:
        if not self.incomplete:
            self.incomplete = what
            logger.warning("the record is incomplete: %s. The recording goes on.", what)

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(PATIENCE_S)
        if self._thread.is_alive():
            self._stop(TOO_SLOW)
        elif self.path and self.path.is_file() and not self.path.stat().st_size:
            self.path.unlink()  # or it would pass for its folder's newest record
            self._parts = None
        self._stopped = True

    def _begin(
        self, name: str, header: Mapping[str, Any], settings: RecordSettings
    ) -> Rotation | None:
        try:
            return Rotation(self._folder, name, header, settings)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                problem = "it is not a folder" if self._folder.is_file() else error.strerror
                raise InputError(f"cannot record to {self._folder}: {problem}") from None
            self._stop(str(error.strerror))
            return None

    def _wait_for_room(self) -> None:
        self._drained.clear()
        self._wake.set()
        if not (self._stopped or self._drained.wait(PATIENCE_S)):
            self._stop(TOO_SLOW)

    def _run(self, parts: Rotation) -> None:
        try:
            over, due_s = False, 0.0
            while not over:
                self._wake.wait(due_s - time.monotonic())
                self._wake.clear()
                over, due_s = self._closing or self._stopped, time.monotonic() + SYNC_PERIOD_S
                for _ in range(len(self._backlog)):
                    self._write(parts, *self._backlog.popleft())
                self._drained.set()
                parts.part.sync()
            if not self._stopped:  # or it stays unfinished, which tells readers that it is cut off
                parts.part.finish(continued=False)
        except Exception as error:
            self._stop(getattr(error, "strerror", None) or repr(error))
        finally:
            self._drained.set()
            self._backlog.clear()
            parts.part.close()

    def _write(self, parts: Rotation, entry: Entry, logged_ns: int) -> None:
        self._taken_bytes += reading_bytes(entry)
        try:
            data = parts.part.encode(entry)
        except Exception as error:  # such as a plan with a number that fits no field
            self.note_loss(f"an entry on {topic_of(entry)} could not be stored ({error!s:.100})")
            return
        parts.add(entry, data, logged_ns)
        event = entry.event
        if isinstance(event, Injection) and (event.part, event.active) == ("disk", True):
            parts.part.sync()
            self._injected = not self.incomplete
            parts.part.fill_disk()

    def _stop(self, why: str) -> None:
        if not self._stopped:
            self._stopped, self.incomplete = True, why
            logger.warning(
                "cannot write the record in %s: %s. The run goes on without it.", self._folder, why
            )
