"""Beam search over actions. Its budget is counted in rollouts, so the clock never changes a plan.

At each depth every (route so far, next action) pair is ranked by the reward so far plus the
proposer's log-probability, and only the best are rolled out. The prior thus decides what is looked
at, while the reward alone decides which route wins. The search looks well beyond the steps that it
hands over, so that a plan does not end in a trap.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.planners.protocols import IsStale, Prior, Proposer, StaleRequestError
from twinpilot.planners.verifier import Verifier
from twinpilot.runtime.domain import Futures, MotionModel
from twinpilot.runtime.pilot import PilotPolicy
from twinpilot.runtime.types import FloatArray, Plan, Request, Situation, Step

DISCOUNT = 0.97
PRIOR_WEIGHT = 0.1  # the reward that one nat of prior is worth, in the ranking
PRIOR_FLOOR = 0.02  # so that a confident proposer cannot rule an action out
RISK_COST = 20.0  # the reward given up for the envelope's highest risk

Indices = NDArray[np.int64]


class Route(NamedTuple):
    """The actions that a search chose, the steps that they lead to, and the rollouts spent."""

    actions: tuple[int, ...]
    steps: tuple[Step, ...]
    rollouts: int


class _Beam(NamedTuple):
    """The routes that are free of collisions, one to a row, with the most rewarding first."""

    futures: Futures
    actions: Indices
    rewards: FloatArray
    log_priors: FloatArray


class Search:
    """A planner that searches the motion model, in the order that a proposer suggests."""

    def __init__(
        self, verifier: Verifier, proposer: Proposer, action_count: int, horizon: int, rollouts: int
    ) -> None:
        self._verifier, self._model, self._proposer = verifier, verifier.model, proposer
        self._action_count, self._horizon = action_count, horizon
        self._width = max(rollouts // horizon, 1)

    def plan(self, request: Request, is_stale: IsStale) -> Plan:
        start = self._verifier.after_lead(request)
        prior = self._proposer.prior(self._model.situation(start[0]), self._horizon, is_stale)
        route = self.best_route(start, prior.probabilities, is_stale)
        safe_steps, feasible = self._verifier.verify(start, route.steps)
        return Plan(
            request.episode,
            request.stamp_ns,
            (self._model.step(start[0]), *route.steps[:safe_steps]),
            safe=safe_steps > 0,
            feasible=feasible,
            complete=safe_steps == self._verifier.steps,
            confidence=safe_steps / self._verifier.steps,
            rollouts=route.rollouts,
            lm_queries=prior.lm_queries,
            exchanges=prior.exchanges,
        )

    def best_route(self, start: Futures, probabilities: FloatArray, is_stale: IsStale) -> Route:
        """Return the first steps of the most rewarding of the longest routes."""
        log_priors = np.zeros((self._horizon, self._action_count))
        known = np.nan_to_num(probabilities[: self._horizon]).clip(0, 1)
        log_priors[: len(known)] = np.log(known + PRIOR_FLOOR)
        beam, rollouts = _Beam(start, np.empty((1, 0), np.int64), np.zeros(1), np.zeros(1)), 0
        for depth, log_prior in enumerate(log_priors):
            if is_stale():
                raise StaleRequestError
            rollouts += min(len(beam.rewards) * self._action_count, self._width)
            longer = self._extend(beam, depth, log_prior)
            if len(longer.rewards) == 0:
                break
            beam = longer
        actions = tuple(beam.actions[0, : self._verifier.steps].tolist())
        return Route(actions, self._steps(start, actions), rollouts)

    def _extend(self, beam: _Beam, depth: int, log_prior: FloatArray) -> _Beam:
        """Add one action to the most promising routes, and keep the best that ends in each cell."""
        log_priors = beam.log_priors[:, None] + log_prior
        scores = beam.rewards[:, None] + PRIOR_WEIGHT * log_priors
        chosen = np.argsort(-scores, axis=None, kind="stable")[: self._width]
        parents, actions = np.divmod(chosen, self._action_count)
        outcome = self._model.advance(beam.futures.take(parents, axis=0), actions)
        rewards = beam.rewards[parents] + DISCOUNT**depth * outcome.rewards

        rows = _best_first(np.flatnonzero(~outcome.collided), rewards)
        if depth < self._verifier.steps:
            safely_reached = set()
            for row in rows:
                if outcome.cells[row] not in safely_reached:  # else it is about to be dropped
                    risk = self._verifier.risk(beam.futures[parents[row]], actions[row])
                    rewards[row] -= RISK_COST * risk
                    if risk == 0:
                        safely_reached.add(outcome.cells[row])
            rows = _best_first(rows, rewards)
        rows = rows[np.sort(np.unique(outcome.cells[rows], return_index=True)[1])]
        return _Beam(
            outcome.futures.take(rows, axis=0),
            np.column_stack([beam.actions[parents[rows]], actions[rows]]),
            rewards[rows],
            log_priors.ravel()[chosen[rows]],
        )

    def _steps(self, futures: Futures, actions: tuple[int, ...]) -> tuple[Step, ...]:
        steps = []
        for action in actions:
            futures = self._model.advance(futures, np.array([action])).futures
            steps.append(self._model.step(futures[0]))
        return tuple(steps)


def _best_first(rows: Indices, rewards: FloatArray) -> Indices:
    return rows[np.argsort(-rewards[rows], kind="stable")]


def softmax(logits: ArrayLike) -> FloatArray:
    """Turn logits into probabilities."""
    values = np.asarray(logits, np.float64)
    weights: FloatArray = np.exp(values - values.max())
    weights /= weights.sum()
    return weights


class UniformProposer:
    """Gives every action the same probability."""

    def __init__(self, action_count: int) -> None:
        self._action_count = action_count

    def prior(self, situation: Situation, steps: int, is_stale: IsStale) -> Prior:
        return Prior(np.full((steps, self._action_count), 1 / self._action_count))


class PolicyProposer:
    """Gives the policy's probabilities, along the drive that it would take on the motion model."""

    def __init__(self, policy: PilotPolicy, model: MotionModel) -> None:
        self._policy, self._model = policy, model

    def prior(self, situation: Situation, steps: int, is_stale: IsStale) -> Prior:
        self._policy.reset(0)  # a prior must not depend on which requests came before
        futures, rows = self._model.imagine(situation), []
        for _ in range(steps):
            rows.append(softmax(self._policy.evaluate(self._model.situation(futures[0])).values))
            futures = self._model.advance(futures, np.array([rows[-1].argmax()])).futures
        return Prior(np.array(rows))
