"""A job is a call that gives the same result wherever it runs, so it can be moved or repeated."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from pydantic_core import to_jsonable_python

from twinpilot.assembly.header import LARGEST_HASHED_BYTES, versions
from twinpilot.assembly.scenario import Scenario
from twinpilot.files import sha256_of
from twinpilot.runtime.errors import InputError

ATTEMPTS = 4  # at a job whose worker dies
DIED = f"a worker died {ATTEMPTS} times; if memory ran out, use fewer at once"

Job: TypeAlias = "partial[Any]"
"""Of a function at the top of a module, with arguments that can be pickled."""


class Workers(Protocol):
    def finish(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Each job's index and result, as they come."""

    def close(self) -> None: ...


def in_order(workers: Workers, jobs: Sequence[Job]) -> list[Any]:
    results = dict(workers.finish(jobs))
    return [results[index] for index in range(len(jobs))]


def perform(job: Job) -> Any:
    try:
        with redirect_stdout(sys.stderr):  # or a plug-in's print would spoil --json
            return job()
    except InputError as error:  # its subclasses do not survive pickling
        raise InputError(str(error)) from None


def identity(job: Job) -> str:
    """A digest of what decides the result: the call, the files that it names, and the software."""
    call = [job.func.__module__, job.func.__qualname__, job.args, job.keywords]
    plain = json.loads(json.dumps(call, default=_plain))
    files = [_digest(name) for name in _texts(plain) if os.path.isfile(name)]
    return hashlib.sha256(json.dumps([plain, files, _software()]).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """Where a scenario's keys were written makes no difference."""
    return to_jsonable_python(value.settings if isinstance(value, Scenario) else value)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _digest(name: str) -> str | int | None:
    status = os.stat(name)
    if status.st_size > LARGEST_HASHED_BYTES:
        return status.st_size
    return _hashed(name, status.st_size, status.st_mtime_ns)


@cache
def _hashed(name: str, *_: int) -> str | None:
    return sha256_of(Path(name))


@cache
def _software() -> list[Any]:
    """The version number alone would miss a change to a clone."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return [versions(), hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()]
