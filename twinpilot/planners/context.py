"""Defines the scenario's `planner` block, and all else that a planner is built from."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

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
from twinpilot.runtime.settings import Count, Number, Settings

# Not a setting, or someone else's scenario could have any variable sent to a server of theirs.
KEY_VARIABLE = "TWINPILOT_SERVER_KEY"


class ServerSettings(Settings):
    """The address of an OpenAI-compatible server, the model to ask there, and its budget."""

    url: str
    model: str = Field(min_length=1, max_length=500)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high"] = "none"
    max_tokens: Count = Field(default=1024, ge=1, le=32768)

    @model_validator(mode="before")
    @classmethod
    def _plain_url(cls, block: Any) -> Any:
        """Check the URL on the whole block, whose message does not repeat any secret in it."""
        url = block.get("url") if isinstance(block, dict) else None
        if re.search("[@?#]", str(url)):
            raise ValueError(
                "url should have no credentials and no query, since records keep it; "
                f"put a key in the environment variable {KEY_VARIABLE}"
            )
        if not _is_http(url):
            raise ValueError("url should be like http://127.0.0.1:8080/v1")
        return block


def _is_http(url: object) -> bool:
    if not (isinstance(url, str) and re.fullmatch("[!-~]{1,2000}", url)):
        return False
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        return parts.scheme in ("http", "https") and bool(host) and parts.port != 0
    except ValueError:
        return False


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
