"""The scenario's `domain.rates` block."""

from __future__ import annotations

from pydantic import Field

from twinpilot.runtime.settings import Number, Settings


class RatesSettings(Settings):
    """Describes a drone whose command is thrust and body rates, in m/s² and rad/s."""

    max_thrust: Number = Field(default=20.0, ge=12, le=80)
    max_rate: Number = Field(default=6.0, ge=0.5, le=20)
