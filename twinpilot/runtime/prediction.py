"""The learned collision predictor: what it needs of a domain, and what the gate makes of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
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
    screened: Action,
    alternatives: Callable[[], Iterable[Action]],
    margin: float,
    is_as_safe: Callable[[Action], bool],
) -> tuple[Action, float]:
    """Keep the `screened` action, unless one that is as safe is better by more than `margin`.

    Then choose the first that is within `margin` of the best. A plain threshold would veto
    everything in a tight spot, and nothing that leads into one.
    """
    (own,) = _probabilities(predictor, situation, [screened])
    others = list(alternatives()) if own > margin else []  # on most ticks none could be better
    rated = list(zip(others, _probabilities(predictor, situation, others), strict=True))
    better = sorted((each for each in rated if each[1] + margin < own), key=lambda each: each[1])
    best = next((each for each in better if is_as_safe(each[0])), None)
    if best is None:
        return screened, own
    near_best = (each for each in rated if best[1] <= each[1] <= best[1] + margin)
    return next(each for each in near_best if each is best or is_as_safe(each[0]))


def _probabilities(
    predictor: Predictor, situation: Situation, actions: Sequence[Action]
) -> Sequence[float]:
    probabilities = predictor.probabilities(situation, actions) if actions else ()
    if not all(0 <= each <= 1 for each in probabilities):
        raise ValueError(f"the predictor gave the probabilities {probabilities}")
    return probabilities
