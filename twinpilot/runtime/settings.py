"""The scenario's settings for pilot and gate. Times are in seconds."""

from __future__ import annotations

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError


def _refuse_boolean(value: Any) -> Any:
    # YAML reads `yes` and `on` as true, which would pass for the number 1.
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(_refuse_boolean)]
Count = Annotated[int, BeforeValidator(_refuse_boolean)]
Numbers = Annotated[
    tuple[Number, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
"""One number for each value, or a single one for all."""
FirstVersion = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]


class Settings(BaseModel):
    """Base of every block in a scenario: frozen, finite, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, block: Any) -> Any:
        # pydantic's own error for this does not say which keys there are.
        if isinstance(block, dict) and cls.model_config.get("extra") == "forbid":
            for key in block:
                if key not in cls.model_fields:
                    context = {"key": key, "known": list(cls.model_fields)}
                    raise PydanticCustomError("unknown_key", "unknown key '{key}'", context)
            # Null removes a block, also where there was none to remove.
            mappings = [k for k, field in cls.model_fields.items() if field.default_factory is dict]
            return {k: {} if v is None and k in mappings else v for k, v in block.items()}
        return {} if block is None else block


class GateSettings(Settings):
    enabled: bool = True
    proposal_timeout: Number = Field(default=0.15, gt=0, le=10)
    state_timeout: Number = Field(default=0.15, gt=0, le=10)
    actuation_delay: Number = Field(default=0.0, ge=0, le=2)
    command_timeout: Number = Field(default=0.0, ge=0, le=5)
    predictor: str | None = Field(default=None, min_length=1)
    veto_margin: Number = Field(default=0.005, gt=0, le=1)

    def hold_s(self, period_s: float) -> float:
        """How long a command may stand: should the gate die, until the vehicle gives up on it."""
        return max(period_s, self.command_timeout)


class TriggerSettings(Settings):
    uncertainty: Number | None = Field(default=1.0, ge=0)
    release: Number = Field(default=0.6, ge=0, le=1)
    overrides: Count | None = Field(default=1, ge=1)
    no_progress: Number | None = Field(default=None, gt=0, le=1e6)
    refresh: Number | None = Field(default=None, gt=0, le=1e6)


class GuidanceSettings(Settings):
    source: str | None = Field(default=None, min_length=1)
    options: dict[str, Any] = Field(default_factory=dict)
    strength: Number = Field(default=4.0, ge=0, le=20)
    lifetime: Number = Field(default=5.0, gt=0, le=600)
    recovery: Number = Field(default=3.0, ge=0, le=600)
    patience: Number = Field(default=3.0, gt=0, le=3600)
    review: Number | None = Field(default=10.0, gt=0, le=1e6)


class PilotSettings(Settings):
    triggers: TriggerSettings = TriggerSettings()
    guidance: GuidanceSettings = GuidanceSettings()
    commit_plans: bool = True
    plan_timeout: Number = Field(default=3.0, gt=0, le=600)
    give_up: Number = Field(default=3.0, ge=0, le=3600)
    stuck: Number = Field(default=30.0, gt=0, le=1e6)


class UnusedKeys(NamedTuple):
    """A rule that `keys` have no effect, because of the keys in `causes`.

    `why` completes "since ...". With `switched_off`, the cause is a part that is off, whose keys
    may wait for it to be on again. With `for_now`, the rule holds for this command alone, so the
    keys may stand in a scenario's file.
    """

    keys: tuple[str, ...]
    why: str
    causes: tuple[str, ...] = ()
    switched_off: bool = False
    for_now: bool = False


def changed(settings: BaseModel, block: str, *names: str) -> tuple[str, ...]:
    """Return the dotted keys of the named fields that are neither null nor at their default."""
    fields = type(settings).model_fields
    return tuple(
        f"{block}.{name}".lstrip(".")
        for name in names
        if getattr(settings, name)
        not in (None, fields[name].get_default(call_default_factory=True))
    )
