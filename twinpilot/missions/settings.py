"""Defines the scenario's `mission` block."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from twinpilot.missions.events import Threshold
from twinpilot.runtime.server_settings import ServerSettings
from twinpilot.runtime.settings import Number, Settings

MOST_NAMES = 64
PLAN = "plan"  # the clause of an instruction that stands for `mission.program`
LONGEST_PROGRAM = 500_000  # characters
Name = Annotated[str, Field(min_length=1, max_length=100)]
Text = Annotated[str, Field(min_length=1)]


def with_program(text: str, program: str) -> str | None:
    """Put the program in the stead of the clause `plan`, or return None if the text has none."""
    clauses = text.split(";")
    is_plan = [each.strip(" .!\n").lower() == PLAN for each in clauses]
    if not any(is_plan):
        return None
    clauses[is_plan.index(True)] = program
    return ";".join(clauses)


class SkillSettings(Settings):
    """How a skill is done. In a simulator, `simulated` comes before the other ways."""

    service: Text | None = None
    mavlink: Text | None = None
    params: tuple[Number, ...] = Field(default=(), max_length=7)
    function: Annotated[str, Field(pattern=r"^.+:\w+$")] | None = None
    simulated: Literal["photo", "success", "failure", "hang"] | None = None
    timeout: Number = Field(default=10.0, gt=0, le=3600)

    @model_validator(mode="after")
    def _one_way(self) -> SkillSettings:
        ways = sum(map(bool, (self.service, self.mavlink, self.function)))
        if ways > 1 or not (ways or self.simulated):
            raise ValueError("give one of service, mavlink and function, or simulated")
        if self.params and not self.mavlink:
            raise ValueError("params are for a mavlink command")
        return self


class EventSettings(Settings):
    """How an event is known: by a reading, from a topic, or with neither by `Agent.signal`."""

    when: str | None = None
    topic: Text | None = None

    @field_validator("when")
    @classmethod
    def _a_threshold(cls, when: str | None) -> str | None:
        if when is not None:
            Threshold.parse(when)
        return when

    @model_validator(mode="after")
    def _one_way(self) -> EventSettings:
        if self.when and self.topic:
            raise ValueError("give either when or topic")
        return self


class NamedPolicy(Settings):
    """A policy that a step may ask for, with a line on what it is good at."""

    file: Text
    about: str = Field(default="", max_length=200)


class MissionSettings(Settings):
    """With no `model`, only the strict syntax is understood. No `adapter` means the shipped one."""

    say: str | None = None
    plan: Text | None = None
    program: str | None = Field(default=None, min_length=1, max_length=LONGEST_PROGRAM)
    model: str | None = Field(default="HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    adapter: str | None = Field(default=None, min_length=1)
    server: ServerSettings | None = None
    confidence: Number = Field(default=0.5, ge=0, le=1)
    aliases: dict[Name, Name] = Field(default_factory=dict, max_length=4 * MOST_NAMES)
    groups: dict[Name, tuple[Name, ...]] = Field(default_factory=dict, max_length=MOST_NAMES)
    skills: dict[Name, SkillSettings] = Field(default_factory=dict, max_length=MOST_NAMES)
    events: dict[Name, EventSettings] = Field(default_factory=dict, max_length=MOST_NAMES)
    policies: dict[Name, NamedPolicy] = Field(default_factory=dict, max_length=4)
    patience: Number = Field(default=600.0, gt=0, le=86_400)
    endurance: Number | None = Field(default=None, gt=0, le=1e6)
    repair: bool = True

    @property
    def thresholds(self) -> dict[str, Threshold]:
        """These are the conditions of the events that the readings show."""
        return {name: Threshold.parse(each.when) for name, each in self.events.items() if each.when}
