"""Tells the user of a policy that is too slow for its settings, and which setting would do."""

from __future__ import annotations

import logging
import math

SLOW_RUNS = 3  # in a row, since one alone may have been held up by anything
HEADROOM = 1.5

logger = logging.getLogger("twinpilot")


def latency_for(run_s: float, period_s: float) -> float:
    """Return a `policy.latency` that leaves some time over, in whole periods."""
    return round(math.ceil(HEADROOM * run_s / period_s) * period_s, 9)


class Pace:
    """Warns once, when runs keep taking longer than `allowed_s`. It changes no action."""

    def __init__(self, allowed_s: float, period_s: float) -> None:
        self._allowed_s, self._period_s = allowed_s, period_s
        self._slow_s: list[float] = []

    def note(self, run_s: float) -> None:
        if run_s <= self._allowed_s:
            self._slow_s.clear()
            return
        self._slow_s.append(run_s)
        if len(self._slow_s) == SLOW_RUNS:
            longest_s = max(self._slow_s)
            logger.warning(
                "the policy takes %.0f ms for a run, and has %.0f ms; set policy.latency to %g, "
                "which gives it that long beside the tick",
                longest_s * 1e3,
                self._allowed_s * 1e3,
                latency_for(longest_s, self._period_s),
            )
            self._allowed_s = math.inf
