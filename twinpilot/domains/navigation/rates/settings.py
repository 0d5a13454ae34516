"""The scenario's `domain.rates` block."""

from __future__ import annotations

from pydantic import Field

from twinpilot.runtime.settings import Number, Settings


class RatesSettings(Settings):
    """Describes a drone whose command is thrust and body rates, in m/s², rad and seconds.

    The lags are time constants. `rate_acceleration` is how fast the rates of roll and pitch can
    change at the thrust of a hover, and `drag` is the share of its speed that the air takes each
    second.
    """

    max_thrust: Number = Field(default=20.0, ge=12, le=80)
    max_rate: Number = Field(default=2.5, ge=0.5, le=20)
    max_tilt: Number = Field(default=1.0, ge=0.2, le=1.3)
    rate_acceleration: Number = Field(default=60.0, ge=5, le=1000)
    rate_lag: Number = Field(default=0.06, ge=0.005, le=0.3)
    thrust_lag: Number = Field(default=0.05, ge=0.005, le=0.3)
    drag: Number = Field(default=0.2, ge=0, le=1)
