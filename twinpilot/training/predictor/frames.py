"""Reads a run's journal as the gate saw it, and labels each tick with what followed it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from twinpilot.policies.predictor import hazards_of
from twinpilot.records.reader import GAP
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.journal import Ending, Entry, Event, Injection
from twinpilot.runtime.state_validator import StateValidator
from twinpilot.runtime.types import (
    REFUSALS,
    Action,
    Command,
    Goal,
    Mission,
    Orders,
    Point,
    Reason,
    Reset,
    Setpoint,
    Situation,
    State,
    nanoseconds,
)


class Frame(NamedTuple):
    """A tick, and what followed within the horizon. A near miss is a refused proposal."""

    episode: int
    situation: Situation
    action: Action
    collided: bool
    near_miss: bool


class Frames:
    """A journal listener that passes labelled frames to `take`.

    A tick whose horizon is cut short by a harmless end has no frame. Ticks are taken `hold_s`
    apart, since those in between say nearly the same.
    """

    def __init__(self, domain: Domain, horizon_s: float, take: Callable[[Frame], None]) -> None:
        self._domain, self._take, self._horizon_ns = domain, take, nanoseconds(horizon_s)
        self._apart_ns = nanoseconds(hazards_of(domain).hold_s)
        self._period_ns = nanoseconds(domain.period_s)
        self._open: deque[tuple[int, Frame]] = deque()
        self._begin()

    def _begin(self) -> None:
        self._seen, self._fresh = StateValidator(self._domain), False
        self._setpoint: Setpoint = ()
        self._goal: Point = ()
        self._mission: Mission | None = None
        self._next_ns = self._refused_ns = -math.inf
        self._open.clear()

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Ending) and event.crashed:
            self._close(math.inf, collided=True)
        elif isinstance(event, Injection) or event is GAP:  # what follows is not the action's doing
            self._next_ns = math.inf
            self._open.clear()
        elif isinstance(event, Goal):  # a mission's goals are in the pilot's stream alone
            self._goal = event.position
        elif entry.stream == "gate":
            self._follow(event, entry.now_ns)

    def _follow(self, event: Event, now_ns: int) -> None:
        if isinstance(event, Reset):
            self._begin()
        elif isinstance(event, Orders):
            self._mission = event.mission
        elif isinstance(event, State) and self._seen.admits(event.stamp_ns, now_ns):
            self._fresh = not self._seen.take(event, self._setpoint, now_ns)
        elif isinstance(event, Command) and event.reason is not Reason.SHUTDOWN:
            self._close(now_ns - self._horizon_ns + self._period_ns / 2, collided=False)
            self._answer(event, now_ns)

    def _answer(self, command: Command, now_ns: int) -> None:
        if command.reason in REFUSALS:
            self._refused_ns = now_ns
        if (
            self._fresh
            and now_ns >= self._next_ns
            and self._domain.actions.contains(command.action)
        ):
            self._next_ns = now_ns + self._apart_ns - self._period_ns / 2
            frame = Frame(command.episode, self._situation(), command.action, False, False)
            self._open.append((now_ns, frame))
        self._setpoint, self._fresh = command.setpoint, False

    def _situation(self) -> Situation:
        """Return the situation with copies of the readings, as the memory reuses its arrays."""
        readings = {name: array.copy() for name, array in self._seen.readings.items()}
        setpoint = self._setpoint or self._domain.envelope.holding(readings)
        return self._domain.confined(Situation(readings, setpoint, self._goal, self._mission))

    def _close(self, until_ns: float, *, collided: bool) -> None:
        while self._open and self._open[0][0] <= until_ns:
            at_ns, frame = self._open.popleft()
            self._take(frame._replace(collided=collided, near_miss=self._refused_ns >= at_ns))
