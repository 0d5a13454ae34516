"""Rehearses a mission's legs, to choose a policy for each and to estimate its time and battery."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from twinpilot.missions.compiler import MOST_STAGES, Compiled
from twinpilot.missions.paper import on_paper
from twinpilot.missions.placing import Layout
from twinpilot.missions.program import If, Program, Repeat, nested
from twinpilot.missions.settings import MissionSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import BATTERY
from twinpilot.runtime.types import NO_STAGE, Mission, Point, Readings, Stage

MOST_REHEARSALS = 16  # a later leg is taken to go at the pace of those that are like it
ALIKE = 3.0  # the ratio of two lengths
UNREHEARSED_MPS = 1.0
USABLE = 0.8  # of the charge, since a rehearsal meets none of what is still unseen, and runs short


class Estimate(NamedTuple):
    """The time that a mission takes if no event holds and nothing fails, in seconds.

    One that is `open_ended` then never ends, and the time is that of going round once. `ends` says
    when each stage is over: first those on that course, and then those of every branch at soonest.
    """

    seconds: float
    open_ended: bool
    ends: tuple[tuple[float, Stage], ...]


class _Pace(NamedTuple):
    speed_mps: float
    way_m: float
    limit_mps: float


class Rehearsals:
    """Rehearses legs with each policy that may drive them. `select` puts a policy in the seat."""

    def __init__(
        self, layout: Layout, settings: MissionSettings, select: Callable[[str], None]
    ) -> None:
        self._layout, self._settings, self._select = layout, settings, select
        self._seconds: dict[tuple[Point, Point, Mission, str], float] = {}
        self._paces: list[_Pace] = []

    def with_policies(self, stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        """Give the policy that rehearses it fastest to each leg that has not asked for one."""
        chosen = {
            stage: min(
                ("", *self._settings.policies),
                key=lambda name: self._rehearsed_s(start, stage, name),
            )
            for start, stage in self._course(stages)
            if stage.goal and self._settings.policies and not stage.policy
        }
        return tuple(replace(each, policy=chosen.get(each, each.policy)) for each in stages)

    def estimate(self, stages: tuple[Stage, ...]) -> Estimate:
        course, seconds, ends = list(self._course(stages)), 0.0, []
        for start, stage in course:
            if stage.goal and stage.kind != "leave":
                seconds += self._leg_s(start, stage)
            elif stage.kind == "wait" and not stage.condition.event:
                seconds += stage.seconds
            ends.append((seconds, stage))
        goes_round = len(list(islice(on_paper(stages, ()), MOST_STAGES + 1))) > len(course)
        return Estimate(seconds, goes_round, (*ends, *self._soonest_ends(stages)))

    def _soonest_ends(self, stages: tuple[Stage, ...]) -> Iterator[tuple[float, Stage]]:
        """Yield each stage's end if legs are straight, and events and failures come at once."""
        waiting, seen = [(0.0, 0, self._layout.here)], {NO_STAGE}
        pace_mps = max((each.speed_mps for each in self._paces), default=math.inf)
        while waiting:
            start_s, index, at = heapq.heappop(waiting)
            if index in seen:
                continue
            seen.add(index)
            stage, end_s, there = stages[index], start_s, at
            if stage.kind == "go":
                end_s, there = start_s + math.dist(at[:2], stage.goal[:2]) / pace_mps, stage.goal
            elif stage.kind == "wait" and not stage.condition.event:
                end_s += stage.seconds
            yield end_s, stage
            heapq.heappush(waiting, (end_s, stage.next, there))
            for other in {stage.otherwise, *(each.stage for each in stage.interrupts)}:
                if other != stage.next:
                    heapq.heappush(waiting, (start_s, other, at))

    def _course(self, stages: tuple[Stage, ...]) -> Iterator[tuple[Point, Stage]]:
        """Yield each stage of the mission on paper once, with the point at which it begins."""
        at, seen = self._layout.here, set[int]()
        for stage in on_paper(stages, ()):
            if id(stage) in seen:
                return
            seen.add(id(stage))
            yield at, stage
            at = stage.goal[:3] if stage.goal and stage.kind != "leave" else at

    def _leg_s(self, start: Point, stage: Stage) -> float:
        limits = self._layout.limits.tightened(stage.limits)
        way_m = self._layout.survey.way_m(start, stage.goal, limits)
        way_m = way_m if way_m < math.inf else math.dist(start[:2], stage.goal[:2])
        if (seconds := self._rehearsed_s(start, stage, stage.policy)) < math.inf:
            if way_m > 1 and seconds:
                self._paces.append(_Pace(way_m / seconds, way_m, limits.max_speed_mps))
            return seconds
        return way_m / min(self._pace_mps(way_m, limits.max_speed_mps), limits.max_speed_mps)

    def _pace_mps(self, way_m: float, limit_mps: float) -> float:
        """Return the slowest pace among rehearsed legs of about this length, and under this limit.

        A short leg is mostly setting off and stopping, and says little of a long one.
        """
        paces = [each for each in self._paces if each.limit_mps == limit_mps] or self._paces
        alike = [each for each in paces if way_m / ALIKE <= each.way_m <= way_m * ALIKE] or paces
        return min((each.speed_mps for each in alike), default=UNREHEARSED_MPS)

    def _rehearsed_s(self, start: Point, stage: Stage, policy: str) -> float:
        leg = start, stage.goal, self._layout.limits.tightened(stage.limits)
        if (*leg, policy) not in self._seconds and len(self._seconds) < MOST_REHEARSALS:
            self._select(policy)
            self._seconds[(*leg, policy)] = self._layout.survey.seconds(*leg)
        return self._seconds.get((*leg, policy), math.inf)


def charge_in(readings: Readings) -> float:
    """Return the share of the battery that is left, or NaN if the vehicle does not say."""
    return float(readings[BATTERY][0]) if BATTERY in readings else math.nan


def in_words(estimate: Estimate, settings: MissionSettings, charge: float) -> str:
    told = f"{'One round' if estimate.open_ended else 'It'} takes about {estimate.seconds:.0f} s"
    if settings.endurance is None or math.isnan(charge):
        return f"{told}."
    share = estimate.seconds / settings.endurance
    return f"{told}, and {share:.0%} of the battery, which has {charge:.0%}."


def check_battery(
    estimate: Estimate, compiled: Compiled, settings: MissionSettings, charge: float
) -> None:
    """Refuse a mission that would run the battery flat, unless it keeps an eye on that."""
    alarms = {name for name, each in settings.thresholds.items() if each.comes_with_use()}
    only_lands = compiled.stages[0].kind == "land"  # which a flat battery is no reason to refuse
    if (
        settings.endurance is None
        or math.isnan(charge)
        or only_lands
        or alarms & _watched(compiled.program)
    ):
        return
    advice = f"; add 'whenever {min(alarms)} {{ go home; land }}'" if alarms else ""
    left = f"and {charge:.0%} of the battery is left{advice}"
    has_a_way_out = any(
        isinstance(each, Repeat) and each.until for each in compiled.program.all_steps()
    )
    if estimate.open_ended and not has_a_way_out:
        raise InputError(f"it has no end, {left}")
    for end_s, stage in estimate.ends:
        if end_s > USABLE * charge * settings.endurance:
            needed = max(estimate.seconds, end_s) / settings.endurance
            raise InputError(
                f"it would run flat in {stage.text}: it needs {needed:.0%} and a reserve, {left}"
            )


def _watched(program: Program) -> set[str]:
    """Return the events that are heeded again and again: by a handler, or by a test in a loop."""
    loops = [step for step in program.all_steps() if isinstance(step, Repeat)]
    tests = [
        each.condition for loop in loops for each in nested(loop.steps) if isinstance(each, If)
    ]
    conditions = (
        *(each.condition for each in program.handlers),
        *(loop.until for loop in loops),
        *tests,
    )
    return {each.event for each in conditions if each}
