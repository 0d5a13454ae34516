"""What the planner's process asks of a planner, and a search of a proposer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from twinpilot.runtime.types import (
    Exchange,
    FloatArray,
    Plan,
    Point,
    Readings,
    Request,
    Situation,
    State,
    Step,
)

IsStale = Callable[[], bool]
"""True once nobody is waiting for the answer any more."""


def never_stale() -> bool:
    return False


class StaleRequestError(Exception):
    """Raised to abandon the work on a request that has gone stale."""


class Prior(NamedTuple):
    """Row i has each action's probability at step i. Steps past the last row count as uniform.

    `exchanges` is internal, and may change.
    """

    probabilities: FloatArray
    lm_queries: int = 0
    exchanges: tuple[Exchange, ...] = ()


class Proposer(Protocol):
    def prior(self, situation: Situation, steps: int, is_stale: IsStale) -> Prior: ...


class Planner(Protocol):
    def plan(self, request: Request, is_stale: IsStale) -> Plan: ...


@runtime_checkable
class Watcher(Protocol):
    """What a planner adds to be shown a state every `planner.state_period`, as for a map."""

    def observe(self, state: State) -> None: ...


class Sketch(Protocol):
    """A map of its own, and the subgoals that a plan across it would have. Nothing is verified."""

    def observe(self, readings: Readings) -> None: ...

    def subgoals(self, readings: Readings, goal: Point) -> tuple[Step, ...]:
        """Empty if every way is shut."""


@runtime_checkable
class Sketcher(Protocol):
    """What a planner adds so that a policy can be trained on its subgoals."""

    def sketch(self, middle: Point, side_m: float) -> Sketch:
        """For one practice episode, which keeps within this square."""
