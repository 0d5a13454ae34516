"""The planner's side of the pipes that `process` describes."""

from __future__ import annotations

import os
import select
import threading
from collections.abc import Callable

from twinpilot.planners.process import LineReader
from twinpilot.planners.protocols import Planner, StaleRequestError
from twinpilot.runtime import wire
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.types import Request

Notify = Callable[[Notice], None]


def serve(build: Callable[[bytes, Notify], tuple[Planner, str]]) -> None:
    """Answer requests until the owner hangs up. `build` also names the proposer in use."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # a library's stray print must not end up among the replies
    requests = LineReader(0)
    threading.Thread(target=_leave_on_hang_up, daemon=True).start()

    def notify(notice: Notice) -> None:
        print(wire.encode(notice), file=replies)

    def newest_line() -> bytes:
        lines: list[bytes] = []
        while not lines or requests.readable():
            lines += requests.lines(None)
            if requests.closed:
                raise EOFError
        return lines[-1]

    try:
        planner, proposer = build(newest_line(), notify)
        notify(Notice("ready", proposer))
        while True:
            print(_answer(planner, newest_line(), requests), file=replies)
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


def _answer(planner: Planner, line: bytes, requests: LineReader) -> str:
    request = wire.decode(line) if line else None
    if not isinstance(request, Request):
        return ""
    try:
        return wire.encode(planner.plan(request, is_stale=requests.readable))
    except StaleRequestError:
        return ""
