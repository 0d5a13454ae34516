"""Conformance checks for plug-ins, which the shipped ones pass too.

Each takes a scenario that names the plug-in, and optional overrides, so the part is built exactly
as a run would build it. A part that breaks its protocol raises `AssertionError`, saying how.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np

from twinpilot.config.building import (
    build_domain,
    build_guidance,
    build_simulator,
    has_slow_guidance,
)
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner, planner_context
from twinpilot.config.scenario import Scenario
from twinpilot.planners.protocols import StaleRequestError, never_stale
from twinpilot.run.loop import Loop
from twinpilot.runtime import codec
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.guidance import FAILURE
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.types import Action, Readings, Request, Situation, Source, Trigger
from twinpilot.runtime.vehicle import Taskmaster

__all__ = ["check_domain", "check_guidance", "check_planner", "check_proposer", "check_vehicle"]

ScenarioName = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None
TICKS = 60
PLANS = 5


def check_domain(scenario: ScenarioName, settings: Overrides = None) -> None:
    """Its sensors, feature sets, envelope and motion model, along a random, gated drive."""
    loaded = load_scenario(scenario, settings)
    domain = build_domain(loaded)
    _check_sensors(domain)
    action, setpoint = domain.envelope.backup(())
    _require(domain.actions.contains(action), "backup(()) must give an action")
    _require(all(map(math.isfinite, setpoint)), "backup(()) must give a finite or empty setpoint")
    memory = domain.memory()
    for tick, (sensed, sent) in enumerate(_random_drive(loaded)):
        before = {name: values.copy() for name, values in sensed.readings.items()}
        situation = sensed._replace(readings=memory.recall(sensed.readings, tick * domain.period_s))
        _check_features(domain, situation)
        _check_envelope(domain, situation, sent)
        _check_model(domain, situation, sent)
        _require(_same(before, sensed.readings), "a domain must not alter the readings")


def check_vehicle(scenario: ScenarioName, settings: Overrides = None) -> None:
    """That it repeats by seed, gives the domain's readings, and goes on with no command."""
    loaded = load_scenario(scenario, settings)
    first, second = (_random_drive(loaded) for _ in range(2))
    same = all(_same(a.readings, b.readings) for (a, _), (b, _) in zip(first, second, strict=True))
    _require(same, "the same seed and commands must give the same readings")
    domain = build_domain(loaded)
    with closing(build_simulator(loaded, domain)) as simulator:
        simulator.reset(0)
        after = simulator.step(())
        _require(not domain.sensors.fault(after.readings), "step(()) must give valid readings")
        _require(math.isfinite(after.reward + after.speed_mps), "reward and speed must be finite")
        _require(not (after.crashed and after.success), "a crash cannot be a success")


def check_planner(scenario: ScenarioName, settings: Overrides = None) -> None:
    """That its plans answer their requests, repeat, and are as safe as they say."""
    loaded = load_scenario(scenario, settings)
    planner, _ = build_planner(loaded, lambda _: None)
    context = planner_context(loaded, lambda _: None, [])
    for stamp_ns, (situation, sent) in enumerate(_random_drive(loaded)[:: TICKS // PLANS]):
        request = Request(3, stamp_ns, *situation[:2], sent, Trigger.UNCERTAINTY, situation.goal)
        plan = planner.plan(request, never_stale)
        _require((plan.episode, plan.stamp_ns) == (3, stamp_ns), "a plan must name its request")
        _require(0 <= plan.confidence <= 1, "confidence must lie between 0 and 1")
        _require(codec.decode(codec.encode(plan)) == [plan], "steps must be tuples of floats")
        with suppress(StaleRequestError):
            planner.plan(request, lambda: True)
        _require(planner.plan(request, never_stale).steps == plan.steps, "plans must repeat")
        if plan.safe and plan.feasible and context.domain.goals is None:
            verifier = context.verifier
            start = verifier.after_lead(request)
            _require(
                plan.steps[:1] == (verifier.model.step(start[0]),), "step 0 must be the lead's"
            )
            verdict = verifier.verify(start, plan.steps[1:])
            _require(verdict.safe_steps == len(plan.steps) - 1, "a safe plan must verify as safe")


def check_proposer(scenario: ScenarioName, settings: Overrides = None) -> None:
    """That it gives the same rows of probabilities for the same situation."""
    loaded = load_scenario(scenario, settings)
    context = planner_context(loaded, lambda _: None, [])
    proposer, actions = context.load_proposer(), len(context.domain.actions.names)
    for situation, _ in _random_drive(loaded)[:: TICKS // PLANS]:
        rows, again = (proposer.prior(situation, 3, never_stale).probabilities for _ in range(2))
        _require(
            rows.shape[1:] == (actions,) and len(rows) <= 3, "give at most a row for each step"
        )
        _require((rows >= 0).all() and np.allclose(rows.sum(axis=1), 1), "rows must sum to 1")
        _require(np.array_equal(rows, again), "priors must repeat")


def check_guidance(scenario: ScenarioName, settings: Overrides = None) -> None:
    """That whatever it suggests is an action, with a confidence from 0 to 1."""
    loaded = load_scenario(scenario, settings)
    if has_slow_guidance(loaded):
        _check_slow_guidance(loaded)
        return
    domain = build_domain(loaded)
    source = build_guidance(loaded, domain)
    if source is None:
        raise InputError("the scenario has no pilot.guidance.source to check")
    memory = domain.memory()
    for tick, (sensed, _) in enumerate(_random_drive(loaded)):
        readings = memory.recall(sensed.readings, tick * domain.period_s)
        suggestion = source.suggest(sensed._replace(readings=readings))
        _require(suggestion is None or suggestion.fits(domain.actions), f"it gave {suggestion}")


def _check_slow_guidance(scenario: Scenario) -> None:
    notices: list[Notice] = []
    planner, _ = build_planner(scenario, notices.append)
    for stamp_ns, (situation, sent) in enumerate(_random_drive(scenario)[:: TICKS // PLANS]):
        request = Request(3, stamp_ns, *situation[:2], sent, Trigger.UNCERTAINTY, situation.goal)
        planner.plan(request, never_stale)
    for notice in notices:
        _require(not notice.text.startswith(FAILURE), notice.text)


def _random_drive(scenario: Scenario) -> list[tuple[Situation, Action]]:
    """Situations from the scenario's vehicle, each with the action that the gate sent."""
    parts = scenario.settings
    parts = parts.model_copy(
        update={
            "policy": parts.policy.model_copy(update={"file": "random"}),
            "planner": parts.planner.model_copy(update={"proposer": "none"}),
            "pilot": type(parts.pilot)(),
        }
    )
    scenario, drive = scenario.model_copy(update={"settings": parts}), []
    with (
        closing(Loop(scenario)) as loop,
        closing(build_simulator(scenario, loop.domain)) as vehicle,
    ):
        done = True
        for _ in range(TICKS):
            if done:
                loop.reset()
                readings, setpoint = vehicle.reset(loop.episode), None
                goal = vehicle.goal if isinstance(vehicle, Taskmaster) else ()
                loop.head_for(goal)
            command = loop.tick_stepped(readings)
            _require(command.source is not Source.BACKUP, f"{command.reason}: {command.detail}")
            setpoint = setpoint or loop.domain.envelope.holding(readings)
            drive.append((Situation(readings, setpoint, goal), command.action))
            after = vehicle.step(command.setpoint)
            readings, setpoint, done = after.readings, command.setpoint, after.done
    return drive


def _check_sensors(domain: Domain) -> None:
    example = domain.sensors.example()
    _require(not domain.sensors.fault(example), "example() must give valid readings")
    _require(all(each.dtype == np.float64 for each in example.values()), "readings are float64")
    spoilt = {name: np.full_like(values, np.nan) for name, values in example.items()}
    _require(bool(domain.sensors.fault(spoilt)), "fault() must refuse readings that are NaN")
    with suppress(InputError):
        domain.sensors.read(np.zeros((3, 7, 11, 13)))
        _require(False, "read() must raise InputError for an observation of the wrong shape")


def _check_features(domain: Domain, situation: Situation) -> None:
    for name, features in domain.features.items():
        out = np.full(features.shape, np.nan, np.float32)
        features.fill(situation, out)
        _require(np.isfinite(out).all(), f"the feature set '{name}' must fill all of its buffer")


def _check_envelope(domain: Domain, situation: Situation, action: Action) -> None:
    envelope, timing = domain.envelope, Timing(0.0, domain.period_s)
    for other in [
        action,
        envelope.backup(situation.setpoint)[0],
        *envelope.alternatives(situation, action),
    ]:
        _require(domain.actions.contains(other), f"the envelope offers {other}, which is no action")
        risk = envelope.risk(situation, other, timing)
        _require(0 <= risk <= 1, "risk must lie between 0 and 1")
        _require(envelope.risk(situation, other, timing) == risk, "risk must repeat")
        _require(
            all(map(math.isfinite, envelope.setpoint(situation, other))), "setpoints are finite"
        )


def _check_model(domain: Domain, situation: Situation, action: Action) -> None:
    if domain.model is None or domain.course is None:
        return
    futures = domain.model.imagine(situation)
    before = futures.copy()
    after = domain.model.advance(futures, np.array([int(action[0])])).futures
    _require(np.array_equal(before, futures), "advance() must leave its futures as they were")
    expected = domain.envelope.setpoint(situation, action)
    imagined = domain.model.situation(after[0]).setpoint
    _require(np.allclose(imagined, expected), "model and envelope must agree on the setpoint")
    followed = domain.course.action(situation, domain.model.step(after[0]))
    reached = followed is not None and np.allclose(
        domain.envelope.setpoint(situation, followed), expected
    )
    _require(reached, "the course must turn the model's step back into its action")


def _same(first: Readings, second: Readings) -> bool:
    return first.keys() == second.keys() and all(
        np.array_equal(first[name], second[name], equal_nan=True) for name in first
    )


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)
