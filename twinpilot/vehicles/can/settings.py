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
    """`value` is a quantity, a number, or a name in the signal's value table."""

    short = "value"
    value: Value
    scale: Number = 1.0
    offset: Number = 0.0


class ChecksumSettings(Settings):
    signal: str
    algorithm: str


class SealSettings(Settings):
    counter: str | None = None
    checksum: ChecksumSettings | None = None


class SendSettings(SealSettings):
    signals: dict[str, SignalSettings] = Field(default_factory=dict)


class WatchSettings(SealSettings):
    period: Number | None = Field(default=None, ge=0.001, le=SLOWEST_WATCHED_S)


class ConditionSettings(_Shortened):
    """It holds if the signal `equals` a value, or else if its magnitude is `above` one."""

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
    short = "signal"
    signal: str
    scale: Number = 1.0


class CanSettings(VehicleSettings):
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
