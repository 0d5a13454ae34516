"""The planner's process, which answers the messages that `process` describes."""

from __future__ import annotations

import os
import select
import socket
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from twinpilot.planners.protocols import Briefer, MapReader, Planner, StaleRequestError, Watcher
from twinpilot.processes.channel import Channel, wait_for
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.messages import Damage, GivenMap, Message, SteppedRequest, Text, Withdrawal
from twinpilot.runtime.types import Briefing, Instruction, Request, State, Swap

Notify = Callable[[Notice], None]
MOST_WAITING_STATES = 100


class Parts(NamedTuple):
    """What the process runs. It may be there for missions alone, or for plans alone.

    The `reviewer` answers the requests that have preferences.
    """

    planner: Planner | None
    proposer: str
    briefer: Briefer | None
    swap_policy: Callable[[Swap], None]
    select_policy: Callable[[str], None] = lambda _: None
    reviewer: Planner | None = None


class _Inbox:
    """The messages in the order sent. A newer request or a withdrawal makes a request stale."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._waiting: deque[Message] = deque()
        self._stepped = False

    def take(self) -> Message:
        while not self._waiting:
            wait_for([self._channel], None)
            self._waiting += self._channel.receive()
            if self._channel.closed:
                os._exit(0)  # there is nobody left to flush anything to
        message = self._waiting.popleft()
        self._stepped = isinstance(message, SteppedRequest)
        return message.request if isinstance(message, SteppedRequest) else message

    def is_stepped(self) -> bool:
        """Whether the message in hand is a request of the stepped clock."""
        return self._stepped

    def superseded(self) -> bool:
        for message in self._channel.receive():
            if len(self._waiting) < MOST_WAITING_STATES or not isinstance(message, State):
                self._waiting.append(message)
        newer = (isinstance(each, Request | SteppedRequest | Withdrawal) for each in self._waiting)
        return self._channel.closed or any(newer)


class _Worker:
    def __init__(self, parts: Parts, inbox: _Inbox, reply: Callable[[Message], None]) -> None:
        self._parts, self._inbox, self._reply = parts, inbox, reply
        self._planning = threading.Lock()
        self._reader = ThreadPoolExecutor(1)  # so that plans go on while a model is fetched

    def handle(self, message: Message) -> None:
        planner, _, briefer, swap_policy, select_policy, _ = self._parts
        with self._planning:
            if isinstance(message, Instruction) and briefer is not None:
                self._reader.submit(self._brief, briefer, message)
            elif isinstance(message, State) and isinstance(planner, Watcher):
                planner.observe(message)
            elif isinstance(message, GivenMap) and isinstance(planner, MapReader):
                planner.take_map(message)
            elif isinstance(message, Swap):
                swap_policy(message)
            elif isinstance(message, Request):
                select_policy(message.policy)
                self._reply(self._answer(message))
            elif isinstance(message, Withdrawal | Damage):
                self._reply(message)

    def _answer(self, request: Request) -> Message:
        planner = self._parts.reviewer if request.preferences else self._parts.planner
        if planner is None or self._inbox.superseded():
            return Withdrawal()
        try:
            return planner.plan(request, is_stale=self._inbox.superseded)
        except StaleRequestError:
            return Withdrawal()
        except RunError as error:
            return Notice("refused", str(error))

    def _brief(self, briefer: Briefer, instruction: Instruction) -> None:
        try:
            verify = briefer(instruction)
            with self._planning:
                self._reply(verify())
        except Exception as error:
            with self._planning:
                self._reply(Briefing.of(instruction, refusal=f"it could not be read ({error})"))


def serve(build: Callable[[str, Notify, Callable[[], bool]], Parts]) -> None:
    """Answer requests and instructions until the owner hangs up."""
    # A channel for each direction, since one thread may reply while another waits for a message.
    inbox, outbox = _Inbox(_standard_input()), _standard_input()
    threading.Thread(target=_leave_on_hang_up, daemon=True).start()

    def reply(message: Message) -> None:
        outbox.post(message)
        outbox.drain()

    try:
        scenario = inbox.take()
        assert isinstance(scenario, Text)
        parts = build(scenario.text, reply, inbox.is_stepped)
        worker = _Worker(parts, inbox, reply)
        reply(Notice("ready", parts.proposer))
        while True:
            worker.handle(inbox.take())
    except InputError as error:
        reply(Notice("refused", str(error)))


def _standard_input() -> Channel:
    return Channel(socket.socket(fileno=os.dup(0)))


def _leave_on_hang_up() -> None:
    """End at once, so that no download or hung proposer outlives an owner who was killed."""
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    poll.poll()
    os._exit(0)
