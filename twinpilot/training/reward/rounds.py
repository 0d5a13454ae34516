"""Runs the rounds of a reward refinement.

Each round diagnoses the last training, asks for changes to the weights, screens them without
training, trains the best, and promotes one only if validation success rises.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from twinpilot.planners.lm.chat import Moves
from twinpilot.runtime.training_world import RewardTerm
from twinpilot.runtime.types import FloatArray
from twinpilot.training.policy.worlds import Episode
from twinpilot.training.reward.proposers import (
    ProposalRequest,
    Proposals,
    Proposer,
    changed,
    step_sizes,
    useful,
)
from twinpilot.training.reward.trial import Trial, Weights, by_outcome, success_of


class Verdict(Enum):
    """What became of a round's trained candidate. Each value is the sentence for the log."""

    PROMOTED = "Promoted, since validation success rose."
    BUILT_ON = (
        "Not promoted, since validation success is the same. "
        "Its cheap score is higher, so the next round starts from it."
    )
    DROPPED = "Not promoted, since validation success did not rise."
    NOTHING_NEW = "Nothing was trained, since there was no new candidate."


class Candidate(NamedTuple):
    """Proposed changes, the weights that they give, and the screen's score for those."""

    moves: Moves
    weights: Weights
    score: float


class Round(NamedTuple):
    """The record of one round. `start` is the candidate with no changes.

    `trained` is the best of the candidates that were trained, and `success` is its success rate.
    `outdone` has the others, each with its own.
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
    """A search for better reward weights, of which `best` is the promoted trial.

    Each round trains the `width` candidates that screen best. Under a poor reward success is often
    nil, and stays so after one good change. So changes are made to a reward that may run ahead of
    the promoted one, for as long as it does no worse.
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
        """Run one more round, and return its record."""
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
        weights, screen = self._base.weights, RewardScreen(self._pool)
        diagnosis = diagnose(self.terms, np.array(weights), self._base.validation, self._pool)
        from_here = (each for each in self.rounds if each.start.weights == weights)
        tried = [candidate.moves for each in from_here for candidate, _ in each.successes]
        step_size, spent = (
            step_sizes(weights, self._base.seen, self._pool),
            list(map(sorted, tried)),
        )
        allowed = [moves for moves in useful(step_size) if sorted(moves) not in spent]
        proposals = self._proposer.propose(ProposalRequest(weights, diagnosis, tried, allowed))

        def candidate(moves: Moves) -> Candidate:
            after = changed(weights, moves, step_size)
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


BLIND = 0.5


class RewardScreen:
    """Scores a reward without training, by how it would have paid the episodes seen so far.

    Scores run from 0 to 1, and an uninformative reward gets 0.5. One half of the score is for
    paying successes more than failures. A bonus for success does that by itself, yet teaches
    nothing while successes are rare. So the other half is for paying a failure more, the more it is
    like a success.
    """

    def __init__(self, pool: Sequence[Episode]) -> None:
        self._won, self._lost = (np.array([e.terms for e in each]) for each in by_outcome(pool))
        self.blind = not (len(self._won) and len(self._lost))

    def score(self, weights: Weights) -> float:
        if self.blind:
            return BLIND
        won, lost = self._won @ weights, self._lost @ weights
        return (_chance_above(won, lost) + (1 + _correlation(lost, self._likeness())) / 2) / 2

    def _likeness(self) -> FloatArray:
        """Project each failure toward the mean success, with each term scaled by its variance."""
        variance = self._lost.var(axis=0)
        gap = self._won.mean(axis=0) - self._lost.mean(axis=0)
        return np.asarray(self._lost @ (gap / np.where(variance > 1e-12, variance, np.inf)))


def _chance_above(these: FloatArray, those: FloatArray) -> float:
    """Return the probability that one of `these` exceeds one of `those`. A tie counts a half."""
    ranked = np.sort(those)
    below = np.searchsorted(ranked, these, "left") + np.searchsorted(ranked, these, "right")
    return float(below.mean() / (2 * len(those)))


def _correlation(these: FloatArray, those: FloatArray) -> float:
    return float(np.corrcoef(these, those)[0, 1]) if np.ptp(these) and np.ptp(those) else 0.0


NOTABLE_SHARE = 0.1  # of the episodes, for a kind of failure to be named
SWAMPING_SHARE = 0.8  # of all that failures are paid and charged


def diagnose(
    terms: Sequence[RewardTerm],
    weights: FloatArray,
    episodes: Sequence[Episode],
    pool: Sequence[Episode],
) -> list[str]:
    """Say in sentences what the reward pays for in `episodes`, and how they go wrong.

    A typical success is taken from `pool`, since `episodes` may have none.
    """
    names = [term.name for term in terms]
    ranked = sorted(episodes, key=lambda each: float(each.terms @ weights))
    picks = {"Best": ranked[-1], "Median": ranked[len(ranked) // 2], "Worst": ranked[0]}
    shares = zip(names, _shares(episodes, weights), strict=True)
    successes = by_outcome(pool)[0]
    lines = [f"{success_of(episodes):.0%} of the episodes succeed."]
    lines += [
        f"{rank} episode: {_describe_episode(each, names, weights)}."
        for rank, each in picks.items()
    ]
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
    """Return each term's share of the return, by magnitude so that signs do not cancel."""
    sizes = np.abs([each.terms * weights for each in episodes]).mean(axis=0)
    return np.asarray(sizes / (sizes.sum() or 1.0))


def _describe_episode(episode: Episode, names: Sequence[str], weights: FloatArray) -> str:
    end = "succeeds" if episode.succeeded else "crashes" if episode.crashed else "stalls"
    amounts = _amounts(names, episode.terms)
    return f"{end} after {episode.ticks} ticks, return {episode.terms @ weights:.3g} ({amounts})"


def _amounts(names: Sequence[str], sums: FloatArray) -> str:
    pairs = zip(names, sums, strict=True)
    return ", ".join(f"{name} {amount:.3g}" for name, amount in pairs if amount) or "nothing"
