"""Builds a scenario's domain, policy, pilot, gate and simulator.

Each comes back compiled and warmed up, so that no tick pays for that.
"""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from twinpilot.config.loading import BUILT_IN_POLICIES
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import ROS_ROBOT, Scenario, explaining
from twinpilot.guidance.quantities import foresight_of
from twinpilot.missions.executor import MissionExecutor
from twinpilot.policies.driving import BackupPolicy, FilePolicy, RandomPolicy, ScriptedPolicy
from twinpilot.policies.pace import Pace
from twinpilot.policies.predictor import FilePredictor
from twinpilot.policies.settings import EXTERNAL, PolicySettings
from twinpilot.policies.slow import SlowFilePolicy, declared_latency_s
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.errors import InputError, SettingError, suggest
from twinpilot.runtime.foresight import Foresight
from twinpilot.runtime.gate import Gate, safest
from twinpilot.runtime.gate_alone import GateAlone
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY, GuidanceSource
from twinpilot.runtime.pilot import DrivingPolicy, Pilot, PilotPolicy
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.types import Mission, Point
from twinpilot.runtime.vehicle import Simulator
from twinpilot.sim.fleet import FleetMember
from twinpilot.vehicles.settings import RosSettings

EXAMPLE_GOAL_AHEAD_M = 1.5
STAND_IN = "straight"  # the script that takes the place of a policy which cannot be rehearsed
NEEDS_A_CONTROLLER = (
    "'external' needs a controller: a robot's topic, with `vehicle: ros`, or the caller of "
    "Agent.step(observation, proposal=action)"
)


def build_domain(scenario: Scenario) -> Domain:
    block = scenario.settings.domain
    with explaining(scenario.origins, "domain"):
        domain: Domain = load_plugin("domains", block.name, "domain.name")(block.own)
    return domain


def refuse_flaw(scenario: Scenario, domain: Domain) -> None:
    """Refuse domain settings that can only end in a crash.

    This is for a real vehicle or an `Agent`. A simulator knows its own world, and a record has
    been driven already.
    """
    if domain.flaw is not None:
        with explaining(scenario.origins):
            raise domain.flaw


def refuse_external(scenario: Scenario, key: str = "policy") -> NoReturn:
    """Refuse `policy: external` where nothing would command the vehicle."""
    with explaining(scenario.origins):
        raise SettingError(key, NEEDS_A_CONTROLLER)


def ros_settings(scenario: Scenario) -> RosSettings:
    """Give a ROS robot's `vehicle` block, and for any other vehicle the defaults."""
    vehicle = scenario.settings.vehicle
    with explaining(scenario.origins, "vehicle"):
        return RosSettings(**vehicle.own) if vehicle.name == ROS_ROBOT else RosSettings()


def build_policy(
    scenario: Scenario, domain: Domain, first_seed: int = 0, name: str = ""
) -> PilotPolicy:
    """Build a built-in policy, one of the domain's scripts, or the one in a file.

    With a `name` it is that one of the missions' policies, and otherwise the scenario's own.
    """
    settings, key = scenario.settings.policy, f"mission.policies.{name}" if name else "policy"
    if name:
        settings = PolicySettings(
            file=scenario.settings.mission.policies[name].file, provider=settings.provider
        )
    if settings.file == EXTERNAL:
        refuse_external(scenario, key)
    if settings.file == "random":
        return RandomPolicy(domain, first_seed)
    if settings.file == "backup":
        return BackupPolicy(domain)
    if settings.file in domain.scripts:
        return ScriptedPolicy(domain, settings.file)
    with explaining(scenario.origins):
        if settings.file in BUILT_IN_POLICIES:
            raise SettingError(key, f"the domain has no '{settings.file}' policy")
        try:
            return build_file_policy(settings, domain)
        except SettingError:
            raise
        except InputError as error:
            raise SettingError(key, str(error).removeprefix("policy file ")) from None


def build_file_policy(settings: PolicySettings, domain: Domain) -> FilePolicy:
    policy = FilePolicy(settings, domain, lambda name: load_plugin("terms", name, "policy.inputs"))
    policy.evaluate(domain.example())
    policy.reset(0)
    return policy


def for_the_pilot(policy: PilotPolicy, scenario: Scenario, domain: Domain) -> DrivingPolicy:
    """Put a slow or chunked policy beside the tick, and have any file's runs timed."""
    if not isinstance(policy, FilePolicy):
        return policy
    description, period_s = policy.network.description, domain.period_s
    latency_s = declared_latency_s(scenario.settings.policy, description, period_s)
    policy.pace = Pace(latency_s or min(period_s, scenario.gate.proposal_timeout), period_s)
    is_slow = latency_s > 0 or description.chunk > 1
    return SlowFilePolicy(policy, latency_s, period_s) if is_slow else policy


def for_the_planner(policy: PilotPolicy, scenario: Scenario, domain: Domain) -> PilotPolicy:
    """Give what the planner rehearses with, which has no images and makes many runs a plan."""
    is_unfit = isinstance(policy, FilePolicy) and (policy.sees or scenario.settings.policy.latency)
    return ScriptedPolicy(domain, STAND_IN) if is_unfit and STAND_IN in domain.scripts else policy


def makes_plans(scenario: Scenario) -> bool:
    return scenario.settings.planner.proposer != "none" and not scenario.gate_alone


def has_slow_guidance(scenario: Scenario) -> bool:
    """Say whether the guidance source is too slow for the tick, and runs with the planner."""
    return getattr(guidance_factory(scenario), "slow", False) is True


def has_planner(scenario: Scenario) -> bool:
    """Say whether the planner's process has requests to answer, with plans or with suggestions."""
    return makes_plans(scenario) or has_slow_guidance(scenario)


def build_pilot(scenario: Scenario, domain: Domain, first_seed: int) -> Pilot:
    policy, situation = build_policy(scenario, domain, first_seed), domain.example()
    warm_up(domain)
    if domain.course is not None and domain.model is not None and makes_plans(scenario):
        step = domain.model.step(domain.model.imagine(situation)[0])
        domain.course.action(situation, step)
        domain.course.holds(situation, [step])
    settings, missions = _pilot_settings(scenario), scenario.settings.mission
    return Pilot(
        domain,
        for_the_pilot(policy, scenario, domain),
        settings,
        planning=has_planner(scenario),
        executor=MissionExecutor(domain, settings, missions.thresholds) if domain.goals else None,
        other_policies={
            name: for_the_pilot(build_policy(scenario, domain, first_seed, name), scenario, domain)
            for name in missions.policies
        },
        timing=timing_of(scenario, domain),
        guidance=build_guidance(scenario, domain),
        foresight=build_foresight(domain),
        warn=logging.getLogger("twinpilot").warning,
    )


def _pilot_settings(scenario: Scenario) -> PilotSettings:
    """Fit the pilot's settings to the scenario's planner."""
    settings, planner = scenario.settings.pilot, scenario.settings.planner
    # Asking again before the answer can have come would only make every request stale.
    longest_s = planner.timeout if planner.delay == "measured" else planner.delay
    settings = settings.model_copy(update={"plan_timeout": max(settings.plan_timeout, longest_s)})
    if makes_plans(scenario):
        return settings
    # With no planner, the pilot would ask without end for a plan to refresh.
    triggers = settings.triggers.model_copy(update={"refresh": None})
    return settings.model_copy(update={"triggers": triggers})


def guidance_factory(scenario: Scenario) -> Any:
    """Import what builds the scenario's guidance source, or give None if it has none."""
    name = None if scenario.gate_alone else scenario.settings.pilot.guidance.source
    with explaining(scenario.origins):
        return load_plugin("guidance", name, SOURCE_KEY) if name else None


def build_guidance(scenario: Scenario, domain: Domain) -> GuidanceSource | None:
    """Build the guidance source that runs in the tick. A slow one is built with the planner."""
    factory = guidance_factory(scenario)
    if factory is None or has_slow_guidance(scenario):
        return None
    with explaining(scenario.origins, OPTIONS_KEY):
        source: GuidanceSource = factory(domain, scenario.settings.pilot.guidance.options)
    return source


def build_foresight(domain: Domain) -> Foresight | None:
    """Build what looks ahead for preferences. A domain's own is compiled now, not in a tick."""
    if (own := domain.foresight) is not None:
        situation, names = domain.example(), tuple(own.quantities)
        others = own.alternatives(situation, domain.envelope.backup(situation.setpoint)[0], names)
        own.foresee(situation, situation.setpoint, others[:1], names)
    return foresight_of(domain)


def build_gate(scenario: Scenario, domain: Domain, *, has_topics: bool = True) -> Gate:
    with explaining(scenario.origins):
        if not (scenario.settings.gate.enabled or scenario.simulated):
            raise SettingError("gate.enabled", "can be false in simulation only")
        # A longer delay would leave earlier commands in flight, which this envelope ignores.
        if scenario.settings.gate.actuation_delay > domain.period_s and not domain.counts_in_flight:
            raise SettingError(
                "gate.actuation_delay", f"should be at most the period, {domain.period_s:g}"
            )
    for caution in domain.cautions:
        logging.getLogger("twinpilot").warning("%s", caution)
    warm_up(domain)
    if not scenario.gate_alone:
        return Gate(domain, scenario.gate, build_predictor(scenario, domain))
    controller = "the controller"
    if has_topics and scenario.settings.vehicle.name == ROS_ROBOT:
        controller += f" on {ros_settings(scenario).controller}"
    return GateAlone(domain, scenario.gate, controller)


def timing_of(scenario: Scenario, domain: Domain) -> Timing:
    """Give the timing that the gate counts with for a fresh state."""
    gate = scenario.gate
    return Timing(gate.actuation_delay, gate.hold_s(domain.period_s))


def build_predictor(scenario: Scenario, domain: Domain) -> FilePredictor | None:
    settings = scenario.settings.gate
    if settings.predictor is None or not settings.enabled:
        return None
    with explaining(scenario.origins):
        try:
            return FilePredictor(Path(settings.predictor), domain)
        except InputError as error:
            raise SettingError("gate.predictor", str(error)) from None


def warm_up(domain: Domain) -> None:
    """Call what gate, pilot and planner share, so that none of it is compiled in mid-drive."""
    envelope, situation, timing = domain.envelope, domain.example(), Timing(0.0, domain.period_s)
    domain.sensors.fault(situation.readings)
    action, _ = envelope.backup(situation.setpoint)
    envelope.setpoint(situation, action)
    for each in (action, *envelope.alternatives(situation, action)):
        envelope.risk(situation, each, timing)
    safest(envelope, situation, action, timing)
    if domain.hindrance is not None:
        domain.hindrance(situation, action, timing)
    if domain.goals is not None:
        aimed = situation._replace(goal=example_goal(domain))
        domain.goals.manoeuvre(aimed, domain.goals.aim(aimed, ()), timing)
    if domain.missions is not None:
        mission = Mission(avoid=domain.missions.places[:1], max_speed_mps=0.01)
        situation = domain.confined(domain.example()._replace(mission=mission))
        action = domain.actions.pick(domain.actions.random_output(np.random.default_rng(0)))
        action = domain.obeying(situation, action)
        envelope.risk(situation, action, timing)


def example_goal(domain: Domain) -> Point:
    """Give a goal to warm up on, or none in a domain that has no goals.

    It lies a little way from the example's position, or at it if only that is allowed.
    """
    if domain.goals is None:
        return ()
    here = domain.goals.position(domain.example())
    ahead = (here[0] + EXAMPLE_GOAL_AHEAD_M, *here[1:])
    return next(filter(domain.goals.allows, (ahead, here)), ahead)


def fleet_size(scenario: Scenario) -> int:
    """Return how many vehicles share the scenario's simulated world."""
    with explaining(scenario.origins, "sim"):
        factory = load_plugin(
            "vehicles", scenario.settings.vehicle.name, "vehicle.name", [ROS_ROBOT]
        )
        return factory.fleet_size(scenario.settings.sim) if isinstance(factory, FleetMember) else 1


def build_simulator(
    scenario: Scenario, domain: Domain, *, render: bool = False, member: int | None = None
) -> Simulator:
    """Build the simulator. Only a caller that drives a whole fleet names a `member` of it."""
    vehicle = scenario.settings.vehicle
    with explaining(scenario.origins, "sim"):
        factory = load_plugin("vehicles", vehicle.name, "vehicle.name", [ROS_ROBOT])
        if hasattr(factory, "senses"):
            raise SettingError("vehicle.name", "this vehicle is no simulator; add `real: true`")
        for key in vehicle.own:
            raise SettingError(f"vehicle.{key}", "unknown key; a simulator's settings go under sim")
        if member is None and fleet_size(scenario) > 1:
            problem = "a fleet is driven only by `twinpilot run` without ROS, and by a suite's file"
            raise SettingError("sim.fleet", f"{problem}; leave it out")
        simulator: Simulator = factory(domain, scenario.settings.sim, render=render)
    if member and isinstance(simulator, FleetMember):
        simulator.take_place(member)
    return simulator


def check_faults(scenario: Scenario, domain: Domain) -> None:
    """Refuse a fault in a planner or a reading that the scenario does not have."""
    readings = domain.sensors.example()
    with explaining(scenario.origins):
        for fault in scenario.settings.faults:
            if fault.part == "planner" and not has_planner(scenario):
                raise SettingError("faults", "the scenario has no planner; set planner.proposer")
            if (name := fault.reading) is None:
                continue
            if name not in readings:
                problem = f"the domain has no reading '{name}'; {suggest(name, readings)}"
                raise SettingError("faults", problem)
            if len(fault.amounts) not in (1, size := readings[name].shape[-1]):
                raise SettingError("faults", f"a bias of {name} should be one number, or {size}")


def refuse_faults(scenario: Scenario, user: str) -> None:
    """Refuse all faults, because `user` runs no simulator."""
    if scenario.settings.faults:
        with explaining(scenario.origins):
            raise SettingError("faults", f"{user} runs no simulator to put them in; set it to []")
