"""Guidance that is too slow for the tick. It is worked out beside plans, and travels with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from twinpilot.missions.placing import Survey, survey_by
from twinpilot.planners.protocols import IsStale, MapReader, Planner, StaleRequestError, Watcher
from twinpilot.runtime.actions import ActionSpace
from twinpilot.runtime.guidance import Guard, Suggestion
from twinpilot.runtime.messages import GivenMap
from twinpilot.runtime.plans import MAX_PLAN_STEPS
from twinpilot.runtime.types import Instruction, Plan, Request, State, Trigger


class Outlook(NamedTuple):
    """A slow source's suggestions, one for each tick after the request's."""

    suggestions: Sequence[Suggestion]
    lm_queries: int = 0


class SlowGuidanceSource(Protocol):
    """A guidance source that runs in the planner's process.

    Its factory has the attribute `slow = True`, and is also given `load_proposer=`, which builds a
    proposer by name.
    """

    def look_ahead(self, request: Request, is_stale: IsStale) -> Outlook: ...


class SuggestingPlanner:
    """Adds a slow source's suggestions to a planner's plans, or else sends them alone."""

    def __init__(
        self,
        planner: Planner | None,
        source: SlowGuidanceSource,
        actions: ActionSpace,
        warn: Callable[[str], None],
    ) -> None:
        self._planner, self._source, self._guard = planner, source, Guard(actions, warn)

    def observe(self, state: State) -> None:
        if isinstance(self._planner, Watcher):
            self._planner.observe(state)

    def take_map(self, given: GivenMap) -> None:
        if isinstance(self._planner, MapReader):
            self._planner.take_map(given)

    def survey(self, instruction: Instruction) -> Survey:
        return survey_by(self._planner, instruction)

    def plan(self, request: Request, is_stale: IsStale) -> Plan:
        if self._planner is None:
            plan = Plan(request.episode, request.stamp_ns, (), False, False, False)
        else:
            plan = self._planner.plan(request, is_stale)
            if request.trigger is Trigger.REFRESH:  # all is well, so guidance would go unused
                return plan
        ahead, queries = self._look_ahead(request, is_stale)
        # The request's own tick has had its command.
        steps = [(*request.lead, 0.0), *((*each.action, each.confidence) for each in ahead)]
        return replace(plan, suggestions=tuple(steps), lm_queries=plan.lm_queries + queries)

    def _look_ahead(self, request: Request, is_stale: IsStale) -> Outlook:
        try:
            suggestions, queries = self._source.look_ahead(request, is_stale)
            checked = [self._guard.checked(each) for each in suggestions[: MAX_PLAN_STEPS - 1]]
            return Outlook(checked, max(int(queries), 0))
        except StaleRequestError:
            raise
        except Exception as error:
            self._guard.complain(error)
            return Outlook(())
