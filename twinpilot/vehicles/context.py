"""What a real vehicle is built from."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.settings import GateSettings
from twinpilot.vehicles.clock import RobotClock
from twinpilot.vehicles.drivetrain import Drivetrain


class MavlinkSkill(NamedTuple):
    """Holds a skill that is a MAVLink command, as the scenario gives it."""

    command: str
    params: tuple[float, ...]
    timeout_s: float


class VehicleContext(NamedTuple):
    """Holds all that a real vehicle's link is built from.

    `block` is the scenario's `vehicle` block, less its name. `gate.command_timeout` is what the
    gate assumes of the vehicle. `drivetrain` is None in a domain that has no speeds and turns.
    `clock` is set by the robot's ROS topics. It and all after it are internal. `stated` has the
    dotted keys that the user gave, and no shipped scenario. `has_map` says that the scenario names
    a map's file, and `has_tf` that TF's messages can be read.
    """

    domain: Domain
    block: Mapping[str, Any]
    gate: GateSettings
    drivetrain: Drivetrain | None
    clock: RobotClock
    mavlink_skills: Mapping[str, MavlinkSkill] = MappingProxyType({})
    stated: frozenset[str] = frozenset()
    has_map: bool = False
    has_tf: bool = True
    gate_alone: bool = False

    @property
    def oldest_s(self) -> float:
        """A reading that is older than this is stale."""
        return self.domain.period_s + self.gate.state_timeout

    @property
    def states_mount(self) -> bool:
        """Whether the user has said where the range sensor is, which then counts before TF."""
        return not self.stated.isdisjoint(("domain.scan.mount", "domain.scan.upside_down"))
