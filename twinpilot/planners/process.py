"""Looks after the planner's process. Apart from the `wait` methods, nothing here blocks.

Both pipes carry JSON lines. We send the planner's scenario, then requests, or an empty line to
withdraw one, and between them perhaps states. The process says when it is ready, and answers each
request with a plan, or with an empty line if the request went stale. Beside all that, it answers
each instruction with a briefing. A request of the stepped clock has `STEPPED` before it.
"""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
import select
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from twinpilot.planners.stopwatch import Stopwatch
from twinpilot.runtime import wire
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.types import (
    NO_EPISODE,
    Briefing,
    Instruction,
    Plan,
    Request,
    State,
    nanoseconds,
)

RESTART_PAUSE_S = 0.5
RESTART_LIMIT_S = 120.0
FIRST_START_ATTEMPTS = 3
DOWNLOAD_LIMIT_S = 1800.0  # a first start, or a first instruction, may have a model to fetch
STARVED_LIMIT_S = 60.0  # with no CPU at all; on a busy core, nice 19 still gets some each second
LOOK_S = 0.02
STEPPED = "stepped "
LONGEST_LINE_BYTES = 1 << 20
PIPE_BYTES = 1 << 20


class LineReader:
    """Whole lines from a pipe, without ever waiting for the rest of one."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._partial = descriptor, b""
        self.closed = False

    def readable(self, timeout_s: float | None = 0.0) -> bool:
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        return bool(poll.poll(None if timeout_s is None else timeout_s * 1000))

    def lines(self, timeout_s: float | None = 0.0) -> list[bytes]:
        if not self.readable(timeout_s):
            return []
        data = os.read(self._descriptor, 1 << 16)
        *lines, self._partial = (self._partial + data).split(b"\n")
        self.closed = not data or len(self._partial) > LONGEST_LINE_BYTES
        return lines


def _spawn(command: Sequence[str]) -> subprocess.Popen[bytes]:
    # The child inherits this thread's mask, so Ctrl-C reaches only its owner, who then ends it.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    quiet = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, env=os.environ | quiet)
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, process.pid, 19)
    return process


class PlannerProcess:
    """Restarts the process if it dies, talks nonsense, or is silent for `timeout_s`.

    While `stepped` is set any of these is a `RunError`, since the run would not repeat. The `wait`
    methods do not count the time for which a busy machine keeps the process waiting.
    """

    def __init__(
        self,
        command: Sequence[str],
        scenario_json: str,
        timeout_s: float,
        notify: Callable[[Notice], None],
        state_period_s: float | None = None,
    ) -> None:
        self._state_period_ns = state_period_s and nanoseconds(state_period_s)
        self._shown = State(NO_EPISODE, 0, {})
        self._command, self._scenario_json = command, scenario_json
        self._timeout_s, self._notify = timeout_s, notify
        self._process: subprocess.Popen[bytes] | None = None
        self._killed: list[subprocess.Popen[bytes]] = []
        self._wanted: Request | None = None
        self._plan: Plan | None = None
        self._told: Instruction | None = None
        self._briefing: Briefing | None = None
        self._restart_at_s = 0.0
        self._due_s = math.inf  # when the process must next have shown a sign of life
        self._started_before = False
        self._failed_starts = 0
        self._loss = ""  # how a process that had started was lost
        self.ready = self.stepped = False
        # Starting a process takes milliseconds, which a tick cannot spare.
        self._spawner = ThreadPoolExecutor(1)
        self._spawning: Future[subprocess.Popen[bytes]] | None = None
        self._bring_up()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def ask(self, request: Request | None) -> None:
        """Make any earlier request stale. One made while the process is down waits for it."""
        withdrawing, self._wanted, self._plan = self._wanted is not None, request, None
        if self.ready and request is not None:
            self._due_s = min(self._due_s, time.monotonic() + self._timeout_s)
            self._send((STEPPED if self.stepped else "") + wire.encode(request))
        elif self.ready and withdrawing:
            self._send("")

    def tell(self, instruction: Instruction) -> None:
        """It replaces any earlier one. One told while the process is down waits for it."""
        self._told, self._briefing = instruction, None
        if self.ready:
            self._send(wire.encode(instruction))

    def take_briefing(self) -> Briefing | None:
        """The answer to the latest instruction, once `poll` has found it."""
        briefing, self._briefing = self._briefing, None
        return briefing

    def show(self, state: State) -> None:
        """Pass a state on if it is time for one, and the process is keeping up."""
        if not (self._state_period_ns and self.ready) or state.episode == NO_EPISODE:
            return
        same_episode = state.episode == self._shown.episode
        if same_episode and 0 <= state.stamp_ns - self._shown.stamp_ns < self._state_period_ns:
            return
        if self._has_room():
            self._shown = state
            self._send(wire.encode(state))

    def poll(self, timeout_s: float = 0.0) -> Plan | None:
        """The answer to the latest request, if it has come."""
        if self._process is None:
            self._bring_up()
            if timeout_s > 0:
                time.sleep(min(timeout_s, 0.01))
            return None
        self._read(timeout_s)
        if self._process is not None and time.monotonic() > self._due_s:
            self._restart("did not answer in time")
        return self._take_plan()

    def wait_until_ready(self) -> None:
        while not self.ready:
            self.poll(LOOK_S)
            self._wait_while(lambda: not self.ready, DOWNLOAD_LIMIT_S, "took too long")

    def wait_for_plan(self) -> Plan | None:
        """The answer to the open request, if there is one. Afterwards a state has room."""
        self._fail_if_lost()
        late = f"took more than {self._timeout_s:g} s; raise planner.timeout, unless it has hung"
        self._read(0.0)
        self._wait_while(
            lambda: self._wanted is not None or not self._has_room(), self._timeout_s, late
        )
        self._fail_if_lost()
        return self._take_plan()

    def wait_for_briefing(self, instruction: Instruction) -> Briefing:
        self.tell(instruction)
        while (briefing := self.take_briefing()) is None:
            self.poll(LOOK_S)
            if self.ready:
                late = "did not read it in time"
                self._wait_while(lambda: self._briefing is None, DOWNLOAD_LIMIT_S, late)
        return briefing

    def close(self) -> None:
        self._spawner.shutdown()
        spawning, self._spawning = self._spawning, None
        if spawning is not None and spawning.exception() is None:
            self._process = spawning.result()
        self._kill()
        while self._killed:
            self._killed.pop().wait()

    def _wait_while(self, waiting: Callable[[], bool], limit_s: float, late: str) -> None:
        """Wait until that is over, or the process is lost. `late` says how it used up `limit_s`."""
        if self._process is None or not waiting():
            return
        stopwatch = Stopwatch(self._process.pid)
        while self._process is not None and waiting():
            if stopwatch.spent_s > limit_s:
                self._restart(late)
            elif stopwatch.starved_s > STARVED_LIMIT_S:
                self._restart(f"was stopped, or got no CPU, for {STARVED_LIMIT_S:g} s")
            else:
                stopwatch.look()
                self._read(LOOK_S)

    def _read(self, timeout_s: float) -> None:
        for line in self._reader.lines(timeout_s):
            self._plan = self._on_line(line) or self._plan
        if self._process is not None and self._reader.closed:
            self._restart("ended")

    def _take_plan(self) -> Plan | None:
        plan, self._plan = self._plan, None
        return plan

    def _bring_up(self) -> None:
        if self._spawning is None:
            if time.monotonic() >= self._restart_at_s:
                self._killed = [process for process in self._killed if process.poll() is None]
                self._spawning = self._spawner.submit(_spawn, self._command)
        elif self._spawning.done():
            spawning, self._spawning = self._spawning, None
            try:
                self._adopt(spawning.result())
            except OSError as error:
                self._restart(f"could not be started ({error.strerror})")

    def _adopt(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._input = process, process.stdin.fileno()
        os.set_blocking(self._input, False)
        with contextlib.suppress(OSError):  # a request with a long scan outgrows the usual 64 KiB
            fcntl.fcntl(self._input, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._pipe_bytes = fcntl.fcntl(self._input, fcntl.F_GETPIPE_SZ)
        self._reader = LineReader(process.stdout.fileno())
        self._due_s = time.monotonic() + RESTART_LIMIT_S if self._started_before else math.inf
        self._send(self._scenario_json)

    def _has_room(self) -> bool:
        """States may fill a quarter of the pipe, which leaves the rest for requests."""
        unread = fcntl.ioctl(self._input, termios.FIONREAD, bytes(4))
        return int.from_bytes(unread, sys.byteorder) < self._pipe_bytes // 4

    def _send(self, line: str) -> None:
        data = f"{line}\n".encode()
        with contextlib.suppress(OSError):
            if os.write(self._input, data) == len(data):
                return
        self._restart("stopped reading")

    def _on_line(self, line: bytes) -> Plan | None:
        if self._process is None:
            return None
        try:
            event = wire.decode(line) if line else None
        except wire.WireError as error:
            self._restart(f"sent a malformed message ({error!s:.120})")
            return None
        if isinstance(event, Notice):
            self._on_notice(event)
            return None
        if isinstance(event, Briefing):
            if self._told is not None and event.serial == self._told.serial:
                self._told, self._briefing = None, event
            return None
        wanted = self._wanted
        name = wanted and (wanted.episode, wanted.stamp_ns)
        if isinstance(event, Plan) and (event.episode, event.stamp_ns) == name:
            self._wanted, self._due_s = None, math.inf
            return event
        self._due_s = time.monotonic() + self._timeout_s if wanted else math.inf
        return None

    def _on_notice(self, notice: Notice) -> None:
        if notice.code == "refused":
            if not self._started_before:
                self.close()
                raise InputError(notice.text)
            self._restart(f"{'gave up' if self.ready else 'could not start'} ({notice.text})")
            return
        self._notify(notice)
        if notice.code == "ready":
            self.ready = self._started_before = True
            self._due_s = math.inf
            if self._wanted is not None:
                self.ask(self._wanted)
            if self._told is not None:
                self.tell(self._told)

    def _restart(self, why: str) -> None:
        self._kill()
        if not self._started_before:
            self._failed_starts += 1
            if self._failed_starts == FIRST_START_ATTEMPTS:
                status = f" with status {self._killed[-1].wait()}" if self._killed else ""
                self.close()
                raise RunError(f"the planner does not start: it {why}{status}")
        else:
            self._loss = why
            if self.stepped:
                self._fail_if_lost()
        self._wanted = None  # it may be what brought the process down
        if self._told is not None:
            refusal = f"the planner {why}; say it again"
            self._briefing, self._told = Briefing.of(self._told, refusal=refusal), None
        self._restart_at_s = time.monotonic() + RESTART_PAUSE_S
        self._notify(Notice("restart", f"the planner {why}; restarting it"))

    def _fail_if_lost(self) -> None:
        if self._loss:
            raise RunError(f"a stepped run cannot go on without its planner, which {self._loss}")

    def _kill(self) -> None:
        process, self._process, self.ready = self._process, None, False
        if process is not None:
            process.kill()
            for pipe in (process.stdin, process.stdout):
                assert pipe
                pipe.close()
            self._killed.append(process)
