"""Finds the moments in records that lead up to an intervention by the planner or the gate."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.replay import Case
from twinpilot.records.finding import naming, readable, records_of
from twinpilot.records.following import BEFORE_A_CRASH_S, PilotFollower, PilotTick
from twinpilot.records.reader import GAP
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.types import (
    REFUSALS,
    Action,
    Command,
    Reason,
    Request,
    Reset,
    Situation,
    Source,
    Trigger,
    nanoseconds,
)

LEAD_UP_S = 3.0  # the mistake comes before the help does
APART_S = 0.2  # ticks that are closer say nearly the same
MOST_MOMENTS = 4000
_ROUTINE = (Trigger.REFRESH, Trigger.PREFERENCE)  # with which the policy asks for no help


class Moment(NamedTuple):
    """A situation as the policy saw it, with the safe action of planner or gate, if any."""

    situation: Situation
    action: Action


def moments_in(paths: Sequence[Path], domain: Domain) -> list[Moment]:
    """Return the records' moments, or a repeatable sample of `MOST_MOMENTS` if there are more."""
    kept: list[Moment] = []
    rng, seen = np.random.default_rng(0), 0
    for record in records_of(domain, paths):
        with naming(record):
            for moment in _Finder(domain).moments(readable(record)):
                seen += 1
                if len(kept) < MOST_MOMENTS:
                    kept.append(moment)
                elif (place := rng.integers(seen)) < MOST_MOMENTS:
                    kept[place] = moment
    if not kept:
        raise InputError(
            f"{', '.join(map(str, paths)):.300}: the gate refused nothing, and no plan was "
            "needed but routine subgoals; record where the policy struggles, with the gate on"
        )
    return kept


def as_cases(moments: Iterable[Moment], domain: Domain) -> list[Case]:
    """Turn the moments that have an action into cases for the guide's store."""
    measure = quantities_of(domain).measure
    return [
        Case(situation, np.array(measure(situation), np.float64), (action,))
        for situation, action in moments
        if action
    ]


class _Finder:
    def __init__(self, domain: Domain) -> None:
        self._follower = PilotFollower(domain)
        self._recent: deque[tuple[int, Moment]] = deque()  # not known to lead up to anything, yet
        self._found: deque[tuple[int, Moment]] = deque()  # not known to be clear of a crash, yet
        self._now_ns = 0
        self._taken_ns: int | None = None

    def moments(self, entries: Iterable[Entry]) -> Iterator[Moment]:
        for entry in entries:
            event, tick = entry.event, self._follower.follow(entry)
            if isinstance(event, Ending):
                yield from self._end(event.crashed)
            elif event is GAP:  # which may hide a crash
                yield from self._end(crashed=True)
            elif tick is not None and isinstance(event, Command):
                self._on_command(event, tick)
                while self._found and self._age_s(self._found[0][0]) > BEFORE_A_CRASH_S:
                    yield self._found.popleft()[1]
            elif isinstance(event, Request) and event.trigger not in _ROUTINE:
                self._step_in()
            elif entry.stream == "pilot" and isinstance(event, Reset):
                yield from self._end(crashed=False)
        yield from self._end(crashed=False)

    def _on_command(self, command: Command, tick: PilotTick) -> None:
        self._now_ns, refused = command.stamp_ns, command.reason in REFUSALS
        due = self._taken_ns is None or abs(self._age_s(self._taken_ns)) >= APART_S
        if due and command.reason is not Reason.NOTHING_SAFE:  # by then it is too late to learn
            readings = {name: array.copy() for name, array in tick.known.readings.items()}
            situation = self._follower.aimed(tick.known._replace(readings=readings), tick.subgoal)
            helped = refused or (tick.verified and command.source is Source.PLAN)
            moment = Moment(situation, command.action if helped else ())
            self._recent.append((self._now_ns, moment))
            self._taken_ns = self._now_ns
        while self._recent and not 0 <= self._age_s(self._recent[0][0]) <= LEAD_UP_S:
            self._recent.popleft()
        if refused or command.source is Source.PLAN:
            self._step_in()

    def _step_in(self) -> None:
        self._found += self._recent
        self._recent.clear()

    def _end(self, crashed: bool) -> list[Moment]:
        """Flush the moments found. Those just before a crash are kept without their actions."""
        found = [each._replace(action=()) if crashed else each for _, each in self._found]
        self._found.clear()
        self._recent.clear()
        self._taken_ns = None
        return found

    def _age_s(self, stamp_ns: int) -> float:
        return (self._now_ns - stamp_ns) / nanoseconds(1)
