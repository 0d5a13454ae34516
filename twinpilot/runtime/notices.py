"""What the gate has to tell the operator. Each notice goes out once an episode, with a command."""

from __future__ import annotations

import math
import re
from collections import deque

from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.types import Action, Point, Situation, nanoseconds

HELD_NS, HELD_WITHIN_M = nanoseconds(3.0), 0.1


def gist(text: str) -> str:
    """Take the figures out of a text, since texts that differ only in those are the same news."""
    return re.sub(r"-?[\d.]+(e[-+]?\d+)?", "", text)


class Notices:
    """Queues the notices. It also finds when a vehicle is held, and has the domain say by what."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._known: set[str] = set()
        self._waiting: deque[str] = deque()
        self._held: tuple[Point, int] | None = None  # where, and since when

    def add(self, *notices: str) -> None:
        for notice in filter(None, notices):
            if gist(notice) not in self._known:
                self._known.add(gist(notice))
                self._waiting.append(notice)

    def take(self) -> str:
        """Give the oldest that has not gone out, or an empty string."""
        return self._waiting.popleft() if self._waiting else ""

    def note_resting(self) -> None:
        self._held = None

    def note_urged(self, situation: Situation, wanted: Action, timing: Timing, now_ns: int) -> None:
        """Note a tick on which the vehicle has somewhere to go."""
        goals, hindrance = self._domain.goals, self._domain.hindrance
        if goals is None or hindrance is None:
            return
        here = goals.position(situation)
        if self._held is None or math.dist(here, self._held[0]) > HELD_WITHIN_M:
            self._held = here, now_ns
        elif now_ns - self._held[1] >= HELD_NS:
            self._held = here, now_ns
            self.add(hindrance(situation, wanted, timing))
