"""A guidance source: when the pilot wants help and has no plan, lean upward."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from twinpilot import plugin
from twinpilot_lift.shaft import ACTIONS, SPEEDS_MPS


class UpwardSettings(plugin.Settings):
    confidence: float = Field(default=1.0, ge=0, le=1)


class Upward:
    def __init__(self, domain: plugin.Domain, options: Mapping[str, Any]) -> None:
        self._confidence = UpwardSettings.model_validate(options).confidence

    def suggest(self, situation: plugin.Situation) -> plugin.Suggestion:
        return plugin.Suggestion(ACTIONS[SPEEDS_MPS["up"]], self._confidence)
