"""Runs jobs on a Ray cluster, one to a CPU. Ray starts a job again if its worker or node dies."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from twinpilot.extras import require
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.workers.jobs import ATTEMPTS, DIED, Job, identity, perform

MOST_WAITING = 2000  # jobs handed to Ray at once
CONNECT_TIMEOUT_S = 5.0


class Cluster:
    """Workers on the Ray cluster at HOST:PORT, ray://HOST:PORT, or `auto` for the local one."""

    def __init__(self, address: str) -> None:
        self._ray = ray = require("ray")
        if address != "auto":
            _check_reachable(address)
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            # Ray would print the workers' lines on standard output, which is for results.
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"--ray {address}: {' '.join(str(error).split())}") from None
        self._remote = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(
            _perform_if_identical
        ).remote

    def finish(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        unsent, waiting = enumerate(jobs), dict[Any, int]()
        while True:
            for index, job in islice(unsent, MOST_WAITING - len(waiting)):
                waiting[self._remote(job, identity(job))] = index
            if not waiting:
                return
            for done in self._ray.wait(list(waiting), timeout=0.5)[0]:  # Ctrl-C needs the timeout
                yield waiting.pop(done), self._result(done)

    def close(self) -> None:
        self._ray.shutdown()

    def _result(self, done: Any) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(done)
        except errors.RayTaskError as error:
            if isinstance(error.cause, InputError | RunError):
                raise error.cause from None
            raise
        except errors.WorkerCrashedError:
            raise RunError(DIED) from None
        except errors.RayError as error:
            raise RunError(f"the cluster failed: {str(error).strip().splitlines()[0]}") from None


def _check_reachable(address: str) -> None:
    """Refuse an address that does not answer, where Ray would go on trying for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_S).close()
    except ValueError:
        raise InputError(f"--ray {address}: write HOST:PORT, ray://HOST:PORT or auto") from None
    except OSError as error:
        raise InputError(
            f"--ray {address}: {error.strerror or error}; is `ray start --head` running there?"
        ) from None


def _perform_if_identical(job: Job, expected: str) -> Any:
    if identity(job) != expected:
        raise InputError(
            f"--ray: the node {socket.gethostname()} would give other results; it needs the same "
            "twinpilot and libraries as this machine, and the same files at the same paths"
        )
    return perform(job)
