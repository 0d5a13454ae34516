"""Has the gate bring a drone under thrust and body rates to rest, before it is let go of.

The gate's promise counts on its own recovery. An autopilot's hold takes up to three times as far.
"""

from __future__ import annotations

import math

from twinpilot.runtime.engagement import DRIVING, Cause, Mode
from twinpilot.runtime.standard_readings import VELOCITY
from twinpilot.runtime.types import Readings, nanoseconds

AT_REST_MPS, LONGEST_S = 0.3, 3.0
LEVELLING_S = 0.7  # an autopilot takes the lean that is left from braking for wind, and backs away
_LETTING_GO = (Cause.STOP, Cause.DISENGAGE, Cause.DEADMAN)


class Braking:
    """Keeps a cause for letting go `pending` while the vehicle moves, if braking `applies`."""

    def __init__(self, *, applies: bool) -> None:
        self._applies = applies
        self._until_ns: int
        self._level_ns = -math.inf
        self.pending: Cause | None = None

    def is_needed(self, mode: Mode, readings: Readings, now_ns: int) -> bool:
        if not (self._applies and mode in DRIVING):
            return False
        if math.hypot(*readings.get(VELOCITY, ())[:3]) > AT_REST_MPS:
            self._level_ns = now_ns + nanoseconds(LEVELLING_S)
        return now_ns < self._level_ns

    def due(self, cause: Cause, mode: Mode, readings: Readings, now_ns: int) -> Cause | None:
        """Return the cause that takes effect now, if any. An emergency stop is never dropped."""
        if cause not in _LETTING_GO:
            return cause
        if self.pending is None:
            self._until_ns = now_ns + nanoseconds(LONGEST_S)
        elif self.pending is Cause.STOP:
            cause = Cause.STOP
        waits = self.is_needed(mode, readings, now_ns) and now_ns < self._until_ns
        self.pending = cause if waits else None
        return None if waits else cause
