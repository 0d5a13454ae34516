"""Conformance checks for plug-ins, which the shipped ones pass too.

Each takes a scenario that names the plug-in, and optional overrides, so the part is built exactly
as a run would build it. A part that breaks its protocol raises `AssertionError`, saying how.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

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
from twinpilot.runtime.actions import same
from twinpilot.runtime.domain import Domain, Goals, Missions, Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.guidance import FAILURE
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.plans import has_subgoals
from twinpilot.runtime.state_validator import fault_in
from twinpilot.runtime.types import (
    Action,
    Mission,
    Point,
    Readings,
    Request,
    Situation,
    Source,
    Trigger,
)
from twinpilot.runtime.vehicle import Taskmaster

__all__ = ["check_domain", "check_guidance", "check_planner", "check_proposer", "check_vehicle"]

ScenarioName = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None
TICKS = 60
PLANS = 5
ODD_GOALS = ((0.0, 0.0), (0.0, 0.0, 0.0), (-1e9, 1e9), (1e9, -1e9, 1e9))
SPEED_LIMIT = Mission(max_speed_mps=1.0)


class _Tick(NamedTuple):
    """One tick of a drive. `stamp_s` is 0 at the start of each episode."""

    situation: Situation
    sent: Action
    stamp_s: float

    def request(self, stamp_ns: int) -> Request:
        readings, setpoint, goal, _ = self.situation
        return Request(3, stamp_ns, readings, setpoint, self.sent, Trigger.UNCERTAINTY, goal)


def check_domain(scenario: ScenarioName, settings: Overrides = None) -> None:
    """Check each part that a domain has, along a random drive behind the gate."""
    loaded = load_scenario(scenario, settings)
    domain = build_domain(loaded)
    _check_sensors(domain)
    action, setpoint = domain.envelope.backup(())
    _require(domain.actions.contains(action), "backup(()) must give an action")
    _require(all(map(math.isfinite, setpoint)), "backup(()) must give a finite or empty setpoint")
    _check_memory(domain)
    _check_new_monitor(domain)
    if domain.goals is not None:
        _check_allowed_goals(domain, domain.goals)
    if domain.missions is not None:
        _check_places(domain, domain.missions)
    drive = _random_drive(loaded)
    _check_no_false_doubts(domain, drive)
    for sensed, sent, stamp_s in drive:
        if stamp_s == 0:
            memory = domain.memory()
        before = _copied(sensed.readings)
        situation = sensed._replace(readings=memory.recall(sensed.readings, stamp_s))
        _check_features(domain, situation)
        _check_envelope(domain, situation, sent)
        _check_model(domain, situation, sent)
        if domain.goals is not None and situation.goal:
            _check_heading(domain, domain.goals, situation, sent)
        if domain.missions is not None:
            _check_limits(domain, domain.missions, situation, sent)
        _require(_same(before, sensed.readings), "a domain must not alter the readings")


def check_vehicle(scenario: ScenarioName, settings: Overrides = None) -> None:
    """Check that a simulator repeats by seed, gives valid readings, and runs with no command."""
    loaded = load_scenario(scenario, settings)
    _require(
        loaded.simulated, "only a simulator can be checked; `twinpilot doctor` tries a vehicle"
    )
    first, second = (_random_drive(loaded) for _ in range(2))
    for one, other in zip(first, second, strict=True):
        repeats = _same(one.situation.readings, other.situation.readings)
        _require(repeats, "the same seed and commands must give the same readings")
    domain = build_domain(loaded)
    with closing(build_simulator(loaded, domain)) as simulator:
        simulator.reset(0)
        after = simulator.step(())
        _require(not fault_in(domain, after.readings), "step(()) must give valid readings")
        _require(math.isfinite(after.reward + after.speed_mps), "reward and speed must be finite")
        _require(not (after.crashed and after.success), "a crash cannot be a success")


def check_planner(scenario: ScenarioName, settings: Overrides = None) -> None:
    """Check that a planner's plans answer their requests, repeat, and are as safe as they say."""
    loaded = load_scenario(scenario, settings)
    planner, _ = build_planner(loaded, lambda _: None)
    context = planner_context(loaded, lambda _: None, [])
    for stamp_ns, tick in enumerate(_random_drive(loaded)[:: TICKS // PLANS]):
        request = tick.request(stamp_ns)
        plan = planner.plan(request, never_stale)
        _require((plan.episode, plan.stamp_ns) == (3, stamp_ns), "a plan must name its request")
        _require(0 <= plan.confidence <= 1, "confidence must lie between 0 and 1")
        _require(codec.decode(codec.encode(plan)) == [plan], "steps must be tuples of floats")
        with suppress(StaleRequestError):
            planner.plan(request, lambda: True)
        _require(planner.plan(request, never_stale).steps == plan.steps, "plans must repeat")
        if plan.safe and plan.feasible and not has_subgoals(context.domain):
            verifier = context.verifier
            start = verifier.after_lead(request)
            _require(
                plan.steps[:1] == (verifier.model.step(start[0]),), "step 0 must be the lead's"
            )
            verdict = verifier.verify(start, plan.steps[1:])
            _require(verdict.safe_steps == len(plan.steps) - 1, "a safe plan must verify as safe")


def check_proposer(scenario: ScenarioName, settings: Overrides = None) -> None:
    """Check that a proposer gives the same rows of probabilities for the same situation."""
    loaded = load_scenario(scenario, settings)
    context = planner_context(loaded, lambda _: None, [])
    proposer, actions = context.load_proposer(), len(context.domain.actions.names)
    for situation, _, _ in _random_drive(loaded)[:: TICKS // PLANS]:
        rows, again = (proposer.prior(situation, 3, never_stale).probabilities for _ in range(2))
        _require(
            rows.shape[1:] == (actions,) and len(rows) <= 3, "give at most a row for each step"
        )
        _require((rows >= 0).all() and np.allclose(rows.sum(axis=1), 1), "rows must sum to 1")
        _require(np.array_equal(rows, again), "priors must repeat")


def check_guidance(scenario: ScenarioName, settings: Overrides = None) -> None:
    """Check that what a guidance source suggests is an action, with a confidence in [0, 1]."""
    loaded = load_scenario(scenario, settings)
    if has_slow_guidance(loaded):
        _check_slow_guidance(loaded)
        return
    domain = build_domain(loaded)
    source = build_guidance(loaded, domain)
    if source is None:
        raise InputError("the scenario has no pilot.guidance.source to check")
    for sensed, _, stamp_s in _random_drive(loaded):
        if stamp_s == 0:
            memory = domain.memory()
        readings = memory.recall(sensed.readings, stamp_s)
        suggestion = source.suggest(sensed._replace(readings=readings))
        _require(suggestion is None or suggestion.fits(domain.actions), f"it gave {suggestion}")


def _check_slow_guidance(scenario: Scenario) -> None:
    notices: list[Notice] = []
    planner, _ = build_planner(scenario, notices.append)
    for stamp_ns, tick in enumerate(_random_drive(scenario)[:: TICKS // PLANS]):
        planner.plan(tick.request(stamp_ns), never_stale)
    for notice in notices:
        _require(not notice.text.startswith(FAILURE), notice.text)


def _random_drive(scenario: Scenario) -> list[_Tick]:
    """Drive the scenario's simulator with a random policy, behind the gate."""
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
        for tick in range(TICKS):
            if done:
                first_tick = tick
                loop.reset()
                readings, setpoint = vehicle.reset(loop.episode), None
                goal = vehicle.goal if isinstance(vehicle, Taskmaster) else ()
                loop.head_for(goal)
            command = loop.tick_stepped(readings)
            _require(command.source is not Source.BACKUP, f"{command.reason}: {command.detail}")
            setpoint = setpoint or loop.domain.envelope.holding(readings)
            stamp_s = (tick - first_tick) * loop.domain.period_s
            drive.append(_Tick(Situation(readings, setpoint, goal), command.action, stamp_s))
            after = vehicle.step(command.setpoint)
            readings, setpoint, done = after.readings, command.setpoint, after.done
    return drive


def _check_sensors(domain: Domain) -> None:
    example = domain.sensors.example()
    _require(not domain.sensors.fault(example), "example() must give valid readings")
    fault = fault_in(domain, example)
    _require(not fault, f"example() must give readings as they are declared: {fault}")
    for name in example.keys() - domain.readings.keys():
        _require(example[name].dtype == np.float64, f"'{name}' must be float64, or be declared")
    floats = {name: values for name, values in example.items() if values.dtype.kind == "f"}
    if spoilt := {name: np.full_like(values, np.nan) for name, values in floats.items()}:
        refusal = domain.sensors.fault({**example, **spoilt})
        _require(refusal, "fault() must refuse readings that are NaN")
    rule = "read() must raise InputError for an observation of the wrong shape"
    try:
        domain.sensors.read(np.zeros((3, 7, 11, 13)))
    except Exception as error:
        _require(isinstance(error, InputError), f"{rule}, and not {error!r}")
    else:
        _require(False, rule)


def _check_memory(domain: Domain) -> None:
    memory, example = domain.memory(), domain.sensors.example()
    _require(memory is not domain.memory(), "memory() must make a new memory on each call")
    first = _copied(memory.recall(example, 0.0))
    _require(first.keys() >= example.keys(), "recall() must keep every reading that it is given")
    again = domain.memory().recall(example, 0.0)
    _require(_same(first, again), "a new memory must remember nothing")
    memory.forget()
    _require(memory.recall(example, 0.0).keys() == first.keys(), "recall() must outlast forget()")


def _check_new_monitor(domain: Domain) -> None:
    monitor = domain.sensor_monitor()
    is_new = monitor is not domain.sensor_monitor()
    _require(is_new, "sensor_monitor() must make a new monitor on each call")
    _require(0 <= monitor.patience_s < math.inf, "patience_s must be finite, and not negative")


def _check_no_false_doubts(domain: Domain, drive: Sequence[_Tick]) -> None:
    for situation, _, stamp_s in drive:
        if stamp_s == 0:
            monitor = domain.sensor_monitor()
        doubt = monitor.doubt(situation.readings, situation.setpoint if stamp_s else (), stamp_s)
        _require(doubt == "", f"doubt() must give '' for sound readings, and gave {doubt!r}")


def _check_allowed_goals(domain: Domain, goals: Goals) -> None:
    _require(_is_point(goals.position(domain.example())), "position() must give x, y and perhaps z")
    for goal in ODD_GOALS:
        try:
            goals.allows(goal)
        except Exception as error:
            problem = f"allows() must answer for any goal, and for {goal} raised {error!r}"
            raise AssertionError(problem) from error


def _check_heading(domain: Domain, goals: Goals, situation: Situation, action: Action) -> None:
    timing, goal = Timing(0.0, domain.period_s), situation.goal
    _require(goals.allows(goal), f"allows() must accept the simulator's goal, {goal}")
    _require(goals.reached(situation) in (True, False), "reached() must give true or false")
    aim = goals.aim(situation, ())
    _require(_is_point(aim), "aim() must give x, y and perhaps z")
    fixed = goals.manoeuvre(situation, aim, timing)
    _require(fixed is None or domain.actions.contains(fixed), "manoeuvre() must give an action")
    trimmed = goals.trimmed(situation._replace(goal=aim), aim, action, timing)
    _require(domain.actions.contains(trimmed), "trimmed() must give an action")


def _check_places(domain: Domain, missions: Missions) -> None:
    goals = domain.goals
    if goals is None:
        _require(not missions.places, "a domain whose missions have places must have goals")
        return
    for name in missions.places:
        with suppress(InputError):  # a place may be there only to be avoided
            stops = missions.stops(Mission(visit=(name,)), domain.sensors.example())
            _require(stops, f"stops() must give a goal for '{name}', or raise InputError")
            allowed = all(map(goals.allows, stops))
            _require(allowed, f"stops() must give goals that allows() accepts, and gave {stops}")


def _check_limits(domain: Domain, missions: Missions, situation: Situation, action: Action) -> None:
    confined = domain.confined(situation._replace(mission=SPEED_LIMIT))
    keeps_all = confined.readings.keys() >= situation.readings.keys()
    _require(keeps_all, "confined() must keep every reading that it is given")
    obeyed = missions.obeying(confined, SPEED_LIMIT, action)
    _require(domain.actions.contains(obeyed), "obeying() must give an action")
    # The pilot bends an action to the mission, and then the gate does.
    again = missions.obeying(confined, SPEED_LIMIT, obeyed)
    _require(same(again, obeyed), "obeying() must leave alone an action that it gave")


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


def _is_point(point: Point) -> bool:
    return len(point) in (2, 3) and all(map(math.isfinite, point))


def _copied(readings: Readings) -> Readings:
    return {name: values.copy() for name, values in readings.items()}


def _same(first: Readings, second: Readings) -> bool:
    return first.keys() == second.keys() and all(
        np.array_equal(first[name], second[name], equal_nan=True) for name in first
    )


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)
