"""The one table of nodes, read by the launch file and by `twinpilot run --ros`. It needs no ROS."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from twinpilot.config import hosts
from twinpilot.config.hosts import may_need_planner
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import ROS_ROBOT, Scenario, explaining
from twinpilot.config.vehicles import vehicle_context
from twinpilot.extras import require
from twinpilot.processes.supervisor import OnExit
from twinpilot.run.episodes import Run
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.vehicle import LARGEST_SEED
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.settings import RosSettings
from twinpilot.vehicles.topics.messages import StateSource
from twinpilot.yaml_text import parse_yaml, without_empty


class NodeRow(NamedTuple):
    """Describes a node and its executable, both called `name`. Bad input at first ends a run."""

    name: str
    on_exit: OnExit
    needed: Callable[[Scenario], bool] = lambda _: True


def has_watchdog(scenario: Scenario) -> bool:
    vehicle = scenario.settings.vehicle
    with explaining(scenario.origins, "vehicle"):
        return vehicle.name == ROS_ROBOT and RosSettings(**vehicle.own).watchdog


# A pilot or gate that died is not brought back unasked: the car would set off again by itself.
NODES = (
    NodeRow("gate", "carry_on"),
    NodeRow("watchdog", "respawn", has_watchdog),
    NodeRow("pilot", "carry_on", lambda scenario: not scenario.gate_alone),
    NodeRow("planner", "respawn", may_need_planner),
    NodeRow("vehicle", "end_run", lambda scenario: scenario.simulated),
    NodeRow("recorder", "carry_on"),
)


def nodes_for(scenario: Scenario, chosen: str = "") -> list[NodeRow]:
    """List the nodes that this host runs: those in `chosen`, or all if that is empty."""
    rows = {row.name: row for row in NODES if row.needed(scenario)}
    names = chosen.replace(",", " ").split() or list(rows)
    for name in set(names) - set(rows):
        raise InputError(f"nodes: this scenario has no node '{name}'; {suggest(name, rows)}")
    return [row for name, row in rows.items() if name in names]


@dataclass(frozen=True)
class Parameters:
    """The ROS parameters that every node takes, which are also the launch arguments."""

    scenario: str = "highway"
    settings: str = "{}"
    episodes: int = 1
    seed: int = 0
    record: str = ""
    render: bool = False
    use_sim_time: bool = True
    say: str = ""

    @classmethod
    def from_text(cls, arguments: Mapping[str, str]) -> Parameters:
        values: dict[str, Any] = dict(arguments)
        for name, default in asdict(cls()).items():
            if name in values and not isinstance(default, str):
                values[name] = parse_yaml(arguments[name], name)
                if type(values[name]) is not type(default):
                    raise InputError(f"{name}: should be like {json.dumps(default)}")
        return cls(**values)

    def with_settings(self, keys: Mapping[str, Any]) -> Parameters:
        """Give a copy with these overrides as well, which are applied last."""
        kept = {key: value for key, value in self._overrides().items() if key not in keys}
        return replace(self, settings=json.dumps({**kept, **keys}, ensure_ascii=False))

    def run(self) -> Run:
        overrides = self._overrides()
        if self.episodes < 1 or not 0 <= self.seed <= LARGEST_SEED:
            raise InputError(f"episodes should be 1 or more, and seed from 0 to {LARGEST_SEED}")
        said = {"mission.say": self.say} if self.say else {}
        scenario = load_scenario(self.scenario, overrides | said)
        return Run(scenario, self.episodes, self.seed, realtime=True, render=self.render)

    def _overrides(self) -> dict[str, Any]:
        overrides = without_empty(parse_yaml(self.settings, "settings", settings=True)) or {}
        if not isinstance(overrides, dict):
            raise InputError("settings: should be a YAML mapping, like {domain.lanes: 4}")
        return overrides


def preflight(run: Run) -> None:
    """Check all that the nodes will build, and a robot's message types and topics too."""
    from twinpilot.nodes.controller import check_controller
    from twinpilot.nodes.interface import check_robot
    from twinpilot.nodes.missions import check_missions

    if not run.scenario.gate_alone:
        check_missions(run.scenario)
    domain = hosts.preflight(run.scenario, run.seed)
    if not run.scenario.simulated:
        check_robot(run.scenario, domain)
    if run.scenario.gate_alone:
        check_controller(run.scenario, vehicle_context(run.scenario, domain))


def bag_states(scenario: Scenario, context: VehicleContext) -> StateSource:
    """Make a source of states for a bag. Only the message types of a topic map need ROS."""
    if context.domain.robot is not None:
        return context.domain.robot.states(context)
    require("rclpy")
    from twinpilot.nodes.interface import robot_states

    return robot_states(scenario, context)
