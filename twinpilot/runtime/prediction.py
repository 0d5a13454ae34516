"""The learned collision predictor: what it needs of a domain, and what the gate makes of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.types import Action, Setpoint, Situation


class Predictor(Protocol):
    def probabilities(self, situation: Situation, actions: Sequence[Action]) -> Sequence[float]:
        """Give each action's probability of ending in a collision within the horizon."""


class Counterfactual(Protocol):
    """One way that the world might go on from a recorded situation, on the motion model."""

    def situation(self) -> Situation: ...

    def collides(self, setpoint: Setpoint) -> bool:
        """Drive for one period, and say whether that ends in a collision."""


class Hazards(Protocol):
    """What a domain adds to have a collision predictor."""

    @property
    def name(self) -> str:
        """The features' name. A trained predictor depends on them, so new ones get another."""

    @property
    def horizon_s(self) -> float:
        """How far a predictor looks ahead, unless it is trained for another time."""

    @property
    def hold_s(self) -> float:
        """How long an action is taken to be kept up, before driving goes on as usual."""

    def features(self, situation: Situation, actions: Sequence[Action]) -> NDArray[np.float32]:
        """Give each action a row of signs of danger: about 0 to 3, and more is never safer."""

    def time_to_collision_s(self, situation: Situation, action: Action) -> float:
        """Estimate it as the cheap rival does: the action is kept up, and all else coasts."""

    def imagine(self, situation: Situation, rng: np.random.Generator) -> Counterfactual:
        """Make one counterfactual, drawing at random what the sensors cannot tell."""


def second_opinion(
    predictor: Predictor,
    situation: Situation,
    actions: Sequence[Action],
    margin: float,
    is_safe: Callable[[Action], bool],
) -> tuple[Action, float]:
    """Choose the first of `actions` that is safe, and within `margin` of the best one that is.

    The very first is known to be safe. A plain threshold would veto everything in a tight spot,
    and nothing that leads into one.
    """
    probabilities = predictor.probabilities(situation, actions)
    if not all(0 <= each <= 1 for each in probabilities):
        raise ValueError(f"the predictor gave the probabilities {probabilities}")
    rated = list(zip(actions, probabilities, strict=True))
    if probabilities[0] <= min(probabilities) + margin:  # as on most ticks, which check no more
        return rated[0]
    safe = [rated[0], *(each for each in rated[1:] if is_safe(each[0]))]
    enough = min(probability for _, probability in safe) + margin
    return next(each for each in safe if each[1] <= enough)
