"""Who suggests changes to a reward: a language model, or chance as its cheap rival."""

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
from twinpilot.runtime.training_world import RewardTerm
from twinpilot.training.reward.changes import form_of
from twinpilot.training.reward.trial import Weights

CANDIDATES = 6
MOST_REPLY_CHARACTERS = 1000  # that are kept
AGAIN = "Give another plan, which begins with a different change."

Ask = Callable[[tuple[str, ...], frozenset[Moves]], str]
"""From the turns so far, and the beginnings that are ruled out, to the model's reply."""


class Brief(NamedTuple):
    """`tried` has the changes to these weights that were trained, and did not help."""

    weights: Weights
    diagnosis: Sequence[str]
    tried: Sequence[Moves]
    allowed: Sequence[Moves]

    @property
    def openings(self) -> list[int]:
        """The changes that an allowed plan may begin with."""
        return sorted({moves[0] for moves in self.allowed})


class Proposals(NamedTuple):
    """`turns` are ours and the model's by turns. `refusals` say what was wrong with a reply."""

    candidates: Sequence[Moves]
    turns: Sequence[str] = ()
    refusals: Sequence[str] = ()


class Proposer(Protocol):
    def propose(self, brief: Brief) -> Proposals: ...


class RandomProposer:
    """Like the model's, its candidates each begin with a different change."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def propose(self, brief: Brief) -> Proposals:
        firsts = self._rng.permutation(brief.openings)[:CANDIDATES]
        choices = ([moves for moves in brief.allowed if moves[0] == first] for first in firsts)
        return Proposals([each[self._rng.integers(len(each))] for each in choices])


class ModelProposer:
    def __init__(self, terms: Sequence[RewardTerm], ask: Ask, *, diagnosis: bool = True) -> None:
        self._terms, self._form, self._ask, self._diagnosis = terms, form_of(terms), ask, diagnosis

    def propose(self, brief: Brief) -> Proposals:
        turns, candidates, refusals = list[str](), list[Moves](), list[str]()
        plans = frozenset(product(range(len(self._form.words)), repeat=self._form.steps))
        for _ in brief.openings[:CANDIDATES]:
            turns.append(AGAIN if turns else self._prompt(brief))
            ruled_out = plans.difference(brief.allowed).union(moves[:1] for moves in candidates)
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

    def _prompt(self, brief: Brief) -> str:
        pairs = zip(self._terms, brief.weights, strict=True)
        lines = ["A robot learns from a reward, which is a weighted sum of these terms:"]
        lines += [f"- {term.name}, weight {weight:g}: {term.meaning}" for term, weight in pairs]
        if self._diagnosis:
            lines += ["After training on it:", *brief.diagnosis]
        lines += [f"This did not help: {self._form.write(moves)}" for moves in brief.tried]
        lines.append(
            f"Which {self._form.steps} changes to the weights would make the robot succeed more "
            'often? A change is "raise" or "lower" and a term. Answer as {"plan": [changes]}.'
        )
        return "\n".join(lines)


def _read(form: PlanForm, reply: str) -> Moves:
    """Empty if there are too many changes, of which `PlanForm.read` would keep the first."""
    moves = form._replace(steps=form.steps + 1).read(reply)
    return moves if len(moves) <= form.steps else ()


def open_model(scenario: Scenario, terms: Sequence[RewardTerm], warn: Callable[[str], None]) -> Ask:
    """The scenario's model or server, with no adapter, since those are tuned for driving."""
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
