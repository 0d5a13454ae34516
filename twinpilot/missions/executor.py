"""The pilot's goals, from when they are given until the last is reached or one is given up."""

from __future__ import annotations

import math

from twinpilot.runtime.domain import Goals
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.types import GoalFate, Plan, Point, Situation, nanoseconds

SAME_PLACE_M = 1.0


class MissionExecutor:
    def __init__(self, goals: Goals, settings: PilotSettings) -> None:
        self._goals = goals
        self._give_up_ns, self._stuck_ns = (
            nanoseconds(settings.give_up),
            nanoseconds(settings.stuck),
        )
        self.begin()

    @property
    def pursuing(self) -> bool:
        return bool(self.goal) and self._fate is None

    @property
    def resting(self) -> bool:
        return self._fate is not None or (self._goals.needed and not self.goal)

    def begin(self, goal: Point = (), *later: Point) -> None:
        self.goal, self._later = goal, later
        self._fate: GoalFate | None = None
        self.excuse_delay()

    def excuse_delay(self) -> None:
        """Time that the operator has held the vehicle for is no reason to give a goal up."""
        self._doubt: GoalFate | None = None
        self._doubted_since_ns = self._here_since_ns = 0
        self._here: Point = ()

    def note_plan(self, plan: Plan, now_ns: int) -> None:
        if self._doubt is None:
            self._doubted_since_ns = now_ns
        hopeless = plan.hopeless in (GoalFate.BLOCKED, GoalFate.UNREACHABLE)
        self._doubt = GoalFate(plan.hopeless) if hopeless else None

    def settle(self, situation: Situation, now_ns: int) -> GoalFate | None:
        """The goal's fate, on the one tick that decides it."""
        if not self.pursuing:
            return None
        if not (all(map(math.isfinite, self.goal)) and self._goals.allows(self.goal)):
            self._fate, self.goal = GoalFate.FORBIDDEN, ()
        elif self._goals.reached(situation):
            if self._later:
                self.begin(*self._later)
                return GoalFate.VISITED
            self._fate = GoalFate.REACHED
        elif self._is_stuck(self._goals.position(situation), now_ns):
            self._fate = GoalFate.UNREACHABLE
        elif now_ns - self._doubted_since_ns >= self._give_up_ns:
            self._fate = self._doubt  # not at once, since someone in a doorway will move on
        return self._fate

    def _is_stuck(self, position: Point, now_ns: int) -> bool:
        if not self._here or math.dist(position, self._here) > SAME_PLACE_M:
            self._here, self._here_since_ns = position, now_ns
        return now_ns - self._here_since_ns >= self._stuck_ns
