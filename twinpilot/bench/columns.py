"""The figures that sum an arm's episodes up."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from twinpilot.bench.estimates import Figure, mean_of, percent_of, rate_of
from twinpilot.runtime.vehicle import STRUCK

Episodes = Sequence[Mapping[str, Any]]
"""Each is a line of episodes.csv."""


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
    """The gain is in return over the rival, which drove the same seeds."""
    figures = {name: sum_up(episodes) for name, sum_up in COLUMNS.items()}
    if rival is not None:
        pairs = zip(episodes, rival, strict=True)
        figures[GAIN] = mean_of([ours["return"] - theirs["return"] for ours, theirs in pairs])
    return {name: figure for name, figure in figures.items() if figure is not None}
