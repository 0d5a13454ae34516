"""The rounds of a refinement, and which reward they promote."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from twinpilot.planners.lm.chat import Moves
from twinpilot.runtime.practice import RewardTerm
from twinpilot.training.reward.changes import changed, strides, useful
from twinpilot.training.reward.diagnosis import diagnose
from twinpilot.training.reward.proposers import Brief, Proposals, Proposer
from twinpilot.training.reward.screen import Screen
from twinpilot.training.reward.trial import Trial, Weights


class Verdict(Enum):
    PROMOTED = "Promoted, since validation success rose."
    BUILT_ON = (
        "Not promoted, since validation success is the same. "
        "Its cheap score is higher, so the next round starts from it."
    )
    DROPPED = "Not promoted, since validation success did not rise."
    NOTHING_NEW = "Nothing was trained, since there was no new candidate."


class Candidate(NamedTuple):
    moves: Moves
    weights: Weights
    score: float


class Round(NamedTuple):
    """`start` is a candidate with no changes. `success` is that of `trained`, if any was."""

    start: Candidate
    to_beat: float
    diagnosis: Sequence[str]
    proposals: Proposals
    blind: bool
    candidates: Sequence[Candidate]
    trained: Candidate | None = None
    success: float = 0.0
    verdict: Verdict = Verdict.NOTHING_NEW


class Refinement:
    """`best` is the promoted trial.

    Under a poor reward success is often nil, and stays so after one good change. So changes are
    made to a reward that may run ahead of the promoted one, for as long as it does no worse.
    """

    def __init__(
        self,
        terms: Sequence[RewardTerm],
        weights: Weights,
        proposer: Proposer,
        train: Callable[[Weights], Trial],
    ) -> None:
        self.terms, self._proposer, self._train = terms, proposer, train
        self.first = self.best = self._base = train(weights)
        self.rounds: list[Round] = []
        self.steps = self.first.steps
        self._pool = list(self.first.seen)

    def advance(self) -> Round:
        round_ = self._screened()
        known = {self.first.weights, *(r.trained.weights for r in self.rounds if r.trained)}
        if fresh := [each for each in round_.candidates if each.weights not in known]:
            round_ = self._tried(round_, max(fresh, key=lambda each: each.score))
        self.rounds.append(round_)
        return round_

    def _screened(self) -> Round:
        weights, screen = self._base.weights, Screen(self._pool)
        diagnosis = diagnose(self.terms, np.array(weights), self._base.validation, self._pool)
        tried = [r.trained.moves for r in self.rounds if r.trained and r.start.weights == weights]
        stride, spent = strides(weights, self._base.seen, self._pool), list(map(sorted, tried))
        allowed = [moves for moves in useful(stride) if sorted(moves) not in spent]
        proposals = self._proposer.propose(Brief(weights, diagnosis, tried, allowed))

        def candidate(moves: Moves) -> Candidate:
            after = changed(weights, moves, stride)
            return Candidate(moves, after, screen.score(after))

        candidates = list(map(candidate, proposals.candidates))
        to_beat = self.best.success
        return Round(candidate(()), to_beat, diagnosis, proposals, screen.blind, candidates)

    def _tried(self, round_: Round, candidate: Candidate) -> Round:
        trial, verdict = self._train(candidate.weights), Verdict.DROPPED
        self.steps += trial.steps
        self._pool += trial.seen
        if trial.success > self.best.success:
            self.best, self._base, verdict = trial, trial, Verdict.PROMOTED
        elif trial.success == self.best.success and candidate.score > round_.start.score:
            self._base, verdict = trial, Verdict.BUILT_ON
        return round_._replace(trained=candidate, success=trial.success, verdict=verdict)
