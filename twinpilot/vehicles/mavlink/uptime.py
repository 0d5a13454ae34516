"""What the autopilot's own stamps show: that a message is late, or that it has rebooted."""

from __future__ import annotations

import math

from twinpilot.vehicles.mavlink.incidents import Incidents

REBOOT_S = 3.0  # no message is overtaken by this much
DRIFT = 0.02  # a simulator's clock may be this much slower than ours
GIVE_IN_S = 10.0


class Uptime:
    """A message is late by how much longer it took than the quickest one did."""

    def __init__(self, latest_s: float, incidents: Incidents) -> None:
        self._latest_s, self._incidents = latest_s, incidents
        self.forget()

    def forget(self) -> None:
        self._newest_s: dict[object, float] = {}
        self._quickest_s, self._noted_s, self._late_since_s = math.inf, 0.0, math.inf

    @property
    def newest_sent_ns(self) -> float:
        """When the newest message was sent, on our clock and less the link's least delay."""
        return (
            (max(self._newest_s.values()) + self._quickest_s) * 1e9 if self._newest_s else -math.inf
        )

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
        if now_s - stamp_s - self._quickest_s <= self._latest_s:
            self._late_since_s = math.inf
            return True
        self._late_since_s = min(self._late_since_s, now_s)
        text = f"messages that came over {self._latest_s:g} s late were dropped"
        self._incidents.note("telemetry_late", text, now_ns)
        return False
