"""Takes the pilot through its goals, until the last is reached or one is given up."""

from __future__ import annotations

import math

from twinpilot.runtime.domain import Goals
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.types import GoalFate, Plan, Point, Situation, nanoseconds

SAME_PLACE_M = 1.0  # a vehicle that stays within this for `pilot.stuck` seconds is stuck


class GoalKeeper:
    """Holds the present `goal` and those after it, and decides when each one ends."""

    def __init__(self, goals: Goals, settings: PilotSettings) -> None:
        self._goals = goals
        self._give_up_ns = nanoseconds(settings.give_up)
        self._stuck_ns = nanoseconds(settings.stuck)
        self.begin()

    @property
    def pursuing(self) -> bool:
        """Whether there is a goal that has not ended."""
        return bool(self.goal) and self._fate is None

    @property
    def resting(self) -> bool:
        """Whether the vehicle has to stay where it is until it gets another goal, or a way."""
        return self._fate is not None or self._waits or (self._goals.needed and not self.goal)

    def begin(self, goal: Point = (), *later: Point) -> None:
        """Replace all goals with these, to be visited in order."""
        self.goal, self._later = goal, later
        self._fate: GoalFate | None = None
        self.excuse_delay()

    def excuse_delay(self) -> None:
        """Restart the timers, since a stop by the operator is no reason to give a goal up."""
        self._hopeless_fate: GoalFate | None = None
        self._hopeless_since_ns = self._here_since_ns = 0
        self._here: Point = ()
        self._waits = False

    def note_plan(self, plan: Plan, now_ns: int) -> None:
        """Note whether the planner finds the goal hopeless, and since when."""
        if self._hopeless_fate is None:
            self._hopeless_since_ns = now_ns
        hopeless = plan.hopeless in (GoalFate.BLOCKED, GoalFate.UNREACHABLE, GoalFate.FORBIDDEN)
        self._hopeless_fate = GoalFate(plan.hopeless) if hopeless else None
        self._waits = hopeless and not plan.safe

    def settle(self, situation: Situation, now_ns: int) -> GoalFate | None:
        """Give the goal's fate on the one tick that decides it, and otherwise None."""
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
        elif now_ns - self._hopeless_since_ns >= self._give_up_ns:
            self._fate = self._hopeless_fate  # not at once, since someone in a doorway will move on
        return self._fate

    def _is_stuck(self, position: Point, now_ns: int) -> bool:
        if not self._here or math.dist(position, self._here) > SAME_PLACE_M:
            self._here, self._here_since_ns = position, now_ns
        return now_ns - self._here_since_ns >= self._stuck_ns
