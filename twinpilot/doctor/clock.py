"""Whether the robot stamps its readings with this computer's time."""

from __future__ import annotations

import time

from twinpilot.runtime.vehicle import Finding

MOST_AHEAD_S = 0.02
MOST_BEHIND_S = 0.2  # more, since a pose's way here counts too
_SYNCHRONISE = "synchronise both computers' clocks, as with chrony, and stamp poses with that time"
_LEAVE_SIMULATED_TIME = "on a real robot, set use_sim_time to false in its drivers"


class Offsets:
    """Goes by the freshest state, since waiting on the way only makes a stamp look older."""

    def __init__(self) -> None:
        self._ahead_s: list[float] = []

    def note(self, stamp_ns: int) -> None:
        self._ahead_s.append((stamp_ns - time.time_ns()) * 1e-9)

    def findings(self, *, simulated: bool) -> list[Finding]:
        """`simulated` says whether anything publishes /clock."""
        if not self._ahead_s:
            return []
        ahead_s = max(self._ahead_s)
        side = "ahead of" if ahead_s > 0 else "behind"
        found = f"the robot's stamps are {abs(ahead_s):,.3f} s {side} this computer's clock"
        if -MOST_BEHIND_S <= ahead_s <= MOST_AHEAD_S:
            return [Finding("clock", found)]
        if simulated:
            return [Finding("clock", f"{found}, and /clock is published", _LEAVE_SIMULATED_TIME)]
        return [Finding("clock", found, _SYNCHRONISE)]
