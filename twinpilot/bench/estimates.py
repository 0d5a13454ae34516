"""Figures with their 95 % intervals. A table prints and plots an `Estimate` with its interval."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from twinpilot.run.comparison import CONFIDENCE, mean_and_interval


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


Figure = Estimate | float
"""A single sample has no interval."""


def mean_of(values: ArrayLike) -> Figure:
    """By Student's t."""
    mean, half_width = mean_and_interval(values)
    return Estimate(mean, mean - half_width, mean + half_width) if np.size(values) > 1 else mean


def means_of(samples: Sequence[Mapping[str, float]]) -> dict[str, Figure]:
    return {name: mean_of([each[name] for each in samples]) for name in samples[0]}


def rate_of(amounts: ArrayLike, ticks: ArrayLike) -> Figure:
    """The amount a tick. An episode's ticks are alike, so the interval counts episodes."""
    each, lengths = np.asarray(amounts, np.float64), np.asarray(ticks, np.float64)
    rate = each.sum() / lengths.sum()
    return mean_of(rate + (each - rate * lengths) / lengths.mean())


def percent_of(count: int, total: int) -> Estimate:
    """By Wilson's score, which does not claim certainty when all succeed or none does."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    middle = count + z * z / 2
    spread = z * math.sqrt(count * (total - count) / total + z * z / 4)
    low, high = (100 * (middle + sign * spread) / (total + z * z) for sign in (-1, 1))
    value = 100 * count / total
    return Estimate(value, min(max(low, 0.0), value), max(min(high, 100.0), value))
