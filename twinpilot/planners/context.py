"""Defines the scenario's `planner` block, and all else that a planner is built from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from twinpilot.planners.protocols import Proposer
from twinpilot.planners.verifier import Verifier
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.pilot import PilotPolicy
from twinpilot.runtime.server_settings import ServerSettings
from twinpilot.runtime.settings import Count, Number, Settings

MOST_ROLLOUTS = 100_000
WRITER = "writer"
WRITERS_KEYS = ("attempts", "prompt", "examples", "server")


class PlannerSettings(Settings):
    """Which planner runs, with its budget, its delay and its language model."""

    name: str = Field(default="search", min_length=1)
    options: dict[str, Any] = Field(default_factory=dict)
    proposer: str = Field(default="none", min_length=1)
    delay: Annotated[Number, Field(ge=0, le=600)] | Literal["measured"] = 1.0
    timeout: Number = Field(default=10.0, gt=0, le=600)
    state_period: Number | None = Field(default=None, gt=0, le=60)
    steps: Count = Field(default=5, ge=1, le=100)
    horizon: Count = Field(default=16, ge=1, le=100)
    rollouts: Count = Field(default=2400, ge=1, le=MOST_ROLLOUTS)
    model: str = Field(default="HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    adapter: str | None = None
    threads: Count = Field(default=1, ge=1, le=256)
    gpu_layers: Count = Field(default=0, ge=0, le=9999)
    attempts: Count = Field(default=3, ge=1, le=20)
    prompt: str | None = Field(default=None, max_length=8000)
    examples: tuple[str, ...] = Field(default=(), max_length=1000)
    server: ServerSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _writer_is_on(cls, block: Any) -> Any:
        """Give the writer a proposer. It needs none, but a scenario with none has no planner."""
        if not isinstance(block, dict):
            return block
        if "name" not in block and (keys := [key for key in WRITERS_KEYS if block.get(key)]):
            raise ValueError(f"{keys[0]} is for the planner that writes; add `name: {WRITER}`")
        if not isinstance(block.get("server"), dict | ServerSettings | None):
            # Refused here because a field's message shows its value, which may hold a password.
            raise ValueError("server should be a block with `url` and `model`")
        return {"proposer": "lm", **block} if block.get("name") == WRITER else block

    @field_validator("proposer", mode="before")
    @classmethod
    def _null_is_none(cls, proposer: Any) -> Any:
        return "none" if proposer is None else proposer

    @field_validator("delay", mode="wrap")
    @classmethod
    def _one_message(cls, delay: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(delay)
        except ValidationError:
            raise ValueError("should be from 0 to 600 seconds, or measured") from None

    @model_validator(mode="after")
    def _in_proportion(self) -> PlannerSettings:
        if not self.steps <= self.horizon <= self.rollouts:
            raise ValueError(
                f"horizon ({self.horizon}) should lie between steps ({self.steps}) "
                f"and rollouts ({self.rollouts})"
            )
        return self


@dataclass(frozen=True)
class PlannerContext:
    """What the factory of a planner or a proposer is given.

    `load_proposer` builds the one that `planner.proposer` names, and `timing` is the gate's.
    While `is_stepped` is true the request in hand has to get the same plan on any load, so no clock
    may cut the work short.
    """

    domain: Domain
    settings: PlannerSettings
    timing: Timing
    load_policy: Callable[[], PilotPolicy]
    load_proposer: Callable[[], Proposer]
    warn: Callable[[str], None]
    is_stepped: Callable[[], bool] = lambda: False

    @cached_property
    def verifier(self) -> Verifier:
        """This checks plans of discrete actions, and refuses a domain with any others."""
        return Verifier(self.domain, self.timing, self.settings.steps)
