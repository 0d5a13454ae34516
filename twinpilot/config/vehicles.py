"""From a scenario to a real vehicle, and to the helm that alone commands it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from twinpilot.config.building import build_gate, refuse_flaw
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import ROS_ROBOT, Scenario, explaining
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.helm import Helm, HelmNews
from twinpilot.runtime.journal import Listener
from twinpilot.runtime.vehicle import Vehicle
from twinpilot.vehicles.clock import RobotClock
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import drivetrain_for
from twinpilot.vehicles.settings import VehicleSettings, shared_settings


def vehicle_settings(scenario: Scenario) -> VehicleSettings:
    with explaining(scenario.origins, "vehicle"):
        return shared_settings(scenario.settings.vehicle.own)


def vehicle_context(scenario: Scenario, domain: Domain) -> VehicleContext:
    refuse_flaw(scenario, domain)
    with explaining(scenario.origins):
        drivetrain = drivetrain_for(domain, vehicle_settings(scenario))
    block = scenario.settings.vehicle.own
    return VehicleContext(domain, block, scenario.gate, drivetrain, RobotClock())


def senses(scenario: Scenario) -> bool:
    """Whether the vehicle's own link gives the states, and not ROS topics."""
    return scenario.settings.vehicle.name != ROS_ROBOT and bool(_factory(scenario).senses)


def needs_ros(scenario: Scenario) -> bool:
    settings = vehicle_settings(scenario)
    return not senses(scenario) or settings.ranges == "ros" or settings.deadman is not None


def build_vehicle(scenario: Scenario, context: VehicleContext) -> Vehicle:
    """Any but a ROS robot, whose link is a node's. It is not opened yet."""
    factory = _factory(scenario)
    with explaining(scenario.origins, "vehicle"):
        vehicle: Vehicle = factory(context)
    return vehicle


def build_helm(
    scenario: Scenario,
    domain: Domain,
    vehicle: Vehicle,
    listener: Listener | None,
    tell: Callable[[HelmNews], None],
) -> Helm:
    settings, gate = vehicle_settings(scenario), build_gate(scenario, domain)
    deadman_s = settings.deadman.timeout if settings.deadman else None
    return Helm(domain, gate, scenario.gate, vehicle, listener, tell, settings.handover, deadman_s)


def _factory(scenario: Scenario) -> Any:
    with explaining(scenario.origins):
        factory = load_plugin("vehicles", scenario.settings.vehicle.name, "vehicle.name")
        if not hasattr(factory, "senses"):
            raise SettingError("vehicle.real", "this vehicle is a simulator; remove the key")
    return factory
