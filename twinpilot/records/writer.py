"""Writes a record on a thread of its own, so that the control loop never waits for the disk."""

from __future__ import annotations

import errno
import logging
import threading
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from twinpilot.records.encoding import encode, topic_of
from twinpilot.records.rotation import Rotation
from twinpilot.records.settings import RecordSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Injection

SYNC_PERIOD_S = 0.5
LONGEST_BACKLOG = 200_000
PATIENT_BACKLOG = 1000
PATIENCE_S = 60.0  # for a disk that neither writes nor fails
TOO_SLOW = "the disk is too slow"
RECORDER_LOG = "twinpilot.recorder"

logger = logging.getLogger(RECORDER_LOG)


class Recorder:
    """A journal listener. If the disk fails or falls behind, the recording stops and says so.

    Where no clock runs, a `patient` one makes its caller wait for the disk instead. `incomplete`
    says why entries are missing, if any are. It has then `failed`, unless the scenario asked for
    that by injecting a full disk.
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
        """The oldest part that is kept. None if the disk had no room even for its header."""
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
        if self._patient and len(self._backlog) >= PATIENT_BACKLOG:
            self._wait_for_room()
        elif len(self._backlog) >= LONGEST_BACKLOG:
            self._stop(TOO_SLOW)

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
        try:
            data = encode(entry)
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
