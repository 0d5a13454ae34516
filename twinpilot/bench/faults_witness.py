"""Reads from one episode's journal what came of its fault."""

from __future__ import annotations

from dataclasses import dataclass

from twinpilot.runtime.journal import Ending, Entry, Event, Injection, Result
from twinpilot.runtime.types import REFUSALS, Command, Fate, PlanChange

AT_REST_MPS = 0.1


@dataclass
class Testimony:
    scenario: str
    seed: int
    collided: bool = False
    ending: str = ""
    noticed_by: str = ""
    noticed_s: float | None = None
    onset_mps: float | None = None


class Witness:
    """A journal listener. Only what is said while the fault is active counts as noticing it."""

    def __init__(self, scenario: str, seed: int) -> None:
        self.told = Testimony(scenario, seed)
        self._fault: Injection | None = None
        self._began_ns, self._speed_mps = 0, 0.0

    def __call__(self, entry: Entry) -> None:
        event, told = entry.event, self.told
        if isinstance(event, Injection):
            self._fault = event if event.active else None
            if event.active:
                self._began_ns, told.onset_mps = entry.now_ns, self._speed_mps
        elif isinstance(event, Result):
            self._speed_mps = event.speed_mps
        elif isinstance(event, Ending):
            told.collided, told.ending, self._fault = event.crashed, event.reason, None
        if self._fault and not told.noticed_by and (sign := _sign(self._fault, event)):
            told.noticed_by, told.noticed_s = sign, (entry.now_ns - self._began_ns) * 1e-9


def _sign(fault: Injection, event: Event) -> str:
    """A dead gate notices nothing, so there it is the vehicle's own stop."""
    if isinstance(event, Command) and event.answers_a_fault:
        return str(event.reason)
    if isinstance(event, Command) and event.measured:
        return "measured"
    if isinstance(event, Command) and fault.kind == "hostile" and event.reason in REFUSALS:
        return str(event.reason)
    if isinstance(event, PlanChange) and fault.part == "planner" and event.fate is Fate.REJECTED:
        return f"plan {event.reason}"
    if isinstance(event, Result) and not event.commanded and event.speed_mps < AT_REST_MPS:
        return "vehicle at rest" * (fault.part in ("gate", "commands"))
    return ""
