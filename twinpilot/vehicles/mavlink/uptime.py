"""What the autopilot's own stamps show: that a message is late, or that it has rebooted."""

from __future__ import annotations

import math
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.incidents import Incidents

REBOOT_S = 3.0  # no message is overtaken by this much
DRIFT = 0.02  # a simulator's clock may be this much slower than ours
GIVE_IN_S = 10.0
SUSPECT_S, ECHO_EVERY_S = 0.05, 0.1


class Uptime:
    """A message is late by how much longer it took than the quickest one did.

    `late_s` is that of the newest.
    """

    def __init__(self, latest_s: float, incidents: Incidents) -> None:
        self._latest_s, self._incidents = latest_s, incidents
        self.forget()

    def forget(self) -> None:
        self._newest_s: dict[object, float] = {}
        self._quickest_s, self._noted_s, self._late_since_s = math.inf, 0.0, math.inf
        self.late_s = 0.0

    def excuse(self, slip_s: float) -> None:
        """The sender's clock has fallen behind by this much, as a busy simulator's does."""
        self._quickest_s += slip_s
        self.late_s = max(self.late_s - slip_s, 0.0)

    @property
    def newest_sent_ns(self) -> float:
        """When the newest message was sent, on our clock and less the link's least delay."""
        if not self._newest_s:
            return -math.inf
        return (max(self._newest_s.values()) + self._quickest_s) * 1e9

    def went_back(self, stream: object, stamp_ms: int) -> bool:
        return stamp_ms * 1e-3 < self._newest_s.get(stream, 0.0) - REBOOT_S

    def is_news(self, stream: object, stamp_ms: int, now_ns: int) -> bool:
        """Whether it is in time, and newer than the last of its `stream`."""
        stamp_s, now_s = stamp_ms * 1e-3, now_ns * 1e-9
        if now_s - self._late_since_s > GIVE_IN_S:  # it was the clock that changed, not the link
            self.forget()
        if stamp_s <= self._newest_s.get(stream, -1.0):
            self._late_since_s = min(self._late_since_s, now_s)
            return False
        self._newest_s[stream] = stamp_s
        drifted_s = self._quickest_s + DRIFT * (now_s - self._noted_s)
        self._quickest_s, self._noted_s = min(drifted_s, now_s - stamp_s), now_s
        self.late_s = now_s - max(self._newest_s.values()) - self._quickest_s
        if now_s - stamp_s - self._quickest_s <= self._latest_s:
            self._late_since_s = math.inf
            return True
        self._late_since_s = min(self._late_since_s, now_s)
        text = f"messages that came over {self._latest_s:g} s late were dropped"
        self._incidents.note("telemetry_late", text, now_ns)
        return False


class Echo:
    """Stamps cannot tell a slow link from a clock that has slipped, but a round trip can."""

    def __init__(self, codec: Codec) -> None:
        self._codec, self._sent_ns = codec, 0

    def tick(self, late_s: float, now_ns: int) -> None:
        if late_s > SUSPECT_S and now_ns - self._sent_ns >= nanoseconds(ECHO_EVERY_S):
            self._codec.write("timesync", now_ns, 0, now_ns)
            self._sent_ns = now_ns

    def slip_s(self, timesync: Any, late_s: float, now_ns: int) -> float:
        """Give as much of the lateness as the link cannot have caused, if this is our echo."""
        if not timesync.tc1 or timesync.ts1 != self._sent_ns:
            return 0.0
        return max(late_s - (now_ns - self._sent_ns) * 1e-9, 0.0)
