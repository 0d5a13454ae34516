"""Real time for the in-process shell."""

from __future__ import annotations

import time
from collections.abc import Callable

from twinpilot.runtime.types import nanoseconds

POLL_S = 0.01


class WallClock:
    """Lets the world move on at its own pace. While it waits, it gives `poll` the time."""

    def __init__(self, period_s: float, poll: Callable[[int], None]) -> None:
        self._period_ns, self._poll = nanoseconds(period_s), poll
        self._start_ns = time.monotonic_ns()
        self._next_tick_ns = 0

    def now_ns(self) -> int:
        return time.monotonic_ns() - self._start_ns

    def wait_for_tick(self) -> None:
        self._next_tick_ns = max(self._next_tick_ns, self.now_ns())
        self.wait_until(self._next_tick_ns)
        self._next_tick_ns += self._period_ns

    def wait_until(self, due_ns: int) -> int:
        while (left_ns := due_ns - self.now_ns()) > 0:
            time.sleep(min(left_ns * 1e-9, POLL_S))
            self._poll(self.now_ns())
        return self.now_ns()
