"""The rounds of a refinement, and which reward they promote."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from twinpilot.planners.lm.chat import Moves
from twinpilot.runtime.training_world import RewardTerm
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
    """`start` is a candidate with no changes. `success` is that of `trained`, if any was.

    Where several were trained, that is the best of them, and `outdone` has the others' success.
    """

    start: Candidate
    to_beat: float
    diagnosis: Sequence[str]
    proposals: Proposals
    blind: bool
    candidates: Sequence[Candidate]
    trained: Candidate | None = None
    success: float = 0.0
    verdict: Verdict = Verdict.NOTHING_NEW
    outdone: Sequence[tuple[Candidate, float]] = ()

    @property
    def successes(self) -> list[tuple[Candidate, float]]:
        return [(self.trained, self.success), *self.outdone] if self.trained else []


class Refinement:
    """`best` is the promoted trial. Each round trains the `width` candidates that screen best.

    Under a poor reward success is often nil, and stays so after one good change. So changes are
    made to a reward that may run ahead of the promoted one, for as long as it does no worse.
    """

    def __init__(
        self,
        terms: Sequence[RewardTerm],
        weights: Weights,
        proposer: Proposer,
        train: Callable[[Sequence[Weights]], Sequence[Trial]],
        width: int = 1,
    ) -> None:
        self.terms, self._proposer, self._train, self._width = terms, proposer, train, width
        self.first = self.best = self._base = train([weights])[0]
        self._known = {weights}
        self.rounds: list[Round] = []
        self.steps = self.first.steps
        self._pool = list(self.first.seen)

    def advance(self) -> Round:
        round_ = self._screened()
        chosen: list[Candidate] = []
        for candidate in sorted(round_.candidates, key=lambda each: -each.score):
            if candidate.weights not in self._known and len(chosen) < self._width:
                self._known.add(candidate.weights)
                chosen.append(candidate)
        if chosen:
            round_ = self._tried(round_, chosen)
        self.rounds.append(round_)
        return round_

    def _screened(self) -> Round:
        weights, screen = self._base.weights, Screen(self._pool)
        diagnosis = diagnose(self.terms, np.array(weights), self._base.validation, self._pool)
        from_here = (each for each in self.rounds if each.start.weights == weights)
        tried = [candidate.moves for each in from_here for candidate, _ in each.successes]
        stride, spent = strides(weights, self._base.seen, self._pool), list(map(sorted, tried))
        allowed = [moves for moves in useful(stride) if sorted(moves) not in spent]
        proposals = self._proposer.propose(Brief(weights, diagnosis, tried, allowed))

        def candidate(moves: Moves) -> Candidate:
            after = changed(weights, moves, stride)
            return Candidate(moves, after, screen.score(after))

        candidates = list(map(candidate, proposals.candidates))
        to_beat = self.best.success
        return Round(candidate(()), to_beat, diagnosis, proposals, screen.blind, candidates)

    def _tried(self, round_: Round, chosen: Sequence[Candidate]) -> Round:
        trials, verdict = self._train([each.weights for each in chosen]), Verdict.DROPPED
        self.steps += sum(each.steps for each in trials)
        self._pool += [episode for each in trials for episode in each.seen]
        ranked = sorted(zip(chosen, trials, strict=True), key=lambda pair: -pair[1].success)
        (candidate, trial), *others = ranked
        round_ = round_._replace(outdone=[(other, its.success) for other, its in others])
        if trial.success > self.best.success:
            self.best, self._base, verdict = trial, trial, Verdict.PROMOTED
        elif trial.success == self.best.success and candidate.score > round_.start.score:
            self._base, verdict = trial, Verdict.BUILT_ON
        return round_._replace(trained=candidate, success=trial.success, verdict=verdict)
