"""Finds the least strength at which a preference is kept, by paired rollouts of policy and gate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from twinpilot.planners.protocols import IsStale, StaleRequestError, never_stale
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.foresight import Foresight
from twinpilot.runtime.gate import safest
from twinpilot.runtime.pilot import PilotPolicy
from twinpilot.runtime.preferences import Bias, Steer
from twinpilot.runtime.site_frame import on_site
from twinpilot.runtime.types import Action, Plan, Preference, Readings, Request, Situation

STRENGTHS = (64.0, 32.0, 16.0, 8.0, 4.0, 2.0)
USUAL_STRENGTH = 16.0  # of a preference that no rollout came to break
ENOUGH = 0.95  # of what the best strength gains
CHANCE_SHARE = 0.02  # of the ticks, by which two rollouts may differ in risk and be called equal


class Outcome(NamedTuple):
    """Sums rollouts up. `unsafe` counts the ticks on which the gate had no safe action."""

    ticks: int = 0
    broken: int = 0
    shortfall: float = 0.0
    paces_mps: float = 0.0
    unsafe: int = 0
    collisions: int = 0

    @property
    def kept(self) -> float:
        return 1 - self.broken / self.ticks

    @property
    def pace_mps(self) -> float:
        return self.paces_mps / self.ticks

    def is_riskier_than(self, other: Outcome) -> bool:
        more_unsafe = self.unsafe / self.ticks > other.unsafe / other.ticks + CHANCE_SHARE
        return self.collisions > other.collisions or more_unsafe


class Finding(NamedTuple):
    """Holds a strength, and the rollouts with it and with none. It is 0 if none would do."""

    strength: float
    unguided: Outcome
    guided: Outcome

    @property
    def cost(self) -> float:
        """The share of the speed that the guidance took."""
        own_mps = self.unguided.pace_mps
        return max(1 - self.guided.pace_mps / own_mps, 0.0) if own_mps > 0 else 0.0


class Rollouts:
    """Tries preferences on the motion model, with the real policy and the gate's envelope."""

    def __init__(
        self,
        domain: Domain,
        foresight: Foresight,
        load_policy: Callable[[], PilotPolicy],
        timing: Timing,
        patience_s: float,
    ) -> None:
        self._domain, self.foresight, self._policy = domain, foresight, cache(load_policy)
        self._timing, self._patience_s = timing, patience_s

    def find(
        self,
        preferences: Sequence[Preference],
        at: int,
        scenes: Sequence[Situation],
        is_stale: IsStale = never_stale,
    ) -> Finding:
        """Find the strength for one of the preferences, with the others as they are.

        One that has a strength keeps it, unless the rollouts show a need to change.
        """

        @cache
        def outcome(strength: float) -> Outcome:
            tried = [*preferences]
            tried[at] = replace(tried[at], strength=strength)
            return _sum([self._roll(tried, at % len(tried), each, is_stale) for each in scenes])

        present, unguided = preferences[at].strength, outcome(0.0)
        if unguided.shortfall == 0:
            weaker = (each for each in STRENGTHS if each <= (present or USUAL_STRENGTH))
            strength = next((s for s in weaker if not outcome(s).is_riskier_than(unguided)), 0.0)
        else:
            strength = least_that_works(outcome, present)
        return Finding(strength, unguided, outcome(strength))

    def scene_of(self, readings: Readings) -> Situation:
        readings = self._domain.memory().recall(readings, 0.0)
        return Situation(readings, self._domain.envelope.holding(readings))

    def plan(self, request: Request, is_stale: IsStale) -> Plan:
        """Check each preference again, from a situation that strains them."""
        preferences, scenes = request.preferences, [request.situation]
        found = (self.find(preferences, at, scenes, is_stale) for at in range(len(preferences)))
        strengths = tuple(each.strength for each in found)
        return Plan(request.episode, request.stamp_ns, (), True, True, False, strengths=strengths)

    def _roll(
        self, preferences: Sequence[Preference], at: int, scene: Situation, is_stale: IsStale
    ) -> Outcome:
        if is_stale():
            raise StaleRequestError
        domain, trial, ticks = self._domain, self.foresight.trial(scene), list[Outcome]()
        bias = Bias(domain, self.foresight, preferences, self._timing, self._patience_s)
        self._policy().reset(0)
        for _ in range(max(round(self.foresight.trial_s / domain.period_s), 1)):
            situation = domain.confined(trial.situation())
            if ticks and self._is_over(situation):
                break
            steer = self._steer(situation, bias)
            action, risk = safest(domain.envelope, situation, steer.action, self._timing)
            depth, collides = bias.depths[at], trial.step(action)
            pace_mps = self.foresight.pace_mps(situation)
            ticks.append(Outcome(1, at in steer.broken, depth, pace_mps, risk > 0, collides))
            if collides:
                break
        return _sum(ticks)

    def _is_over(self, situation: Situation) -> bool:
        goals, goal = self._domain.goals, on_site(situation.readings, situation.goal)
        has_arrived = goals is not None and goal and goals.reached(situation._replace(goal=goal))
        return bool(has_arrived or self._domain.sensors.fault(situation.readings))

    def _steer(self, situation: Situation, bias: Bias) -> Steer:
        domain = self._domain
        output = self._policy().evaluate(situation).values
        own: Action = domain.actions.pick(output)
        if not np.isfinite(output).all():
            return Steer(domain.envelope.backup(situation.setpoint)[0])
        steer = bias.steer(situation, output, own)
        return steer._replace(action=domain.obeying(situation, steer.action))


def least_that_works(outcome: Callable[[float], Outcome], present: float) -> float:
    """Go down from the strongest that is safe, for as long as nearly all of its gain is left."""
    unguided = outcome(0.0)

    def gain(strength: float) -> float:
        guided = outcome(strength)
        return -1.0 if guided.is_riskier_than(unguided) else unguided.shortfall - guided.shortfall

    if present and gain(present) >= ENOUGH * max(unguided.shortfall, 0.0):
        return present
    helpful = (each for each in STRENGTHS if gain(each) > 0)
    least = next(helpful, 0.0)
    if present and gain(present) >= ENOUGH * gain(least):
        return present
    most_gain = gain(least)
    for weaker in (each for each in STRENGTHS if each < least):
        if gain(weaker) < ENOUGH * most_gain:
            break
        least, most_gain = weaker, max(most_gain, gain(weaker))
    return least


def _sum(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(*map(sum, zip(*outcomes, strict=True)))
