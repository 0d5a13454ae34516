"""Turns a program into the stages of an automaton, by exploring every way that it can go.

A state is what is left to do, the bans that still matter, and where the vehicle is. So a loop with
a count is unrolled, and the same step is two stages if other places are barred the second time.
No geometry is needed: `verifier` adds that.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from twinpilot.missions.program import (
    HOME,
    Ban,
    Do,
    Go,
    If,
    Land,
    Program,
    Repeat,
    Resume,
    Step,
    Steps,
    Wait,
    numbered,
    with_blocks,
)
from twinpilot.missions.wording import named
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import NO_STAGE, Condition, Interrupt, Mission, Stage

MOST_STAGES = 5000
LONGEST_WAIT_S = 3600.0
COMPLETE = "mission complete"


class StepError(InputError):
    """A step cannot be done, and the message names it."""

    def __init__(self, step: Step, problem: str) -> None:
        super().__init__(f"{problem}, in {named(step)}")


@dataclass(frozen=True)
class _Guard:
    """An `if failed` whose step is under way."""

    test: If


class _State(NamedTuple):
    """`at` is the last place visited while the vehicle is still there, and `idle` says that it has
    done nothing there. The leg `back` would take it there again. Only the first `armed` handlers
    can interrupt. One that is under way `suspended` another state.
    """

    rest: tuple[Step | _Guard, ...]
    bans: tuple[Ban, ...]
    armed: int
    barred: tuple[str, ...] = ()
    at: str = ""
    idle: bool = False
    suspended: _State | None = None
    back: Go | None = None

    def __hash__(self) -> int:
        """Leave out most of the steps, or a long program would take quadratic time."""
        return hash((len(self.rest), self.rest[:3], self.bans, self.barred, self.at))

    @property
    def zones(self) -> tuple[str, ...]:
        early = (ban.place for ban in self.bans if ban.when == "until")
        return tuple(dict.fromkeys((*self.barred, *early)))

    def having_visited(self, place: str) -> _State:
        now = [ban.place for ban in self.bans if (ban.when, ban.visit) == ("after", place)]
        bans = tuple(ban for ban in self.bans if ban.visit != place)
        barred = tuple(dict.fromkeys((*self.barred, *now)))
        return self._replace(bans=bans, barred=barred, at=place, idle=True)


class Node(NamedTuple):
    """A stage that has no geometry yet, with its step and the place that it begins at."""

    stage: Stage
    step: Step | None
    at: str


class Compiled:
    """A program's automaton. Building it raises `InputError` for a program that cannot be right."""

    def __init__(self, program: Program) -> None:
        self.program = numbered(program)
        # One that ends the mission comes before one that returns to it.
        self._handlers = sorted(self.program.handlers, key=lambda each: each.resumes)
        conditions = [each.condition for each in self._handlers]
        if twice := [each for each in conditions if conditions.count(each) > 1]:
            raise InputError(f"it has two rules for '{twice[0]}'; join them into one")
        self._indices: dict[_State, int] = {}
        self._states: list[_State] = []
        self._reached: set[int] = set()
        self.nodes: list[Node] = []
        self._index(_State(self.program.steps, self.program.bans, len(self._handlers)))
        for state in self._states:  # which grows as they are explored
            self.nodes.append(self._node(state))
        missed = [step for step in self.program.all_steps() if step.number not in self._reached]
        if missed and self.program.steps:
            problem = "a landing or an endless loop comes first, so it is never done"
            raise StepError(missed[0], problem)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(node.stage for node in self.nodes)

    def remainder(self, stage: int) -> Program:
        """Return the program that is left as a stage begins, with the rules as they then stand."""
        state = self._states[stage]
        outermost = state
        while outermost.suspended:
            outermost = outermost.suspended
        handlers = tuple(
            each._replace(steps=_avoiding(state.barred, each.steps))
            for each in self._handlers[: outermost.armed]
        )
        steps = _avoiding(state.barred, _left_in(state))
        return Program(steps, self.program.limits, state.bans, handlers)

    def way_back(self, stage: int) -> Steps:
        """Return the leg to the place at which a stage is done, if it is done at one."""
        back = self._states[stage].back
        return _avoiding(self._states[stage].barred, (back,)) if back else ()

    def _index(self, state: _State) -> int:
        state = self._unfolded(state)
        if state not in self._indices:
            if len(self._states) == MOST_STAGES:
                raise InputError(f"with its loops unrolled it has more than {MOST_STAGES} stages")
            self._indices[state] = len(self._states)
            self._states.append(state)
        return self._indices[state]

    def _unfolded(self, state: _State) -> _State:
        """Open lists and loops until the first step is one that a single stage does."""
        for _ in range(MOST_STAGES):
            if not state.rest:
                return self._ended(state)
            first, *rest = state.rest
            self._reached.add((first.test if isinstance(first, _Guard) else first).number)
            if rest and isinstance(rest[0], If) and not rest[0].condition:
                rest[0] = _Guard(rest[0])
            if isinstance(first, Resume):
                state = self._resumed(state, first)
            elif (parts := self._parts(first, state)) is not None:
                state = state._replace(rest=(*parts, *rest))
            else:
                back = None if isinstance(first, Go) else state.back
                return state._replace(rest=(first, *rest), back=back)
        raise InputError("a loop in it has nothing to do")

    def _ended(self, state: _State) -> _State:
        """Keep the handlers that bail out, since a drone that hovers at the end may need to."""
        armed = min(state.armed, sum(not each.resumes for each in self._handlers))
        return _State((), state.bans, armed, state.barred, state.at) if armed else _State((), (), 0)

    def _parts(self, step: Step | _Guard, state: _State) -> Steps | None:
        """Return the steps that a step comes down to, or None if it is simple enough."""
        match step:
            case _Guard(test):
                return test.otherwise
            case If(None):
                raise StepError(step, "no step comes before it that could fail")
            case Repeat((), _, _) | Repeat(_, 0):
                raise StepError(step, "the loop has nothing to do")
            case Repeat(steps, times, None):
                return steps if times == 1 else (*steps, replace(step, times=times and times - 1))
            case Go((_, _, *_) as places, "either"):
                free = tuple(each for each in places if not self._is_barred(each, step, state))
                return None if free == places else (replace(step, places=free or places[:1]),)
            case Go((first, _, *_), "listed" | "any"):
                return replace(step, places=(first,)), replace(step, places=step.places[1:])
        return None

    def _resumed(self, state: _State, step: Step) -> _State:
        if (before := state.suspended) is None:
            raise StepError(step, "only a 'whenever' can resume")
        rest, back = before.rest, before.back
        # What was being done at a place has to be finished there.
        if back and back.places != (state.at,):
            rest = (back, *rest)
        return state._replace(rest=rest, armed=before.armed, suspended=before.suspended, back=back)

    def _node(self, state: _State) -> Node:
        if not state.rest:
            end = Stage("end", text=COMPLETE)
            return Node(replace(end, interrupts=self._interrupts(end, state)), None, "")
        step, done = state.rest[0], state._replace(rest=state.rest[1:], idle=False)
        assert not isinstance(step, _Guard)
        here = tuple(zone for zone in state.zones if zone != state.at)
        stage = Stage("end", step.number, named(step), limits=Mission(avoid=here))
        match step:
            case Go():
                stage = self._leg(stage, step, state)
            case Land():
                stage = replace(
                    stage, kind="land", name=state.at, next=self._index(_State((), (), 0))
                )
            case Do(skill):
                stage = replace(stage, kind="do", name=skill, **self._exits(done))
            case Wait():
                stage = self._wait(stage, step, done)
            case If(Condition() as condition, then, otherwise):
                stage = self._test(stage, condition, state, then, otherwise)
            case Repeat(steps, _, Condition() as until):
                stage = self._test(stage, until, state, (), (*steps, step))
        return Node(replace(stage, interrupts=self._interrupts(stage, state)), step, state.at)

    def _leg(self, stage: Stage, go: Go, state: _State) -> Stage:
        place, after = go.places[0], state._replace(rest=state.rest[1:], at="", idle=False)
        if self._is_barred(place, go, state):
            raise StepError(go, self._conflict(place, state))
        zones = tuple(dict.fromkeys(state.zones + go.avoiding))
        exits: dict[str, Any] = {"otherwise": self._on_failure(after)}
        if go.places[1:]:
            others = replace(go, places=go.places[1:])
            exits["otherwise"] = self._index(after._replace(rest=(others, *after.rest)))
        # A zone cannot begin round the vehicle, and a visit is a new one only after leaving.
        if state.at in zones or (state.at == place != HOME and state.idle):
            stage = replace(stage, kind="leave", name=HOME if state.at == place else place)
            zones = tuple(zone for zone in zones if zone != state.at)
            exits["next"] = self._index(after._replace(rest=state.rest))
        else:
            arrived = after.having_visited(place)._replace(rest=(*go.at_each, *after.rest))
            if place not in arrived.zones:
                back = replace(go, places=(place,), order="listed", at_each=())
                arrived = arrived._replace(back=back)
            stage, exits["next"] = replace(stage, kind="go", name=place), self._index(arrived)
        limits = Mission(avoid=zones, max_speed_mps=go.max_speed_mps)
        return replace(stage, limits=limits, policy=go.policy, **exits)

    def _wait(self, stage: Stage, wait: Wait, done: _State) -> Stage:
        if LONGEST_WAIT_S < wait.seconds < math.inf:
            raise StepError(wait, f"a wait lasts at most {LONGEST_WAIT_S:g} s")
        exits = self._exits(done)
        if wait.seconds < math.inf and (exits["otherwise"] == NO_STAGE or not wait.until):
            exits["otherwise"] = exits["next"]  # the time was asked for, so its end is no failure
        condition = wait.until or Condition()
        return replace(stage, kind="wait", seconds=wait.seconds, condition=condition, **exits)

    def _test(
        self, stage: Stage, condition: Condition, state: _State, then: Steps, otherwise: Steps
    ) -> Stage:
        yes, no = (
            self._index(state._replace(rest=(*each, *state.rest[1:]))) for each in (then, otherwise)
        )
        return replace(stage, kind="test", condition=condition, next=yes, otherwise=no)

    def _exits(self, done: _State) -> dict[str, Any]:
        """Give where a step leads if it succeeds, and where the nearest `if failed` has it lead."""
        return {"next": self._index(done), "otherwise": self._on_failure(done)}

    def _on_failure(self, done: _State) -> int:
        for at, guard in enumerate(done.rest):
            if isinstance(guard, _Guard):
                return self._index(done._replace(rest=(*guard.test.then, *done.rest[at + 1 :])))
        return NO_STAGE

    def _interrupts(self, stage: Stage, state: _State) -> tuple[Interrupt, ...]:
        """Give the ways to the handlers. While one runs, only those before it can break in."""
        at = "" if stage.kind == "go" else state.at
        interrupts = []
        for rank, handler in enumerate(self._handlers[: state.armed]):
            if handler.resumes and stage.kind == "land":
                continue
            suspended = state._replace(at="", idle=False) if handler.resumes else None
            inside = _State(handler.steps, state.bans, rank, state.barred, at, False, suspended)
            interrupts.append(Interrupt(handler.condition, self._index(inside)))
        return tuple(interrupts)

    def _is_barred(self, place: str, go: Go, state: _State) -> bool:
        return place in (*self.program.limits.avoid, *state.zones, *go.avoiding)

    def _conflict(self, place: str, state: _State) -> str:
        for ban in state.bans:
            if (ban.place, ban.when) == (place, "until"):
                return f"{place} is barred until {ban.visit} has been visited"
        for ban in self.program.bans:
            if (ban.place, ban.when) == (place, "after") and place in state.barred:
                return f"{place} is barred once {ban.visit} has been visited"
        return f"it says both to visit and to avoid {place}"


def _avoiding(places: tuple[str, ...], steps: Steps) -> Steps:
    """Bar places on every leg, so that the ban still ends with the mission."""
    barred = (
        replace(each, avoiding=tuple(dict.fromkeys(each.avoiding + places)))
        if isinstance(each, Go)
        else each
        for each in steps
    )
    return tuple(with_blocks(each, partial(_avoiding, places)) for each in barred)


def _left_in(state: _State) -> Steps:
    left: Steps = ()
    for step in state.rest:
        if isinstance(step, Resume) and (before := state.suspended):
            return (*left, *([before.back] if before.back else []), *_left_in(before))
        if isinstance(step, _Guard):  # as an `if failed` again, it would cover only the last step
            left = (*((Repeat(left, 1),) if left[1:] else left), step.test)
        elif not (left and _never_ends(left[-1])):
            left += (step,)
    return left


def _never_ends(step: Step) -> bool:
    return isinstance(step, Land) or (isinstance(step, Repeat) and step.is_endless)
