"""Commands, sent again until they are acknowledged."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.incidents import Incidents

TAKE_OFF, SET_MODE, ARM, SET_INTERVAL = 22, 176, 400, 511
ACCEPTED, TRY_LATER, IN_PROGRESS = 0, 1, 5
RETRY_S, PROGRESS_S, MOST_TRIES = 0.5, 3.0, 7
_RESULTS = {1: "rejected for now", 2: "denied", 3: "not supported", 4: "refused", 6: "cancelled"}


@dataclass
class Request:
    """A `failure` is empty until it is known. An `optional` one's is no incident."""

    what: str
    command: int
    parameters: tuple[float, ...]
    optional: bool = False
    failure: str = ""
    tries: int = 0
    due_ns: int = 0
    answer: str = ""


class Commands:
    """An acknowledgement names only the command, so one of each is open at a time."""

    def __init__(self, codec: Codec, target: tuple[int, int], incidents: Incidents) -> None:
        self._codec, self._target, self._incidents = codec, target, incidents
        self._open: dict[int, Request] = {}
        self._mode_shown = True  # by a heartbeat, since a mode was last asked for

    def ask(self, request: Request) -> Request:
        """It goes out with the next `tick`."""
        self._open[request.command] = request
        return request

    def is_open(self, command: int) -> bool:
        return command in self._open

    def cancel(self, *commands: int) -> None:
        for command in commands:
            self._open.pop(command, None)

    def on_heartbeat(self) -> None:
        self._mode_shown = True

    def on_acknowledgement(self, ack: Any, now_ns: int) -> None:
        if (request := self._open.get(ack.command)) is None or not request.tries:
            return
        if ack.result == ACCEPTED:
            self.cancel(ack.command)
        elif ack.result == IN_PROGRESS:
            request.due_ns = now_ns + nanoseconds(PROGRESS_S)
        else:
            request.answer = _RESULTS.get(ack.result, f"refused with result {ack.result}")
            if ack.result != TRY_LATER:
                self._fail(request, now_ns)

    def tick(self, now_ns: int) -> None:
        for request in [each for each in self._open.values() if now_ns >= each.due_ns]:
            if request.tries == MOST_TRIES:
                self._fail(request, now_ns)
                continue
            if request.command == SET_MODE:
                if request.tries and not self._mode_shown:
                    continue  # it may have worked, and the pilot may have undone it since
                self._mode_shown = False
            if request.tries and not (request.answer or request.optional):
                text = f"the request {request.what} was not acknowledged, and is sent again"
                self._incidents.note("command_repeated", text, now_ns)
            seven = (*request.parameters, *[0.0] * 7)[:7]
            fields = (*self._target, request.command, request.tries, *seven)
            self._codec.write("command_long", now_ns, *fields)
            request.tries, request.due_ns = request.tries + 1, now_ns + nanoseconds(RETRY_S)

    def _fail(self, request: Request, now_ns: int) -> None:
        self.cancel(request.command)
        request.failure = f"the request {request.what} was {request.answer or 'never acknowledged'}"
        if not request.optional:
            code = "command_refused" if request.answer else "command_unanswered"
            self._incidents.note(code, request.failure, now_ns)
