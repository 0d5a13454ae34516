"""Follows a run's journal, and knows at each command what the pilot knew."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Event
from twinpilot.runtime.plans import LEAST_RISKY
from twinpilot.runtime.types import (
    Command,
    Fate,
    Goal,
    Halt,
    Mission,
    Orders,
    Plan,
    PlanChange,
    Point,
    Reason,
    Reset,
    Setpoint,
    Situation,
    Source,
    State,
    Step,
)

BEFORE_A_CRASH_S = 5.0  # what was done this long before one may have led to it


class Tick(NamedTuple):
    """`known` has the memory's readings too, which are good until the next event.

    It is `verified` if a safe, committed plan was in control and the gate passed its action.
    """

    sensed: Situation
    known: Situation
    subgoal: Step
    verified: bool


class PilotFollower:
    """It is given the pilot's stream: commands to `answer`, and all else to `note`."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._begin()

    def _begin(self) -> None:
        self._memory = self._domain.memory()
        self._setpoint: Setpoint = ()
        self._goal: Point = ()
        self._mission: Mission | None = None
        self._state: State | None = None
        self._fault = ""
        self._plan_is_safe = True
        self._arrived: Sequence[Step] = ()
        self._steps: Sequence[Step] = ()

    def lose_track(self) -> None:
        """Entries are missing, so no plan is trusted until the next is committed."""
        self._setpoint, self._state, self._plan_is_safe = (), None, False
        self._arrived = self._steps = ()

    def note(self, event: Event) -> None:
        if isinstance(event, Goal | Orders | Halt) or self._ends_plan(event):
            self._steps = ()
        if isinstance(event, Reset):
            self._begin()
        elif isinstance(event, Goal):
            self._goal = event.position
        elif isinstance(event, Orders):
            self._mission = event.mission
        elif isinstance(event, Plan):
            self._arrived = event.steps
        elif isinstance(event, PlanChange) and event.fate is Fate.COMMITTED:
            self._plan_is_safe, self._steps = event.reason != LEAST_RISKY, self._arrived
        elif isinstance(event, State):
            self._state, self._fault = event, self._domain.sensors.fault(event.readings)
            if not self._fault:
                self._recalled = self._memory.recall(event.readings, event.stamp_ns * 1e-9)

    def answer(self, command: Command) -> Tick | None:
        """None unless the gate screened a proposal for the latest state."""
        state, setpoint, self._setpoint = self._state, self._setpoint, command.setpoint
        screened = command.source is not Source.BACKUP and command.reason is not Reason.UNCHECKED
        if not (screened and state and state.stamp_ns == command.stamp_ns):
            return None
        planned = command.source in (Source.PLAN, Source.SUBGOAL) and self._plan_is_safe
        if self._fault or not self._domain.actions.contains(command.action):
            problem = self._fault or f"{command.action} is not an action"
            raise InputError(f"it does not fit this scenario's domain settings: {problem}")
        setpoint = setpoint or self._domain.envelope.holding(state.readings)
        sensed = Situation(state.readings, setpoint, self._goal, self._mission)
        known = sensed._replace(readings=self._recalled)
        verified = planned and command.reason is Reason.PASSED
        return Tick(sensed, known, self._subgoal(known), verified)

    def aimed(self, situation: Situation, subgoal: Step = ()) -> Situation:
        goals = self._domain.goals
        if goals is None or not situation.goal:
            return situation
        return situation._replace(goal=goals.aim(situation, subgoal))

    @staticmethod
    def _ends_plan(event: Event) -> bool:
        """A plan that is replaced is dropped before the next is committed."""
        return isinstance(event, PlanChange) and event.fate in (Fate.DROPPED, Fate.FINISHED)

    def _subgoal(self, situation: Situation) -> Step:
        course = self._domain.course
        if self._domain.goals is None or course is None:
            return ()
        self._steps = self._steps[course.spent(self._steps, situation, 0.0) :]
        return self._steps[0] if self._steps else ()
