"""The scenario's `vehicle` block for CAN. Times are in seconds."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator, model_validator

from twinpilot.runtime.settings import Count, Number, Settings
from twinpilot.vehicles.settings import VehicleSettings

SLOWEST_WATCHED_S = 0.1


def _number_or_name(value: Any) -> Any:
    if isinstance(value, bool):  # YAML reads `On` as true, and the DBC's "On" need not be 1
        raise ValueError("should be a number, or a name in quotes")
    if not isinstance(value, int | float | str):
        raise ValueError("should be a number or a name")
    return value


Value = Annotated[float | str, PlainValidator(_number_or_name)]


class _Shortened(Settings):
    """A value on its own stands for a block with the key `short` alone."""

    short: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _lengthened(cls, block: Any) -> Any:
        return block if isinstance(block, dict) else {cls.short: block}


class SignalSettings(_Shortened):
    """Says what a signal carries: a quantity, a number, or a name in its value table."""

    short = "value"
    value: Value
    scale: Number = 1.0
    offset: Number = 0.0


class ChecksumSettings(Settings):
    """Names the signal that holds a checksum, and its algorithm."""

    signal: str
    algorithm: str


class SealSettings(Settings):
    """Names a message's rolling counter and checksum."""

    counter: str | None = None
    checksum: ChecksumSettings | None = None


class SendSettings(SealSettings):
    """Describes a message that we send."""

    signals: dict[str, SignalSettings] = Field(default_factory=dict)


class WatchSettings(SealSettings):
    """Describes a message of the vehicle's that has to keep coming."""

    period: Number | None = Field(default=None, ge=0.001, le=SLOWEST_WATCHED_S)


class ConditionSettings(_Shortened):
    """Describes a test: the signal `equals` a value, or else its magnitude is `above` one."""

    short = "signal"
    signal: str
    above: Number = Field(default=0.0, ge=0)
    equals: Value | None = None

    @model_validator(mode="after")
    def _one_test(self) -> ConditionSettings:
        if self.above and self.equals is not None:
            raise ValueError("give above or equals, not both")
        return self


class ManualSettings(_Shortened):
    """Names the signal with the speed that a person commands, and its scale to m/s."""

    short = "signal"
    signal: str
    scale: Number = 1.0


class CanSettings(VehicleSettings):
    """Holds the keys of a vehicle on a CAN bus."""

    dbc: str | None = Field(default=None, min_length=1)
    interface: str = "socketcan"
    channel: Value = "can0"
    bitrate: Count | None = Field(default=None, ge=1000, le=10_000_000)
    options: dict[str, Any] = Field(default_factory=dict)
    period: Number | None = Field(default=None, ge=0.005, le=1)

    send: dict[str, SendSettings] = Field(default_factory=dict)
    watch: dict[str, WatchSettings] = Field(default_factory=dict)
    takeover: dict[str, ConditionSettings] = Field(default_factory=dict)
    confirm: ConditionSettings | None = None
    manual: ManualSettings | None = None
