"""The suite `load` plugs this planner in. It is a module apart because it needs llama.cpp."""

from __future__ import annotations

import threading
import time
from dataclasses import replace

from twinpilot.config.language import lm_proposer
from twinpilot.domains.navigation import routes
from twinpilot.planners.context import PlannerContext
from twinpilot.planners.lm.fetch import ModelUnavailableError
from twinpilot.planners.lm.proposer import LanguageModelProposer
from twinpilot.planners.protocols import IsStale
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Plan, Request, State

RESTS_AFTER_S = 0.5  # without a state, so that it leaves the machine to the other arm


class FlatOut:
    """The route planner, with the language model reading scenes beside it as fast as it can.

    No shipped planner keeps the model this busy: each remembers scenes, and waits its turn.
    """

    def __init__(self, context: PlannerContext) -> None:
        try:
            proposer = lm_proposer(context)
        except ModelUnavailableError as error:
            raise SettingError("planner.model", str(error)) from None
        assert isinstance(proposer, LanguageModelProposer)
        self._proposer, self._routes = proposer, routes.build(context)
        self._situation = context.domain.example()
        self._rests_at_s, self._queries, self._reported = 0.0, 0, 0
        threading.Thread(target=self._query, daemon=True).start()

    def observe(self, state: State) -> None:
        self._rests_at_s = time.monotonic() + RESTS_AFTER_S
        self._routes.observe(state)

    def plan(self, request: Request, is_stale: IsStale) -> Plan:
        self._situation, plan = request.situation, self._routes.plan(request, is_stale)
        before, self._reported = self._reported, self._queries
        return replace(plan, lm_queries=self._reported - before)

    def _query(self) -> None:
        while True:
            if time.monotonic() < self._rests_at_s:
                self._proposer.read_cases(self._situation, [])
                self._queries += 1
            else:
                time.sleep(0.02)
