"""A robot's own time, and which of its messages count as ticks."""

from __future__ import annotations

from twinpilot.runtime.types import nanoseconds


class RobotClock:
    """Keeps a robot's time, which may be ahead of this computer's, behind it, or simulated.

    It goes by the stamps of the robot's poses, and so is never in the robot's future: a controller
    times a command out by its stamp, and one from the future never expires. It does not run on
    between poses either, since a simulator's time may be slow, or paused.
    """

    def __init__(self) -> None:
        self.stamp_ns = 0  # which ros2_control takes for "now"
        self._last: tuple[int, int] | None = None

    def note(self, stamp_ns: int, received_ns: int) -> None:
        """Take a pose's stamp. A leap forward counts only once the next pose bears it out."""
        last_stamp_ns, last_received_ns = self._last or (stamp_ns, received_ns)
        self.stamp_ns = min(stamp_ns, last_stamp_ns + received_ns - last_received_ns)
        self._last = stamp_ns, received_ns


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
