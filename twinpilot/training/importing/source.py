"""Defines what the steps of an import share: its options, and the policy being converted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from twinpilot.extras import load_failure
from twinpilot.policies.description import (
    ActionPart,
    ContinuousAction,
    Input,
    Output,
    Packed,
    StatePair,
)
from twinpilot.policies.network import WARM_UP_RUNS
from twinpilot.policies.providers import open_session
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.graph import Graph, seeded


@dataclass(frozen=True)
class Options:
    """The parsed flags of `twinpilot policy import`."""

    period: float | None = None
    vec_normalize: Path | None = None
    channels_first: bool = False
    shape: dict[str, tuple[int, ...]] = field(default_factory=dict)  # "" for the only input
    output: str | None = None
    state: dict[str, str] | None = None  # None: find the pairs
    history: int = 1
    history_axis: int | None = None
    history_terms: tuple[int, ...] = ()
    newest_first: bool = False
    repeat_first: bool = False
    scale: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()
    clip: tuple[float, ...] = ()
    discrete: bool = False
    groups: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    chunk: int = 1
    observations: Path | None = None
    depth: str | None = None
    image: str | None = None
    camera: tuple[int, ...] = ()  # width, height, and perhaps channels
    crop: tuple[int, ...] = ()  # left, top, width and height
    resize: str | None = None
    depth_range: tuple[float, ...] = ()
    depth_fill: tuple[float, ...] = ()
    inverse_depth: bool = False
    bgr: bool = False
    pixel_mean: dict[str, tuple[float, ...]] = field(default_factory=dict)  # by input, as `shape`
    pixel_std: dict[str, tuple[float, ...]] = field(default_factory=dict)
    frames: int = 1

    @property
    def stacked(self) -> int:
        """The number of frames in an input that is an image."""
        return max(self.history, self.frames)

    @property
    def maps_action(self) -> bool:
        return bool(self.scale or self.offset or self.clip)

    def given(self) -> dict[str, Any]:
        """Return the options that differ from the default, by flag, with no file's folder."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        default = Options()
        return {
            "--" + name.replace("_", "-"): value.name if isinstance(value, Path) else value
            for name, value in values.items()
            if value != getattr(default, name)
        }


ONLY_INPUT = "observation"  # the name of an input that has none of its own

Observation = dict[str, NDArray[Any]]
# Takes an observation and whether it begins an episode. It never runs the graph being built.
Reference = Callable[[Observation, bool], NDArray[Any]]


@dataclass(frozen=True)
class Spread:
    """Where an input's values lie. It is `measured` if it comes from training observations."""

    mean: ArrayLike = 0.0
    deviation: ArrayLike = 1.0
    low: ArrayLike = -math.inf
    high: ArrayLike = math.inf
    farthest: float = 5.0  # deviations, for the wildest of the test observations
    measured: bool = False


@dataclass
class Source:
    """A policy being imported: the graph so far, and a reference for what it has to compute.

    Each step of processing changes `graph`, and wraps `reference` to match.
    """

    algorithm: str
    graph: Graph
    reference: Reference
    inputs: dict[str, Input]
    action: ActionPart
    state: list[StatePair] = field(default_factory=list)
    spreads: dict[str, Spread] = field(default_factory=dict)
    uncertainty: str | None = None
    action_name: str | None = None  # what the source calls its output, if anything
    period_s: float | None = None
    frames_axes: dict[str, int] = field(default_factory=dict)  # of the inputs that are images
    outputs: list[Output] = field(default_factory=list)
    last_outputs: Callable[[], Observation] = dict  # those, from the reference's last call
    origin: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def state_pair(name: str, output: str, start: NDArray[Any]) -> StatePair:
    """Describe state that is `start` after a reset."""
    initial = Packed.of(start) if start.any() else None
    return StatePair(input=name, output=output, shape=start.shape, initial=initial)


def continuous(
    output: str, shape: tuple[int, ...], low: ArrayLike = -math.inf, high: ArrayLike = math.inf
) -> ContinuousAction:
    """Describe a continuous action. An infinite bound is stored as None."""

    def listed(bound: ArrayLike) -> tuple[float | None, ...]:
        values = np.broadcast_to(np.asarray(bound, np.float32), shape).ravel()
        return tuple(float(value) if np.isfinite(value) else None for value in values)

    return ContinuousAction(output=output, shape=shape, low=listed(low), high=listed(high))


@contextmanager
def as_input_error(problem: str) -> Iterator[None]:
    """Turn whatever the user's files or code raise into a one-line `InputError`."""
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


class OriginalGraph:
    """Runs an ONNX graph unchanged, as the reference that the finished one is compared with.

    Its random numbers are seeded. `resting` has a value for each of its inputs, which for state is
    the one after a reset.
    """

    def __init__(self, model: ModelProto, resting: Observation) -> None:
        self._session = open_session(seeded(model).SerializeToString(), "cpu", False)
        self._names = [each.name for each in model.graph.output]
        self._resting = resting
        # As often as a Network does, which keeps their random numbers in step.
        for _ in range(WARM_UP_RUNS):
            self.outputs = self._run({})

    def step(self, observation: Observation, first: bool, pairs: dict[str, str]) -> Observation:
        state = {} if first else {name: self.outputs[output] for name, output in pairs.items()}
        self.outputs = self._run(observation | state)
        return self.outputs

    def _run(self, given: Observation) -> Observation:
        feeds = {
            name: np.asarray(given.get(name, rest), rest.dtype).reshape(rest.shape)
            for name, rest in self._resting.items()
        }
        return dict(zip(self._names, self._session.run(None, feeds), strict=True))
