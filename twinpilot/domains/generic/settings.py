"""The scenario's `domain` block for a robot of your own."""

from __future__ import annotations

from typing import Any

from pydantic import Field, model_validator

from twinpilot.runtime.domain import Reading
from twinpilot.runtime.settings import Count, Number, Numbers, Settings
from twinpilot.runtime.topic_map import AGES, ReadingTopic, TopicFields
from twinpilot.runtime.types import LARGEST_STATE_BYTES

VALUE_BYTES = 8  # every reading is held as float64


class ReadingSettings(ReadingTopic):
    """Declares one reading: where it comes from, and which values are valid."""

    low: Numbers | None = None
    high: Numbers | None = None
    finite: bool = True
    stuck_after: Number | None = Field(default=None, gt=0, le=600)

    @model_validator(mode="after")
    def _consistent(self) -> ReadingSettings:
        self.check_lengths("default", "low", "high")
        return self


class CommandSettings(TopicFields):
    """Declares the command: values between `low` and `high`, or one of several `choices`."""

    choices: Count | None = Field(default=None, ge=2, le=10_000)
    low: Numbers | None = None
    high: Numbers | None = None
    max_rate: Numbers | None = None
    backup: Numbers
    start_from: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_value_for_a_choice(cls, block: Any) -> Any:
        return {"size": 1, **block} if isinstance(block, dict) and block.get("choices") else block

    @model_validator(mode="after")
    def _consistent(self) -> CommandSettings:
        self.check_lengths("low", "high", "max_rate", "backup")
        if self.choices is not None:
            if self.count != 1 or self.low or self.high or self.max_rate or self.start_from:
                raise ValueError("a command with choices has no size, bounds, rate or start_from")
            if self.backup[0] not in range(self.choices):
                raise ValueError(f"backup should be a choice from 0 to {self.choices - 1}")
            return self
        if self.low is None or self.high is None:
            raise ValueError("give low and high, which the gate holds the command to")
        bounds = zip(*(self.each(key) for key in ("low", "backup", "high")), strict=True)
        if not all(low <= backup <= high for low, backup, high in bounds):
            raise ValueError("backup should lie between low and high")
        if self.max_rate is not None and min(self.max_rate) <= 0:
            raise ValueError("max_rate should be above 0")
        return self

    def each(self, key: str) -> tuple[float, ...]:
        """Return a setting with one entry for each of the command's values."""
        numbers: tuple[float, ...] = getattr(self, key)
        return numbers * (self.count // len(numbers))


class GenericSettings(Settings):
    """Declares a robot by its period, its readings and its command."""

    period: Number = Field(ge=0.001, le=60)
    readings: dict[str, ReadingSettings] = Field(min_length=1, max_length=64)
    command: CommandSettings

    @property
    def declared(self) -> dict[str, Reading]:
        """The shape of each reading in a state, including their ages."""
        shapes = {name: Reading((each.count,)) for name, each in self.readings.items()}
        return shapes | {AGES: Reading((len(shapes),), unit="s")}

    @model_validator(mode="after")
    def _consistent(self) -> GenericSettings:
        for name in self.readings.keys() & {AGES, "last_command", "last_action"}:
            raise ValueError(f"a reading cannot be called '{name}'")
        size = VALUE_BYTES * sum(each.shape[0] for each in self.declared.values())
        if size > LARGEST_STATE_BYTES:
            raise ValueError(
                f"the readings' sizes come to {size:,} bytes, at {VALUE_BYTES} a value, and a "
                f"state holds {LARGEST_STATE_BYTES:,}; make a size smaller, or leave a reading out"
            )
        start = self.command.start_from
        reading = self.readings.get(start or "")
        if start is not None and (reading is None or reading.count != self.command.count):
            raise ValueError(
                f"command.start_from should name a reading of {self.command.count} values"
            )
        return self
