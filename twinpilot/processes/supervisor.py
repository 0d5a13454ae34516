"""Starts child processes, watches them, and ends them in order. ROS and the link both use it."""

from __future__ import annotations

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from twinpilot.runtime.errors import BAD_INPUT, AlreadyReportedError, RunError

CHECK_PERIOD_S = 0.2
GRACE_S = 5.0
PARENT_VARIABLE = "TWINPILOT_PARENT"
_PR_SET_PDEATHSIG = 1

OnExit = Literal["carry_on", "respawn", "end_run"]
Process = subprocess.Popen[bytes]

logger = logging.getLogger("twinpilot")


class Child(NamedTuple):
    """A process to supervise: its name in messages, how to start it, and what its end means."""

    name: str
    start: Callable[[], Process]
    on_exit: OnExit


class Supervisor:
    """A run's child processes, and what is to be done when each one ends.

    Call `check` often. Until `moving` is set, any child's end or bad input ends the run.
    """

    def __init__(self, children: Sequence[Child]) -> None:
        self._processes = {child: child.start() for child in children}
        self._next_check_s = 0.0
        self._refused = False
        self._failures: list[str] = []
        self.moving = self.over = False

    def pid(self, name: str) -> int:
        return next(each.pid for child, each in self._processes.items() if child.name == name)

    def check(self) -> None:
        """Deal with any child that has ended."""
        if time.monotonic() < self._next_check_s:
            return
        self._next_check_s = time.monotonic() + CHECK_PERIOD_S
        for child, process in list(self._processes.items()):
            if child.on_exit == "respawn" and _is_stopped(process):
                process.kill()
            if (status := process.poll()) is not None:
                del self._processes[child]
                self._on_exit(child, status)

    def stop(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """End the children in the order given. `meanwhile` may read their last words."""
        for process in self._processes.values():
            process.terminate()
            wait_or_kill(process, meanwhile)

    def raise_failures(self) -> None:
        """Raise the error that the run ends with, if a child refused its input or failed."""
        if self._refused:
            raise AlreadyReportedError
        if self._failures:
            raise RunError("; ".join(self._failures))

    def _on_exit(self, child: Child, status: int) -> None:
        if status == BAD_INPUT and not self.moving:
            self.over = self._refused = True
        elif child.on_exit == "respawn" and (self.moving or status < 0):
            logger.warning("the %s ended; restarting it", child.name)
            self._processes[child] = child.start()
        else:
            # Before anything moves, the others would wait for the missing one for ever.
            self.over |= child.on_exit == "end_run" or not self.moving
            if status != 0 or child.on_exit != "end_run":
                self._failures.append(f"the {child.name} ended early with status {status}")
                if not self.over:
                    logger.warning("%s", self._failures[-1])


def python_command(program: str, label: str) -> list[str]:
    """Word a command that finds the same twinpilot and plug-ins, and shows `label` in `ps`."""
    return [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}; {program}", label]


def start_child(program: str, label: str, arguments: Sequence[str] = (), **pipes: Any) -> Process:
    """Run a Python program that should begin with `end_with_parent`."""
    return subprocess.Popen(
        [*python_command(program, label), *arguments],
        env={**os.environ, PARENT_VARIABLE: str(os.getpid())},
        # Out of the terminal's reach: Ctrl-C comes to us alone, and we end them in order.
        preexec_fn=os.setpgrp,
        **pipes,
    )


def wait_or_kill(process: Process, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Wait for a child that is leaving, and kill it if it takes too long."""
    give_up_s = time.monotonic() + GRACE_S
    while process.poll() is None and time.monotonic() < give_up_s:
        meanwhile()
        time.sleep(0.005)
    process.kill()
    process.wait()


def end_with_parent() -> None:
    """Have this process told to end when its parent does, even if that is killed."""
    parent = os.environ.pop(PARENT_VARIABLE, None)
    if parent is not None and sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        if os.getppid() != int(parent):
            sys.exit("error: the launcher has ended, or did not start this process itself")


@contextmanager
def catching_stop_signals() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether Ctrl-C, Ctrl-Z, SIGTERM or a hang-up has come."""
    caught: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGTSTP]  # after Ctrl-Z nobody could stop it
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    before = [signal.signal(number, lambda number, _: caught.append(number)) for number in numbers]
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _is_stopped(process: Process) -> bool:
    try:
        return os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG) is not None
    except ChildProcessError:
        return False
