"""A robot's own time, which may be ahead of this computer's, behind it, or simulated."""

from __future__ import annotations


class RobotClock:
    """Goes by the stamps of the robot's poses, and so is never in the robot's future.

    A controller times a command out by its stamp, and one from the future never expires. So this
    clock does not run on between poses either: a simulator's time may be slow, or paused.
    """

    def __init__(self) -> None:
        self.stamp_ns = 0  # which ros2_control takes for "now"
        self._last: tuple[int, int] | None = None

    def note(self, stamp_ns: int, received_ns: int) -> None:
        """A leap forward counts only once the next pose bears it out."""
        last_stamp_ns, last_received_ns = self._last or (stamp_ns, received_ns)
        self.stamp_ns = min(stamp_ns, last_stamp_ns + received_ns - last_received_ns)
        self._last = stamp_ns, received_ns
