"""Navigation in a sentence, and five moves to answer with. No shipped adapter is tuned for it."""

from __future__ import annotations

import math

from twinpilot.domains.navigation.features import aim_of
from twinpilot.domains.navigation.model.body import Body, action_of
from twinpilot.domains.navigation.quantities import SECTOR, SECTORS, rooms_m
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.types import Situation

# Speed and turn, as shares of the body's limits.
MOVES = {
    "ahead": (0.5, 0.0),
    "left": (0.25, 0.75),
    "right": (0.25, -0.75),
    "back": (-0.5, 0.0),
    "stop": (0.0, 0.0),
}


class NavigationWording:
    instructions = (
        "A robot heads for its goal round obstacles. Say ahead, left, right, back or stop.\n"
    )
    words = tuple(MOVES)

    def __init__(self, body: Body, scan: ScanSettings) -> None:
        self._scan = scan
        self.actions = tuple(
            action_of(body, (_speed_mps(body, speed), 0.0, 0.0, turn * body.max_turn))
            for speed, turn in MOVES.values()
        )

    def describe(self, situation: Situation) -> str:
        """Whole metres, so that scenes recur and their answers can be remembered."""
        ahead_m, left_m, _ = aim_of(situation)
        bearing = math.atan2(left_m, ahead_m)
        goal = "ahead" if abs(bearing) < SECTOR / 2 else "left" if bearing > 0 else "right"
        room = dict(zip(SECTORS, rooms_m(self._scan, situation.readings), strict=True))
        free = ", ".join(f"{side} {room[side]:.0f} m" for side in ("left", "ahead", "right"))
        return f"Goal: {goal}. Free: {free}. Move:"


def _speed_mps(body: Body, share: float) -> float:
    return share * (body.max_speed_mps if share > 0 else body.max_reverse_mps)
