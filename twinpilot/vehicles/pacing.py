"""Picks the messages of a robot's topic that count as ticks."""

from __future__ import annotations

from twinpilot.runtime.types import nanoseconds

GAPS_AVERAGED = 10


class Pacer:
    """Thins a fast topic out by its stamps alone, so that pilot and gate pick the same ones."""

    def __init__(self, period_s: float) -> None:
        self._period_ns = nanoseconds(period_s)
        self._last_stamp_ns, self._usual_gap_ns, self._gaps = 0, 0.0, -1

    def is_tick(self, stamp_ns: int) -> bool:
        last_ns, self._last_stamp_ns = self._last_stamp_ns, stamp_ns
        gap_ns = min(max(stamp_ns - last_ns, 0), 2 * self._period_ns)
        self._gaps += 1
        if not self._gaps:
            return True
        self._usual_gap_ns += (gap_ns - self._usual_gap_ns) / min(self._gaps, GAPS_AVERAGED)
        # Thinning a topic that already has our pace would turn its jitter into lost ticks.
        at_our_pace = self._usual_gap_ns >= 0.92 * self._period_ns
        return at_our_pace or stamp_ns // self._period_ns != last_ns // self._period_ns
