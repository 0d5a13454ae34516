"""Scores a collision predictor's discrimination and calibration."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.types import FloatArray

Outcomes = NDArray[np.bool_]
BINS = 10


class Bin(NamedTuple):
    """One bin of a reliability diagram, with its mean predicted and observed collision rates."""

    frames: int
    predicted: float
    observed: float


def _by_threshold(scores: FloatArray, collided: Outcomes) -> tuple[FloatArray, FloatArray]:
    """Count hits and false alarms as the threshold falls. Equal scores pass it together."""
    _, level = np.unique(-scores, return_inverse=True)
    hits, alarms = (np.cumsum(np.bincount(level, each)) for each in (collided, ~collided))
    return hits.astype(float), alarms.astype(float)


def auroc(scores: FloatArray, collided: Outcomes) -> float:
    """Return the area under the receiver operating characteristic curve."""
    hits, alarms = _by_threshold(scores, collided)
    mean_hits = hits - np.diff(hits, prepend=0) / 2
    return float(mean_hits @ np.diff(alarms, prepend=0) / (hits[-1] * alarms[-1]))


def average_precision(scores: FloatArray, collided: Outcomes) -> float:
    hits, alarms = _by_threshold(scores, collided)
    return float(np.diff(hits, prepend=0) @ (hits / (hits + alarms)) / hits[-1])


def reliability(probabilities: FloatArray, collided: Outcomes) -> list[Bin]:
    """Return the bins of a reliability diagram, of equal width, leaving out empty ones."""
    index = np.minimum(probabilities * BINS, BINS - 1).astype(int)
    return [
        Bin(int(inside.sum()), float(probabilities[inside].mean()), float(collided[inside].mean()))
        for inside in (index == each for each in np.unique(index))
    ]


def calibration_error(probabilities: FloatArray, collided: Outcomes) -> float:
    """Return the expected calibration error over the bins of `reliability`."""
    bins = reliability(probabilities, collided)
    return sum(each.frames * abs(each.predicted - each.observed) for each in bins) / len(collided)
