"""Chooses the messages that a scenario's states, commands and goals travel in."""

from __future__ import annotations

import importlib.util
import pkgutil

from twinpilot.config.scenario import ROS_ROBOT, Scenario, explaining
from twinpilot.config.vehicles import senses, vehicle_context, vehicle_settings
from twinpilot.nodes.messages import (
    Arrays,
    Drives,
    SimulatedMessages,
    Values,
    message_class,
)
from twinpilot.nodes.topic_map import MappedCommand, MappedStates, check_topic_name
from twinpilot.nodes.watchdog import check_watchdog
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, Site
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.standard_readings import POSE
from twinpilot.runtime.topic_map import TopicMap
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.robot import RangingRobot
from twinpilot.vehicles.settings import RosSettings
from twinpilot.vehicles.topics.goals import GOAL_TOPIC
from twinpilot.vehicles.topics.messages import StateSource


def simulated_interface(domain: Domain) -> SimulatedMessages:
    """Return the messages of a simulator's states and commands, the generic ones by default."""
    if domain.ros_messages is None:
        return Arrays(), Values()
    messages: SimulatedMessages = pkgutil.resolve_name(domain.ros_messages)(domain.settings)
    return messages


def serves_actions(domain: Domain) -> bool:
    """Say whether Nav2's actions suit a domain, and their messages are installed."""
    suits = isinstance(domain.missions, Site) and POSE in domain.readings
    return suits and importlib.util.find_spec("nav2_msgs") is not None


def robot_states(scenario: Scenario, context: VehicleContext) -> StateSource:
    domain = context.domain
    with explaining(scenario.origins):
        if domain.robot is not None:
            return domain.robot.states(context)
        return MappedStates(_topic_map(domain), domain.period_s, context.clock)


def robot_commands(scenario: Scenario, context: VehicleContext) -> Drives | MappedCommand:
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
        return MappedCommand(_topic_map(context.domain).command, extremes)


def sensor_topics(scenario: Scenario, context: VehicleContext) -> dict[str, type]:
    """Return the type of each topic that a real vehicle's states need, by our name for it."""
    types: dict[str, type | str] = {}
    robot = context.domain.robot
    if not senses(scenario):
        types.update(robot_states(scenario, context).topics)
    elif vehicle_settings(scenario).ranges == "ros" and isinstance(robot, RangingRobot):
        types.update(robot.range_sensors(context).types)
    with explaining(scenario.origins):
        return {topic: message_class(kind, "vehicle.pose") for topic, kind in types.items()}


def check_robot(scenario: Scenario, domain: Domain) -> None:
    """Check that a robot's message types are installed, and its topics' names valid and used."""
    context, settings = vehicle_context(scenario, domain), vehicle_settings(scenario)
    ours = list(sensor_topics(scenario, context))
    if domain.goals is not None:
        ours.append(GOAL_TOPIC)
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


def _topic_map(domain: Domain) -> TopicMap:
    if domain.topic_map is None:
        raise SettingError("vehicle.name", f"the domain '{domain.name}' maps no readings to topics")
    return domain.topic_map
