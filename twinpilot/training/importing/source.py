"""A policy on its way in: the graph so far, and beside it what that graph has to compute."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.extras import load_failure
from twinpilot.policies.description import ActionPart, ContinuousAction, Input, StatePair
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.graph import Graph

ONLY_INPUT = "observation"  # the name of an input that has none of its own

Observation = dict[str, NDArray[Any]]
# Takes an observation and whether it begins an episode. It never runs the graph being built.
Reference = Callable[[Observation, bool], NDArray[Any]]


@dataclass(frozen=True)
class Spread:
    """Where an input's values lie. `measured` means over the training observations."""

    mean: ArrayLike = 0.0
    deviation: ArrayLike = 1.0
    low: ArrayLike = -math.inf
    high: ArrayLike = math.inf
    farthest: float = 5.0  # deviations, for the wildest of the test observations
    measured: bool = False


@dataclass
class Source:
    """Each step of processing changes `graph` and wraps `reference` to match."""

    algorithm: str
    graph: Graph
    reference: Reference
    inputs: dict[str, Input]
    action: ActionPart
    state: list[StatePair] = field(default_factory=list)
    spreads: dict[str, Spread] = field(default_factory=dict)
    uncertainty: str | None = None
    action_name: str | None = None  # what the source calls its output, if anything
    notes: list[str] = field(default_factory=list)


def continuous(
    output: str, shape: tuple[int, ...], low: ArrayLike = -math.inf, high: ArrayLike = math.inf
) -> ContinuousAction:
    def listed(bound: ArrayLike) -> tuple[float | None, ...]:
        values = np.broadcast_to(np.asarray(bound, np.float32), shape).ravel()
        return tuple(float(value) if np.isfinite(value) else None for value in values)

    return ContinuousAction(output=output, shape=shape, low=listed(low), high=listed(high))


@contextmanager
def explained(problem: str) -> Iterator[None]:
    """Other people's files and code can raise anything. Word it as one message."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        if failure := load_failure(error):
            raise failure from None
        lines = str(error).strip().splitlines() or [""]
        # TorchScript puts a traceback of its own before the cause.
        line = lines[-1] if "TorchScript" in lines[0] else lines[0]
        raise InputError(f"{problem} ({type(error).__name__}: {line[:300]})") from None
