"""The scenario's `domain` block for roads. Lengths are in metres, speeds in m/s."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from twinpilot.runtime.settings import Count, Number, Settings, UnusedKeys, changed

TOP_SPEED_MPS = 40.0
BEGIN_AT_REST = "begin domain.speeds at 0, like [0, 5, 10, 15, 20, 25, 30]"
STRAIGHT = "straight"
MOST_LANES, MOST_POINTS, MOST_EXITS = 5000, 2000, 8
FARTHEST_M = 1e7

MoveName = Literal["left", "keep", "right", "faster", "slower", "brake"]
Coordinate = Annotated[Number, Field(ge=-FARTHEST_M, le=FARTHEST_M)]


class Lane(Settings):
    """Describes one lane of a road's graph. Its links are the names of other lanes."""

    name: str = Field(min_length=1)
    points: tuple[tuple[Coordinate, Coordinate], ...] = Field(min_length=2, max_length=MOST_POINTS)
    width: Number = Field(default=4.0, ge=1, le=20)
    speed_limit: Number | None = Field(default=None, ge=1)
    next: tuple[str, ...] = Field(default=(), max_length=MOST_EXITS)
    left: str | None = None
    right: str | None = None
    gives_way_to: tuple[str, ...] = ()
    give_way_line: bool = False

    @field_validator("points")
    @classmethod
    def _some_length(cls, points: tuple[Any, ...]) -> tuple[Any, ...]:
        if np.ptp(points, axis=0).max() < 0.01:
            raise ValueError("should not all be at one place")
        return points


class TrafficSettings(Settings):
    """Bounds what other drivers do. The envelope's promise rests on these."""

    braking: Number = Field(default=9.0, ge=1, le=20)
    acceleration: Number = Field(default=3.0, ge=0.1, le=20)
    response: Number = Field(default=1.0, ge=0, le=5)
    yielding: Number = Field(default=4.5, ge=0.5, le=20)


class HighwaySettings(Settings):
    """Describes the road, the car and the traffic that the gate assumes."""

    envelope: Literal["escape", "rss"] = "escape"
    road: str | tuple[Lane, ...] = STRAIGHT
    route: tuple[str, ...] = ()
    lanes: Count = Field(default=3, ge=1, le=12)
    actions: tuple[MoveName, ...] = ("left", "keep", "right", "faster", "slower")
    speeds: tuple[Number, ...] = Field(default=(20.0, 25.0, 30.0), min_length=2, max_length=41)
    period: Number = Field(default=1.0, ge=0.05, le=2)
    length: Number = Field(default=5.0, ge=1.5, le=25)
    width: Number = Field(default=2.0, ge=0.5, le=3.5)
    acceleration: Number | None = Field(default=None, ge=0.3, le=20)
    braking: Number | None = Field(default=None, ge=1, le=20)
    grip: Number | None = Field(default=None, ge=0.5, le=20)
    sight: Number = Field(default=200.0, ge=10, le=1000)
    traffic: TrafficSettings = TrafficSettings()
    traffic_speeds: tuple[Number, Number] = (21.0, 24.0)
    jams: bool | None = None
    horizon: Number = Field(default=12.0, ge=2, le=30)
    margin: Number = Field(default=0.5, ge=0, le=20)
    stuck_after: Number | None = Field(default=0.3, ge=0.1, le=5)
    practice_density: Number = Field(default=1.0, ge=0.1, le=4)

    @property
    def road_file(self) -> str | None:
        """The SUMO network that `road` names, if it does."""
        return self.road if isinstance(self.road, str) and "." in self.road else None

    @property
    def is_real_car(self) -> bool:
        """Whether its drive has limits, which highway-env's own car has not."""
        return self.envelope == "rss" and (self.braking or self.acceleration) is not None

    @property
    def unused_keys(self) -> Iterator[UnusedKeys]:
        if self.envelope == "rss":
            keys = changed(self, "domain", "jams")
        else:
            keys = changed(self, "domain", "acceleration", "braking", "sight", "traffic")
        yield UnusedKeys(keys, f"the envelope is '{self.envelope}'", ("domain.envelope",))
        if self.road == STRAIGHT:
            keys, why = changed(self, "domain", "route"), "the road is straight"
        else:
            keys, why = changed(self, "domain", "lanes"), "domain.road has its own"
        yield UnusedKeys(keys, why, ("domain.road",))

    @field_validator("road", mode="plain", json_schema_input_type=str | tuple[Lane, ...])
    @classmethod
    def _name_or_lanes(cls, road: Any) -> str | tuple[Lane, ...]:
        # By hand, since the errors of a union would tell of both of its halves.
        if isinstance(road, str):
            return road
        if not isinstance(road, list | tuple) or not 1 <= len(road) <= MOST_LANES:
            raise ValueError(f"should be a name, a file, or a list of 1 to {MOST_LANES} lanes")
        return tuple(map(Lane.model_validate, road))

    @field_validator("actions")
    @classmethod
    def _enough_to_drive(cls, actions: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(actions)) < len(actions) or not {"slower", "keep", "faster"} <= set(actions):
            raise ValueError("should have slower, keep and faster, and no name twice")
        return actions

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
