"""Writes each result down as it comes, so that an interrupted run goes on where it stopped."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import lock_descriptor

from twinpilot.files import writing
from twinpilot.runtime.errors import InputError
from twinpilot.workers.jobs import Job, Workers, identity

_OWNER = "owner"


class Ledger:
    """Workers that skip the jobs whose results `file` has. Results have to be JSON.

    Identical jobs run once. The file says who its `owner` is, so that another does not take it for
    its own.
    """

    def __init__(self, file: Path, workers: Workers, owner: str = "") -> None:
        self._file, self._workers, self._owner = file, workers, owner
        self._new_folders = [each for each in file.parents if not os.path.exists(each)]
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._stream = file.open("a+b", buffering=0)
            is_ours = lock_descriptor(self._stream.fileno(), blocking=False)
        except OSError as error:
            raise InputError(f"cannot write {file.parent}: {error.strerror}") from None
        if not is_ours:
            self._stream.close()
            raise InputError(f"{file.parent}: another run is writing there; use --out")
        self._known = _entries_in(file)
        self._earlier = set(self._known)

    def finish(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        indices_of: dict[str, list[int]] = {}
        for index, job in enumerate(jobs):
            indices_of.setdefault(identity(job), []).append(index)
        if resumed := len(self._earlier.intersection(indices_of)):
            logging.getLogger("twinpilot").warning(
                "Going on from an interrupted run: %d of %d are done.", resumed, len(indices_of)
            )
        new = [key for key in indices_of if key not in self._known]
        for key in indices_of.keys() & self._known.keys():
            yield from ((index, self._known[key]) for index in indices_of[key])
        for position, result in self._workers.finish([jobs[indices_of[key][0]] for key in new]):
            if self._known.get(_OWNER) != self._owner:
                self._append(_OWNER, self._owner)
            self._append(key := new[position], result)
            yield from ((index, self._known[key]) for index in indices_of[key])

    def forget(self) -> None:
        """Drop a finished run's results. The next starts afresh, as a plug-in may have changed."""
        self._known.clear()

    def close(self) -> None:
        if not self._known:
            self._file.unlink(missing_ok=True)
            with suppress(OSError):  # a run that was refused leaves no empty folders
                for folder in self._new_folders:
                    folder.rmdir()
        self._stream.close()

    def _append(self, key: str, result: Any) -> None:
        line = json.dumps([key, result])
        self._known.update([json.loads(line)])  # as a resumed run would see it
        data = f"\n{line}".encode()  # the break first, to leave a torn line on its own
        with writing(self._file):
            while data:  # a disk that fills takes some of it, and refuses only the next write
                data = data[self._stream.write(data) :]


def owner_of(file: Path) -> str | None:
    """Return a ledger's owner, which is empty if it names none, or None for any other file."""
    with suppress(OSError), file.open("rb") as stream:
        if b'\n["'.startswith(stream.read(3)):
            return str(_entries_in(file).get(_OWNER, ""))
    return None


def _entries_in(file: Path) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for line in file.read_bytes().splitlines():
        with suppress(ValueError, TypeError):  # a kill may have cut it short
            known.update([json.loads(line)])
    return known
