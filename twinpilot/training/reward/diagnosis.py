"""Puts into words what a reward pays for, and how the policy that it trained goes wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from twinpilot.runtime.training_world import RewardTerm
from twinpilot.runtime.types import FloatArray
from twinpilot.training.policy.episodes import Episode
from twinpilot.training.reward.trial import by_outcome, success_of

NOTABLE_SHARE = 0.1  # of the episodes, for a kind of failure to be named
SWAMPING_SHARE = 0.8  # of all that failures are paid and charged


def diagnose(
    terms: Sequence[RewardTerm],
    weights: FloatArray,
    episodes: Sequence[Episode],
    pool: Sequence[Episode],
) -> list[str]:
    """Sentences on `episodes`. The `pool` may show successes where they have none."""
    names = [term.name for term in terms]
    ranked = sorted(episodes, key=lambda each: float(each.terms @ weights))
    picks = {"Best": ranked[-1], "Median": ranked[len(ranked) // 2], "Worst": ranked[0]}
    shares = zip(names, _shares(episodes, weights), strict=True)
    successes = by_outcome(pool)[0]
    lines = [f"{success_of(episodes):.0%} of the episodes succeed."]
    lines += [f"{rank} episode: {_told(each, names, weights)}." for rank, each in picks.items()]
    lines.append(f"Share of the return: {', '.join(f'{n} {s:.0%}' for n, s in shares)}.")
    if successes:
        lines.append(f"A typical success has: {_amounts(names, _mean(successes))}.")
    return lines + list(_failure_kinds(names, weights, episodes, successes))


def _failure_kinds(
    names: Sequence[str],
    weights: FloatArray,
    episodes: Sequence[Episode],
    successes: Sequence[Episode],
) -> Iterator[str]:
    failures = by_outcome(episodes)[1]
    crashed = sum(each.crashed for each in failures) / len(episodes)
    stalled = sum(not each.crashed for each in failures) / len(episodes)
    if len(failures) < NOTABLE_SHARE * len(episodes):
        return
    paid, shares = _mean(failures) * weights, _shares(failures, weights)
    if successes and paid.sum() >= (won := _mean(successes) @ weights):
        yield f"Reward flooding: a failure earns {paid.sum():.3g}, and a success only {won:.3g}."
    if shares[most := int(shares.argmax())] >= SWAMPING_SHARE and paid[most] > 0:
        yield f"Reward flooding: failures are paid for {names[most]}, which swamps the rest."
    if stalled >= NOTABLE_SHARE:
        yield f"Stalling: {stalled:.0%} of the episodes run out of time."
    if crashed >= NOTABLE_SHARE:
        yield f"Crashing: {crashed:.0%} of the episodes end in a crash."


def _mean(episodes: Sequence[Episode]) -> FloatArray:
    return np.asarray(np.mean([each.terms for each in episodes], axis=0))


def _shares(episodes: Sequence[Episode], weights: FloatArray) -> FloatArray:
    """By size, or pay and charges would cancel."""
    sizes = np.abs([each.terms * weights for each in episodes]).mean(axis=0)
    return np.asarray(sizes / (sizes.sum() or 1.0))


def _told(episode: Episode, names: Sequence[str], weights: FloatArray) -> str:
    end = "succeeds" if episode.succeeded else "crashes" if episode.crashed else "stalls"
    amounts = _amounts(names, episode.terms)
    return f"{end} after {episode.ticks} ticks, return {episode.terms @ weights:.3g} ({amounts})"


def _amounts(names: Sequence[str], sums: FloatArray) -> str:
    pairs = zip(names, sums, strict=True)
    return ", ".join(f"{name} {amount:.3g}" for name, amount in pairs if amount) or "nothing"
