"""Asks for the messages that are needed, measures their rates, and asks again for what is slow."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import HEARTBEAT, NAMES, OBSTACLE_DISTANCE
from twinpilot.vehicles.mavlink.commands import SET_INTERVAL, Commands, Request

WINDOW_S = 2.0
ENOUGH = 0.6  # of the wanted rate


class Streams:
    """A reboot forgets the rates, and a ground station on the same link can overwrite them."""

    def __init__(self, wanted_hz: Mapping[int, float], commands: Commands, now_ns: int) -> None:
        self.wanted_hz, self._commands = wanted_hz, commands
        self.measured_hz: dict[int, float] = {}
        self._counts, self._since_ns = Counter[int](), now_ns
        self.ask_again()

    def count(self, message_id: int) -> None:
        self._counts[message_id] += 1

    def ask_again(self) -> None:
        self._to_ask = deque(self.wanted_hz)
        self._asked: dict[int, Request] = {}

    def is_slow(self, message_id: int) -> bool:
        return self.measured_hz.get(message_id, 0.0) < ENOUGH * self.wanted_hz[message_id]

    def tick(self, now_ns: int) -> None:
        if now_ns - self._since_ns >= nanoseconds(WINDOW_S):
            elapsed_s = (now_ns - self._since_ns) * 1e-9
            self.measured_hz = {each: self._counts[each] / elapsed_s for each in self.wanted_hz}
            self._counts, self._since_ns = Counter(), now_ns
            self._to_ask += list(filter(self._needs_asking, self.wanted_hz))
        if self._to_ask and not self._commands.is_open(SET_INTERVAL):
            message_id = self._to_ask.popleft()
            parameters = message_id, round(1e6 / self.wanted_hz[message_id])
            what = f"for {NAMES[message_id]}"
            request = Request(what, SET_INTERVAL, parameters, optional=True)
            self._asked[message_id] = self._commands.ask(request)

    def _needs_asking(self, message_id: int) -> bool:
        """ArduPilot complains to every ground station of each request that it cannot meet."""
        last = self._asked.get(message_id)
        refused = last is not None and bool(last.failure and last.answer)
        spared = refused and message_id in (HEARTBEAT, OBSTACLE_DISTANCE)
        return self.is_slow(message_id) and not spared and message_id not in self._to_ask
