"""How long each state waited for its command."""

from __future__ import annotations

import numpy as np

from twinpilot.records.chapters import UNPROMPTED
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import Command, State


class Latencies:
    """By the gate's clock in real time. That stands still in a stepped tick, so there by log time.

    `by_state_ms` has each answered state's episode and time of receipt for its key.
    """

    def __init__(self, *, realtime: bool) -> None:
        self._realtime = realtime
        self._waiting: dict[int, tuple[int, int]] = {}  # by stamp, its receipt on both clocks
        self.by_state_ms: dict[tuple[int, int], float] = {}

    def note(self, entry: Entry, logged_ns: int) -> None:
        event, at_ns = entry.event, entry.now_ns if self._realtime else logged_ns
        if entry.stream != "gate" or not isinstance(event, State | Command):
            return
        if isinstance(event, State):
            self._waiting[event.stamp_ns] = entry.now_ns, at_ns
        elif event.stamp_ns in self._waiting and event.reason not in UNPROMPTED:
            received_ns, since_ns = self._waiting[event.stamp_ns]
            self.by_state_ms[event.episode, received_ns] = max(at_ns - since_ns, 0) * 1e-6
            self._waiting.clear()

    def summary_rows(self) -> list[tuple[str, str]]:
        if not self.by_state_ms:
            return []
        name = "latency" if self._realtime else "compute time"
        figures_ms = np.percentile([*self.by_state_ms.values()], [50, 99, 100])
        labels = (f"{name}, {which} (ms)" for which in ("median", "99 %", "most"))
        return [(label, f"{ms:.2f}") for label, ms in zip(labels, figures_ms, strict=True)]
