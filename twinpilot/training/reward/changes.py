"""The grammar of a change to a reward, and how far one moves a weight."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from twinpilot.planners.lm.chat import Moves, PlanForm
from twinpilot.runtime.practice import HEAVIEST_WEIGHT, RewardTerm
from twinpilot.runtime.types import FloatArray
from twinpilot.training.policy.episodes import Episode
from twinpilot.training.reward.trial import Weights

CHANGES = 2  # in one candidate
VERBS = ("raise", "lower")
STRIDE_SHARE = 0.5
RAREST = 0.25  # of a term in an episode; a rarer one would get a huge stride


def form_of(terms: Sequence[RewardTerm]) -> PlanForm:
    return PlanForm(tuple(f"{verb} {term.name}" for term in terms for verb in VERBS), CHANGES)


def strides(weights: Weights, episodes: Sequence[Episode]) -> FloatArray:
    """What moves each term's part of the return by a share of all that is paid and charged.

    It rests on the episodes alone, so it suits any units and owes nothing to the domain's weights.
    """
    amounts = np.abs([each.terms for each in episodes]).mean(axis=0)
    turnover = float(amounts @ np.abs(weights)) or 1.0
    return np.asarray(STRIDE_SHARE * turnover / np.maximum(amounts, RAREST))


def changed(weights: Weights, moves: Moves, stride: FloatArray) -> Weights:
    """A weight that moves is rounded, for people to read."""
    shifts = np.zeros(len(weights))
    for term, lower in (divmod(move, len(VERBS)) for move in moves):
        shifts[term] += -stride[term] if lower else stride[term]
    moved = np.clip(weights + shifts, -HEAVIEST_WEIGHT, HEAVIEST_WEIGHT)
    triples = zip(weights, moved, shifts, strict=True)
    return tuple(float(f"{new:.3g}") if shift else old for old, new, shift in triples)
