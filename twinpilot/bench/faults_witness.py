"""Reads from one episode's journal what came of its fault."""

from __future__ import annotations

from twinpilot.runtime.journal import Ending, Entry, Event, Injection, Result
from twinpilot.runtime.types import REFUSALS, Command, Fate, PlanChange

AT_REST_MPS = 0.1


class Witness:
    """A journal listener. Only what is said while the fault is active counts as noticing it."""

    def __init__(self, scenario: str, seed: int) -> None:
        self.scenario, self.seed = scenario, seed
        self.collided, self.ending, self.noticed_by = False, "", ""
        self.noticed_s: float | None = None
        self.onset_mps: float | None = None
        self._fault: Injection | None = None
        self._began_ns, self._speed_mps = 0, 0.0

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Injection):
            self._fault = event if event.active else None
            if event.active:
                self._began_ns, self.onset_mps = entry.now_ns, self._speed_mps
        elif isinstance(event, Result):
            self._speed_mps = event.speed_mps
        elif isinstance(event, Ending):
            self.collided, self.ending, self._fault = event.crashed, event.reason, None
        if self._fault and not self.noticed_by and (sign := _sign(self._fault, event)):
            self.noticed_by, self.noticed_s = sign, (entry.now_ns - self._began_ns) * 1e-9


def _sign(fault: Injection, event: Event) -> str:
    """Nothing in twinpilot can know that commands do not arrive, so there it is the stop."""
    if isinstance(event, Command) and event.answers_a_fault:
        return str(event.reason)
    if isinstance(event, Command) and fault.kind == "hostile" and event.reason in REFUSALS:
        return str(event.reason)
    if isinstance(event, PlanChange) and fault.part == "planner" and event.fate is Fate.REJECTED:
        return f"plan {event.reason}"
    if isinstance(event, Result) and not event.commanded and event.speed_mps < AT_REST_MPS:
        return "vehicle at rest" * (fault.part in ("gate", "commands"))
    return ""
