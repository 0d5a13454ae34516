"""Defines the scenario's `policy` block."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from twinpilot.policies.providers import Provider
from twinpilot.runtime.settings import Count, Number, Numbers, Settings

ONLY_INPUT = ""
EXTERNAL = "external"  # no policy at all: the gate alone guards somebody else's controller


class Term(Settings):
    """One part of a policy's input. Its steps are applied in the order of these fields."""

    term: str = Field(min_length=1)
    slice: tuple[Count | None, ...] | None = Field(default=None, min_length=2, max_length=3)
    order: tuple[Count, ...] | None = Field(default=None, min_length=1)
    limit: tuple[Number, Number] | None = None
    pool: Count | None = Field(default=None, ge=1)
    subtract: Numbers = (0.0,)
    scale: Numbers = (1.0,)
    clip: tuple[Number, Number] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return {"term": value} if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _by_input(value: Any) -> Any:
    return value if isinstance(value, dict) else {ONLY_INPUT: value}


Terms = Annotated[tuple[Term, ...], BeforeValidator(_as_list), Field(min_length=1)]


class OutputSettings(Settings):
    """Output i, times `scale` plus `offset`, becomes the domain's action `order[i]`."""

    order: tuple[str | Count, ...] | None = None
    scale: Numbers = (1.0,)
    offset: Numbers = (0.0,)


class PolicySettings(Settings):
    """Which policy drives, where it runs, and how it is connected to the domain."""

    file: str = Field(min_length=1)
    provider: Provider = "cpu"
    fp16: bool = False
    period: Number | None = Field(default=None, gt=0, le=1e6)
    latency: Number | None = Field(default=None, ge=0, le=10)
    inputs: Annotated[dict[str, Terms], BeforeValidator(_by_input)] = Field(default_factory=dict)
    output: OutputSettings = OutputSettings()

    @property
    def is_rewired(self) -> bool:
        """True if the scenario overrules what the file says of its inputs, output or period."""
        return bool(self.inputs or self.period) or self.output != OutputSettings()
