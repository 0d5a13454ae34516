"""Defines the scenario format, and traces a wrong value back to where it was written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from twinpilot.missions.settings import MissionSettings
from twinpilot.planners.context import PlannerSettings
from twinpilot.policies.predictor import SHIPPED_PREDICTOR, shipped_predictor
from twinpilot.policies.settings import EXTERNAL, PolicySettings
from twinpilot.records.settings import RecordSettings
from twinpilot.runtime.errors import InputError, SettingError, suggest
from twinpilot.runtime.settings import FirstVersion, GateSettings, PilotSettings, Settings
from twinpilot.runtime.training_world import TrainingSettings
from twinpilot.sim.faults.settings import MOST_FAULTS, Fault
from twinpilot.vehicles.settings import shared_settings

FORMAT_VERSION = 1
ROS_ROBOT = "ros"  # the vehicle that is whatever listens on the domain's topics
# The shipped ones, with how long each is taken to keep a command if its block does not say.
REAL_VEHICLES = {ROS_ROBOT: 0.0, "mavlink": 1.0, "can": 0.0}


class PluginSettings(Settings):
    """A block that names a plug-in. Any other keys are the plug-in's own to check."""

    model_config = ConfigDict(extra="allow")
    name: str = Field(min_length=1)

    @property
    def own(self) -> dict[str, Any]:
        """These are the block's keys other than `name`."""
        return dict(self.model_extra or {})


class ScenarioSettings(Settings):
    """The blocks of a scenario, once all its layers have been merged."""

    format_version: FirstVersion = 1
    domain: PluginSettings
    vehicle: PluginSettings
    sim: dict[str, Any] = Field(default_factory=dict)
    policy: PolicySettings
    pilot: PilotSettings = PilotSettings()
    planner: PlannerSettings = PlannerSettings()
    mission: MissionSettings = MissionSettings()
    gate: GateSettings = GateSettings()
    record: RecordSettings = RecordSettings()
    training: TrainingSettings = TrainingSettings()
    faults: tuple[Fault, ...] = Field(default=(), max_length=MOST_FAULTS)

    @field_validator("faults", mode="before")
    @classmethod
    def _a_list_for_a_simulator(cls, faults: Any, info: ValidationInfo) -> Any:
        if faults and "vehicle" in info.data and not _is_simulated(info.data["vehicle"]):
            raise ValueError("a real vehicle takes none; simulate it, or set them to []")
        if not isinstance(faults, list | tuple | None):
            raise ValueError("should be a list, like [{part: sensors, kind: stuck, start: 2}]")
        return faults or ()

    @field_validator("gate")
    @classmethod
    def _find_predictor(cls, gate: GateSettings, info: ValidationInfo) -> GateSettings:
        if gate.predictor != SHIPPED_PREDICTOR or "domain" not in info.data:
            return gate
        if (file := shipped_predictor(name := info.data["domain"].name)) is None:
            raise ValueError(f"no predictor ships for the domain '{name}'")
        return gate.model_copy(update={"predictor": str(file)})


def _is_simulated(vehicle: PluginSettings) -> bool:
    return vehicle.name not in REAL_VEHICLES and not vehicle.own.get("real")


class Scenario(BaseModel):
    """A scenario's checked settings, with the file or flag that each dotted key came from.

    `origins` is in the order in which the keys were applied. `inherited` has those of the origins
    that are not the user's own words for this run: shipped files, and files that were extended.
    """

    model_config = ConfigDict(frozen=True)
    name: str
    settings: ScenarioSettings
    origins: dict[str, str]
    inherited: tuple[str, ...] = ()

    @property
    def simulated(self) -> bool:
        return _is_simulated(self.settings.vehicle)

    @property
    def gate_alone(self) -> bool:
        """Whether the gate guards somebody else's controller, with no pilot and no planner."""
        return self.settings.policy.file == EXTERNAL

    @property
    def gate(self) -> GateSettings:
        """These are the gate's settings, allowing for how long a real vehicle keeps a command."""
        gate, vehicle = self.settings.gate, self.settings.vehicle
        if self.simulated:
            return gate
        with explaining(self.origins, "vehicle"):
            usual = {"command_timeout": REAL_VEHICLES.get(vehicle.name, 0.0)}
            kept_s = shared_settings(usual | vehicle.own).command_timeout
        return gate.model_copy(update={"command_timeout": max(gate.command_timeout, kept_s)})


@contextmanager
def explaining(origins: dict[str, str], block: str = "") -> Iterator[None]:
    """Turn a failed check of the settings under `block` into one message."""
    try:
        yield
    except ValidationError as error:
        key, problem = _first_problem(error)
        raise _traced(origins, f"{block}.{key}".strip("."), problem) from None
    except SettingError as error:
        raise _traced(origins, error.key, error.problem) from None


def _first_problem(error: ValidationError) -> tuple[str, str]:
    first = error.errors()[0]
    key = ".".join(part for part in first["loc"] if part and isinstance(part, str))
    if first["type"] == "unknown_key":
        wrong, known = first["ctx"]["key"], first["ctx"]["known"]
        if not key and error.title == ScenarioSettings.__name__ and wrong != "extends":
            known = [*known, "extends"]  # which the loader has taken out by now
        return f"{key}.{wrong}".lstrip("."), f"unknown key; {suggest(wrong, known)}"
    if first["type"] == "missing" and isinstance(first["loc"][-1], int):
        return key, f"the list is too short (it is {first['input']!r:.60})"
    if first["type"] == "missing":
        return key, "a value is missing; give one, or begin the file with `extends: highway`"
    problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if first["type"] in ("model_type", "dict_type"):
        problem = "should be a block of keys and values"
        if key == "planner":
            problem += "; for no planner, set planner.proposer to none"
    elif first["type"] == "tuple_type":
        problem = "should be a list, like [1, 2]"
    elif first["type"] in ("float_parsing", "int_parsing"):
        kind = "number, like 0.5" if first["type"] == "float_parsing" else "whole number"
        problem = f"should be a {kind}, with no unit"
    elif first["type"] == "string_type" and isinstance(first["input"], bool | int | float):
        problem = "should be text, so put it in quotes"
    return key, problem.replace("Tuple", "the list") + _shown(first["input"])


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ""
    return " (it is null)" if value is None else f" (it is {value!r:.60})"


def _traced(origins: dict[str, str], key: str, problem: str) -> InputError:
    """Blame the last origin that set the key, or anything above or below it."""
    related = [
        origin
        for known, origin in origins.items()
        if f"{known}.".startswith(f"{key}.") or f"{key}.".startswith(f"{known}.") or not known
    ]
    return InputError(f"{related[-1]}: {key}: {problem}")
