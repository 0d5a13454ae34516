"""The planner's side of the pipes that `process` describes."""

from __future__ import annotations

import os
import select
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from twinpilot.missions.verifier import MissionVerifier
from twinpilot.planners.process import STEPPED, LineReader
from twinpilot.planners.protocols import Planner, StaleRequestError, Watcher
from twinpilot.runtime import wire
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.journal import Event, Notice
from twinpilot.runtime.types import Briefing, Instruction, Request, State

Notify = Callable[[Notice], None]
MOST_WAITING_LINES = 1000
_ASIDES = (b'{"state":', b'{"instruction":')


class _Inbox:
    """Lines in the order sent. Any but a state or an instruction makes a request stale."""

    def __init__(self) -> None:
        self._reader = LineReader(0)
        self._lines: deque[bytes] = deque(maxlen=MOST_WAITING_LINES)
        self._stepped = False

    def take(self) -> bytes:
        while not self._lines:
            self._lines += self._reader.lines(None)
            if self._reader.closed:
                raise EOFError
        line, mark = self._lines.popleft(), STEPPED.encode()
        self._stepped = line.startswith(mark)
        return line.removeprefix(mark)

    def is_stepped(self) -> bool:
        """Whether the line in hand is a request of the stepped clock."""
        return self._stepped

    def superseded(self) -> bool:
        while self._reader.readable() and not self._reader.closed:
            self._lines += self._reader.lines()
        return self._reader.closed or not all(each.startswith(_ASIDES) for each in self._lines)


class Mind(NamedTuple):
    """What the process runs. It may be there for missions alone, or for plans alone."""

    planner: Planner | None
    proposer: str
    briefer: MissionVerifier | None


def serve(build: Callable[[bytes, Notify, Callable[[], bool]], Mind]) -> None:
    """Answer requests and instructions until the owner hangs up."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # a library's stray print must not end up among the replies
    inbox, planning = _Inbox(), threading.Lock()
    reader = ThreadPoolExecutor(1)  # so that plans go on while a model is fetched, or reads
    threading.Thread(target=_leave_on_hang_up, daemon=True).start()

    def reply(event: Event | None) -> None:
        print(wire.encode(event) if event else "", file=replies)

    def brief(briefer: MissionVerifier, instruction: Instruction) -> None:
        try:
            understanding = briefer.read(instruction.text)
            with planning:
                reply(briefer.verify(instruction, understanding))
        except Exception as error:
            with planning:
                reply(Briefing.of(instruction, refusal=f"it could not be read ({error})"))

    try:
        planner, proposer, briefer = build(inbox.take(), reply, inbox.is_stepped)
        reply(Notice("ready", proposer))
        while True:
            line = inbox.take()
            event = wire.decode(line) if line else None
            with planning:
                if isinstance(event, Instruction) and briefer is not None:
                    reader.submit(brief, briefer, event)
                elif not isinstance(event, State):
                    reply(_answer(planner, event, inbox))
                elif isinstance(planner, Watcher):
                    planner.observe(event)
    except InputError as error:
        reply(Notice("refused", str(error)))
    except (EOFError, BrokenPipeError):
        os._exit(0)  # there is nobody left to flush anything to


def _leave_on_hang_up() -> None:
    """So that no download or hung proposer outlives an owner who was killed."""
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    poll.poll()
    os._exit(0)


def _answer(planner: Planner | None, request: Event | None, inbox: _Inbox) -> Event | None:
    if planner is None or not isinstance(request, Request) or inbox.superseded():
        return None
    try:
        return planner.plan(request, is_stale=inbox.superseded)
    except StaleRequestError:
        return None
    except RunError as error:
        return Notice("refused", str(error))
