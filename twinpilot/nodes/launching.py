"""Turns the table of nodes into a ROS 2 launch description."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from twinpilot.config.building import build_domain, ros_settings
from twinpilot.config.scenario import ROS_ROBOT, Scenario
from twinpilot.config.unused_settings import refuse_unused
from twinpilot.nodes.interface import simulated_interface
from twinpilot.nodes.isolation import OWN_CLOCK, confine, under_sim
from twinpilot.nodes.table import NodeRow, Parameters, nodes_for, preflight
from twinpilot.policies.settings import EXTERNAL
from twinpilot.processes.supervisor import PARENT_VARIABLE
from twinpilot.runtime.errors import BAD_INPUT, InputError
from twinpilot.vehicles.topics.messages import COMMAND_FORMS

_DESCRIPTIONS = {
    "scenario": "A shipped name or the path of a YAML file.",
    "settings": "Scenario keys to override, as a YAML mapping.",
    "episodes": "How many episodes to run.",
    "seed": "Episode i is reset with seed + i.",
    "record": "A folder for an MCAP record; none if empty.",
    "render": "Open the simulator's window.",
    "use_sim_time": "Stamp messages with the simulator's clock, and publish that clock.",
    "say": "A mission in plain words, given as each episode begins.",
}


def describe(*, simulated: bool, scenario: str | None = Parameters.scenario) -> LaunchDescription:
    """Make the launch description. With no `scenario`, that argument is required."""
    usual = {name: str(value) for name, value in asdict(Parameters(use_sim_time=simulated)).items()}
    nodes = OpaqueFunction(function=_all_nodes, args=[simulated])
    return LaunchDescription([*_arguments(usual | {"scenario": scenario}), nodes])


def describe_gate_alone() -> LaunchDescription:
    """Make the description of the gate alone, whatever policy the scenario names."""
    defaults = {"scenario": None, "settings": Parameters.settings, "record": Parameters.record}
    usual = "If empty, the scenario's, which by default is"
    topics = [
        DeclareLaunchArgument(
            "cmd_vel_in", default_value="", description=f"The input. {usual} cmd_vel_smoothed."
        ),
        DeclareLaunchArgument(
            "cmd_vel_out", default_value="", description=f"The output. {usual} cmd_vel."
        ),
    ]
    nodes = OpaqueFunction(function=_gate_alone)
    return LaunchDescription([*_arguments(defaults), *topics, nodes])


def _arguments(defaults: Mapping[str, str | None]) -> list[DeclareLaunchArgument]:
    """Declare these parameters, and where the nodes run."""
    arguments = [
        DeclareLaunchArgument(name, default_value=value, description=_DESCRIPTIONS[name])
        for name, value in defaults.items()
    ]
    namespace = DeclareLaunchArgument("namespace", default_value="", description="For all nodes.")
    nodes = DeclareLaunchArgument("nodes", default_value="", description="Those for this host.")
    return [*arguments, namespace, nodes]


def _all_nodes(context: Any, simulated: bool) -> list[Node]:
    given = context.launch_configurations
    parameters = Parameters.from_text({name: given[name] for name in _DESCRIPTIONS})
    return _nodes(parameters, given, simulated)


def _gate_alone(context: Any) -> list[Node]:
    given = context.launch_configurations
    parameters = Parameters(
        given["scenario"], given["settings"], record=given["record"], use_sim_time=False
    )
    scenario = parameters.run().scenario
    if scenario.settings.vehicle.name != ROS_ROBOT:
        raise InputError(
            f"the scenario '{scenario.name}' has the vehicle '{scenario.settings.vehicle.name}', "
            "and the gate alone guards a ROS robot; give it `vehicle: ros`, or extend turtlebot"
        )
    output = COMMAND_FORMS[ros_settings(scenario).command].topic
    keys = {
        "policy": EXTERNAL,
        "vehicle.controller": given["cmd_vel_in"],
        f"vehicle.topics.{output}": given["cmd_vel_out"],
    }
    parameters = parameters.with_settings({key: value for key, value in keys.items() if value})
    return _nodes(parameters, given, simulated=False)


def _nodes(parameters: Parameters, given: dict[str, str], simulated: bool) -> list[Node]:
    run = parameters.run()
    if run.scenario.simulated != simulated:
        real = "uav.launch.py, car.launch.py or robot.launch.py"
        other = "sim.launch.py" if run.scenario.simulated else real
        raise InputError(f"the scenario '{run.scenario.name}' is one for {other}")
    refuse_unused(run.scenario, unread=["training"])
    rows = nodes_for(run.scenario, given["nodes"])
    if any(row.name in ("gate", "pilot") for row in rows):  # a planner's host needs no GPU or DBC
        preflight(run)
    # On SIGTERM `ros2 launch` leaves its children running, and the vehicle would drive on.
    environment = {**os.environ, PARENT_VARIABLE: str(os.getpid())}
    shared: dict[str, Any] = {"namespace": given["namespace"], "env": environment}
    if simulated:
        confine(environment, build_domain(run.scenario))
        shared["remappings"] = _remappings(run.scenario, given["namespace"])
    return [_node(row, parameters, **shared) for row in rows]


def _remappings(scenario: Scenario, namespace: str) -> list[tuple[str, str]]:
    if namespace:
        return [OWN_CLOCK]
    states, commands = simulated_interface(build_domain(scenario))
    return under_sim([*states.topics, commands.topic, "/clock"])


def _node(row: NodeRow, parameters: Parameters, **shared: Any) -> Node:
    statuses = []

    def on_exit(event: Any, context: Any) -> list[Shutdown]:
        statuses.append(event.returncode)  # a respawned node's bad input must not stop the others
        over = row.on_exit == "end_run" or statuses == [BAD_INPUT]
        return [Shutdown(reason=f"{row.name} ended")] if over and not context.is_shutdown else []

    # Without the wrapping, launch would read text such as the settings as YAML of its own.
    values = {
        name: ParameterValue([TextSubstitution(text=value)], value_type=str)
        if isinstance(value, str)
        else value
        for name, value in asdict(parameters).items()
    }
    return Node(
        package="twinpilot",
        executable=row.name,
        name=row.name,
        parameters=[values],
        output="screen",
        respawn=row.on_exit == "respawn",
        respawn_delay=1.0,
        on_exit=on_exit,
        **shared,
    )
