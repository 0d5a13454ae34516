"""Follows the pilot's journal to know what is left of the plan in use."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import (
    Command,
    Fate,
    Goal,
    Plan,
    PlanChange,
    Point,
    Reset,
    Setpoint,
    Situation,
    State,
    Step,
)


class PlanFollower:
    """A journal listener. `steps` are those ahead in the pilot's latest state."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._begin()

    def _begin(self) -> None:
        self.steps: Sequence[Step] = ()
        self.goal: Point = ()
        self._setpoint: Setpoint = ()
        self._state: State | None = None
        self._plan: Plan | None = None
        self._arrived: deque[Plan] = deque(maxlen=4)  # a plan's fate follows within a tick

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        if entry.stream != "pilot":
            return
        if isinstance(event, Reset):
            self._begin()
        elif isinstance(event, Goal):
            self.goal = event.position
        elif isinstance(event, Command):
            self._setpoint = event.setpoint
        elif isinstance(event, Plan):
            self._arrived.append(event)
        elif isinstance(event, State):
            self._state = event
            self._spend()
        elif isinstance(event, PlanChange) and event.fate is not Fate.REJECTED:
            taken = event.fate in (Fate.COMMITTED, Fate.GUIDING)
            self._plan = self.plan_of(event) if taken else None
            self.steps = self._plan.steps if self._plan else ()
            self._spend()

    def plan_of(self, change: PlanChange) -> Plan | None:
        return next((plan for plan in self._arrived if plan.stamp_ns == change.stamp_ns), None)

    def _spend(self) -> None:
        domain, plan, state = self._domain, self._plan, self._state
        if not (plan and state and domain.course):
            return
        steps = self.steps if domain.goals else plan.steps  # as in the pilot, subgoals stay spent
        situation = Situation(state.readings, self._setpoint, self.goal)
        age_s = (state.stamp_ns - plan.stamp_ns) * 1e-9
        with suppress(Exception):  # the pilot too goes on after a step that it cannot read
            if not domain.sensors.fault(state.readings):
                self.steps = steps[max(domain.course.spent(steps, situation, age_s), 0) :]
