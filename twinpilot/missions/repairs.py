"""Proposes how a mission may go on, once a step has failed that has no branch of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from twinpilot.missions.program import (
    HOME,
    Do,
    Go,
    If,
    Land,
    Program,
    Repeat,
    Step,
    Steps,
    Wait,
    nested,
)


def repairs(remainder: Program) -> Iterator[Program]:
    """Yield what could be done instead, the least change first. The failed step is the first."""
    failed, *rest = remainder.steps
    if isinstance(failed, Do):
        yield replace(remainder, steps=(failed, If(None, ()), *rest))
    if not isinstance(failed, Go) or failed.places == (HOME,):
        return
    onward = _without_what_was_for_the_place(tuple(rest))
    if not any(isinstance(step, Go | Land) for step in nested(onward)):
        return
    if not _acts_before_leaving(onward):
        yield replace(remainder, steps=onward)
    lands = any(isinstance(step, Land) for step in nested(onward))
    home = Go((HOME,), height_m=failed.height_m)  # since the way back may be clear only up there
    yield replace(remainder, steps=(home, Land()) if lands else (home,))


def _without_what_was_for_the_place(steps: Steps) -> Steps:
    """Drop the skills and pauses before the next leg. A wait for an event may guard that leg."""
    kept: list[Step] = []
    for at, step in enumerate(steps):
        inside = list(nested((step,)))
        if any(isinstance(each, Go | Land) for each in inside):
            return (*kept, *steps[at:])
        if any(isinstance(each, Wait | Repeat) and each.until for each in inside):
            kept.append(step)
    return tuple(kept)


def _acts_before_leaving(steps: Steps) -> bool:
    """Say whether a skill or a landing may come where the vehicle got stuck, before any leg."""
    if not steps:
        return False
    first, rest = steps[0], steps[1:]
    match first:
        case If(_, then, otherwise):
            return _acts_before_leaving(then + rest) or _acts_before_leaving(otherwise + rest)
        case Repeat(body, _, until):
            return _acts_before_leaving(body + rest) or bool(until and _acts_before_leaving(rest))
        case Wait():
            return _acts_before_leaving(rest)
    return isinstance(first, Do | Land)
