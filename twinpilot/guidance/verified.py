"""Finds the verified cases in a run's journal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from twinpilot.guidance.quantities import quantities_of
from twinpilot.records.following import BEFORE_A_CRASH_S, PilotFollower
from twinpilot.records.reader import GAP
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.types import NO_EPISODE, Action, Command, FloatArray, Situation, nanoseconds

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
    """Find the ticks on which a safe, committed plan was in control and the gate passed it."""
    stretches: dict[tuple[int, int], list[_Tick]] = defaultdict(list)  # by episode and gaps before
    crashed, follower = set(), PilotFollower(domain)
    gaps, under_way = 0, NO_EPISODE
    measure = quantities_of(domain).measure
    for entry in entries:
        event, tick = entry.event, follower.follow(entry)
        if isinstance(event, Ending):
            under_way = NO_EPISODE
            if event.crashed:
                crashed.add((event.episode, gaps))
        elif event is GAP:  # which may hide a crash
            crashed.add((under_way, gaps))
            gaps += 1
        elif entry.stream == "pilot" and isinstance(event, Command):
            case = None
            if tick is not None and tick.verified:
                quantities = np.array(measure(follower.aimed(tick.known)), np.float64)
                case = Case(tick.sensed, quantities, (event.action,))
            under_way = event.episode
            stretches[under_way, gaps].append(_Tick(event.stamp_ns, case))
    return [case for key, ticks in stretches.items() for case in _chained(ticks, key in crashed)]


def _chained(ticks: list[_Tick], crashed: bool) -> Iterator[Case]:
    """Yield the cases last first, so that each can take on the actions of the one after it."""
    trusted_until_ns = ticks[-1].stamp_ns - (nanoseconds(BEFORE_A_CRASH_S) if crashed else 0)
    actions: tuple[Action, ...] = ()
    for stamp_ns, case in reversed(ticks):
        if case is None or stamp_ns > trusted_until_ns:
            actions = ()
        else:
            actions = (case.actions + actions)[:MOST_ACTIONS]
            yield case._replace(actions=actions)
