"""A training world: episodes on the motion model that train a policy, and their rewards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.settings import Count, Number, Settings
from twinpilot.runtime.types import FloatArray, Point, Situation

if TYPE_CHECKING:
    from twinpilot.runtime.domain import Envelope

Flags = NDArray[np.bool_]
Aid = Literal["gate", "explore", "mix", "subgoals", "curriculum", "coach"]

HEAVIEST_WEIGHT = 1000.0
OVERRIDE = "override"  # the term that every domain has, for an action that the gate had to change


class RewardTerm(NamedTuple):
    """Something that a tick has more or less of. `meaning` is for people and language models."""

    name: str
    meaning: str
    weight: float


SIMULATOR_TERMS = (  # for a domain that has no training world, and trains in its simulator
    RewardTerm("task", "the simulator's own reward", 1.0),
    RewardTerm("crash", "ending in a crash", 0.0),
    RewardTerm(OVERRIDE, "each action that the gate has to change", -0.01),
)


class TrainingStep(NamedTuple):
    """One tick's outcome: a row for each episode, and in `terms` a column for each reward term.

    `succeeded` says that the episode would count as a success if it ended now.
    """

    terms: FloatArray
    succeeded: Flags
    crashed: Flags
    terminated: Flags
    truncated: Flags


class TrainingWorld(Protocol):
    """Runs many episodes side by side."""

    @property
    def envelope(self) -> Envelope | None:
        """What to screen actions by. With none, `step` does that itself and counts `OVERRIDE`."""

    def restart(self, which: Flags) -> None: ...

    def step(self, actions: NDArray[Any]) -> TrainingStep:
        """Take one index for each episode, or one row if the actions are continuous."""

    def features(self) -> NDArray[np.float32]:
        """Give every episode's input, in the domain's first feature set."""

    def situation(self, index: int) -> Situation:
        """Give one episode as the policy sees it, in arrays that last until the next step."""


class OpenTrainingWorld(Protocol):
    def __call__(self, episodes: int, seed: int, starts: Sequence[Situation] = ()) -> TrainingWorld:
        """Open a world. With `starts`, episodes begin there, and what those hide is made up."""


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or ()


class TrainingSettings(Settings):
    """The scenario's `training` block."""

    reward: Annotated[
        dict[str, Annotated[Number, Field(ge=-HEAVIEST_WEIGHT, le=HEAVIEST_WEIGHT)]],
        BeforeValidator(lambda value: {} if value is None else value),
    ] = Field(default_factory=dict)
    aids: Annotated[tuple[Aid, ...], BeforeValidator(_listed)] = ()
    warm: bool = False
    teacher: str | None = Field(default=None, min_length=1)
    discount: Number | None = Field(default=None, ge=0.5, lt=1)
    guide: str = Field(default="uniform", min_length=1)
    fade: Number = Field(default=0.4, gt=0, le=1)
    plans: Count = Field(default=1000, ge=0, le=100_000)
    questions: Count = Field(default=300, ge=0, le=100_000)


def weights_of(terms: Sequence[RewardTerm], changes: Mapping[str, float]) -> FloatArray:
    """Give each term's weight: the domain's own, but for the `changes`."""
    weights = {term.name: term.weight for term in terms}
    for name in changes:
        if name not in weights:
            raise SettingError(
                f"training.reward.{name}", f"unknown reward term; {suggest(name, weights)}"
            )
    return np.array([changes.get(name, weight) for name, weight in weights.items()], np.float64)


@runtime_checkable
class Adaptive(Protocol):
    """What a training world adds if it can draw its episodes by where the policy fails."""

    def adapt(self) -> None:
        """Draw more of the kinds of episode that have lately failed."""


@runtime_checkable
class Coaching(Protocol):
    """What a training world adds if it knows a good action in some states."""

    def coached(self, features: NDArray[np.float32]) -> tuple[Flags, FloatArray]:
        """Say which rows of `features` are such states, and give an action for every row."""


class CameraWorld(TrainingWorld, Protocol):
    """A world in which a policy with a camera learns from one that is shown the `features`."""

    def observations(self) -> dict[str, NDArray[np.float32]]:
        """Give every episode's depth image and other inputs, each by its term's name."""

    def looking(self, actions: FloatArray) -> FloatArray:
        """Change the teacher's actions, so that the camera faces where they lead."""


@runtime_checkable
class Leadable(Protocol):
    """What a training world adds if a planner may give its episodes their subgoals."""

    @property
    def tick_s(self) -> float: ...

    def square(self, index: int) -> tuple[Point, float]:
        """Give the middle and the side, in metres, of the square that holds an episode."""

    def destination(self, index: int) -> Point:
        """Give an episode's goal, or nothing if it is never to be led."""

    def lead(self, index: int, subgoal: Point) -> None:
        """Tell its policy to head there, and pay for that. With none, it is told the goal."""
