"""What a signal can be told to carry, and how far each quantity goes in a scenario."""

from __future__ import annotations

import math

from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.domains.highway.tracker import MOST_STEERING
from twinpilot.domains.navigation.model.body import ACKERMANN, MULTIROTOR, body_from
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.settings import Settings
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.settings import VehicleSettings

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


def limits_of(domain: Settings, vehicle: VehicleSettings) -> Limits:
    """The lowest and highest of each quantity that this body has."""
    if isinstance(domain, HighwaySettings):
        top_mps = domain.speeds[-1]
        return _speeds(0.0, top_mps) | _steered(top_mps, MOST_STEERING, vehicle.wheelbase)
    assert isinstance(domain, NavigationSettings)
    body = body_from(domain)
    limits = _speeds(body.max_reverse_mps, body.max_speed_mps)
    if body.kind == ACKERMANN:
        return limits | _steered(limits["speed_mps"][1], body.max_turn, body.wheelbase_m)
    if body.kind == MULTIROTOR:
        limits |= _either_way(left_mps=body.max_speed_mps, up_mps=body.max_climb_mps)
    return limits | _either_way(yaw_rate=body.max_turn)


def _speeds(reverse_mps: float, forward_mps: float) -> Limits:
    return {
        "forward_mps": (0 - reverse_mps, forward_mps),
        "speed_mps": (0.0, max(reverse_mps, forward_mps)),
        "reversing": (0.0, float(reverse_mps > 0)),
    }


def _steered(speed_mps: float, steering: float, wheelbase_m: float) -> Limits:
    curvature = math.tan(steering) / wheelbase_m
    return _either_way(steering=steering, curvature=curvature, yaw_rate=speed_mps * curvature)


def _either_way(**most: float) -> Limits:
    return {name: (-value, value) for name, value in most.items()}
