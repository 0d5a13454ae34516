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
    """Workers that skip what `file` has, for jobs whose results are JSON. Like jobs run once.

    The file says who its `owner` is, so that another does not take it for its own.
    """

    def __init__(self, file: Path, workers: Workers, owner: str = "") -> None:
        self._file, self._workers, self._owner = file, workers, owner
        self._made = [each for each in file.parents if not os.path.exists(each)]
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._stream = file.open("a+b", buffering=0)
            is_ours = lock_descriptor(self._stream.fileno(), blocking=False)
        except OSError as error:
            raise InputError(f"cannot write {file.parent}: {error.strerror}") from None
        if not is_ours:
            self._stream.close()
            raise InputError(f"{file.parent}: another run is writing there; use --out")
        self._known = _lines_in(file)
        self._earlier = set(self._known)

    def finish(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        alike: dict[str, list[int]] = {}
        for index, job in enumerate(jobs):
            alike.setdefault(identity(job), []).append(index)
        if resumed := len(self._earlier.intersection(alike)):
            logging.getLogger("twinpilot").warning(
                "Going on from an interrupted run: %d of %d are done.", resumed, len(alike)
            )
        new = [key for key in alike if key not in self._known]
        for key in alike.keys() & self._known.keys():
            yield from ((index, self._known[key]) for index in alike[key])
        for place, result in self._workers.finish([jobs[alike[key][0]] for key in new]):
            if self._known.get(_OWNER) != self._owner:
                self._note(_OWNER, self._owner)
            self._note(key := new[place], result)
            yield from ((index, self._known[key]) for index in alike[key])

    def forget(self) -> None:
        """Once a run is whole, the next one starts afresh: a plug-in may have changed."""
        self._known.clear()

    def close(self) -> None:
        if not self._known:
            self._file.unlink(missing_ok=True)
            with suppress(OSError):  # a run that was refused leaves no empty folders
                for folder in self._made:
                    folder.rmdir()
        self._stream.close()

    def _note(self, key: str, result: Any) -> None:
        line = json.dumps([key, result])
        self._known.update([json.loads(line)])  # as a resumed run would see it
        data = f"\n{line}".encode()  # the break first, to leave a torn line on its own
        with writing(self._file):
            while data:  # a disk that fills takes some of it, and refuses only the next write
                data = data[self._stream.write(data) :]


def owner_of(file: Path) -> str | None:
    """Empty for a ledger that does not say, and None for any other file."""
    with suppress(OSError), file.open("rb") as stream:
        if b'\n["'.startswith(stream.read(3)):
            return str(_lines_in(file).get(_OWNER, ""))
    return None


def _lines_in(file: Path) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for line in file.read_bytes().splitlines():
        with suppress(ValueError, TypeError):  # a kill may have cut it short
            known.update([json.loads(line)])
    return known
