"""How good a predictor is: at telling collisions apart, and at meaning what it says."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.types import FloatArray

Outcomes = NDArray[np.bool_]
BINS = 10


class Bin(NamedTuple):
    frames: int
    predicted: float
    observed: float


def _by_threshold(scores: FloatArray, collided: Outcomes) -> tuple[FloatArray, FloatArray]:
    """Hits and false alarms as the threshold falls. Equal scores pass it together."""
    _, level = np.unique(-scores, return_inverse=True)
    hits, alarms = (np.cumsum(np.bincount(level, each)) for each in (collided, ~collided))
    return hits.astype(float), alarms.astype(float)


def auroc(scores: FloatArray, collided: Outcomes) -> float:
    hits, alarms = _by_threshold(scores, collided)
    mean_hits = hits - np.diff(hits, prepend=0) / 2
    return float(mean_hits @ np.diff(alarms, prepend=0) / (hits[-1] * alarms[-1]))


def average_precision(scores: FloatArray, collided: Outcomes) -> float:
    hits, alarms = _by_threshold(scores, collided)
    return float(np.diff(hits, prepend=0) @ (hits / (hits + alarms)) / hits[-1])


def reliability(probabilities: FloatArray, collided: Outcomes) -> list[Bin]:
    """The bins of equal width that are not empty."""
    index = np.minimum(probabilities * BINS, BINS - 1).astype(int)
    return [
        Bin(int(inside.sum()), float(probabilities[inside].mean()), float(collided[inside].mean()))
        for inside in (index == each for each in np.unique(index))
    ]


def calibration_error(probabilities: FloatArray, collided: Outcomes) -> float:
    bins = reliability(probabilities, collided)
    return sum(each.frames * abs(each.predicted - each.observed) for each in bins) / len(collided)
