"""Finds the verified cases in a run's journal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from twinpilot.guidance.quantities import quantities_of
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Entry, Event
from twinpilot.runtime.plans import LEAST_RISKY
from twinpilot.runtime.types import (
    Action,
    Command,
    Fate,
    FloatArray,
    Goal,
    Mission,
    Orders,
    PlanChange,
    Point,
    Reason,
    Reset,
    Setpoint,
    Situation,
    Source,
    State,
    nanoseconds,
)

BEFORE_A_CRASH_S = 5.0  # what was done this long before one may have led to it
MOST_ACTIONS = 16


class Case(NamedTuple):
    """A situation with its quantities, and the verified actions from there on, one for each tick.

    The readings are as sensed, like a request's. The goal is the pilot's, not the subgoal, so that
    a case keeps the detour that the planner found.
    """

    situation: Situation
    quantities: FloatArray
    actions: tuple[Action, ...]


class _Tick(NamedTuple):
    stamp_ns: int
    case: Case | None


def verified_cases(entries: Iterable[Entry], domain: Domain) -> list[Case]:
    """The ticks on which a safe, committed plan was in control and the gate passed its action."""
    episodes: dict[int, list[_Tick]] = defaultdict(list)
    crashed, follower = set(), _PilotFollower(domain)
    for entry in entries:
        event = entry.event
        if isinstance(event, Ending) and event.crashed:
            crashed.add(event.episode)
        elif entry.stream == "pilot" and isinstance(event, Command):
            episodes[event.episode].append(_Tick(event.stamp_ns, follower.answer(event)))
        elif entry.stream == "pilot":
            follower.note(event)
    return [case for index, ticks in episodes.items() for case in _chained(ticks, index in crashed)]


def _chained(ticks: list[_Tick], crashed: bool) -> Iterator[Case]:
    """Last first, so that each case can take on the actions of the one after it."""
    trusted_until_ns = ticks[-1].stamp_ns - crashed * nanoseconds(BEFORE_A_CRASH_S)
    actions: tuple[Action, ...] = ()
    for stamp_ns, case in reversed(ticks):
        if case is None or stamp_ns > trusted_until_ns:
            actions = ()
        else:
            actions = (case.actions + actions)[:MOST_ACTIONS]
            yield case._replace(actions=actions)


class _PilotFollower:
    """Knows what the pilot knew, from the same events."""

    def __init__(self, domain: Domain) -> None:
        self._domain, self._measure = domain, quantities_of(domain).measure
        self._begin()

    def _begin(self) -> None:
        self._memory = self._domain.memory()
        self._setpoint: Setpoint = ()
        self._goal: Point = ()
        self._mission: Mission | None = None
        self._state: State | None = None
        self._fault = ""
        self._plan_is_safe = True

    def note(self, event: Event) -> None:
        if isinstance(event, Reset):
            self._begin()
        elif isinstance(event, Goal):
            self._goal = event.position
        elif isinstance(event, Orders):
            self._mission = event.mission
        elif isinstance(event, PlanChange) and event.fate is Fate.COMMITTED:
            self._plan_is_safe = event.reason != LEAST_RISKY
        elif isinstance(event, State):
            self._state, self._fault = event, self._domain.sensors.fault(event.readings)
            if not self._fault:
                self._recalled = self._memory.recall(event.readings, event.stamp_ns * 1e-9)

    def answer(self, command: Command) -> Case | None:
        state, setpoint, self._setpoint = self._state, self._setpoint, command.setpoint
        planned = command.source in (Source.PLAN, Source.SUBGOAL) and self._plan_is_safe
        passed = command.reason is Reason.PASSED
        if not (planned and passed and state and state.stamp_ns == command.stamp_ns):
            return None
        if self._fault or not self._domain.actions.contains(command.action):
            problem = self._fault or f"{command.action} is not an action"
            raise InputError(f"it does not fit this scenario's domain settings: {problem}")
        setpoint = setpoint or self._domain.envelope.holding(state.readings)
        sensed = Situation(state.readings, setpoint, self._goal, self._mission)
        known = sensed._replace(readings=self._recalled)
        if self._domain.goals is not None and known.goal:
            known = known._replace(goal=self._domain.goals.aim(known, ()))
        return Case(sensed, np.array(self._measure(known), np.float64), (command.action,))
