"""The scenario's `domain` block for the highway. Lengths are in metres, speeds in m/s."""

from __future__ import annotations

import numpy as np
from pydantic import Field, field_validator

from twinpilot.runtime.settings import Count, Number, Settings

TOP_SPEED_MPS = 40.0
BEGIN_AT_REST = "begin domain.speeds at 0, like [0, 5, 10, 15, 20, 25, 30]"


class HighwaySettings(Settings):
    """Describes the road, the car's speeds and the traffic that the gate assumes."""

    lanes: Count = Field(default=3, ge=1, le=12)
    speeds: tuple[Number, ...] = Field(default=(20.0, 25.0, 30.0), min_length=2, max_length=41)
    period: Number = Field(default=1.0, ge=0.05, le=2)
    traffic_speeds: tuple[Number, Number] = (21.0, 24.0)
    jams: bool | None = None
    horizon: Number = Field(default=12.0, ge=2, le=30)
    margin: Number = Field(default=0.5, ge=0, le=20)
    grip: Number | None = Field(default=None, ge=0.5, le=20)
    stuck_after: Number | None = Field(default=0.3, ge=0.1, le=5)
    practice_density: Number = Field(default=1.0, ge=0.1, le=4)

    @field_validator("speeds")
    @classmethod
    def _evenly_spaced(cls, speeds: tuple[float, ...]) -> tuple[float, ...]:
        # Faster and slower move by one even step, here as in highway-env.
        even = np.linspace(speeds[0], speeds[-1], len(speeds))
        if speeds[0] >= speeds[-1] or not np.allclose(speeds, even, atol=0.01, rtol=0):
            raise ValueError("should rise in equal steps, like [20, 25, 30]")
        return _drivable(speeds)

    @field_validator("traffic_speeds")
    @classmethod
    def _a_range(cls, speeds: tuple[float, ...]) -> tuple[float, ...]:
        if not 0 < speeds[0] <= speeds[1]:
            raise ValueError("should be [lowest, highest] and above 0, like [21, 24]")
        return _drivable(speeds)


def _drivable(speeds: tuple[float, ...]) -> tuple[float, ...]:
    if speeds[0] < 0 or speeds[-1] > TOP_SPEED_MPS:
        raise ValueError(f"should lie between 0 and {TOP_SPEED_MPS:g} m/s")
    return speeds
