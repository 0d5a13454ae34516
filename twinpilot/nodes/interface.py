"""Chooses the messages that a scenario's states, commands and goals travel in, by their kinds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pydantic import Field

from twinpilot.assembly.scenario import Scenario, explaining
from twinpilot.nodes.messages import (
    Arrays,
    CommandSink,
    GoalSource,
    SimulatedCommands,
    SimulatedStates,
    StateSource,
    Traffic,
    Values,
)
from twinpilot.nodes.navigation.goals import PoseGoals
from twinpilot.nodes.navigation.robot import RobotStates
from twinpilot.nodes.navigation.simulated import OdometryScan
from twinpilot.nodes.navigation.twist import Twists
from twinpilot.nodes.wired import WiredCommand, WiredStates, check_topic_name
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.settings import Settings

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
_ROBOT_STATES: dict[str, Callable[[Any, float], StateSource]] = {"odometry_scan": RobotStates}
_ROBOT_COMMANDS: dict[str, Callable[[Any], CommandSink]] = {
    "twist": lambda settings: Twists(settings, "cmd_vel")
}
_GOALS: dict[str, Callable[[Any], GoalSource]] = {"odometry_scan": PoseGoals}


class RobotSettings(Settings):
    """The `vehicle` block's other keys. `topics` gives the robot's own names for ours."""

    topics: dict[str, str] = Field(default_factory=dict)


def interface(scenario: Scenario, domain: Domain) -> tuple[StateSource, CommandSink]:
    if scenario.simulated:
        return simulated_interface(domain)
    with explaining(scenario.origins):
        if domain.state_kind not in _ROBOT_STATES or domain.command_kind not in _ROBOT_COMMANDS:
            return _wired_interface(domain)
        oldest_s = domain.period_s + scenario.settings.gate.state_timeout
        states = _ROBOT_STATES[domain.state_kind](domain.settings, oldest_s)
        return states, _ROBOT_COMMANDS[domain.command_kind](domain.settings)


def simulated_interface(domain: Domain) -> tuple[SimulatedStates, SimulatedCommands]:
    states = STATE_MESSAGES[domain.state_kind](domain.settings)
    return states, COMMAND_MESSAGES[domain.command_kind](domain.settings)


def goal_source(domain: Domain) -> GoalSource | None:
    make = _GOALS.get(domain.state_kind)
    return make(domain.settings) if make else None


def renamed_topics(scenario: Scenario, domain: Domain) -> dict[str, str]:
    """A robot's own names for topics, by ours."""
    if scenario.simulated:
        return {}
    (states, commands), goals = interface(scenario, domain), goal_source(domain)
    ours = [*states.topics, commands.topic, *([goals.topic] if goals else [])]
    with explaining(scenario.origins, "vehicle"):
        renamed = RobotSettings(**scenario.settings.vehicle.own).topics
        for topic, theirs in renamed.items():
            if topic not in ours:
                problem = f"this scenario uses no such topic; {suggest(topic, ours)}"
                raise SettingError(f"vehicle.topics.{topic}", problem)
            check_topic_name(theirs, f"vehicle.topics.{topic}")
    return renamed


def _wired_interface(domain: Domain) -> tuple[StateSource, CommandSink]:
    if domain.wiring is None:
        raise SettingError("vehicle.name", f"the domain '{domain.name}' has no topics to wire")
    actions = domain.actions
    extremes = (
        [(0.0,), (len(actions.names) - 1.0,)]
        if isinstance(actions, Discrete)
        else [actions.low, actions.high]
    )
    states = WiredStates(domain.wiring, domain.period_s)
    return states, WiredCommand(domain.wiring.command, extremes)
