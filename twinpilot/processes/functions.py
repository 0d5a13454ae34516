"""Does the skills that are Python functions, each call in a process of its own.

So one that computes takes no time from a tick, and one that hangs can be killed.
"""

from __future__ import annotations

import asyncio
import json
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from twinpilot.processes.supervisor import PARENT_VARIABLE, end_with_parent, python_command
from twinpilot.runtime.skills import LONGEST_ANSWER
from twinpilot.runtime.types import SkillCall, SkillResult

POLL_S = 0.02


class Function(NamedTuple):
    """A function, as `module:name` or `file.py:name`, and the seconds that it may take."""

    target: str
    timeout_s: float


class FunctionSkills:
    """A function succeeds unless it raises or returns False. Any text that it returns is shown."""

    def __init__(self, functions: Mapping[str, Function]) -> None:
        self._functions, self.skills = functions, tuple(functions)
        self._thread = ThreadPoolExecutor(1)
        self._running: list[Future[SkillResult]] = []
        self._cancelled = threading.Event()

    def start(self, call: SkillCall, now_ns: int) -> None:
        function = self._functions[call.skill]
        self._running.append(self._thread.submit(_call, call, function, self._cancelled))

    def results(self, now_ns: int) -> list[SkillResult]:
        done = [each for each in self._running if each.done()]
        self._running = [each for each in self._running if each not in done]
        return [each.result() for each in done]

    def wait(self) -> None:
        """Wait until every call has its answer, as a run that repeats has to."""
        if self._running:
            wait(self._running)

    def cancel(self) -> None:
        self._cancelled.set()
        self._running, self._cancelled = [], threading.Event()


def _call(call: SkillCall, function: Function, cancelled: threading.Event) -> SkillResult:
    command = python_command(f"from {__name__} import main; main()", "twinpilot-skill")
    due_s = time.monotonic() + function.timeout_s
    try:
        with subprocess.Popen(
            [*command, function.target],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env={**os.environ, PARENT_VARIABLE: str(os.getpid())},
            start_new_session=True,  # so that the programs that it runs are killed with it
        ) as process:
            while process.poll() is None:
                if cancelled.wait(POLL_S) or time.monotonic() > due_s:
                    os.killpg(process.pid, signal.SIGKILL)
                    raise TimeoutError(f"it gave no answer in {function.timeout_s:g} s")
            assert process.stdout is not None
            os.set_blocking(process.stdout.fileno(), False)  # a child of its own may hold the pipe
            answer = process.stdout.read()
        success, text = json.loads(answer) if answer else (False, "its process died")
    except (OSError, ValueError) as error:
        success, text = False, str(error)
    return SkillResult(call.episode, call.serial, success, text)


def main() -> None:
    """Call the function that the last argument names, and answer on standard output."""
    end_with_parent()
    os.nice(10)
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # what the function prints is no answer
        where, _, name = sys.argv[-1].rpartition(":")
        try:
            in_a_file = where.endswith(".py")
            function = (
                runpy.run_path(where)[name] if in_a_file else pkgutil.resolve_name(sys.argv[-1])
            )
            outcome = function()
            outcome = asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome
            success = outcome is not False and outcome is not np.False_
            text = outcome if isinstance(outcome, str) else ""
        except Exception as error:
            success, text = False, repr(error)
        json.dump([success, text[:LONGEST_ANSWER]], answer)
