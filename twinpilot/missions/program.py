"""The mission language: a program's steps and rules, and the names that it may use.

`syntax` spells a program, `compiler` turns it into an automaton, and `reading` finds one in plain
words.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Literal, NamedTuple

from twinpilot.runtime.foresight import Quantity
from twinpilot.runtime.types import Condition, Mission

HOME = "home"  # where the vehicle set off, unless the site has a place of that name
LANES = ("left", "middle", "right")
MOST_LISTED = 12

Order = Literal["listed", "any", "either"]


@dataclass(frozen=True)
class Names:
    """What a site calls things. An alias stands for a place, a skill or an event."""

    places: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    events: tuple[str, ...] = ()
    policies: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    quantities: Mapping[str, Quantity] = field(default_factory=dict)

    def members(self, group: str) -> tuple[str, ...]:
        """Return a declared group's places, or else those with these words in their names."""
        words = group.casefold().split()
        for name, places in self.groups.items():
            if name.casefold().split() == words:
                return places
        return tuple(each for each in self.places if set(words) <= set(each.casefold().split()))

    def known(self, kind: str) -> str:
        """List the names of one kind, such as "places", for a refusal."""
        names = getattr(self, kind)
        listed = ", ".join(names[:MOST_LISTED]) + (", ..." if names[MOST_LISTED:] else "")
        return f"the {kind} are {listed}" if listed else f"there are no named {kind}"


@dataclass(frozen=True)
class Numbered:
    """A step's `number` counts through its program from 1, once `numbered` has given it one."""

    number: int = field(default=0, kw_only=True)


@dataclass(frozen=True)
class Go(Numbered):
    """Go to places, and do the steps of `at_each` on arriving at each one.

    `heading_deg` is by the compass. `avoiding` and `max_speed_mps` hold for these legs alone.
    """

    places: tuple[str, ...]
    order: Order = "listed"
    height_m: float | None = None
    heading_deg: float | None = None
    max_speed_mps: float = math.inf
    avoiding: tuple[str, ...] = ()
    policy: str = ""
    at_each: Steps = ()


@dataclass(frozen=True)
class Wait(Numbered):
    """Stay in place for a time, or `until` a condition holds and then for at most that time."""

    seconds: float = math.inf
    until: Condition | None = None


@dataclass(frozen=True)
class Do(Numbered):
    """Call one of the user's skills, and wait for its result."""

    skill: str


@dataclass(frozen=True)
class Land(Numbered):
    """Land or park, which ends the mission."""


@dataclass(frozen=True)
class Resume(Numbered):
    """Go back to the step that a `Whenever` interrupted."""


@dataclass(frozen=True)
class Repeat(Numbered):
    """Do the steps so many `times` in all, or `until` a condition holds, or else forever."""

    steps: Steps
    times: int | None = None
    until: Condition | None = None

    @property
    def is_endless(self) -> bool:
        return self.times is None and self.until is None


@dataclass(frozen=True)
class If(Numbered):
    """Test a condition once. With none, test whether the step before this one failed."""

    condition: Condition | None
    then: Steps
    otherwise: Steps = ()


Step = Go | Wait | Do | Land | Resume | Repeat | If
Steps = tuple[Step, ...]
_BLOCKS = ("at_each", "steps", "then", "otherwise")


class Ban(NamedTuple):
    """A place that is barred `until` or `after` the visit of another."""

    place: str
    when: Literal["until", "after"]
    visit: str


class Whenever(NamedTuple):
    """Steps that take the place of the rest of the mission, as soon as a condition holds."""

    condition: Condition
    steps: Steps

    @property
    def resumes(self) -> bool:
        return any(isinstance(step, Resume) for step in nested(self.steps))


@dataclass(frozen=True)
class Program:
    """Steps in order, and the rules that stand meanwhile. The `limits` outlast the steps."""

    steps: Steps = ()
    limits: Mission = field(default_factory=Mission)
    bans: tuple[Ban, ...] = ()
    handlers: tuple[Whenever, ...] = ()

    @property
    def is_a_trip(self) -> bool:
        """Whether it is no more than places in order, with limits and perhaps a landing."""
        plain = (
            isinstance(step, Land)
            or (isinstance(step, Go) and step == Go(step.places, number=step.number))
            for step in self.steps
        )
        return all(plain) and not (self.bans or self.handlers)

    def all_steps(self) -> Iterator[Step]:
        """Yield every step, at any depth, and those of the handlers too."""
        for steps in (self.steps, *(each.steps for each in self.handlers)):
            yield from nested(steps)


def trip_steps(places: tuple[str, ...], *, lands: bool) -> Steps:
    legs = (Go(places),) if places else ()
    return (*legs, Land()) if lands else legs


def nested(steps: Steps) -> Iterator[Step]:
    """Yield the steps, each followed by those inside it."""
    for step in steps:
        yield step
        for block in blocks_of(step).values():
            yield from nested(block)


def blocks_of(step: Step) -> dict[str, Steps]:
    """Return the steps that are directly inside a step, by the field that holds them."""
    return {name: getattr(step, name) for name in _BLOCKS if hasattr(step, name)}


def with_blocks(step: Step, change: Callable[[Steps], Steps]) -> Step:
    blocks: dict[str, Any] = {name: change(block) for name, block in blocks_of(step).items()}
    return replace(step, **blocks)


def numbered(program: Program) -> Program:
    """Number the steps in the order in which they are written."""
    numbers = count(1)

    def in_order(steps: Steps) -> Steps:
        return tuple(with_blocks(replace(each, number=next(numbers)), in_order) for each in steps)

    steps = in_order(program.steps)
    handlers = tuple(each._replace(steps=in_order(each.steps)) for each in program.handlers)
    return replace(program, steps=steps, handlers=handlers)
