"""Looks after the planner's process. Apart from the `wait` methods, nothing here blocks.

A channel on the process's standard input carries the scenario and then the pilot's host's messages.
The process says when it is ready. It answers each request with a plan, or with a `Withdrawal` if
the request went stale, and each instruction with a briefing.
"""

from __future__ import annotations

import contextlib
import math
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from twinpilot.planners.stopwatch import Stopwatch
from twinpilot.processes.channel import Channel, wait_for
from twinpilot.processes.supervisor import Process
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.messages import Damage, GivenMap, Message, SteppedRequest, Text, Withdrawal
from twinpilot.runtime.types import Briefing, Instruction, Plan, Request, State

RESTART_PAUSE_S = 0.5
RESTART_LIMIT_S = 120.0
FIRST_START_ATTEMPTS = 3
DOWNLOAD_LIMIT_S = 1800.0  # a first start, or a first instruction, may have a model to fetch
VERIFYING_LIMIT_S = 30.0  # for which an instruction may keep a request waiting
STARVED_LIMIT_S = 60.0  # with no CPU at all; on a busy core, nice 19 still gets some each second
LOOK_S = 0.02


def _spawn(command: Sequence[str]) -> tuple[Process, Channel]:
    # The child inherits this thread's mask, so Ctrl-C reaches only its owner, who then ends it.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    quiet = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
    ours, theirs = socket.socketpair()
    with ours, theirs:
        # A library's stray print must not end up among the run's results.
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=2, env=os.environ | quiet)
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, 19)
        return process, Channel(ours.dup())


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
    ) -> None:
        self._command, self._scenario_json = command, scenario_json
        self._timeout_s, self._notify = timeout_s, notify
        self._process: Process | None = None
        self._killed: list[Process] = []
        self._request: Request | None = None
        self._plan: Plan | None = None
        self._instruction: Instruction | None = None
        self._briefing: Briefing | None = None
        self._maps: dict[bool, GivenMap] = {}  # the latest map, and the latest mask
        self._unsent_maps: dict[bool, GivenMap] = {}
        self._restart_at_s = 0.0
        self._due_s = math.inf  # when the process must next have shown a sign of life
        self._started_before = False
        self._failed_starts = 0
        self._loss = ""  # how a process that had started was lost
        self.ready = self.stepped = False
        # Starting a process takes milliseconds, which a tick cannot spare.
        self._spawner = ThreadPoolExecutor(1)
        self._spawning: Future[tuple[Process, Channel]] | None = None
        self._bring_up()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def send(self, message: Message) -> None:
        """Pass a message on. The latest request and instruction wait for a process that is down.

        A state is left out while the process has not read what came before it, and a map waits
        for that. Each new process is given the latest map and mask.
        """
        if isinstance(message, GivenMap):
            self._maps[message.is_mask] = self._unsent_maps[message.is_mask] = message
            self._send_maps()
            return
        if isinstance(message, Request | Withdrawal):
            self._ask(message if isinstance(message, Request) else None)
            return
        if isinstance(message, Instruction):
            self._instruction, self._briefing = message, None
        if self.ready and not (isinstance(message, State) and self._channel.has_backlog):
            self._channel.send(message)

    def poll(self, timeout_s: float = 0.0) -> Plan | None:
        """Give the answer to the latest request, if it has come."""
        if self._process is None:
            self._bring_up()
            if timeout_s > 0:
                time.sleep(min(timeout_s, 0.01))
            return None
        self._read(timeout_s)
        grace_s = VERIFYING_LIMIT_S if self._instruction is not None else 0.0
        if self._process is not None and time.monotonic() > self._due_s + grace_s:
            self._restart("did not answer in time")
        return self._take_plan()

    def receive(self) -> list[Plan | Briefing]:
        """Give the answers to the latest request and the latest instruction that have come."""
        return [each for each in (self.poll(), self._take_briefing()) if each is not None]

    def wait_until_ready(self) -> None:
        while not self.ready:
            self.poll(LOOK_S)
            self._wait_while(lambda: not self.ready, DOWNLOAD_LIMIT_S, "took too long")

    def wait_for_plan(self) -> Plan | None:
        """Give the answer to the open request, if there is one. Afterwards a state has room."""
        self._fail_if_lost()
        late = f"took more than {self._timeout_s:g} s; raise planner.timeout, unless it has hung"
        self._read(0.0)
        self._wait_while(
            lambda: self._request is not None or self._channel.has_backlog, self._timeout_s, late
        )
        self._fail_if_lost()
        return self._take_plan()

    def wait_for_briefing(self, instruction: Instruction) -> Briefing:
        self.send(instruction)
        while (briefing := self._take_briefing()) is None:
            self.poll(LOOK_S)
            if self.ready:
                late = "did not read it in time"
                self._wait_while(lambda: self._briefing is None, DOWNLOAD_LIMIT_S, late)
        return briefing

    def close(self) -> None:
        self._spawner.shutdown()
        spawning, self._spawning = self._spawning, None
        if spawning is not None and spawning.exception() is None:
            self._process, self._channel = spawning.result()
        self._kill()
        while self._killed:
            self._killed.pop().wait()

    def _ask(self, request: Request | None) -> None:
        withdrawing, self._request, self._plan = self._request is not None, request, None
        if self.ready and request is not None:
            self._due_s = min(self._due_s, time.monotonic() + self._timeout_s)
            self._channel.send(SteppedRequest(request) if self.stepped else request)
        elif self.ready and withdrawing:
            self._channel.send(Withdrawal())

    def _send_maps(self) -> None:
        if self.ready and not self._channel.has_backlog:
            while self._unsent_maps:
                self._channel.send(self._unsent_maps.popitem()[1])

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
        if timeout_s > 0:
            wait_for([self._channel], timeout_s)
        self._channel.flush()
        self._send_maps()
        for message in self._channel.receive():
            if self._process is not None:
                self._on_message(message)
        if self._process is not None and self._channel.closed:
            self._restart("ended")

    def _take_plan(self) -> Plan | None:
        plan, self._plan = self._plan, None
        return plan

    def _take_briefing(self) -> Briefing | None:
        briefing, self._briefing = self._briefing, None
        return briefing

    def _bring_up(self) -> None:
        if self._spawning is None:
            if time.monotonic() >= self._restart_at_s:
                self._killed = [process for process in self._killed if process.poll() is None]
                self._spawning = self._spawner.submit(_spawn, self._command)
        elif self._spawning.done():
            spawning, self._spawning = self._spawning, None
            try:
                self._process, self._channel = spawning.result()
            except OSError as error:
                self._restart(f"could not be started ({error.strerror})")
                return
            self._due_s = time.monotonic() + RESTART_LIMIT_S if self._started_before else math.inf
            self._channel.send(Text(self._scenario_json))

    def _on_message(self, message: Message) -> None:
        request, instruction = self._request, self._instruction
        if isinstance(message, Damage):
            self._restart(f"sent or got a malformed message ({message.text:.160})")
        elif isinstance(message, Notice):
            self._on_notice(message)
        elif isinstance(message, Briefing):
            if instruction is not None and message.serial == instruction.serial:
                self._instruction, self._briefing = None, message
                self._due_s = max(self._due_s, time.monotonic() + self._timeout_s)
        elif isinstance(message, Plan) and request is not None and _answers(message, request):
            self._request, self._plan, self._due_s = None, message, math.inf
        else:  # the answer to a stale request, which is a sign of life
            self._due_s = time.monotonic() + self._timeout_s if request else math.inf

    def _on_notice(self, notice: Notice) -> None:
        if notice.code == "refused":
            if not self._started_before:
                self.close()
                raise InputError(notice.text)
            self._restart(f"{'gave up' if self.ready else 'could not start'} ({notice.text})")
            return
        if notice.code != "ready":
            self._notify(notice)
            return
        self.ready = self._started_before = True
        self._due_s, self._unsent_maps = math.inf, dict(self._maps)
        self._send_maps()
        self._notify(notice)  # first, since a swap that this brings on must come before a request
        for waiting in (self._request, self._instruction):
            if waiting is not None:
                self.send(waiting)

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
        self._request = None  # it may be what brought the process down
        if self._instruction is not None:
            refusal = f"the planner {why}; say it again"
            self._briefing = Briefing.of(self._instruction, refusal=refusal)
            self._instruction = None
        self._restart_at_s = time.monotonic() + RESTART_PAUSE_S
        self._notify(Notice("restart", f"the planner {why}; restarting it"))

    def _fail_if_lost(self) -> None:
        if self._loss:
            raise RunError(f"a stepped run cannot go on without its planner, which {self._loss}")

    def _kill(self) -> None:
        process, self._process, self.ready = self._process, None, False
        if process is not None:
            process.kill()
            self._channel.close()
            self._killed.append(process)


def _answers(plan: Plan, request: Request) -> bool:
    return (plan.episode, plan.stamp_ns) == (request.episode, request.stamp_ns)
