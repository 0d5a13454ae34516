"""Proposes how a mission may go on, once a step has failed that has no branch of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile

from twinpilot.missions.program import HOME, Do, Go, If, Land, Program, Step, nested


def repairs(remainder: Program) -> Iterator[Program]:
    """Yield what could be done instead, the least change first. The failed step is the first."""
    failed, *rest = remainder.steps
    if isinstance(failed, Do):
        yield replace(remainder, steps=(failed, If(None, ()), *rest))
    elif isinstance(failed, Go) and failed.places != (HOME,):
        # What was to be done at the place is left out with it.
        onward = tuple(dropwhile(_stays, rest))
        if onward and not isinstance(onward[0], Land):
            yield replace(remainder, steps=onward)
        if onward:
            lands = any(isinstance(step, Land) for step in nested(onward))
            yield replace(remainder, steps=(Go((HOME,)), *[Land()] * lands))


def _stays(step: Step) -> bool:
    return not any(isinstance(each, Go | Land) for each in nested((step,)))
