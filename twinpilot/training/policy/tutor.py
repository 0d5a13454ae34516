"""Has the scenario's planner drive on from a learner's situation, which gives verified cases."""

from __future__ import annotations

import logging

import numpy as np

from twinpilot.config.building import timing_of
from twinpilot.config.loading import overridden
from twinpilot.config.planning import build_planner
from twinpilot.config.scenario import Scenario
from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.verified import Case
from twinpilot.planners.protocols import never_stale
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.gate import safest
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.plans import Plans
from twinpilot.runtime.types import Action, Request, Situation, Trigger, nanoseconds
from twinpilot.training.policy.practices import open_practice

MOST_TICKS = 8  # of one plan, so that no plan has a whole vote to itself


def warn(notice: Notice) -> None:
    logging.getLogger("twinpilot").warning("%s", notice.text)


class Tutor:
    """As in a record, a case is a tick of a safe, committed plan whose action the gate passes."""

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
        """`wanted` is the learner's action, which like any lead is sent before the plan comes."""
        domain, seed = self._domain, int(self._rng.integers(2**32))
        practice = open_practice(self._scenario, domain, 1, seed, [start])
        practice.features()
        here = practice.situation(0)
        action, _ = safest(domain.envelope, here, wanted, self._timing)
        plans, cases = self._planned(here, action), list[Case]()
        for tick in range(1, MOST_TICKS + 1):
            row = np.array([int(action[0]) if isinstance(domain.actions, Discrete) else action])
            step = practice.step(row)
            self.ticks_driven += 1
            if step.terminated[0] or step.truncated[0]:
                return [] if step.crashed[0] else cases
            practice.features()
            here = practice.situation(0)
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
