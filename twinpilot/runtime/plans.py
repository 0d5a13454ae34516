"""A plan's life: asked for, arrived, aligned, committed or guiding, then finished or dropped."""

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


class Advice(NamedTuple):
    """This tick's action from a plan: binding if the plan is committed, else only guidance."""

    action: Action
    binding: bool
    confidence: float
    subgoal: Step  # if there is one, a binding plan leaves the driving to the policy


@dataclass
class _Held:
    plan: Plan
    steps: Sequence[Step]
    since_ns: int  # when the state that it answers was received
    binding: bool
    trail: Sequence[Situation]


class Plans:
    """Keeps one request open and one plan in use at most. What happens is added to `changes`."""

    def __init__(self, domain: Domain, settings: PilotSettings) -> None:
        self._domain, self._settings, self._subgoals = domain, settings, bool(domain.goals)
        self._asked: tuple[int, int] | None = None  # a state's stamp, and when it was received
        self._trail: list[Situation] = []  # where the vehicle has been since then
        self._arrived: _Held | None = None
        self._current: _Held | None = None
        self._suggested: tuple[Sequence[Step], int] = ((), 0)  # and since when
        self.changes: list[PlanChange] = []

    def may_ask(self, now_ns: int) -> bool:
        timeout_ns = nanoseconds(self._settings.plan_timeout)
        return self._asked is None or now_ns - self._asked[1] >= timeout_ns

    def needs_refresh(self, now_ns: int) -> bool:
        period_s, held = self._settings.triggers.refresh, self._arrived or self._current
        if period_s is None:
            return False
        return held is None or now_ns - held.since_ns >= nanoseconds(period_s)

    def start_over(self) -> None:
        """The goal has changed, so no plan that was asked for until now is of any use."""
        self.drop("goal")
        self._asked = self._arrived = None
        self._suggested = ((), 0)

    def note_request(self, stamp_ns: int, received_ns: int) -> None:
        self._asked, self._trail = (stamp_ns, received_ns), []

    def awaits(self, plan: Plan) -> bool:
        return self._asked is not None and plan.stamp_ns == self._asked[0]

    def receive(self, plan: Plan) -> None:
        """Keep a plan for the next tick, which has a present state to align it with."""
        if self._asked is None or not self.awaits(plan):
            self._note(plan, Fate.REJECTED, "stale")
            return
        since_ns, self._asked = self._asked[1], None
        if plan.suggestions:
            self._suggested = (plan.suggestions, since_ns)
            if not (plan.steps or plan.hopeless or plan.discarded):
                return
        if flaw := _flaw(plan):
            self._note(plan, Fate.REJECTED, flaw)
            return
        binding = plan.complete and self._settings.commit_plans
        self._arrived = _Held(plan, plan.steps, since_ns, binding, self._trail)

    def advise(self, situation: Situation, now_ns: int) -> Advice | None:
        """Align and check on every tick, which covers arrival and overrides alike."""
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
                self._note(arrived.plan, fate, LEAST_RISKY * arrived.plan.least_risky)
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
        """What a slow source suggested for this tick, if that has not expired."""
        steps, since_ns = self._suggested
        age_s = (now_ns - since_ns) * 1e-9
        tick = round(age_s / self._domain.period_s)
        if not (0 <= tick < len(steps) and steps[tick]) or age_s > self._settings.guidance.lifetime:
            return None
        suggestion = Suggestion(steps[tick][:-1], steps[tick][-1])
        return suggestion if suggestion.fits(self._domain.actions) else None

    def drop(self, reason: str) -> None:
        if self._current is not None:
            fate = Fate.FINISHED if reason == "spent" else Fate.DROPPED
            self._note(self._current.plan, fate, reason)
            self._current = None

    def _extend_trail(self, situation: Situation, now_ns: int) -> None:
        """A late route's first subgoals are far behind. Only the way here shows them passed."""
        if self._subgoals and self._asked is not None and len(self._trail) < LONGEST_TRAIL:
            due_ns = self._asked[1] + nanoseconds(TRAIL_EVERY_S * (len(self._trail) + 1))
            self._trail += [situation] * (now_ns >= due_ns)

    def _align(
        self, course: Course, held: _Held, situation: Situation, now_ns: int
    ) -> Advice | str:
        """The plan's advice for the present, or the reason that it has none."""
        try:
            return self._read(course, held, situation, now_ns)
        except (IndexError, OverflowError):  # a step too short or too large must not cost the tick
            return "malformed"

    def _read(self, course: Course, held: _Held, situation: Situation, now_ns: int) -> Advice | str:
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
    if not (0 <= plan.confidence <= 1 and len(plan.steps) <= MAX_PLAN_STEPS):
        return "malformed"
    if plan.hopeless:
        return "infeasible"
    if not (plan.safe or plan.least_risky):
        return "unsafe"
    return "" if plan.feasible else "infeasible"
