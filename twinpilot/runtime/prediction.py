"""The learned collision predictor: what it needs of a domain, and what the gate makes of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.types import Action, Setpoint, Situation


class Predictor(Protocol):
    def probabilities(self, situation: Situation, actions: Sequence[Action]) -> Sequence[float]:
        """For each action, that taking it now ends in a collision within the horizon."""


class Counterfactual(Protocol):
    """One way that the world might go on from a recorded situation, on the motion model."""

    def situation(self) -> Situation: ...

    def collides(self, setpoint: Setpoint) -> bool:
        """Drive one period."""


class Hazards(Protocol):
    """What a domain adds to have a collision predictor."""

    @property
    def name(self) -> str:
        """Of the features. A trained predictor depends on them, so new ones get a new name."""

    @property
    def horizon_s(self) -> float: ...

    @property
    def hold_s(self) -> float:
        """How long an action is taken to be kept up, before driving goes on as usual."""

    def features(self, situation: Situation, actions: Sequence[Action]) -> NDArray[np.float32]:
        """A row of signs of danger for each action: about 0 to 3, and more is never safer."""

    def time_to_collision_s(self, situation: Situation, action: Action) -> float:
        """The cheap rival: the action is kept up, and all else holds its velocity."""

    def imagine(self, situation: Situation, rng: np.random.Generator) -> Counterfactual:
        """Draw what the sensors cannot tell."""


def second_opinion(
    predictor: Predictor,
    situation: Situation,
    actions: Sequence[Action],
    margin: float,
    is_safe: Callable[[Action], bool],
) -> tuple[Action, float]:
    """The first action, unless a safe one lowers the probability by more than `margin`.

    A plain threshold would veto everything in a tight spot, and nothing that leads into one.
    """
    probabilities = predictor.probabilities(situation, actions)
    if not all(0 <= each <= 1 for each in probabilities):
        raise ValueError(f"the predictor gave the probabilities {probabilities}")
    ranked = sorted(zip(actions, probabilities, strict=True), key=lambda pair: pair[1])
    for action, probability in ranked:
        if probability < probabilities[0] - margin and is_safe(action):
            return action, probability
    return actions[0], probabilities[0]
