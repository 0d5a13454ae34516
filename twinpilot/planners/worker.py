"""The planner's side of the pipes that `process` describes."""

from __future__ import annotations

import os
import select
import threading
from collections import deque
from collections.abc import Callable

from twinpilot.planners.process import LineReader
from twinpilot.planners.protocols import Planner, StaleRequestError, Watcher
from twinpilot.runtime import wire
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Event, Notice
from twinpilot.runtime.types import Request, State

Notify = Callable[[Notice], None]
MOST_WAITING_LINES = 1000
_STATE = b'{"state":'


class _Inbox:
    """Lines in the order sent. A state is for the map; any other line makes a request stale."""

    def __init__(self) -> None:
        self._reader = LineReader(0)
        self._lines: deque[bytes] = deque(maxlen=MOST_WAITING_LINES)

    def take(self) -> bytes:
        while not self._lines:
            self._lines += self._reader.lines(None)
            if self._reader.closed:
                raise EOFError
        return self._lines.popleft()

    def superseded(self) -> bool:
        while self._reader.readable() and not self._reader.closed:
            self._lines += self._reader.lines()
        return self._reader.closed or not all(each.startswith(_STATE) for each in self._lines)


def serve(build: Callable[[bytes, Notify], tuple[Planner, str]]) -> None:
    """Answer requests until the owner hangs up. `build` also names the proposer in use."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # a library's stray print must not end up among the replies
    inbox = _Inbox()
    threading.Thread(target=_leave_on_hang_up, daemon=True).start()

    def notify(notice: Notice) -> None:
        print(wire.encode(notice), file=replies)

    try:
        planner, proposer = build(inbox.take(), notify)
        notify(Notice("ready", proposer))
        while True:
            line = inbox.take()
            event = wire.decode(line) if line else None
            if not isinstance(event, State):
                print(_answer(planner, event, inbox), file=replies)
            elif isinstance(planner, Watcher):
                planner.observe(event)
    except InputError as error:
        notify(Notice("refused", str(error)))
    except (EOFError, BrokenPipeError):
        os._exit(0)  # there is nobody left to flush anything to


def _leave_on_hang_up() -> None:
    """So that no download or hung proposer outlives an owner who was killed."""
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    poll.poll()
    os._exit(0)


def _answer(planner: Planner, request: Event | None, inbox: _Inbox) -> str:
    if not isinstance(request, Request) or inbox.superseded():
        return ""
    try:
        return wire.encode(planner.plan(request, is_stale=inbox.superseded))
    except StaleRequestError:
        return ""
