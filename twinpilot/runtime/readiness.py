"""Decides whether a robot's sensors are fit for it to be engaged."""

from __future__ import annotations

from collections import deque

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.state_validator import fault_in
from twinpilot.runtime.types import State, nanoseconds

STATES_WATCHED = 20
RATE_TOLERANCE = 0.1


class Readiness:
    """Watches the latest states, since bad ones would give the backup or a foreign rate."""

    def __init__(self, domain: Domain, settings: GateSettings) -> None:
        self._domain = domain
        self._oldest_ns = nanoseconds(domain.period_s + settings.state_timeout)
        self._stamps_ns: deque[int] = deque(maxlen=STATES_WATCHED)
        self._received_ns = 0

    def note(self, state: State, now_ns: int) -> None:
        self._stamps_ns.append(state.stamp_ns)
        self._last, self._received_ns = state, now_ns

    def is_silent(self, now_ns: int) -> bool:
        return now_ns - self._received_ns > self._oldest_ns

    def objection(self, now_ns: int) -> str:
        """Say why not to engage now, or give an empty string."""
        if len(self._stamps_ns) < STATES_WATCHED or self.is_silent(now_ns):
            return "states are not coming; `twinpilot doctor` says why"
        period_s = (self._stamps_ns[-1] - self._stamps_ns[0]) * 1e-9 / (STATES_WATCHED - 1)
        if abs(period_s / self._domain.period_s - 1) > RATE_TOLERANCE:
            return f"states come every {period_s:.3g} s, not every {self._domain.period_s:g} s"
        return self._last.fault or fault_in(self._domain, self._last.readings)
