"""The figures in a suite's tables: estimates with 95 % intervals, and the columns made of them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from twinpilot.run.comparison import CONFIDENCE, mean_and_interval
from twinpilot.runtime.vehicle import STRUCK


class Estimate(NamedTuple):
    """A value with its 95 % confidence interval, which tables print and plots draw."""

    value: float
    low: float
    high: float


Figure = Estimate | float
"""A figure is a bare number if it comes from a single sample, which has no interval."""


def mean_of(values: ArrayLike) -> Figure:
    """Estimate the mean, with an interval by Student's t."""
    mean, half_width = mean_and_interval(values)
    return Estimate(mean, mean - half_width, mean + half_width) if np.size(values) > 1 else mean


def means_of(samples: Sequence[Mapping[str, float]]) -> dict[str, Figure]:
    return {name: mean_of([each[name] for each in samples]) for name in samples[0]}


def rate_of(amounts: ArrayLike, ticks: ArrayLike) -> Figure:
    """Estimate the amount a tick. An episode's ticks are alike, so the interval counts episodes."""
    each, lengths = np.asarray(amounts, np.float64), np.asarray(ticks, np.float64)
    rate = each.sum() / lengths.sum()
    return mean_of(rate + (each - rate * lengths) / lengths.mean())


def percent_of(count: int, total: int) -> Estimate:
    """Estimate a share by Wilson's score, which claims no certainty when all or none succeed."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    middle = count + z * z / 2
    spread = z * math.sqrt(count * (total - count) / total + z * z / 4)
    low, high = (100 * (middle + sign * spread) / (total + z * z) for sign in (-1, 1))
    value = 100 * count / total
    return Estimate(value, min(max(low, 0.0), value), max(min(high, 100.0), value))


Episodes = Sequence[Mapping[str, Any]]
"""An arm's episodes, each as its line of episodes.csv."""


def _count(key: str, episodes: Episodes) -> int:
    return sum(each[key] for each in episodes)


def _percent(key: str, episodes: Episodes) -> Figure:
    return percent_of(_count(key, episodes), len(episodes))


def _ended(reason: str, episodes: Episodes) -> int:
    return sum(each["ending"] == reason for each in episodes)


def _percent_of_ticks(key: str, episodes: Episodes) -> Figure:
    return rate_of([100 * each[key] for each in episodes], [each["ticks"] for each in episodes])


def _over_ticks(key: str, episodes: Episodes) -> Figure:
    ticks = [each["ticks"] for each in episodes]
    return rate_of([each[key] * each["ticks"] for each in episodes], ticks)


def _mean(key: str, episodes: Episodes) -> Figure | None:
    values = [each[key] for each in episodes if key in each]
    return mean_of(values) if values else None


def _arrival_s(episodes: Episodes) -> Figure | None:
    return _mean("time_s", [each for each in episodes if each["success"]])


def _closest_cm(episodes: Episodes) -> float | None:
    closest_m = min(each.get("closest_approach_m", math.inf) for each in episodes)
    return 100 * closest_m if closest_m < math.inf else None


# None is for a figure that the simulator does not give.
COLUMNS: dict[str, Callable[[Episodes], Figure | None]] = {
    "successes": partial(_count, "success"),
    "success_%": partial(_percent, "success"),
    "crashes": partial(_count, "crash"),
    "crash_%": partial(_percent, "crash"),
    "struck": partial(_ended, STRUCK),
    "breaches": partial(_ended, "fence_breach"),
    "speed_mps": partial(_over_ticks, "speed_mps"),
    "distance_m": partial(_mean, "distance_m"),
    "arrival_s": _arrival_s,
    "closest_cm": _closest_cm,
    "overridden_%": partial(_percent_of_ticks, "gate_overrides"),
    "vetoed_%": partial(_percent_of_ticks, "vetoes"),
    "asked_%": partial(_percent_of_ticks, "plans_requested"),
    "planned_%": partial(_percent_of_ticks, "planned_ticks"),
    "guided_%": partial(_percent_of_ticks, "guided_ticks"),
    "uncertainty": partial(_over_ticks, "uncertainty"),
    "return": partial(_mean, "return"),
}
GAIN = "gain"
USUAL_COLUMNS = ("success_%", "crashes", "speed_mps", "overridden_%", "return", GAIN)


def figures_of(episodes: Episodes, rival: Episodes | None) -> dict[str, Figure]:
    """Work out every column. The gain is in return over the rival, which drove the same seeds."""
    figures = {name: sum_up(episodes) for name, sum_up in COLUMNS.items()}
    if rival is not None and len(rival) == len(episodes):  # fleets of two sizes do not pair
        pairs = zip(episodes, rival, strict=True)
        figures[GAIN] = mean_of([ours["return"] - theirs["return"] for ours, theirs in pairs])
    return {name: figure for name, figure in figures.items() if figure is not None}


def memory_mb_of(pid: int) -> float:
    """Measure memory without the libraries' pages, which the kernel may drop and so hide a leak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+) kB", status))) * 1024 / 1e6
