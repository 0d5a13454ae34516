"""Sends commands, and repeats those that matter until the autopilot acknowledges them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.incidents import Incidents

TAKE_OFF, SET_MODE, ARM, REPORT_CHECKS, SET_INTERVAL, SEND_MESSAGE = 22, 176, 400, 401, 511, 512
ACCEPTED, TRY_LATER, IN_PROGRESS = 0, 1, 5
RETRY_S, PROGRESS_S, MOST_TRIES = 0.5, 3.0, 7
NEWS_AWAITED_S = 2.5  # two heartbeats, from an autopilot that gives none on request
_RESULTS = {1: "rejected for now", 2: "denied", 3: "not supported", 4: "refused", 6: "cancelled"}


@dataclass
class Request:
    """A command that changes what the vehicle does. A `quiet` one's failure is no incident."""

    what: str
    command: int
    parameters: tuple[float, ...]
    most_tries: int = MOST_TRIES
    awaited_s: float = RETRY_S
    quiet: bool = False
    tries: int = 0
    due_ns: int = 0
    answer: str = ""
    failure: str = ""


class Commands:
    """A request goes out only on fresh news of the mode, so that it never overrides a person.

    An acknowledgement names only the command, so one request of each is open at a time.
    """

    def __init__(self, codec: Codec, target: tuple[int, int], incidents: Incidents) -> None:
        self._codec, self._target, self._incidents = codec, target, incidents
        self._open: dict[int, Request] = {}

    def write(self, command: int, now_ns: int, *parameters: float, tries: int = 0) -> None:
        """Send a command at once, and await no answer."""
        seven = (*parameters, *[0.0] * 7)[:7]
        self._codec.write("command_long", now_ns, *self._target, command, tries, *seven)

    def ask(self, request: Request, now_ns: int) -> Request:
        request.due_ns = now_ns
        self._open[request.command] = request
        return request

    def is_open(self, command: int) -> bool:
        return command in self._open

    def awaits_news(self, now_ns: int) -> bool:
        return any(now_ns >= each.due_ns for each in self._open.values())

    def cancel(self, *commands: int) -> None:
        for command in commands:
            self._open.pop(command, None)

    def on_acknowledgement(self, ack: Any, now_ns: int) -> None:
        if (request := self._open.get(ack.command)) is None or not request.tries:
            return
        if ack.result == ACCEPTED:
            self.cancel(ack.command)
        elif ack.result == IN_PROGRESS:
            request.due_ns = now_ns + nanoseconds(PROGRESS_S)
        else:
            request.answer = _RESULTS.get(ack.result, f"refused with result {ack.result}")
            if ack.result != TRY_LATER or request.tries == request.most_tries:
                self._fail(request, request.answer, now_ns)

    def tick(self, now_ns: int, *, fresh_news: bool) -> None:
        for request in [each for each in self._open.values() if now_ns >= each.due_ns]:
            if request.tries == request.most_tries:
                self._fail(request, request.answer or "never acknowledged", now_ns)
            elif now_ns - request.due_ns > nanoseconds(NEWS_AWAITED_S):
                self._fail(request, "held back, since no heartbeat came in time", now_ns)
            elif fresh_news:
                self._send(request, now_ns)

    def _send(self, request: Request, now_ns: int) -> None:
        if request.tries and not request.answer:
            text = f"the request {request.what} was not acknowledged, and is sent again"
            self._incidents.note("command_repeated", text, now_ns)
        self.write(request.command, now_ns, *request.parameters, tries=request.tries)
        request.tries, request.due_ns = request.tries + 1, now_ns + nanoseconds(request.awaited_s)

    def _fail(self, request: Request, how: str, now_ns: int) -> None:
        self.cancel(request.command)
        request.failure = f"the request {request.what} was {how}"
        if not request.quiet:
            self._incidents.note(failure_code(request), request.failure, now_ns)


def failure_code(request: Request) -> str:
    return "command_refused" if request.answer else "command_unanswered"
