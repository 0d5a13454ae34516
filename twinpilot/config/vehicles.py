"""Builds a real vehicle's link from a scenario."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from twinpilot.config.building import build_domain, refuse_flaw
from twinpilot.config.loading import SHIPPED
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import ROS_ROBOT, Scenario, explaining
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.vehicle import Vehicle
from twinpilot.vehicles.clock import RobotClock
from twinpilot.vehicles.context import MavlinkSkill, VehicleContext
from twinpilot.vehicles.mavlink.payload import kind_of
from twinpilot.vehicles.settings import VehicleSettings, shared_settings


def vehicle_settings(scenario: Scenario) -> VehicleSettings:
    with explaining(scenario.origins, "vehicle"):
        return shared_settings(scenario.settings.vehicle.own)


def mavlink_skills(scenario: Scenario) -> dict[str, MavlinkSkill]:
    """Return the skills that are MAVLink commands, and refuse any that must not be sent."""
    skills = {
        name: MavlinkSkill(each.mavlink, each.params, each.timeout)
        for name, each in scenario.settings.mission.skills.items()
        if each.mavlink
    }
    vehicle = scenario.settings.vehicle.name
    with explaining(scenario.origins):
        for name, skill in skills.items():
            kind_of(name, skill)
            if not scenario.simulated and vehicle != "mavlink":
                problem = (
                    f"the vehicle '{vehicle}' has no MAVLink link; set this to null and params "
                    "to [], and give the skill a service or a function"
                )
                raise SettingError(f"mission.skills.{name}.mavlink", problem)
    return skills


def vehicle_context(scenario: Scenario, domain: Domain) -> VehicleContext:
    refuse_flaw(scenario, domain)
    settings = vehicle_settings(scenario)
    with explaining(scenario.origins):
        drivetrain = domain.robot.drivetrain(settings) if domain.robot else None
    return VehicleContext(
        domain,
        scenario.settings.vehicle.own,
        scenario.gate,
        drivetrain,
        RobotClock(),
        mavlink_skills(scenario),
        stated=frozenset(k for k, by in scenario.origins.items() if Path(by).parent != SHIPPED),
        has_map=bool(scenario.settings.planner.options.get("map")),
        # With no ROS at all the messages are a bag's, and those need no package.
        has_tf=find_spec("tf2_msgs") is not None or find_spec("rclpy") is None,
        gate_alone=scenario.gate_alone,
    )


def senses(scenario: Scenario) -> bool:
    """Whether the vehicle's own link gives the states, and not ROS topics."""
    return scenario.settings.vehicle.name != ROS_ROBOT and bool(_factory(scenario).senses)


def pilot_reads_sensors(scenario: Scenario) -> bool:
    """Whether the pilot's node reads a robot's topics itself, which saves each command a hop.

    A corrected pose, or a tie to GPS, depends on when listening began, so the gate's serves both.
    """
    if scenario.simulated or senses(scenario):
        return False
    if vehicle_settings(scenario).odometry_wheelbase:
        return False
    return not getattr(build_domain(scenario).settings, "origin", None)


def needs_ros(scenario: Scenario) -> bool:
    settings = vehicle_settings(scenario)
    return not senses(scenario) or settings.ranges == "ros" or settings.deadman is not None


def build_vehicle(scenario: Scenario, context: VehicleContext) -> Vehicle:
    """Build a vehicle's link without opening it. A ROS robot's is built by the gate's node."""
    factory = _factory(scenario)
    with explaining(scenario.origins, "vehicle"):
        vehicle: Vehicle = factory(context)
    return vehicle


def _factory(scenario: Scenario) -> Any:
    with explaining(scenario.origins):
        factory = load_plugin("vehicles", scenario.settings.vehicle.name, "vehicle.name")
        if not hasattr(factory, "senses"):
            raise SettingError("vehicle.real", "this vehicle is a simulator; remove the key")
    return factory
