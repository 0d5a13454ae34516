"""The guide: a proposer, shown the nearest cases of a store that grows where it knows least."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from twinpilot.config.planning import planner_context
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.guidance.cases import CaseStore
from twinpilot.guidance.language import worded_actions
from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.replay import NEIGHBOURS, votes_at
from twinpilot.guidance.verified import Case
from twinpilot.planners.lm.fetch import ModelUnavailableError
from twinpilot.planners.protocols import Proposer, never_stale
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Action, FloatArray, Situation
from twinpilot.training.policy.tutor import Tutor, warn

MOST_CASES = 4000  # every episode searches them on every tick
SHOWN_CASES = 2
GUIDE_KEY = "training.guide"


@runtime_checkable
class Reader(Protocol):
    """A proposer that can be shown cases, each with the index of its action."""

    def read_cases(
        self, situation: Situation, cases: Sequence[tuple[Situation, int]]
    ) -> FloatArray: ...


class Counsel(NamedTuple):
    """For each episode, some actions in the domain's units and a probability for each."""

    actions: FloatArray
    chances: FloatArray


class Guide:
    """The cases vote as in replay guidance, and the proposer gets what is left of the vote.

    A `Reader` has seen the cases, so its answer stands alone. An answer is kept for its scene.
    """

    def __init__(
        self, scenario: Scenario, domain: Domain, cases: Sequence[Case], rng: np.random.Generator
    ) -> None:
        with explaining(scenario.origins):
            self._moves = np.array(_moves_of(domain))
            self._proposer = _proposer(scenario, domain)
        self._domain, self._settings = domain, scenario.settings.training
        self._measure, self.tutor = quantities_of(domain).measure, Tutor(scenario, domain, rng)
        self._answers: dict[str, FloatArray] = {}
        self._cases: list[Case] = []
        self._add(cases)

    @property
    def figures(self) -> dict[str, float]:
        tutor = {"plans": self.tutor.plans_made, "planned_ticks": self.tutor.ticks_driven}
        return {"cases": len(self._cases), "questions": len(self._answers), **tutor}

    def counsel(
        self, situations: Sequence[Situation], wanted: Sequence[Action], spendable: float
    ) -> Counsel:
        """By now it may have used the share `spendable` of its plans and questions."""
        table = np.array([self._measure(each) for each in situations], np.float64)
        near, votes = self._consult(table)
        due = max(int(np.ceil(spendable * self._settings.plans)) - self.tutor.plans_made, 0)
        least_known = np.argsort(votes.sum(axis=1), kind="stable")[:due]
        taught = [self.tutor.cases_after(situations[row], wanted[row]) for row in least_known]

        priors = np.full((len(table), len(self._moves)), 1 / len(self._moves))
        for row in range(len(table)) if self._proposer is not None else ():
            if (answer := self._answer(situations[row], near[row], spendable)) is not None:
                priors[row] = answer
                votes[row] *= not isinstance(self._proposer, Reader)
        moves = np.broadcast_to(self._moves, (len(table), *self._moves.shape))
        actions = np.concatenate([self._taken[near], moves], axis=1)
        left = (1 - votes.sum(axis=1, keepdims=True)).clip(0)
        self._add([case for cases in taught for case in cases])
        return Counsel(actions, np.concatenate([votes, left * priors], axis=1))

    def _add(self, cases: Sequence[Case]) -> None:
        self._cases += cases
        if not self._cases:
            self._store, self._taken = None, self._moves[:0]
        elif cases:
            self._store = CaseStore(self._cases, self._domain, MOST_CASES)
            self._taken = np.array([case.actions[0] for case in self._store.cases])

    def _consult(self, table: FloatArray) -> tuple[np.ndarray, FloatArray]:
        if self._store is None:
            return np.empty((len(table), 0), np.intp), np.empty((len(table), 0))
        near, distances = self._store.neighbours_of(table, NEIGHBOURS)
        return near, votes_at(distances)

    def _answer(
        self, situation: Situation, near: np.ndarray, spendable: float
    ) -> FloatArray | None:
        assert self._proposer is not None
        wording = self._domain.wording
        scene = wording.describe(situation) if wording else str(self._measure(situation))
        if scene in self._answers or len(self._answers) >= spendable * self._settings.questions:
            return self._answers.get(scene)
        if not isinstance(self._proposer, Reader):
            answer = self._proposer.prior(situation, 1, never_stale).probabilities[0]
        elif self._store is None:
            return None
        else:
            cases = [self._store.cases[index] for index in near[:SHOWN_CASES][::-1]]
            shown = [(case.situation, self._move_like(case.actions[0])) for case in cases]
            answer = self._proposer.read_cases(situation, shown)
        if not (answer.shape == (len(self._moves),) and (answer >= 0).all() and answer.sum() > 0):
            raise SettingError(GUIDE_KEY, f"it gave {answer}, which are no probabilities of moves")
        self._answers[scene] = answer / answer.sum()
        return self._answers[scene]

    def _move_like(self, action: Action) -> int:
        spans = np.maximum(np.ptp(self._moves, axis=0), 1e-9)
        return int(np.abs((self._moves - action) / spans).sum(axis=1).argmin())


def _moves_of(domain: Domain) -> Sequence[Action]:
    if domain.course is None or domain.training_world is None:
        raise SettingError(
            "training.aids", "explore and mix need a planner, which this domain lacks; use gate"
        )
    if isinstance(domain.actions, Discrete):
        return [(float(index),) for index in range(len(domain.actions.names))]
    return worded_actions(domain, "training.aids")


def _proposer(scenario: Scenario, domain: Domain) -> Proposer | None:
    """None for the uniform one, which there is no need to ask."""
    if (name := scenario.settings.training.guide) == "uniform":
        return None
    if name == "policy" and not isinstance(domain.actions, Discrete):
        raise SettingError(GUIDE_KEY, "policy is for discrete actions; use uniform or lm")
    factory = load_plugin("proposers", name, GUIDE_KEY)
    try:
        proposer: Proposer = factory(planner_context(scenario, warn, []))
    except ModelUnavailableError as error:
        raise SettingError(GUIDE_KEY, f"there is no language model: {error}") from None
    return proposer
