"""A job is a call that gives the same result wherever it runs, so it can be moved or repeated."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from pydantic_core import to_jsonable_python

from twinpilot.config.scenario import Scenario
from twinpilot.extras import explaining_dependencies
from twinpilot.files import sha256_of
from twinpilot.maps import image_of
from twinpilot.records.container import parts_around
from twinpilot.run.header import LARGEST_HASHED_BYTES, versions
from twinpilot.runtime.errors import InputError

ATTEMPTS = 4  # at a job whose worker dies
DIED = f"a worker died {ATTEMPTS} times; if memory ran out, use fewer at once"
SAMPLES, SAMPLE_BYTES = 256, 4096  # of a file that is too large to hash
# Only these keys name folders that are read. Any other may be one that the job itself writes to.
_KEYS_OF_RECORDS = ("records", "examples")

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
        # A plug-in's print would spoil --json.
        with redirect_stdout(sys.stderr), explaining_dependencies():
            return job()
    except InputError as error:  # its subclasses do not survive pickling
        raise InputError(str(error)) from None


def identity(job: Job) -> str:
    """A digest of what decides the result: the call, the files that it names, and the software."""
    call = [job.func.__module__, job.func.__qualname__, job.args, job.keywords]
    plain = json.loads(json.dumps(call, default=_plain))
    files = [_digest(*_version(file)) for key, text in _texts(plain) for file in _files(key, text)]
    return hashlib.sha256(json.dumps([plain, files, _software()]).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """Where a scenario's keys were written makes no difference."""
    return to_jsonable_python(value.settings if isinstance(value, Scenario) else value)


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each with the last word of the key that it stands under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for inner, each in value.items():
            yield from _texts(each, inner.rpartition(".")[2])
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each, key)


def _files(key: str, text: str) -> list[Path]:
    """Those that are read when a job is given `text`."""
    if key in _KEYS_OF_RECORDS and os.path.isdir(text):
        return sorted(filter(os.path.isfile, Path(text).glob("*.mcap")))
    if not os.path.isfile(text):
        return []
    if key in _KEYS_OF_RECORDS:
        return parts_around(Path(text))
    image = _image(*_version(Path(text))) if text.lower().endswith((".yaml", ".yml")) else None
    return [Path(text), image] if image and os.path.isfile(image) else [Path(text)]


def _version(file: Path) -> tuple[Path, int, int]:
    """Its time says when to read it again, but is no part of a digest: each node has its own."""
    status = file.stat()
    return file, status.st_size, status.st_mtime_ns


@cache
def _image(file: Path, *_: int) -> Path | None:
    return image_of(file)


@cache
def _digest(file: Path, size: int, _: int) -> str | None:
    if size <= LARGEST_HASHED_BYTES:
        return sha256_of(file)
    digest = hashlib.sha256(str(size).encode())
    with suppress(OSError), file.open("rb") as stream:
        for sample in range(SAMPLES):
            stream.seek(sample * (size - SAMPLE_BYTES) // (SAMPLES - 1))
            digest.update(stream.read(SAMPLE_BYTES))
    return digest.hexdigest()


@cache
def _software() -> list[Any]:
    """The version number alone would miss a change to a clone."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return [versions(), hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()]
