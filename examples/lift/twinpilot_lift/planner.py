"""A whole planner, for any domain with a motion model: at each step, the best safe action."""

import numpy as np

from twinpilot import plugin


class GreedyPlanner:
    def __init__(self, context: plugin.PlannerContext) -> None:
        self._verifier, self._model = context.verifier, context.verifier.model
        self._actions = np.arange(len(context.domain.actions.names))

    def plan(self, request: plugin.Request, is_stale: plugin.IsStale) -> plugin.Plan:
        start = self._verifier.after_lead(request)
        future, steps = start[0], []
        for _ in range(self._verifier.steps):
            if is_stale():
                raise plugin.StaleRequestError
            outcome = self._model.advance(np.stack([future] * len(self._actions)), self._actions)
            risks = np.array([self._verifier.risk(future, a) for a in self._actions.tolist()])
            future = outcome.futures[np.lexsort((-outcome.rewards, risks))[0]]
            steps.append(self._model.step(future))
        safe_steps, feasible = self._verifier.verify(start, steps)
        return plugin.Plan(
            request.episode,
            request.stamp_ns,
            (self._model.step(start[0]), *steps[:safe_steps]),
            safe=safe_steps > 0,
            feasible=feasible,
            complete=safe_steps == len(steps),
        )
