"""Chooses the messages that a scenario's states, commands and goals travel in, by their kinds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from twinpilot.config.scenario import ROS_ROBOT, Scenario, explaining
from twinpilot.config.vehicles import senses, vehicle_context, vehicle_settings
from twinpilot.domains.navigation.robot.goals import goal_source
from twinpilot.domains.navigation.ros.messages import OdometryScan, Twists
from twinpilot.nodes.drives import Drives
from twinpilot.nodes.messages import (
    Arrays,
    SimulatedCommands,
    SimulatedStates,
    Traffic,
    Values,
    message_class,
)
from twinpilot.nodes.topic_map import WiredCommand, WiredStates, check_topic_name
from twinpilot.nodes.watchdog import check_watchdog
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.topic_map import Wiring
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.settings import RosSettings
from twinpilot.vehicles.topics.fields import StateSource
from twinpilot.vehicles.topics.robot import BY_STATE_KIND, range_topics

# Each is made from the domain's settings.
STATE_MESSAGES: dict[str, Callable[[Any], SimulatedStates]] = {
    "arrays": lambda _: Arrays(),
    "traffic": lambda _: Traffic(),
    "odometry_scan": OdometryScan,
}
COMMAND_MESSAGES: dict[str, Callable[[Any], SimulatedCommands]] = {
    "values": lambda _: Values(),
    # No standard message means "this lane at this speed", but JointState carries named values.
    "lane_speed": lambda _: Values("lane", "speed"),
    "twist": Twists,
}


def simulated_interface(domain: Domain) -> tuple[SimulatedStates, SimulatedCommands]:
    states = STATE_MESSAGES[domain.state_kind](domain.settings)
    return states, COMMAND_MESSAGES[domain.command_kind](domain.settings)


def robot_states(scenario: Scenario, context: VehicleContext) -> StateSource:
    domain = context.domain
    with explaining(scenario.origins):
        if domain.state_kind in BY_STATE_KIND:
            return BY_STATE_KIND[domain.state_kind](context)
        return WiredStates(_wiring(domain), domain.period_s, context.clock)


def robot_commands(scenario: Scenario, context: VehicleContext) -> Drives | WiredCommand:
    actions = context.domain.actions
    with explaining(scenario.origins, "vehicle"):
        settings = RosSettings(**context.block)
        if settings.watchdog:
            check_watchdog(settings, context)
        if context.drivetrain is not None:
            return Drives(context.drivetrain, settings.command)
    extremes = (
        [(0.0,), (len(actions.names) - 1.0,)]
        if isinstance(actions, Discrete)
        else [actions.low, actions.high]
    )
    with explaining(scenario.origins):
        return WiredCommand(_wiring(context.domain).command, extremes)


def sensor_topics(scenario: Scenario, context: VehicleContext) -> dict[str, type]:
    """What a real vehicle's states need from ROS, by our names."""
    types: dict[str, type | str] = {}
    if not senses(scenario):
        types.update(robot_states(scenario, context).topics)
    elif vehicle_settings(scenario).ranges == "ros":
        types.update(range_topics(context).types)
    with explaining(scenario.origins):
        return {topic: message_class(kind, "vehicle.pose") for topic, kind in types.items()}


def check_robot(scenario: Scenario, domain: Domain) -> None:
    """That its message types are installed, and its topics' names are valid and of use."""
    context, settings = vehicle_context(scenario, domain), vehicle_settings(scenario)
    ours, goals = list(sensor_topics(scenario, context)), goal_source(domain)
    ours += [goals.topic] if goals else []
    named = {f"topics.{topic}": theirs for topic, theirs in settings.topics.items()}
    if scenario.settings.vehicle.name == ROS_ROBOT:
        ours.append(robot_commands(scenario, context).topic)
        named["takeover"] = context.block.get("takeover") or ""
    named["deadman.topic"] = settings.deadman.topic if settings.deadman else ""
    with explaining(scenario.origins):
        for topic in settings.topics.keys() - ours:
            problem = f"this scenario uses no such topic; {suggest(topic, ours)}"
            raise SettingError(f"vehicle.topics.{topic}", problem)
        for key, theirs in named.items():
            if theirs or key.startswith("topics"):
                check_topic_name(theirs, f"vehicle.{key}")


def _wiring(domain: Domain) -> Wiring:
    if domain.wiring is None:
        raise SettingError("vehicle.name", f"the domain '{domain.name}' has no topics to wire")
    return domain.wiring
