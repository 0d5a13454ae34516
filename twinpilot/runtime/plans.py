"""Follows each plan from its request until it is rejected, finished or dropped.

A plan that arrives is aligned with the present state. It is then committed, or only guides the
policy, and is checked again on every tick.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from twinpilot.runtime.domain import Course, Domain
from twinpilot.runtime.guidance import Suggestion
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.types import Action, Fate, Plan, PlanChange, Situation, Step, nanoseconds

MAX_PLAN_STEPS = 1000
LEAST_RISKY = "least_risky"
TRAIL_EVERY_S = 0.3
LONGEST_TRAIL = 200


def has_subgoals(domain: Domain) -> bool:
    """Say whether a plan's steps are places for the policy to drive to, and not actions.

    A motion model's steps stand for actions, whether or not the domain has goals.
    """
    return domain.goals is not None and domain.model is None


class Advice(NamedTuple):
    """A plan's action for this tick. It is binding if the plan is committed, and else guidance."""

    action: Action
    binding: bool
    confidence: float
    subgoal: Step  # if there is one, a binding plan leaves the driving to the policy


class _OpenRequest(NamedTuple):
    """The state that a plan was asked for in: its stamp, and when it was received."""

    stamp_ns: int
    received_ns: int


@dataclass
class _HeldPlan:
    """A plan in hand, with the steps that are left of it."""

    plan: Plan
    steps: Sequence[Step]
    since_ns: int  # when the state that it answers was received
    binding: bool
    trail: Sequence[Situation]


class Plans:
    """Keeps one request open and one plan in use at most. What happens is added to `changes`."""

    def __init__(self, domain: Domain, settings: PilotSettings) -> None:
        self._domain, self._settings, self._subgoals = domain, settings, has_subgoals(domain)
        self._asked: _OpenRequest | None = None
        self._trail: list[Situation] = []  # where the vehicle has been since then
        self._arrived: _HeldPlan | None = None
        self._current: _HeldPlan | None = None
        self._suggested: tuple[Sequence[Step], int] = ((), 0)  # and since when
        self.changes: list[PlanChange] = []

    @property
    def route(self) -> tuple[Step, ...]:
        """The subgoals that are left of the plan in use."""
        return tuple(self._current.steps) if self._current and self._subgoals else ()

    def may_ask(self, now_ns: int) -> bool:
        """Say whether no request is open, or the open one has timed out."""
        timeout_ns = nanoseconds(self._settings.plan_timeout)
        return self._asked is None or now_ns - self._asked.received_ns >= timeout_ns

    def needs_refresh(self, now_ns: int) -> bool:
        """Say whether plans are renewed periodically, and the next is due."""
        period_s, held = self._settings.triggers.refresh, self._arrived or self._current
        if period_s is None:
            return False
        return held is None or now_ns - held.since_ns >= nanoseconds(period_s)

    def start_over(self) -> None:
        """Drop every plan and request, because the goal or the mission has changed."""
        self.drop("goal")
        self._asked = self._arrived = None
        self._suggested = ((), 0)

    def note_request(self, stamp_ns: int, received_ns: int) -> None:
        self._asked, self._trail = _OpenRequest(stamp_ns, received_ns), []

    def awaits(self, plan: Plan) -> bool:
        return self._asked is not None and plan.stamp_ns == self._asked.stamp_ns

    def receive(self, plan: Plan) -> None:
        """Keep a plan for the next tick, which has a present state to align it with."""
        if self._asked is None or not self.awaits(plan):
            self._note(plan, Fate.REJECTED, "stale")
            return
        since_ns, self._asked = self._asked.received_ns, None
        if plan.suggestions:
            self._suggested = (plan.suggestions, since_ns)
            if not (plan.steps or plan.hopeless or plan.discarded):
                return
        if flaw := _flaw(plan):
            self._note(plan, Fate.REJECTED, flaw)
            return
        binding = plan.complete and self._settings.commit_plans
        self._arrived = _HeldPlan(plan, plan.steps, since_ns, binding, self._trail)

    def advise(self, situation: Situation, now_ns: int) -> Advice | None:
        """Give this tick's advice, from a plan that has just arrived or else from the one in use.

        Both are aligned and checked, which also catches a plan that an override has spoilt.
        """
        arrived, self._arrived, course = self._arrived, None, self._domain.course
        if course is None:
            return None
        self._extend_trail(situation, now_ns)
        if arrived is not None:
            advice = self._align(course, arrived, situation, now_ns)
            if isinstance(advice, Advice):
                self.drop("replaced")
                self._current = arrived
                fate = Fate.COMMITTED if arrived.binding else Fate.GUIDING
                self._note(arrived.plan, fate, LEAST_RISKY if arrived.plan.least_risky else "")
                return advice
            self._note(arrived.plan, Fate.REJECTED, advice)
        if self._current is None:
            return None
        advice = self._align(course, self._current, situation, now_ns)
        if isinstance(advice, Advice):
            return advice
        self.drop(advice)
        return None

    def suggestion(self, now_ns: int) -> Suggestion | None:
        """Give what a slow guidance source suggested for this tick, unless it has expired."""
        steps, since_ns = self._suggested
        age_s = (now_ns - since_ns) * 1e-9
        tick = round(age_s / self._domain.period_s)
        if not (0 <= tick < len(steps) and steps[tick]) or age_s > self._settings.guidance.lifetime:
            return None
        suggestion = Suggestion(steps[tick][:-1], steps[tick][-1])
        return suggestion if suggestion.fits(self._domain.actions) else None

    def drop(self, reason: str) -> None:
        """End the plan in use, if there is one."""
        if self._current is not None:
            fate = Fate.FINISHED if reason == "spent" else Fate.DROPPED
            self._note(self._current.plan, fate, reason)
            self._current = None

    def _extend_trail(self, situation: Situation, now_ns: int) -> None:
        """Note where the vehicle goes while it waits for a route.

        A late route's first subgoals are far behind, and only this trail shows them to be passed.
        """
        if self._subgoals and self._asked is not None and len(self._trail) < LONGEST_TRAIL:
            due_ns = self._asked.received_ns + nanoseconds(TRAIL_EVERY_S * (len(self._trail) + 1))
            if now_ns >= due_ns:
                self._trail.append(situation)

    def _align(
        self, course: Course, held: _HeldPlan, situation: Situation, now_ns: int
    ) -> Advice | str:
        """Give the plan's advice for the present, or the reason that it has none."""
        try:
            return self._read(course, held, situation, now_ns)
        except (IndexError, OverflowError):  # a step too short or too large must not cost the tick
            return "malformed"

    def _read(
        self, course: Course, held: _HeldPlan, situation: Situation, now_ns: int
    ) -> Advice | str:
        age_s = (now_ns - held.since_ns) * 1e-9
        steps, trail, held.trail = held.steps, held.trail, ()
        for each in (*trail, situation):
            steps = steps[max(course.spent(steps, each, age_s), 0) :] if steps else steps
        if self._subgoals:
            held.steps = steps  # a route may pass one place twice, so what is spent stays spent
        if not steps:
            return "spent"
        if not held.binding and age_s > self._settings.guidance.lifetime:
            return "expired"
        action = course.action(situation, steps[0])
        if action is None or not course.holds(situation, steps):
            return "departed"
        return Advice(
            action, held.binding, held.plan.confidence, steps[0] if self._subgoals else ()
        )

    def _note(self, plan: Plan, fate: Fate, reason: str = "") -> None:
        self.changes.append(PlanChange(plan.episode, plan.stamp_ns, fate, reason))


def _flaw(plan: Plan) -> str:
    """Say why a plan cannot be used at all, or return an empty string."""
    if not (0 <= plan.confidence <= 1 and len(plan.steps) <= MAX_PLAN_STEPS):
        return "malformed"
    if plan.hopeless:
        return "infeasible"
    if not (plan.safe or plan.least_risky):
        return "unsafe"
    return "" if plan.feasible else "infeasible"
