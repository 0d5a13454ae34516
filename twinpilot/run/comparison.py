"""Figures for each episode, so that two policies can be compared on the same seeds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from twinpilot.config.scenario import Scenario
from twinpilot.records.summary import Tally
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.types import FloatArray

CONFIDENCE = 0.95
RETURN_SLACK = 0.02  # the share of the old return that a new policy may lose

Figures = dict[str, FloatArray]
"""Each figure by its name, with one value for each episode."""

_SUMMARY_KEYS = {
    "success": "successes",
    "crash": "crashes",
    "return": "mean_return",
    "speed_mps": "mean_speed",
    "gate_overrides": "gate_overrides",
    "plans_requested": "plans_requested",
}


class Paired(NamedTuple):
    """One figure's means per episode under two policies, and their difference.

    `interval` is half the width of the difference's confidence interval, or None after one episode.
    """

    old: float
    new: float
    difference: float
    interval: float | None


def episode_figures(
    scenario: Scenario, episodes: int, seed: int, on_episode: Callable[[], None] = lambda: None
) -> Figures:
    """Drive on the stepped clock, as `twinpilot run` does. Episode i has the seed plus i."""
    tallies = [Tally()]

    def listener(entry: Entry) -> None:
        tallies[-1](entry)
        if isinstance(entry.event, Ending):
            tallies.append(Tally())
            on_episode()

    run_in_process(Run(scenario, episodes, seed), listener)
    summaries = [tally.summary() for tally in tallies[:-1]]
    return {
        name: np.array([summary[key] for summary in summaries], np.float64)
        for name, key in _SUMMARY_KEYS.items()
    }


def side_by_side(old: Figures, new: Figures) -> dict[str, Paired]:
    """Compare two runs on the same seeds, taking differences episode by episode."""
    paired = {}
    for name, before in old.items():
        difference, interval = mean_and_interval(new[name] - before)
        means = float(before.mean()), float(new[name].mean())
        paired[name] = Paired(*means, difference, interval if len(before) > 1 else None)
    return paired


def shortfalls(figures: dict[str, Paired], episodes: int) -> list[str]:
    """Say in what ways the new policy is worse.

    The intervals are not used, or the fewer the episodes, the worse a policy that would pass.
    """
    crash, success, earned = figures["crash"], figures["success"], figures["return"]
    found = [
        f"it {verb} in {each.new * episodes:.0f} of {episodes} episodes, "
        f"against {each.old * episodes:.0f}"
        for verb, each, worse in (
            ("crashed", crash, crash.new > crash.old),
            ("succeeded", success, success.new < success.old),
        )
        if worse
    ]
    if not earned.difference >= -RETURN_SLACK * abs(earned.old):
        found.append(f"its mean return is {earned.new:.3f}, against {earned.old:.3f}")
    return found


def mean_and_interval(values: ArrayLike) -> tuple[float, float]:
    """Return the mean, and the half-width of its 95 % Student-t interval (0 for one value)."""
    sample = np.asarray(values, np.float64)
    if sample.size < 2:
        return sample.item(), 0.0
    standard_error = float(sample.std(ddof=1)) / math.sqrt(sample.size)
    return float(sample.mean()), _critical_t(sample.size - 1) * standard_error


def _critical_t(freedom: int) -> float:
    """Return Student's two-sided critical value, by numerical integration.

    With t = √freedom · tan(angle), the angle's density goes as cos(angle)^(freedom - 1).
    """
    # For many values the density is narrow, and the grid has to be as well.
    edges = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(freedom)), 10_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges[1:]))
