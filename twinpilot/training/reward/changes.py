"""The grammar of a change to a reward, and how far one moves a weight."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from twinpilot.planners.lm.chat import Moves, PlanForm
from twinpilot.runtime.training_world import HEAVIEST_WEIGHT, RewardTerm
from twinpilot.runtime.types import FloatArray
from twinpilot.training.policy.episodes import Episode
from twinpilot.training.reward.trial import Weights

CHANGES = 2  # in one candidate
VERBS = ("raise", "lower")
STRIDE_SHARE = 0.5
RAREST = 0.5  # of a term in an episode; a rarer one would get a huge stride


def form_of(terms: Sequence[RewardTerm]) -> PlanForm:
    return PlanForm(tuple(f"{verb} {term.name}" for term in terms for verb in VERBS), CHANGES)


def strides(weights: Weights, episodes: Sequence[Episode], pool: Sequence[Episode]) -> FloatArray:
    """What moves each term's part of the return by a share of all that is paid and charged.

    It rests on the episodes alone, so it suits any units and owes nothing to the domain's weights.
    A term that nothing in the `pool` has stays as it is, since no trial could judge its change.
    """
    amounts = np.abs([each.terms for each in episodes]).mean(axis=0)
    turnover = float(amounts @ np.abs(weights)) or 1.0
    occurs = np.any([each.terms for each in pool], axis=0)
    return np.asarray(occurs * STRIDE_SHARE * turnover / np.maximum(amounts, RAREST))


def useful(stride: FloatArray) -> list[Moves]:
    """Every plan whose changes each move a weight, and do not undo one another."""
    moves = np.flatnonzero(stride.repeat(len(VERBS))).tolist()
    plans = product(moves, repeat=CHANGES)
    return [plan for plan in plans if len({m // len(VERBS) for m in plan}) == len(set(plan))]


def changed(weights: Weights, moves: Moves, stride: FloatArray) -> Weights:
    """A weight stops at zero, or one round could turn the price of a crash into a prize."""
    shifts = np.zeros(len(weights))
    for term, lower in (divmod(move, len(VERBS)) for move in moves):
        shifts[term] += -stride[term] if lower else stride[term]
    moved = np.clip(weights + shifts, -HEAVIEST_WEIGHT, HEAVIEST_WEIGHT)
    moved[moved * weights < 0] = 0.0
    triples = zip(weights, moved, shifts, strict=True)
    return tuple(float(f"{new:.3g}") if shift else old for old, new, shift in triples)
