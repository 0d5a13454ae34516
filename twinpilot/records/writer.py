"""Writes a record on a thread of its own, so that the control loop never waits for the disk."""

from __future__ import annotations

import itertools
import json
import logging
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from mcap.writer import Writer

from twinpilot.records.encoding import (
    FORMAT_VERSION,
    METADATA_NAME,
    Codec,
    present_definitions,
    topic_of,
    type_name_of,
)
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry

FLUSH_PERIOD_S = 0.5
LONGEST_BACKLOG = 200_000

logger = logging.getLogger("twinpilot")


class Recorder:
    """A journal listener. If the disk fails or falls behind, the recording stops and says so."""

    def __init__(self, folder: Path, name: str, header: Mapping[str, Any]) -> None:
        self.path, self._file = _new_file(folder, name)
        self._codec = Codec(present_definitions())
        self._writer = Writer(self._file)
        self._channels: dict[str, int] = {}
        self._backlog: deque[tuple[Entry, int]] = deque()
        self._stopped = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(header,), daemon=True)
        self._thread.start()

    def __call__(self, entry: Entry) -> None:
        if len(self._backlog) >= LONGEST_BACKLOG:
            self._stop("the disk is too slow")
        if not self._stopped:
            self._backlog.append((entry, time.time_ns()))

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self, header: Mapping[str, Any]) -> None:
        try:
            self._writer.start(profile="ros2", library="twinpilot")
            metadata = {"format_version": str(FORMAT_VERSION), "run": json.dumps(header)}
            self._writer.add_metadata(METADATA_NAME, metadata)
            while not self._closing.wait(FLUSH_PERIOD_S):
                self._drain()
            self._drain()
            self._writer.finish()  # type: ignore[no-untyped-call]
            self._file.flush()
        except Exception as error:
            self._stop(str(error))
        finally:
            with suppress(OSError):
                self._file.close()

    def _drain(self) -> None:
        while self._backlog:
            entry, logged_ns = self._backlog.popleft()
            data = self._codec.encode(entry)
            self._writer.add_message(self._channel(entry), logged_ns, data, logged_ns)
        self._writer.flush()  # type: ignore[no-untyped-call]

    def _channel(self, entry: Entry) -> int:
        topic, type_name = topic_of(entry), type_name_of(entry)
        if topic not in self._channels:
            definition = self._codec.definition(type_name).encode()
            schema = self._writer.register_schema(type_name, "ros2msg", definition)
            self._channels[topic] = self._writer.register_channel(
                topic, "cdr", schema, {"offered_qos_profiles": ""}
            )
        return self._channels[topic]

    def _stop(self, why: str) -> None:
        if not self._stopped:
            self._stopped = True
            logger.warning("recording to %s has stopped: %s. The run goes on.", self.path, why)


def _new_file(folder: Path, name: str) -> tuple[Path, BinaryIO]:
    """Never an existing file, even when two runs start in the same second."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            path = folder / (f"{stem}.mcap" if attempt == 1 else f"{stem}-{attempt}.mcap")
            with suppress(FileExistsError):
                return path, path.open("xb")
    except OSError as error:
        problem = "it is not a folder" if folder.is_file() else error.strerror
        raise InputError(f"cannot record to {folder}: {problem}") from None
    raise AssertionError("unreachable")
