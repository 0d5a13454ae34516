"""Implements subgoal alignment: the scenario's planner sets the subgoals, as it will when deployed.

Each led episode has its own map of what it has scanned. Plans are asked for, arrive late and are
followed by the pilot's own code.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.config.building import makes_plans
from twinpilot.config.planning import planner_context
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.planners.protocols import Sketch, Sketcher
from twinpilot.policies.driving import BackupPolicy
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.plans import Plans
from twinpilot.runtime.training_world import Flags, Leadable, TrainingStep, TrainingWorld
from twinpilot.runtime.types import Plan, Point, Situation, nanoseconds

KEY = "training.aids"


def aligned(world: TrainingWorld, scenario: Scenario, domain: Domain) -> TrainingWorld:
    """Wrap the training world so that the scenario's planner gives its episodes their subgoals."""
    if domain.goals is None or not isinstance(world, Leadable):
        raise SettingError(KEY, f"subgoals needs a domain with goals, and '{domain.name}' has none")
    if not makes_plans(scenario):
        raise SettingError(KEY, "subgoals needs a planner, and planner.proposer is none")
    if scenario.settings.pilot.triggers.refresh is None:
        raise SettingError(KEY, "subgoals needs regular plans; set pilot.triggers.refresh")
    return _AlignedWorld(world, world, _sketcher(scenario, domain), scenario, domain)


def _sketcher(scenario: Scenario, domain: Domain) -> Sketcher:
    name, context = scenario.settings.planner.name, planner_context(scenario, lambda _: None, [])
    # A sketch is not rehearsed, and the scenario's policy may be the one that is yet to be made.
    context = replace(context, load_policy=lambda: BackupPolicy(domain))
    with explaining(scenario.origins, "planner.options"):
        planner = load_plugin("planners", name, "planner.name")(context)
    if not isinstance(planner, Sketcher):
        raise SettingError(KEY, f"the planner '{name}' gives no subgoals to train on")
    return planner


class _SubgoalFeed:
    """Asks for plans and follows them as the pilot would, to give one episode its subgoals."""

    def __init__(self, sketch: Sketch, scenario: Scenario, domain: Domain, tick_s: float) -> None:
        planner = scenario.settings.planner
        self._sketch, self._plans = sketch, Plans(domain, scenario.settings.pilot)
        self._tick_ns, self._now_ns, self._shown_ns = nanoseconds(tick_s), 0, 0
        # A delay that is measured comes to less than a tick.
        self._delay_ns = 0 if planner.delay == "measured" else nanoseconds(planner.delay)
        self._show_every_ns = nanoseconds(planner.state_period or 0.0)
        self._goal: Point = ()
        self._answer: Plan | None = None

    def subgoal(self, situation: Situation) -> Point:
        """Advance by one tick, and return the subgoal, which is empty while there is no plan."""
        plans, now_ns = self._plans, self._now_ns
        self._now_ns += self._tick_ns
        if situation.goal != self._goal:
            self._goal, self._answer = situation.goal, None
            plans.start_over()
        if self._answer is not None and now_ns >= self._answer.stamp_ns + self._delay_ns:
            plans.receive(self._answer)
            self._answer = None
        advice = plans.advise(situation, now_ns)
        plans.changes.clear()
        self._tell_planner(situation, now_ns)
        return advice.subgoal if advice is not None and advice.binding else ()

    def _tell_planner(self, situation: Situation, now_ns: int) -> None:
        asks = self._answer is None and self._plans.needs_refresh(now_ns)
        if asks or 0 < self._show_every_ns <= now_ns - self._shown_ns:
            self._sketch.observe(situation.readings)
            self._shown_ns = now_ns
        if asks:
            steps = self._sketch.subgoals(situation.readings, situation.goal)
            self._answer = Plan(0, now_ns, steps, True, feasible=bool(steps), complete=bool(steps))
            self._plans.note_request(now_ns, now_ns)


class _AlignedWorld:
    def __init__(
        self,
        world: TrainingWorld,
        leadable: Leadable,
        sketcher: Sketcher,
        scenario: Scenario,
        domain: Domain,
    ) -> None:
        self._world, self._leadable, self._sketcher = world, leadable, sketcher
        self._scenario, self._domain = scenario, domain
        self.envelope = world.envelope
        self.features, self.situation = world.features, world.situation
        self._feeds: dict[int, _SubgoalFeed] = {}
        self._begin(np.ones(len(world.features()), np.bool_))

    def restart(self, which: Flags) -> None:
        self._world.restart(which)
        self._begin(which)

    def step(self, actions: NDArray[Any]) -> TrainingStep:
        step = self._world.step(actions)
        for index in self._feeds:
            self._lead(index)
        return step

    def _begin(self, which: Flags) -> None:
        leadable = self._leadable
        for index in np.flatnonzero(which).tolist():
            self._feeds.pop(index, None)
            if leadable.destination(index):
                sketch = self._sketcher.sketch(*leadable.square(index))
                self._feeds[index] = _SubgoalFeed(
                    sketch, self._scenario, self._domain, leadable.tick_s
                )
                self._lead(index)

    def _lead(self, index: int) -> None:
        situation = self.situation(index)._replace(goal=self._leadable.destination(index))
        self._leadable.lead(index, self._feeds[index].subgoal(situation))
