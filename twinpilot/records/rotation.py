"""A record as a row of parts under a size limit, each of which can be understood alone."""

from __future__ import annotations

import itertools
import json
import logging
import os
import time
from collections import deque
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from twinpilot.records import json_lines
from twinpilot.records.container import part_path, parts_around
from twinpilot.records.encoding import FORMAT_VERSION
from twinpilot.records.part import Part
from twinpilot.records.settings import RecordSettings
from twinpilot.records.spares import OF_AN_EPISODE, STANDING
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.types import Reset

logger = logging.getLogger("twinpilot")


class Rotation:
    """`part` is the one being written. Each header repeats the entries that are still in force."""

    def __init__(
        self, folder: Path, name: str, header: Mapping[str, Any], settings: RecordSettings
    ) -> None:
        self._run, self._settings = json.dumps(header), settings
        self._part_bytes = round(settings.part_mb * 1e6)
        self._standing: dict[tuple[str, type], Entry] = {}
        self._older: deque[tuple[Path, os.stat_result]] = deque()
        self._number, self._older_bytes, self.deleted = 1, 0, 0
        self.part = self._first_part(folder, name)
        self._first = self.oldest = self.part.path

    def add(self, entry: Entry, data: bytes, logged_ns: int) -> None:
        if not self.part.has_room(entry, data):
            self._rotate()
        self.part.add(entry, data, logged_ns)
        if isinstance(entry.event, Reset | Ending):
            for kind in OF_AN_EPISODE:
                self._standing.pop((entry.stream, kind), None)
        if isinstance(entry.event, STANDING):
            key = entry.stream, type(entry.event)
            self._standing.pop(key, None)  # so that they stay in the order in which they came
            self._standing[key] = entry

    def _first_part(self, folder: Path, name: str) -> Part:
        """Never an existing file, even when two runs start in the same second."""
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        folder.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            path = folder / (f"{stem}.mcap" if attempt == 1 else f"{stem}-{attempt}.mcap")
            if parts_around(path) == [path]:  # or it is the name of a run whose first part is gone
                with suppress(FileExistsError):
                    return self._open(path)
        raise AssertionError("unreachable")

    def _open(self, path: Path) -> Part:
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "run": self._run,
            "part": str(self._number),
            "standing": "\n".join(map(json_lines.encode_entry, self._standing.values())),
        }
        return Part(path, metadata, self._part_bytes)

    def _rotate(self) -> None:
        """The next part comes first, so that a run that goes on never looks finished."""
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
                logger.warning("deleted %s to stay under record.keep_mb, %g", path, keep_mb)


def _unchanged(path: Path, written: os.stat_result) -> bool:
    """Whatever has taken the place of one of our parts is not ours to delete."""
    try:
        now = path.stat()
    except FileNotFoundError:
        return False
    return (now.st_size, now.st_mtime_ns) == (written.st_size, written.st_mtime_ns)
