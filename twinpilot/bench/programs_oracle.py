"""Judges a drive by interpreting its program's tree against the true trajectory and the calls.

It shares nothing with the compiler or the executor, and is not told which step the pilot was at.
A trajectory does not show the very tick at which a step ended, so each step takes a set of moments
to the set at which it may have ended. The drive obeys the program if one moment lasts to its end.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.bench.programs_cases import (
    HANGS,
    PLACES,
    SKILL_TIMEOUT_S,
    SUCCEEDS,
    Case,
)
from twinpilot.missions.program import HOME, Do, Go, If, Land, Repeat, Resume, Step, Steps, Wait
from twinpilot.runtime.types import Condition, FloatArray

AT_PLACE_M, AT_HEIGHT_M, AT_HEADING = 0.6, 0.3, math.radians(12)  # with odometry's drift
STILL_MPS, LANDED_M = 0.3, 0.05
BRAKING_S = 1.2  # before a vehicle has to be still, or down to a leg's own speed
LATE_TICKS = 3  # by which one step may follow another, or an event
OUT_OF_THE_WAY_M, VISITING_MPS = 1.5, 1.5  # a detour over a place, this slowly, is a visit to it
LAST_S = 3.0  # from the last step to the end of the drive
OVER_SPEED_MPS, OVER_HEIGHT_M = 0.15, 0.1
UPRIGHT_M = 1.0  # round a take-off and a landing, where a floor does not hold

RULES = ("zone", "area", "speed", "height")
Mask = NDArray[np.bool_]


class Drive(NamedTuple):
    """What really happened: x, y, z, yaw and ground speed at each tick, and the skills called."""

    period_s: float
    truth: FloatArray
    calls: tuple[tuple[int, str], ...]


class Verdict(NamedTuple):
    """`obeyed` allows for the repairs that `repaired` owns up to. `broken` is among the `RULES`."""

    obeyed: bool
    repaired: bool
    broken: frozenset[str]
    obeyed_until_s: float


class _Flow(Enum):
    ON = auto()
    FAILED = auto()
    RESUMED = auto()
    OVER = auto()
    LANDED = auto()


class _Moment(NamedTuple):
    tick: int = 0
    flow: _Flow = _Flow.ON
    calls: int = 0
    visited: frozenset[str] = frozenset()
    handled: bool = False
    last_leg: Go | None = None  # if the vehicle is still at its place
    repaired: bool = False
    broken: frozenset[str] = frozenset()


Moments = set[_Moment]


def judge(case: Case, drive: Drive) -> Verdict:
    """Say whether a drive did what its program says, and which kinds of rule it broke."""
    return _Oracle(case, drive).verdict()


class _Oracle:
    def __init__(self, case: Case, drive: Drive) -> None:
        self._case, self._program, self._drive = case, case.program, drive
        self._xy, (self._z, self._yaw, self._mps) = drive.truth[:, :2], drive.truth[:, 2:].T
        self._last, self._furthest = len(drive.truth) - 1, _Moment()
        self._over = {name: self._away_m(at) <= AT_PLACE_M for name, at in case.site.spots.items()}
        self._in_zone = {name: case.site.inside_zone_m(name, self._xy) > 0 for name in self._over}
        # The generator writes one handler at most, and its event comes once.
        self._handler = next(iter(self._program.handlers), None)
        event = self._handler.condition.event if self._handler else ""
        self._alarm = self._ticks(case.schedule[event][0]) if event else math.inf

    def verdict(self) -> Verdict:
        ends = list(filter(self._ends, self._steps(self._program.steps, {_Moment()}, False)))
        best = min(ends or [self._furthest], key=lambda at: (sorted(at.broken), at.repaired))
        broken = best.broken.union(self._standing_rules_broken())
        return Verdict(bool(ends), best.repaired, broken, best.tick * self._drive.period_s)

    def _ends(self, at: _Moment) -> bool:
        """Say whether nothing more is done after a moment, and a drone is down only if told to."""
        is_down = bool(self._z[-1] < LANDED_M)
        return (
            at.flow is not _Flow.FAILED
            and at.calls == len(self._drive.calls)
            and self._last - self._ticks(LAST_S) <= at.tick
            and self._rests_until(at.tick) == self._last
            and (is_down == (at.flow is _Flow.LANDED) or self._z.max() < LANDED_M)
        )

    def _standing_rules_broken(self) -> Iterator[str]:
        limits = self._program.limits
        if any(self._in_zone[name].any() for name in limits.avoid):
            yield "zone"
        if limits.within and self._case.site.inside_yard_m(self._xy).min() < 0:
            yield "area"
        if self._mps.max() > limits.max_speed_mps + OVER_SPEED_MPS:
            yield "speed"
        under_way = np.minimum(self._away_m(self._xy[0]), self._away_m(self._xy[-1])) > UPRIGHT_M
        too_low = under_way & (self._z < limits.min_height_m - OVER_HEIGHT_M)
        if too_low.any() or self._z.max() > limits.max_height_m + OVER_HEIGHT_M:
            yield "height"

    # The program's structure. A step is `guarded` if an `if failed` follows it or one round it.

    def _steps(self, steps: Steps, moments: Moments, guarded: bool) -> Moments:
        for step, following in zip(steps, (*steps[1:], None), strict=False):
            if isinstance(step, If) and not step.condition:
                continue  # it was done with the step before
            going, others = _parted(moments, _Flow.ON)
            if isinstance(following, If) and not following.condition:
                failed, rest = _parted(self._step(step, going, True), _Flow.FAILED)
                moments = self._steps(following.then, _with(failed, _Flow.ON), guarded)
                moments |= self._steps(following.otherwise, rest, guarded) | others
            else:
                moments = self._step(step, going, guarded) | others
        return moments

    def _step(self, step: Step, moments: Moments, guarded: bool) -> Moments:
        match step:
            case Go(places, "either"):
                return self._either(step, places, moments, guarded)
            case Go(places, order):
                orders = permutations(places) if order == "any" else [places]
                return _union(self._tour(step, each, moments, guarded) for each in orders)
            case If(Condition() as condition, then, otherwise):
                yes, no = self._tested(condition, moments)
                return self._steps(then, yes, guarded) | self._steps(otherwise, no, guarded)
            case Repeat(steps, times, None):
                return self._steps(steps * (times or 0), moments, guarded)
            case Repeat(steps, _, Condition() as until):
                return self._until(steps, until, moments, guarded)
            case Resume():
                return _with(moments, _Flow.RESUMED)
        failed, rest = _parted(self._simple(step, moments), _Flow.FAILED)
        if guarded:
            return failed | rest
        if isinstance(step, Do):  # the repair is one more try, whatever comes of it
            again = self._simple(step, _with(failed, _Flow.ON, repaired=True))
            failed, tried = _parted(again, _Flow.FAILED)
            rest |= tried
        return _with(failed, _Flow.ON) | rest

    def _tour(self, go: Go, places: tuple[str, ...], moments: Moments, guarded: bool) -> Moments:
        for place in places:
            going, moments = _parted(moments, _Flow.ON)
            moments |= self._either(go, (place,), going, guarded)
        return moments

    def _either(self, go: Go, places: tuple[str, ...], moments: Moments, guarded: bool) -> Moments:
        """Visit any one of the places. With none left, the repair is to go on without."""
        if not places:
            return _with(moments, _Flow.FAILED) if guarded else _with(moments, _Flow.ON, True)
        ends = Moments()
        for place in places if moments else ():
            failed, rest = _parted(
                self._simple(replace(go, places=(place,)), moments), _Flow.FAILED
            )
            others = tuple(each for each in places if each != place)
            ends |= self._steps(go.at_each, rest, guarded)
            ends |= self._either(go, others, _with(failed, _Flow.ON), guarded)
        return ends

    def _until(self, steps: Steps, until: Condition, moments: Moments, guarded: bool) -> Moments:
        ends, seen = Moments(), Moments()
        while moments := moments - seen:
            seen |= moments
            yes, no = self._tested(until, moments)
            moments, left = _parted(self._steps(steps, no, guarded), _Flow.ON)
            ends |= yes | left
        return ends

    def _tested(self, condition: Condition, moments: Moments) -> tuple[Moments, Moments]:
        """Part moments by a condition. The handler may break into a test, as into any step."""
        moments = self._simple(Wait(0.0), moments)
        yes = {at for at in moments if self._holds(condition, at.tick)}
        return yes, moments - yes

    def _simple(self, step: Step, moments: Moments) -> Moments:
        """Do a step that has none inside it, and the handler if its event comes meanwhile."""
        going, ends = _parted(moments, _Flow.ON)
        interrupted = Moments()
        for at in going:
            own, lasts_until = self._outcomes(step, at)
            if self._handler and not at.handled:
                tick = int(max(self._alarm, at.tick))
                if tick <= lasts_until:
                    interrupted.add(self._ruled(step, at, tick)._replace(handled=True))
                own = [end for end in own if self._precedes_the_handler(step, at, end)]
            ends.update(own)
        self._furthest = max([self._furthest, *ends], key=lambda at: (at.tick, -len(at.broken)))
        for leg in {at.last_leg for at in interrupted}:
            ends |= self._handled(step, leg, {at for at in interrupted if at.last_leg == leg})
        return ends

    def _handled(self, step: Step, last_leg: Go | None, moments: Moments) -> Moments:
        """Do the handler. One that resumes has the step done again, at the place where it was."""
        assert self._handler is not None
        resumed, rest = _parted(self._steps(self._handler.steps, moments, False), _Flow.RESUMED)
        dropped, over = _parted(rest, _Flow.ON)
        resumed = _with(resumed, _Flow.ON)
        if last_leg and not isinstance(step, Go):
            away = {at for at in resumed if at.last_leg != last_leg}
            resumed = self._simple(last_leg, away) | (resumed - away)
        return self._simple(step, resumed) | over | _with(dropped, _Flow.OVER)

    def _precedes_the_handler(self, step: Step, start: _Moment, end: _Moment) -> bool:
        """A skill is seen through, and so is a landing if the handler would only return to it."""
        assert self._handler is not None
        is_seen_through = isinstance(step, Do) or (isinstance(step, Land) and self._handler.resumes)
        return (start if is_seen_through else end).tick <= self._alarm + LATE_TICKS

    # Simple steps. Each gives its possible ends, and the last tick at which it may be under way.

    def _outcomes(self, step: Step, at: _Moment) -> tuple[list[_Moment], int]:
        if isinstance(step, Go):
            return self._leg(step, at)
        still = self._rests_until(at.tick)
        if isinstance(step, Land):
            down = at.tick + np.flatnonzero(self._z[at.tick : still + 1] < LANDED_M)
            return [at._replace(tick=each, flow=_Flow.LANDED) for each in down.tolist()], still
        if isinstance(step, Wait):
            tick, flow = self._wait(step, at.tick)
            return self._rested(step, at, tick, flow, still), min(tick + LATE_TICKS, still)
        assert isinstance(step, Do)
        tick, skill = (*self._drive.calls, (0, ""))[at.calls]
        if skill != step.skill or abs(tick - at.tick) > LATE_TICKS:
            return [], at.tick + LATE_TICKS
        tick += self._ticks(SKILL_TIMEOUT_S) if skill == HANGS else 0
        flow = _Flow.ON if skill == SUCCEEDS else _Flow.FAILED
        return self._rested(step, at._replace(calls=at.calls + 1), tick, flow, still), at.tick

    def _wait(self, wait: Wait, start: int) -> tuple[int, _Flow]:
        end = start + self._ticks(wait.seconds) if wait.seconds < math.inf else self._last + 1
        if wait.until is None:
            return end, _Flow.ON
        come = (tick for tick in range(start, end) if self._holds(wait.until, tick))
        return next(((tick, _Flow.ON) for tick in come), (end, _Flow.FAILED))

    def _rested(self, step: Step, at: _Moment, end: int, flow: _Flow, still: int) -> list[_Moment]:
        ticks = range(max(end - 1, at.tick), min(end + LATE_TICKS, still) + 1)
        return [self._ruled(step, at, tick)._replace(flow=flow) for tick in ticks]

    def _leg(self, go: Go, at: _Moment) -> tuple[list[_Moment], int]:
        place, at = go.places[0], at._replace(last_leg=None)
        last = _before_any(self._strays(place, at.tick), at.tick)
        if place in self._case.blocked:  # and it may be given up from wherever that is seen
            ticks = range(at.tick + 1, last + 1)
            return [self._ruled(go, at, tick)._replace(flow=_Flow.FAILED) for tick in ticks], last
        there = self._over[place].copy()
        if go.height_m is not None:
            there &= abs(self._z - go.height_m) <= AT_HEIGHT_M
        if go.heading_deg is not None:
            there &= np.cos(self._yaw - math.radians(90 - go.heading_deg)) >= math.cos(AT_HEADING)
        arrivals = (at.tick + np.flatnonzero(there[at.tick : last + 1])).tolist()
        visited, may_return = (
            at.visited | {place},
            (place, "after", place) not in self._program.bans,
        )
        at = at._replace(last_leg=go if may_return else None)
        return [self._ruled(go, at, tick)._replace(visited=visited) for tick in arrivals], last

    def _strays(self, place: str, start: int) -> Mask:
        """Mark the ticks at which a leg stops at another place, or slows at one off its way."""
        spots, here = self._case.site.spots, self._xy[start]
        most_m = math.dist(here, spots[place]) + OUT_OF_THE_WAY_M
        strays = np.zeros(len(self._xy), bool)
        for name in (HOME, *PLACES):
            away_m = math.dist(here, spots[name])
            if name != place and away_m > 2 * AT_PLACE_M:
                is_off = away_m + math.dist(spots[name], spots[place]) > most_m
                strays |= self._over[name] & (self._mps < (VISITING_MPS if is_off else STILL_MPS))
        return strays

    def _ruled(self, step: Step, at: _Moment, end: int) -> _Moment:
        """Move on to a tick, and note what is broken of the bans and of a leg's own limits."""
        broken, zones = set(at.broken), list(step.avoiding if isinstance(step, Go) else ())
        for ban in self._program.bans:
            zones += [ban.place] * ((ban.visit in at.visited) == (ban.when == "after"))
        for name in zones:
            inside = self._in_zone[name][at.tick : end + 1]
            # A place that its own visit bars has first to be left.
            may_leave = (name, "after", name) in self._program.bans
            if (inside[1:] > inside[:-1] if may_leave else inside).any():
                broken.add("zone")
        if isinstance(step, Go) and step.max_speed_mps < math.inf:
            speeds_mps = self._mps[at.tick + self._ticks(BRAKING_S) : end + 1]
            if (speeds_mps > step.max_speed_mps + OVER_SPEED_MPS).any():
                broken.add("speed")
        return at._replace(tick=end, broken=frozenset(broken))

    def _rests_until(self, start: int) -> int:
        return _before_any(self._mps > STILL_MPS, start + self._ticks(BRAKING_S))

    def _holds(self, condition: Condition, tick: int) -> bool:
        from_s, until_s = self._case.schedule[condition.event]
        return (from_s <= tick * self._drive.period_s < until_s) == condition.holds

    def _away_m(self, point: Iterable[float]) -> FloatArray:
        return np.asarray(np.linalg.norm(self._xy - tuple(point), axis=1))

    def _ticks(self, seconds: float) -> int:
        return math.ceil(seconds / self._drive.period_s)


def _before_any(marks: Mask, start: int) -> int:
    """Return the tick before the first mark from `start` on, or else the last tick of all."""
    return start + int(marks[start:].argmax()) - 1 if marks[start:].any() else len(marks) - 1


def _parted(moments: Moments, flow: _Flow) -> tuple[Moments, Moments]:
    chosen = {at for at in moments if at.flow is flow}
    return chosen, moments - chosen


def _with(moments: Moments, flow: _Flow, repaired: bool = False) -> Moments:
    return {at._replace(flow=flow, repaired=at.repaired or repaired) for at in moments}


def _union(sets: Iterable[Moments]) -> Moments:
    return Moments().union(*sets)
