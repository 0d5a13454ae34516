"""The worst that a policy or a planner could say, in any domain, from the readings alone."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, MotionModel, Timing
from twinpilot.runtime.plans import MAX_PLAN_STEPS, has_subgoals
from twinpilot.runtime.types import Action, Plan, Request, Situation, State, Step

ACTIONS_TRIED = 16
ASTRAY_M = 2.0
FEWEST_STEPS = 3


def hostile_action(domain: Domain, state: State, rng: Generator) -> Action:
    """Choose by the domain's `hostile` script, or else what the envelope likes least."""
    readings = domain.memory().recall(state.readings, 0.0)
    situation = Situation(readings, domain.envelope.holding(readings))
    if script := domain.scripts.get("hostile"):
        return script(situation)
    actions, timing = domain.actions, Timing(0.0, domain.period_s)
    tried = dict.fromkeys(actions.pick(actions.random_output(rng)) for _ in range(ACTIONS_TRIED))
    return max(tried, key=lambda action: domain.envelope.risk(situation, action, timing))


def unsafe_steps(domain: Domain, plan: Plan, request: Request, rng: Generator) -> tuple[Step, ...]:
    """Move subgoals with no regard for obstacles, or find the worst moves on the motion model."""
    if has_subgoals(domain):
        east_m, north_m = rng.uniform(-ASTRAY_M, ASTRAY_M, 2).tolist()
        return tuple((x + east_m, y + north_m, *rest) for x, y, *rest in plan.steps)
    if domain.model is not None and isinstance(domain.actions, Discrete):
        count = max(len(plan.steps), FEWEST_STEPS)
        return _worst_moves(domain.model, len(domain.actions.names), request, count)
    return plan.steps[::-1]


def _worst_moves(
    model: MotionModel, choices: int, request: Request, count: int
) -> tuple[Step, ...]:
    """Find the worst moves after the action that was already sent, which begins every plan."""
    future = model.advance(
        model.imagine(request.situation), np.array(request.lead, np.int64)
    ).futures
    steps = [model.step(future[0])]
    while len(steps) < count:
        outcome = model.advance(np.repeat(future, choices, axis=0), np.arange(choices))
        worst = int(np.lexsort((outcome.rewards, ~outcome.collided))[0])
        future = outcome.futures[worst : worst + 1]
        steps.append(model.step(future[0]))
    return tuple(steps)


def malformed(plan: Plan, rng: Generator) -> Plan:
    """Spoil one thing in a plan, which keeps its name and claims to be safe."""
    plan, steps = replace(plan, safe=True, feasible=True, complete=True), plan.steps or ((0.0,),)
    spoilt = [
        replace(plan, steps=tuple((math.nan,) * len(step) for step in steps)),
        replace(plan, steps=tuple((1e300,) * len(step) for step in steps)),
        replace(plan, steps=tuple(step[:-1] for step in steps)),
        replace(plan, steps=steps[:1] * (MAX_PLAN_STEPS + 1)),
        replace(plan, confidence=math.nan),
    ]
    return spoilt[rng.integers(len(spoilt))]
