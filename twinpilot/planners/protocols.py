"""Defines what the planner's process asks of a planner, and what a search asks of a proposer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from twinpilot.runtime.messages import GivenMap
from twinpilot.runtime.types import (
    Briefing,
    Exchange,
    FloatArray,
    Instruction,
    Plan,
    Point,
    Readings,
    Request,
    Situation,
    State,
    Step,
)

IsStale = Callable[[], bool]
"""Returns true once nobody is waiting for the answer any more."""

Briefer = Callable[[Instruction], Callable[[], Briefing]]
"""Reads an instruction, which may go on beside planning, and gives the verifying, which may not."""


def never_stale() -> bool:
    return False


class StaleRequestError(Exception):
    """Raised to abandon the work on a request that has gone stale."""


class Prior(NamedTuple):
    """A proposer's probabilities: row i has one for each action at step i.

    Steps past the last row count as uniform. `exchanges` is internal, and may change.
    """

    probabilities: FloatArray
    lm_queries: int = 0
    exchanges: tuple[Exchange, ...] = ()


class Proposer(Protocol):
    """Orders a search, by saying which actions are likely to be good."""

    def prior(self, situation: Situation, steps: int, is_stale: IsStale) -> Prior: ...


class Planner(Protocol):
    """Answers a request with a plan, or raises `StaleRequestError` once `is_stale` is true."""

    def plan(self, request: Request, is_stale: IsStale) -> Plan: ...


@runtime_checkable
class Watcher(Protocol):
    """A planner with this method is shown a state every `planner.state_period`, as for a map."""

    def observe(self, state: State) -> None: ...


@runtime_checkable
class MapReader(Protocol):
    """A planner with this method is given each map and keep-out mask that comes on a topic."""

    def take_map(self, given: GivenMap) -> None: ...


class Sketch(Protocol):
    """A map for one training episode, which gives the subgoals of a plan but verifies nothing."""

    def observe(self, readings: Readings) -> None: ...

    def subgoals(self, readings: Readings, goal: Point) -> tuple[Step, ...]:
        """Return the subgoals on the way to `goal`, or none if every way is shut."""


@runtime_checkable
class Sketcher(Protocol):
    """A planner with this method lets a policy be trained on its subgoals."""

    def sketch(self, middle: Point, side_m: float) -> Sketch:
        """Return an empty map for one training episode, which keeps within this square."""
