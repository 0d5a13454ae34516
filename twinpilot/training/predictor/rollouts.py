"""Counterfactual rollouts: what each other action would have led to, on the motion model."""

from __future__ import annotations

import itertools

import numpy as np

from twinpilot.config.building import build_policy, timing_of
from twinpilot.config.scenario import Scenario
from twinpilot.policies.predictor import hazards_of
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Action, Situation

MOST_ACTIONS = 5


class Rollouts:
    """After the action, the scenario's policy drives on, behind the envelope if it had one."""

    def __init__(
        self, scenario: Scenario, domain: Domain, horizon_s: float, rng: np.random.Generator
    ) -> None:
        self._domain, self._hazards, self._rng = domain, hazards_of(domain), rng
        self._policy, self._timing = build_policy(scenario, domain), timing_of(scenario, domain)
        self._gated = scenario.gate.enabled
        self._held_ticks = max(round(self._hazards.hold_s / domain.period_s), 1)
        self._ticks = max(round(horizon_s / domain.period_s), 1)

    def candidates(self, situation: Situation, taken: Action) -> list[Action]:
        """Some of those that the gate would weigh here."""
        wanted = self._proposal(situation)
        alternatives = self._domain.envelope.alternatives
        setpoints = {
            self._domain.envelope.setpoint(situation, each): each
            for each in itertools.chain(alternatives(situation, wanted), [wanted, taken])
        }
        actions = list(setpoints.values())
        return [actions[i] for i in self._rng.permutation(len(actions))[:MOST_ACTIONS]]

    def shares(self, situation: Situation, actions: list[Action], count: int) -> list[float]:
        """Of rollouts that collide. All actions meet the same worlds, so no difference is luck."""
        seeds = self._rng.integers(2**31, size=count).tolist()
        return [sum(self._collides(situation, a, seed) for seed in seeds) / count for a in actions]

    def _collides(self, situation: Situation, action: Action, seed: int) -> bool:
        envelope = self._domain.envelope
        world = self._hazards.imagine(situation, np.random.default_rng(seed))
        self._policy.reset(seed)
        for tick in range(self._ticks):
            if tick >= self._held_ticks:
                situation = world.situation()
                action = self._proposal(situation)
                if self._gated:
                    action, _ = safest(envelope, situation, action, self._timing)
            if world.collides(envelope.setpoint(situation, action)):
                return True
        return False

    def _proposal(self, situation: Situation) -> Action:
        domain = self._domain
        if domain.goals is not None and situation.goal:
            situation = situation._replace(goal=domain.goals.aim(situation, ()))
        action = domain.actions.pick(self._policy.evaluate(situation).values)
        if domain.actions.contains(action):
            return domain.obeying(situation, action)
        return domain.envelope.backup(situation.setpoint)[0]
