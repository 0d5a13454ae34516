"""Builds the two hosts and the planner's process from a scenario, the same for every transport."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Callable
from pathlib import Path

from twinpilot.config.building import (
    build_domain,
    build_file_policy,
    build_gate,
    build_pilot,
    build_simulator,
    check_faults,
    for_the_pilot,
    has_planner,
    refuse_external,
    ros_settings,
)
from twinpilot.config.marks import MARK, marked_keys
from twinpilot.config.missions import build_intake, build_names, function_skills
from twinpilot.config.scenario import ROS_ROBOT, Scenario
from twinpilot.config.vehicles import (
    build_vehicle,
    mavlink_skills,
    vehicle_context,
    vehicle_settings,
)
from twinpilot.files import sha256_of
from twinpilot.guidance.quantities import foresight_of
from twinpilot.missions.intake import MissionIntake
from twinpilot.planners.process import PlannerProcess
from twinpilot.processes.supervisor import python_command
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate_alone import GateAloneHost
from twinpilot.runtime.gate_host import GateHost, GatePorts, HostSettings
from twinpilot.runtime.journal import JournaledGate, JournaledPilot, Notice
from twinpilot.runtime.pilot import DrivingPolicy, PilotPolicy
from twinpilot.runtime.pilot_host import PilotHost, PilotPorts
from twinpilot.runtime.skills import Performer
from twinpilot.runtime.types import Swap
from twinpilot.runtime.vehicle import SimulatorLink, Vehicle
from twinpilot.sim.faults.processes import FaultyGate, FaultyPilot, ProcessFaults

SHORTEST_HANDOVER_ALONE_S = 1.0  # longer than the stops that follow a controller's silence


def build_gate_host(
    scenario: Scenario, domain: Domain, vehicle: Vehicle, ports: GatePorts, to_confirm: str
) -> GateHost:
    """Build a real vehicle's host. `to_confirm` tells the operator how to start a mission."""
    if guesses := marked_keys(scenario):
        warning = "the gate goes by guesses that are still marked %s: %s"
        logging.getLogger("twinpilot").warning(warning, MARK, ", ".join(guesses))
    gate = JournaledGate(build_gate(scenario, domain), ports.journal)
    intake = build_intake(scenario, domain, to_confirm=to_confirm)
    kind = GateAloneHost if scenario.gate_alone else GateHost
    host = kind(domain, gate, intake, vehicle, ports, scenario.gate, _host_settings(scenario))
    host.skills.add(function_skills(scenario))
    if isinstance(vehicle, Performer):
        host.skills.add(vehicle)
    return host


def _host_settings(scenario: Scenario) -> HostSettings:
    shared, ros = vehicle_settings(scenario), ros_settings(scenario)
    deadman_s = shared.deadman.timeout if shared.deadman else None
    yields_s = ros.short_takeover + ros.hand_back if ros.hand_back else 0.0
    if not scenario.gate_alone:
        return HostSettings(shared.handover, deadman_s, scenario.settings.mission.say, yields_s)
    # Its controller knows nothing of a latch, so there is one only where the scenario asks for it.
    handover_s = shared.handover if "handover" in shared.model_fields_set else math.inf
    handover_s = max(handover_s, SHORTEST_HANDOVER_ALONE_S)
    return HostSettings(handover_s, deadman_s, None, yields_s, ros.auto_engage)


def build_simulator_host(
    scenario: Scenario,
    intake: MissionIntake,
    link: SimulatorLink,
    ports: GatePorts,
    faults: ProcessFaults,
    *,
    has_topics: bool = True,
) -> GateHost:
    """Build a simulator's host, which needs no confirmation and never hands over."""
    sound = build_gate(scenario, faults.domain, has_topics=has_topics)
    gate = FaultyGate(sound, ports.journal, faults)
    kind = GateAloneHost if scenario.gate_alone else GateHost
    return kind(faults.domain, gate, intake, link, ports, scenario.gate, HostSettings())


def build_pilot_host(
    scenario: Scenario,
    domain: Domain,
    first_seed: int,
    ports: PilotPorts,
    faults: ProcessFaults | None = None,
) -> PilotHost:
    """Build the pilot's host. Only a simulation has `faults` to inject."""
    pilot = build_pilot(scenario, domain, first_seed)
    return PilotHost(
        JournaledPilot(pilot, ports.journal)
        if faults is None
        else FaultyPilot(pilot, ports.journal, faults, first_seed),
        ports,
        needs_planner=needs_planner(scenario),
        state_period_s=scenario.settings.planner.state_period,
    )


def needs_planner(scenario: Scenario) -> bool:
    """Whether driving waits for the planner's process, to plan or to read the first mission."""
    return has_planner(scenario) or scenario.settings.mission.say is not None


def may_need_planner(scenario: Scenario) -> bool:
    """Whether the planner's process has work from the start, or would have with an instruction."""
    if scenario.gate_alone:
        return False
    if needs_planner(scenario):
        return True
    domain = build_domain(scenario)
    return domain.missions is not None or foresight_of(domain) is not None


def start_planner(scenario: Scenario, notify: Callable[[Notice], None]) -> PlannerProcess:
    program = "from twinpilot.config.planning import main; main()"
    command = python_command(program, "twinpilot-planner")
    timeout_s = scenario.settings.planner.timeout
    return PlannerProcess(command, scenario.model_dump_json(), timeout_s, notify)


def policy_file(name: str | os.PathLike[str]) -> str:
    """Give the full path of a policy to swap in, or raise `InputError`."""
    file = os.path.abspath(os.path.expanduser(name))
    if not os.path.isfile(file):
        raise InputError(f"there is no file {file}")
    return file


def load_swap(scenario: Scenario, file: str) -> tuple[Swap, DrivingPolicy]:
    """Load and check a policy to swap in. It may be called beside a running pilot."""
    # A domain of its own, so that this thread shares no buffer with the running policy.
    domain = build_domain(scenario)
    swap, policy = open_swap(scenario, domain, file)
    return swap, for_the_pilot(policy, scenario, domain)


def open_swap(scenario: Scenario, domain: Domain, file: str) -> tuple[Swap, PilotPolicy]:
    """Open another file with the scenario's `policy` block."""
    settings = scenario.settings.policy.model_copy(update={"file": file})
    policy = build_file_policy(settings, domain)
    return Swap(file, sha256_of(Path(file)) or ""), policy


def preflight(scenario: Scenario, seed: int) -> Domain:
    """Build everything once: a mistake gives one message, and no two processes compile alike."""
    domain = build_domain(scenario)
    if scenario.gate_alone and scenario.settings.vehicle.name != ROS_ROBOT:
        refuse_external(scenario)
    check_faults(scenario, domain)
    build_names(scenario, domain)
    mavlink_skills(scenario)
    if not scenario.simulated and scenario.settings.vehicle.name != ROS_ROBOT:
        build_vehicle(scenario, vehicle_context(scenario, domain))
    build_gate(scenario, domain)
    if not scenario.gate_alone:
        build_pilot(scenario, domain, seed)
    if scenario.simulated:
        build_simulator(scenario, domain).close()
    return domain
