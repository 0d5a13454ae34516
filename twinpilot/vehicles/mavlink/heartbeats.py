"""Keeps the news of the autopilot's mode fresh, since a takeover shows nowhere else."""

from __future__ import annotations

import math
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import HEARTBEAT
from twinpilot.vehicles.mavlink.commands import SEND_MESSAGE, Commands

ARMED = 128
ASK_EVERY_S, MISSED_AFTER_S, URGE_EVERY_S = 0.1, 0.25, 0.04
FRESH_S = 0.15  # from before a heartbeat was sent, for its mode to be acted on
NO_HEARTBEAT_S = 5.0
MODE_UNKNOWN_AFTER_S = 0.5  # of silence on the link, in which the pilot may have taken over


class Heartbeats:
    """PX4 streams its heartbeat at 1 Hz whatever is asked, but sends one at once on request.

    ArduPilot streams it as fast as it is asked to, and also sends one on each change of mode.
    """

    def __init__(self, commands: Commands, now_ns: int, *, is_px4: bool) -> None:
        self._commands = commands
        self._longest_wait_ns = nanoseconds(ASK_EVERY_S if is_px4 else MISSED_AFTER_S)
        self.mode, self.armed = 0, False
        self._came_ns, self._sent_after_ns, self._asked_ns = now_ns, -math.inf, -math.inf
        self._heard_ns, self._missed = now_ns, False

    def on_any_message(self, now_ns: int) -> float:
        """Give the seconds since the one before."""
        self._missed = not self.knows_the_mode(now_ns)
        gap_s, self._heard_ns = (now_ns - self._heard_ns) * 1e-9, now_ns
        return gap_s

    def knows_the_mode(self, now_ns: int) -> bool:
        """It does not from a silence on the link until the heartbeat that follows."""
        return not self._missed and now_ns - self._heard_ns <= nanoseconds(MODE_UNKNOWN_AFTER_S)

    def on_heartbeat(self, heartbeat: Any, sent_after_ns: float, now_ns: int) -> None:
        """A heartbeat has no stamp, so `sent_after_ns` is that of the message before it."""
        self.mode, self.armed = heartbeat.custom_mode, bool(heartbeat.base_mode & ARMED)
        self._came_ns, self._sent_after_ns, self._missed = now_ns, sent_after_ns, False

    def tick(self, now_ns: int) -> None:
        """Ask for one while the vehicle is armed, and at once if a request waits for it."""
        if self._commands.awaits_news(now_ns):
            due = now_ns - self._asked_ns >= nanoseconds(URGE_EVERY_S)
        else:
            last_ns = max(self._came_ns, self._asked_ns)
            due = self.armed and now_ns - last_ns >= self._longest_wait_ns
        if due:
            self._commands.write(SEND_MESSAGE, now_ns, HEARTBEAT)
            self._asked_ns = now_ns

    def has_just_come(self, now_ns: int) -> bool:
        return self._came_ns == now_ns and self.is_fresh(now_ns)

    def is_fresh(self, now_ns: int) -> bool:
        return now_ns - self._sent_after_ns <= nanoseconds(FRESH_S)

    def fault(self, now_ns: int) -> str:
        if self._missed or now_ns - self._came_ns > nanoseconds(NO_HEARTBEAT_S):
            return "no heartbeat comes, so a takeover would go unnoticed"
        return ""
