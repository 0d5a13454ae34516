"""What went wrong on the link, told seldom enough that a flood cannot fill the record."""

from __future__ import annotations

from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Incident

QUIET_S = 10.0
MOST_TEXTS = 3  # of one code in that time


class Incidents:
    def __init__(self) -> None:
        self._told_ns: dict[str, dict[str, int]] = {}
        self._news: list[Incident] = []
        self.latest: dict[str, str] = {}

    def note(self, code: str, text: str, now_ns: int) -> None:
        self.latest[code] = text
        since_ns = now_ns - nanoseconds(QUIET_S)
        told = {each: at for each, at in self._told_ns.get(code, {}).items() if at > since_ns}
        if text not in told and len(told) < MOST_TEXTS:
            self._told_ns[code] = told | {text: now_ns}
            self.tell(code, text)

    def tell(self, code: str, text: str) -> None:
        """Tell it however lately it was told, as befits an answer to a person."""
        self._news.append(Incident(code, text))

    def take(self) -> tuple[Incident, ...]:
        news, self._news = tuple(self._news), []
        return news
