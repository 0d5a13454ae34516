"""What a signal can be told to carry, and how far each quantity goes in a scenario."""

from __future__ import annotations

from twinpilot.vehicles.drivetrain import Motion, MotionLimits

SPEEDS = ("forward_mps", "speed_mps")
TURNS = ("steering", "curvature", "yaw_rate")
Limits = dict[str, tuple[float, float]]


class Quantities:
    """A `Motion`, and for vehicles with a gear, its speed's magnitude and direction."""

    def __init__(self) -> None:
        self._reversing = False

    def of(self, motion: Motion) -> dict[str, float]:
        if motion.forward_mps:  # a stop must not change gear while the vehicle still rolls
            self._reversing = motion.forward_mps < 0
        geared = {"speed_mps": abs(motion.forward_mps), "reversing": float(self._reversing)}
        return motion._asdict() | geared


def limits_of(motion: MotionLimits) -> Limits:
    """Return the lowest and highest value of each quantity that a body has."""
    forward_mps, reverse_mps = motion.largest.forward_mps, motion.reverse_mps
    limits = {
        "forward_mps": (0 - reverse_mps, forward_mps),
        "speed_mps": (0.0, max(reverse_mps, forward_mps)),
        "reversing": (0.0, float(reverse_mps > 0)),
    }
    for name in ("left_mps", "up_mps", *TURNS):
        if most := getattr(motion.largest, name):
            limits[name] = (-most, most)
    return limits
