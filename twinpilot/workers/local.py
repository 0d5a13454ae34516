"""Runs jobs on this machine."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from twinpilot.runtime.errors import RunError
from twinpilot.workers.jobs import ATTEMPTS, DIED, Job, perform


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
