"""Suggests actions during training, from a store of verified cases and a proposer.

The store grows where it covers the learner's situations least: the scenario's planner drives on
from there as an expert, and its actions become cases.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from twinpilot.config.building import timing_of
from twinpilot.config.loading import overridden
from twinpilot.config.planning import build_planner, planner_context
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.guidance.language import worded_actions
from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.replay import NEIGHBOURS, Case, CaseStore, votes_at
from twinpilot.planners.lm.fetch import ModelUnavailableError
from twinpilot.planners.protocols import Proposer, never_stale
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.gate import safest
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.plans import Plans
from twinpilot.runtime.types import Action, FloatArray, Request, Situation, Trigger, nanoseconds
from twinpilot.training.policy.worlds import open_training_world

MOST_TICKS = 8  # of one plan, so that no plan has a whole vote to itself


def warn(notice: Notice) -> None:
    """Log a notice from the planner as a warning."""
    logging.getLogger("twinpilot").warning("%s", notice.text)


class Expert:
    """Has the scenario's planner drive on from a learner's situation, to collect cases.

    As in a record, a case is a tick of a safe, committed plan whose action the gate passes.
    """

    def __init__(self, scenario: Scenario, domain: Domain, rng: np.random.Generator) -> None:
        self._scenario, self._domain, self._rng = scenario, domain, rng
        self._timing, self._measure = timing_of(scenario, domain), quantities_of(domain).measure
        self._sensed = list(domain.sensors.example())
        # With its full budget of rollouts a search gains nothing from the model, and waits for it.
        quick = {"planner.proposer": "uniform"}
        changes = quick if scenario.settings.planner.proposer in ("lm", "none") else {}
        alone = overridden(scenario, {**changes, "pilot.guidance.source": None}, "training.aids")
        self._planner, _ = build_planner(alone, warn, is_stepped=lambda: True)
        self.plans_made = self.ticks_driven = 0

    def cases_after(self, start: Situation, wanted: Action) -> list[Case]:
        """Plan from `start`, follow the plan, and return its cases, or none if it crashes.

        `wanted` is the learner's action, which is sent before the plan arrives, as on a vehicle.
        """
        domain, seed = self._domain, int(self._rng.integers(2**32))
        world = open_training_world(self._scenario, domain, 1, seed, [start])
        world.features()
        here = world.situation(0)
        action, _ = safest(domain.envelope, here, wanted, self._timing)
        plans, cases = self._planned(here, action), list[Case]()
        for tick in range(1, MOST_TICKS + 1):
            row = np.array([int(action[0]) if isinstance(domain.actions, Discrete) else action])
            step = world.step(row)
            self.ticks_driven += 1
            if step.terminated[0] or step.truncated[0]:
                return [] if step.crashed[0] else cases
            world.features()
            here = world.situation(0)
            advice = plans.advise(here, nanoseconds(tick * domain.period_s))
            if advice is None or not advice.binding:
                break
            action = advice.action
            if domain.envelope.risk(here, action, self._timing) > 0:
                break
            cases.append(self._case(here, action))
        return cases

    def _planned(self, here: Situation, lead: Action) -> Plans:
        self.plans_made += 1
        asked = (here.readings, here.setpoint, lead, Trigger.UNCERTAINTY, here.goal)
        plan = self._planner.plan(Request(self.plans_made, 0, *asked), never_stale)
        settings = self._scenario.settings.pilot.model_copy(update={"commit_plans": True})
        plans = Plans(self._domain, settings)
        plans.note_request(0, 0)
        if plan.safe:
            plans.receive(plan)
        return plans

    def _case(self, here: Situation, action: Action) -> Case:
        sensed = here._replace(readings={name: here.readings[name].copy() for name in self._sensed})
        return Case(sensed, np.array(self._measure(here), np.float64), (action,))


MOST_CASES = 4000  # every episode searches them on every tick
SHOWN_CASES = 2
GUIDE_KEY = "training.guide"


@runtime_checkable
class Reader(Protocol):
    """A proposer that can be shown cases, each with the index of its action."""

    def read_cases(
        self, situation: Situation, cases: Sequence[tuple[Situation, int]]
    ) -> FloatArray: ...


class Suggestions(NamedTuple):
    """The guide's actions for each episode, in the domain's units, with their probabilities."""

    actions: FloatArray
    chances: FloatArray


class Guide:
    """Gives a distribution over actions for each of the learner's situations.

    The nearest cases vote as in replay guidance, and the proposer gets what is left of the vote. A
    `Reader` has been shown the cases, so only its answer counts. Answers are cached by scene.
    """

    def __init__(
        self, scenario: Scenario, domain: Domain, cases: Sequence[Case], rng: np.random.Generator
    ) -> None:
        with explaining(scenario.origins):
            self._moves = np.array(_moves_of(domain))
            self._proposer = _proposer(scenario, domain)
        self._domain, self._settings = domain, scenario.settings.training
        self._measure, self.expert = quantities_of(domain).measure, Expert(scenario, domain, rng)
        self._answers: dict[str, FloatArray] = {}
        self._cases: list[Case] = []
        self._add(cases)

    @property
    def figures(self) -> dict[str, float]:
        expert = {"plans": self.expert.plans_made, "planned_ticks": self.expert.ticks_driven}
        return {"cases": len(self._cases), "questions": len(self._answers), **expert}

    def suggest(
        self, situations: Sequence[Situation], wanted: Sequence[Action], budget_share: float
    ) -> Suggestions:
        """Suggest actions, having used at most `budget_share` of all plans and questions so far."""
        table = np.array([self._measure(each) for each in situations], np.float64)
        near, votes = self._consult(table)
        due = max(int(np.ceil(budget_share * self._settings.plans)) - self.expert.plans_made, 0)
        least_known = np.argsort(votes.sum(axis=1), kind="stable")[:due]
        taught = [self.expert.cases_after(situations[row], wanted[row]) for row in least_known]

        priors = np.full((len(table), len(self._moves)), 1 / len(self._moves))
        for row in range(len(table)) if self._proposer is not None else ():
            if (answer := self._answer(situations[row], near[row], budget_share)) is not None:
                priors[row] = answer
                if isinstance(self._proposer, Reader):
                    votes[row] = 0.0
        moves = np.broadcast_to(self._moves, (len(table), *self._moves.shape))
        actions = np.concatenate([self._taken[near], moves], axis=1)
        left = (1 - votes.sum(axis=1, keepdims=True)).clip(0)
        self._add([case for cases in taught for case in cases])
        return Suggestions(actions, np.concatenate([votes, left * priors], axis=1))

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
        self, situation: Situation, near: np.ndarray, budget_share: float
    ) -> FloatArray | None:
        assert self._proposer is not None
        wording = self._domain.wording
        scene = wording.describe(situation) if wording else str(self._measure(situation))
        if scene in self._answers or len(self._answers) >= budget_share * self._settings.questions:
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
    """Build the guide's proposer, or return None for the uniform one, which need not be asked."""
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
