"""A job is a call that gives the same result wherever it runs, so it can be moved or repeated."""

from __future__ import annotations

import hashlib
import json
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stdout, suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from pydantic_core import to_jsonable_python

from twinpilot.config.scenario import Scenario
from twinpilot.extras import explaining_dependencies
from twinpilot.files import sha256_of
from twinpilot.maps import image_of
from twinpilot.records.container import parts_around
from twinpilot.run.header import LARGEST_HASHED_BYTES, versions
from twinpilot.runtime.errors import InputError, RunError

ATTEMPTS = 4  # at a job whose worker dies
DIED = f"a worker died {ATTEMPTS} times; if memory ran out, use fewer at once"
SAMPLES, SAMPLE_BYTES = 256, 4096  # of a file that is too large to hash
# Only these keys name folders that are read. Any other may be one that the job itself writes to.
_KEYS_OF_RECORDS = ("records", "examples")

Job: TypeAlias = "partial[Any]"
"""A job calls a function at the top of a module, with arguments that can be pickled."""


class Workers(Protocol):
    """Anything that runs jobs."""

    def finish(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Run the jobs, and yield each one's index and result as it comes."""

    def close(self) -> None: ...


def in_order(workers: Workers, jobs: Sequence[Job]) -> list[Any]:
    """Run the jobs, and return their results in the order of the jobs."""
    results = dict(workers.finish(jobs))
    return [results[index] for index in range(len(jobs))]


def perform(job: Job) -> Any:
    """Run one job in this process."""
    try:
        # A plug-in's print would spoil --json.
        with redirect_stdout(sys.stderr), explaining_dependencies():
            return job()
    except InputError as error:  # its subclasses do not survive pickling
        raise InputError(str(error)) from None


def identity(job: Job) -> str:
    """Return a digest of what decides the result: the call, its files, and the software."""
    call = [job.func.__module__, job.func.__qualname__, job.args, job.keywords]
    plain = json.loads(json.dumps(call, default=_plain))
    files = [
        _digest(*_file_stamp(file)) for key, text in _texts(plain) for file in _files(key, text)
    ]
    return hashlib.sha256(json.dumps([plain, files, _software()]).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """Convert an argument for JSON. Where a scenario's keys were written makes no difference."""
    return to_jsonable_python(value.settings if isinstance(value, Scenario) else value)


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in `value`, with the last word of the key that it stands under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for inner, each in value.items():
            yield from _texts(each, inner.rpartition(".")[2])
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each, key)


def _files(key: str, text: str) -> list[Path]:
    """Return the files that a job reads when it is given `text` under `key`."""
    if key in _KEYS_OF_RECORDS and os.path.isdir(text):
        return sorted(filter(os.path.isfile, Path(text).glob("*.mcap")))
    if not os.path.isfile(text):
        return []
    if key in _KEYS_OF_RECORDS:
        return parts_around(Path(text))
    image = _image(*_file_stamp(Path(text))) if text.lower().endswith((".yaml", ".yml")) else None
    return [Path(text), image] if image and os.path.isfile(image) else [Path(text)]


def _file_stamp(file: Path) -> tuple[Path, int, int]:
    """Return a file's path, size and time, which say when to read it again.

    The time is no part of a digest, since each node has its own.
    """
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
    """Return the versions and a hash of the source, which also shows a change to a clone."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return [versions(), hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()]


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0))


class Inline:
    """Runs one job after another, in this process."""

    def finish(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        return enumerate(map(perform, jobs))

    def close(self) -> None:
        pass


class Processes:
    """Runs jobs in processes that start with the first job, and never outlive their owner."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._running: tuple[ProcessPoolExecutor, Connection] | None = None

    def finish(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        left = dict(enumerate(jobs))
        for _ in range(ATTEMPTS):
            with suppress(BrokenProcessPool):
                futures = {self._pool().submit(perform, job): index for index, job in left.items()}
                for future in as_completed(futures):
                    yield futures[future], future.result()
                    del left[futures[future]]
                return
            self.close()
        raise RunError(DIED)

    def close(self) -> None:
        if self._running is not None:
            (pool, owner_pipe), self._running = self._running, None
            owner_pipe.close()
            pool.shutdown()

    def _pool(self) -> ProcessPoolExecutor:
        if self._running is None:
            context = multiprocessing.get_context("spawn")  # a fork would copy held locks
            theirs, ours = context.Pipe(duplex=False)
            self._running = (
                ProcessPoolExecutor(self._count, context, _initialise_worker, (theirs,)),
                ours,
            )
        return self._running[0]


def _initialise_worker(owner_pipe: Connection) -> None:
    def exit_with_owner() -> None:
        owner_pipe.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the owner's to answer
    os.dup2(2, 1)
    threading.Thread(target=exit_with_owner, daemon=True).start()
