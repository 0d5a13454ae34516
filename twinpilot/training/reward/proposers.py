"""Proposes changes to a reward's weights, by a language model or at random as its baseline.

A change raises or lowers one term's weight by that term's step size.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from twinpilot.config.language import open_chat
from twinpilot.config.loading import overridden
from twinpilot.config.planning import planner_context
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.planners.lm.chat import Moves, NoReplyError, PlanForm
from twinpilot.planners.protocols import StaleRequestError
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.training_world import HEAVIEST_WEIGHT, RewardTerm
from twinpilot.runtime.types import FloatArray
from twinpilot.training.policy.worlds import Episode
from twinpilot.training.reward.trial import Weights

CHANGES = 2  # in one candidate
VERBS = ("raise", "lower")
STEP_SHARE = 0.5
RAREST = 0.5  # of a term in an episode; a rarer one would get a huge step


def form_of(terms: Sequence[RewardTerm]) -> PlanForm:
    """Return the grammar of a proposal, which has `CHANGES` changes such as "raise progress"."""
    return PlanForm(tuple(f"{verb} {term.name}" for term in terms for verb in VERBS), CHANGES)


def step_sizes(
    weights: Weights, episodes: Sequence[Episode], pool: Sequence[Episode]
) -> FloatArray:
    """Return the step of each weight that moves its term by a share of the absolute return.

    Steps come from the episodes, so they suit any units and do not depend on the domain's default
    weights. A term that no episode in `pool` has gets no step, since no trial could judge its
    change.
    """
    amounts = np.abs([each.terms for each in episodes]).mean(axis=0)
    turnover = float(amounts @ np.abs(weights)) or 1.0
    occurs = np.any([each.terms for each in pool], axis=0)
    return np.where(occurs, STEP_SHARE * turnover / np.maximum(amounts, RAREST), 0.0)


def useful(step_size: FloatArray) -> list[Moves]:
    """Return every plan whose changes each move a weight, and do not undo one another."""
    moves = np.flatnonzero(step_size.repeat(len(VERBS))).tolist()
    plans = product(moves, repeat=CHANGES)
    return [plan for plan in plans if len({m // len(VERBS) for m in plan}) == len(set(plan))]


def changed(weights: Weights, moves: Moves, step_size: FloatArray) -> Weights:
    """Apply the changes. A weight stops at zero, so a penalty cannot jump to being a reward."""
    shifts = np.zeros(len(weights))
    for term, lower in (divmod(move, len(VERBS)) for move in moves):
        shifts[term] += -step_size[term] if lower else step_size[term]
    moved = np.clip(weights + shifts, -HEAVIEST_WEIGHT, HEAVIEST_WEIGHT)
    moved[moved * weights < 0] = 0.0
    triples = zip(weights, moved, shifts, strict=True)
    return tuple(float(f"{new:.3g}") if shift else old for old, new, shift in triples)


CANDIDATES = 6
MOST_REPLY_CHARACTERS = 1000  # that are kept
AGAIN = "Give another plan, which begins with a different change."

Ask = Callable[[tuple[str, ...], frozenset[Moves]], str]
"""From the turns so far, and the beginnings that are ruled out, to the model's reply."""


class ProposalRequest(NamedTuple):
    """What a proposer is told. `tried` has the changes that were trained, and did not help."""

    weights: Weights
    diagnosis: Sequence[str]
    tried: Sequence[Moves]
    allowed: Sequence[Moves]

    @property
    def openings(self) -> list[int]:
        """The changes that an allowed plan may begin with."""
        return sorted({moves[0] for moves in self.allowed})


class Proposals(NamedTuple):
    """A proposer's candidates, with any dialogue with the model and its refused replies.

    `turns` alternates between prompts and replies, and `refusals` says what was wrong with a reply.
    """

    candidates: Sequence[Moves]
    turns: Sequence[str] = ()
    refusals: Sequence[str] = ()


class Proposer(Protocol):
    """A source of candidate changes to a reward's weights."""

    def propose(self, request: ProposalRequest) -> Proposals: ...


class RandomProposer:
    """Draws candidates at random. Like the model's, each begins with a different change."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def propose(self, request: ProposalRequest) -> Proposals:
        firsts = self._rng.permutation(request.openings)[:CANDIDATES]
        choices = ([moves for moves in request.allowed if moves[0] == first] for first in firsts)
        return Proposals([each[self._rng.integers(len(each))] for each in choices])


class ModelProposer:
    """Asks a language model for candidates, showing it the weights and perhaps the diagnosis."""

    def __init__(self, terms: Sequence[RewardTerm], ask: Ask, *, diagnosis: bool = True) -> None:
        self._terms, self._form, self._ask, self._diagnosis = terms, form_of(terms), ask, diagnosis

    def propose(self, request: ProposalRequest) -> Proposals:
        turns, candidates, refusals = list[str](), list[Moves](), list[str]()
        plans = frozenset(product(range(len(self._form.words)), repeat=self._form.steps))
        for _ in request.openings[:CANDIDATES]:
            turns.append(AGAIN if turns else self._prompt(request))
            ruled_out = plans.difference(request.allowed).union(moves[:1] for moves in candidates)
            reply = self._ask(tuple(turns), ruled_out)
            turns.append(reply[:MOST_REPLY_CHARACTERS])
            if moves := _read(self._form, reply):
                candidates.append(moves)
            else:
                refusals.append(
                    f"the model's reply {reply!r:.100} is out of bounds and changes nothing: a "
                    f"plan has up to {self._form.steps} of {', '.join(self._form.words)}"
                )
        return Proposals(candidates, turns, refusals)

    def _prompt(self, request: ProposalRequest) -> str:
        pairs = zip(self._terms, request.weights, strict=True)
        lines = ["A robot learns from a reward, which is a weighted sum of these terms:"]
        lines += [f"- {term.name}, weight {weight:g}: {term.meaning}" for term, weight in pairs]
        if self._diagnosis:
            lines += ["After training on it:", *request.diagnosis]
        lines += [f"This did not help: {self._form.write(moves)}" for moves in request.tried]
        lines.append(
            f"Which {self._form.steps} changes to the weights would make the robot succeed more "
            'often? A change is "raise" or "lower" and a term. Answer as {"plan": [changes]}.'
        )
        return "\n".join(lines)


def _read(form: PlanForm, reply: str) -> Moves:
    """Parse a reply, giving nothing if it has too many changes, which `PlanForm.read` would cut."""
    moves = form._replace(steps=form.steps + 1).read(reply)
    return moves if len(moves) <= form.steps else ()


def open_model(scenario: Scenario, terms: Sequence[RewardTerm], warn: Callable[[str], None]) -> Ask:
    """Open the scenario's model or server without its adapter, which is tuned for driving."""
    plain = overridden(scenario, {"planner.adapter": None}, "reward refinement")
    with explaining(plain.origins):
        context = planner_context(plain, lambda notice: warn(notice.text), [])
        chat = open_chat(context, form_of(terms))
    settings = plain.settings.planner
    limit_s = settings.timeout if settings.server else math.inf  # a model here always finishes

    def ask(turns: tuple[str, ...], ruled_out: frozenset[Moves]) -> str:
        deadline = time.monotonic() + limit_s
        try:
            return chat.reply(turns, ruled_out, lambda: time.monotonic() > deadline)
        except (NoReplyError, StaleRequestError) as error:
            late = time.monotonic() >= deadline  # the socket's own timeout may be first to say so
            cause = f"it took more than planner.timeout, {limit_s:g} s" if late else error
            raise RunError(f"the language model gave no reply: {cause}") from None

    return ask
