"""Defines the scenario's `mission` block."""

from __future__ import annotations

from pydantic import Field

from twinpilot.runtime.settings import Number, Settings


class MissionSettings(Settings):
    """With no `model`, only the strict syntax is understood. No `adapter` means the shipped one."""

    say: str | None = None
    model: str | None = Field(default="HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    adapter: str | None = Field(default=None, min_length=1)
    confidence: Number = Field(default=0.05, ge=0, le=1)
