"""Times a policy, and tells the user of one that is too slow which setting would do."""

from __future__ import annotations

import logging
import math
import time
from typing import NamedTuple

import numpy as np

from twinpilot.policies.network import Network

MOST_TIMED_RUNS = 2000
LONGEST_TIMING_S = 2.0
SLOW_RUNS = 3  # in a row, since one alone may have been held up by anything
HEADROOM = 1.5

logger = logging.getLogger("twinpilot")


class Latency(NamedTuple):
    median_us: float
    p99_us: float

    def __str__(self) -> str:
        return f"median {self.median_us:.0f} µs, p99 {self.p99_us:.0f} µs"


def time_runs(network: Network, most_runs: float = MOST_TIMED_RUNS) -> Latency:
    """Time one run after another, each with its uploads and downloads."""
    seconds: list[float] = []
    give_up_s = time.perf_counter() + LONGEST_TIMING_S
    while len(seconds) < most_runs and (start := time.perf_counter()) < give_up_s:
        network.run()
        seconds.append(time.perf_counter() - start)
    return Latency(*(np.percentile(seconds, [50, 99]) * 1e6).round(1).tolist())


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
