"""Asks for the messages that are needed, measures their rates, and asks again for what is slow."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import NAMES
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

    def is_slow(self, message_id: int) -> bool:
        return self.measured_hz.get(message_id, 0.0) < ENOUGH * self.wanted_hz[message_id]

    def tick(self, now_ns: int) -> None:
        if now_ns - self._since_ns >= nanoseconds(WINDOW_S):
            elapsed_s = (now_ns - self._since_ns) * 1e-9
            self.measured_hz = {each: count / elapsed_s for each, count in self._counts.items()}
            self._counts, self._since_ns = Counter(), now_ns
            self._to_ask += [e for e in self.wanted_hz if self.is_slow(e) and e not in self._to_ask]
        if self._to_ask and not self._commands.is_open(SET_INTERVAL):
            message_id = self._to_ask.popleft()
            parameters = message_id, round(1e6 / self.wanted_hz[message_id])
            what = f"for {NAMES[message_id]}"
            self._commands.ask(Request(what, SET_INTERVAL, parameters, optional=True))
