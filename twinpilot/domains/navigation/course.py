"""A plan is a row of subgoals. Each is x, y, z, and the distance from which it counts as spent."""

from __future__ import annotations

import math
from collections.abc import Sequence

from twinpilot.domains.navigation.model.body import Body
from twinpilot.domains.navigation.scripts import straight
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.runtime.types import Action, Situation, Step

STEP_SIZE = 4
OFF_ROUTE_M = 6.0
PASSED_WITHIN_M = 2.0
STALLED_MPS, STALLED_TURN = 0.15, 0.4


class NavigationCourse:
    def __init__(self, body: Body) -> None:
        self._body = body

    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        x, y = situation.readings[POSE][:2].tolist()
        for index, step in enumerate(steps):
            if len(step) != STEP_SIZE:
                return index
            dx, dy, after = x - step[0], y - step[1], steps[min(index + 1, len(steps) - 1)]
            passed = dx * (after[0] - step[0]) + dy * (after[1] - step[1]) > 0
            if math.hypot(dx, dy) >= max(step[3], PASSED_WITHIN_M if passed else 0.0):
                return index
        return len(steps)

    def action(self, situation: Situation, step: Step) -> Action | None:
        if len(step) != STEP_SIZE or not all(map(math.isfinite, step)):
            return None
        return straight(self._body, situation._replace(goal=step[:3]))

    def holds(self, situation: Situation, steps: Sequence[Step]) -> bool:
        """Obstacles are left to the policy, the gate and the next plan."""
        return math.dist(steps[0][:2], situation.readings[POSE][:2]) <= OFF_ROUTE_M + steps[0][3]

    def stalled(self, situation: Situation) -> bool:
        *linear, turn = situation.readings[VELOCITY].tolist()
        still = math.hypot(*linear) < STALLED_MPS and abs(turn) < STALLED_TURN
        return still and bool(situation.goal)
