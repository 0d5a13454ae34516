"""The scenario's `domain` block for navigation, in metres, seconds and radians."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from twinpilot.domains.navigation.camera_settings import CameraSettings, scan_of
from twinpilot.domains.navigation.footprint import footprint_in, is_convex
from twinpilot.domains.navigation.rates.settings import RatesSettings
from twinpilot.runtime.earth import LatLon, degrees_in
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.geography import KEYS_WITH_POINTS, in_metres, with_origin
from twinpilot.runtime.settings import Count, Number, Settings, UnusedKeys, changed

MOST_BEAMS = 8192
FARTHEST_M = 1e6
HIGHEST_M = 200
OVER_THE_CRUISE_M = 0.3  # the least headroom over a cruising drone's top

Coordinate = Annotated[Number, Field(ge=-FARTHEST_M, le=FARTHEST_M)]
Corner = tuple[Coordinate, Coordinate]
Footprint = Annotated[
    tuple[Corner, ...] | None,
    BeforeValidator(footprint_in),
    WithJsonSchema({"type": ["array", "string", "null"]}),
]
Place = Annotated[tuple[Coordinate, ...], Field(min_length=2, max_length=3)]

# BARN's Jackal, an F1TENTH car, and a quadrotor of half a metre across its propeller guards.
_BODIES: dict[str, dict[str, Any]] = {
    "rover": {
        "length": 0.458,
        "width": 0.416,
        "height": 0.25,
        "margin": 0.025,
        "max_speed": 2.0,
        "max_reverse": 0.5,
        "max_turn_rate": 3.0,
        "acceleration": 3.0,
        "braking": 3.0,
        "turn_acceleration": 10.0,
        "scan": {"beams": 720, "fov": 1.5 * math.pi, "range": 30.0, "mount": (0.055, 0.0, 0.0)},
    },
    "racecar": {
        "length": 0.58,
        "width": 0.31,
        "height": 0.15,
        "centre": 0.165,
        "margin": 0.05,
        "max_speed": 4.0,
        "max_reverse": 1.0,
        "acceleration": 4.0,
        "braking": 5.0,
        "scan": {"beams": 1080, "fov": 1.5 * math.pi, "range": 10.0, "mount": (0.27, 0.0, 0.0)},
    },
    "uav": {
        "length": 0.5,
        "width": 0.5,
        "height": 0.12,
        "margin": 0.15,
        "max_speed": 3.5,
        "max_turn_rate": 2.0,
        "turn_acceleration": 8.0,
        "acceleration": 4.5,
        "braking": 4.5,
        "response": 0.1,
        "vertical_range": 4.0,
        "scan": {"beams": 72, "fov": 2 * math.pi, "range": 10.0, "height": 0.7},
    },
}
_KEYS_OF_SOME_BODIES = {
    ("rover",): ("robot_radius",),
    ("rover", "racecar"): ("centre", "footprint", "max_reverse"),
    ("rover", "uav"): ("max_turn_rate", "turn_acceleration"),
    ("racecar",): ("max_steering", "steering_rate", "wheelbase", "grip"),
    ("uav",): (
        "max_climb",
        "climb_acceleration",
        "holds_course",
        "rates",
        "headroom",
        "height_band",
        "cruise_height",
    ),
}


class ScanSettings(Settings):
    """Describes the range sensor. A real scan's own angles and limits overrule these."""

    source: Literal["scan", "depth", "cloud", "none"] = "scan"
    beams: Count = Field(ge=2, le=MOST_BEAMS)
    fov: Number = Field(gt=0, le=6.29)
    range: Number = Field(gt=0.5, le=1000)
    min_range: Number = Field(default=0.1, ge=0, le=0.5)
    blank: Literal["unknown", "no_return"] = "unknown"
    mount: tuple[Number, Number, Number] = (0.0, 0.0, 0.0)
    upside_down: bool = False
    height: Number = Field(default=0.0, ge=0, le=5)

    @field_validator("fov", mode="before")
    @classmethod
    def _not_degrees(cls, fov: Any) -> Any:
        if isinstance(fov, int | float) and fov > 6.29:
            raise ValueError("should be in radians, up to 6.283")
        return fov

    @property
    def angles(self) -> tuple[float, float]:
        """The first beam's angle, and the step to the next. A full ring has no beam twice."""
        ring = self.fov > 2 * math.pi - 0.01
        return (
            (-math.pi, math.tau / self.beams)
            if ring
            else (-self.fov / 2, self.fov / (self.beams - 1))
        )


class Area(Settings):
    """Describes a box between two corners, a circle, or a polygon."""

    box: tuple[Corner, Corner] | None = None
    centre: Corner | None = None
    radius: Number | None = Field(default=None, gt=0, le=1e4)
    polygon: tuple[Corner, ...] | None = Field(default=None, min_length=3, max_length=256)

    @model_validator(mode="after")
    def _one_shape(self) -> Area:
        shapes = [self.box, self.centre, self.polygon]
        if shapes.count(None) != 2 or (self.centre is None) != (self.radius is None):
            raise ValueError("give one of: box, centre with radius, or polygon")
        return self


class NavigationSettings(Settings):
    """Describes the body, its sensors and its site. Each body has defaults of its own."""

    body: Literal["rover", "racecar", "uav"]
    period: Number = Field(default=0.05, ge=0.005, le=0.5)

    length: Number = Field(gt=0.05, le=3)
    width: Number = Field(gt=0.05, le=3)
    height: Number = Field(gt=0, le=3)
    centre: Number = Field(default=0.0, ge=-1.5, le=1.5)
    footprint: Footprint = None
    robot_radius: Number | None = Field(default=None, gt=0.025, le=1.5)
    max_speed: Number = Field(gt=0, le=10)
    max_reverse: Number = Field(default=0.0, ge=0, le=10)
    max_climb: Number = Field(default=1.2, gt=0, le=5)
    max_turn_rate: Number = Field(default=3.0, gt=0, le=10)
    max_steering: Number = Field(default=0.4, gt=0, le=1.2)
    acceleration: Number = Field(ge=0.1, le=20)
    braking: Number = Field(ge=0.1, le=20)
    climb_acceleration: Number | None = Field(default=None, ge=0.1, le=20)
    turn_acceleration: Number = Field(default=10.0, ge=0.5, le=100)
    steering_rate: Number = Field(default=3.2, ge=0.1, le=100)
    wheelbase: Number = Field(default=0.33, gt=0.05, le=3)
    grip: Number = Field(default=6.0, ge=0.5, le=20)
    response: Number = Field(default=0.0, ge=0, le=1)
    holds_course: bool = False
    rates: RatesSettings | None = None

    camera: CameraSettings | None = None  # before the scan, whose defaults it may give
    scan: ScanSettings
    vertical_range: Number | None = Field(default=None, gt=0, le=100)
    headroom: Number | None = Field(default=None, gt=0, le=HIGHEST_M)

    margin: Number = Field(ge=0, le=2)
    memory: Number | None = Field(default=None, ge=0)
    stuck_after: Number | None = Field(default=0.3, ge=0.1, le=1)
    obstacle_speed: Number = Field(default=1.0, ge=0, le=10)
    frame: str | None = Field(default=None, min_length=1)
    origin: LatLon | None = None  # before all that has points, which are placed by it
    fence: Area | None = None
    no_go: dict[str, Area] = Field(default_factory=dict, max_length=64)
    surveyed: Area | None = None
    height_band: tuple[Number, Number] = (0.4, 3.0)

    places: dict[str, Place] = Field(default_factory=dict)
    areas: dict[str, Area] = Field(default_factory=dict, max_length=64)
    keep_clear: Number = Field(default=2.0, ge=0.1, le=1e4)
    cruise_height: Number = 1.2
    goal_tolerance: Number = Field(default=0.35, ge=0.1, le=5)
    needs_goal: bool = True

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_body(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        defaults = _BODIES.get(str(block.get("body")), _BODIES["rover"])
        scan = block.get("scan") or {}
        if isinstance(scan, dict):
            is_depth = scan.get("source") == "depth"
            scan = defaults["scan"] | (scan_of(block.get("camera")) if is_depth else {}) | scan
        return defaults | block | {"scan": scan}

    @model_validator(mode="before")
    @classmethod
    def _origin_by_default(cls, block: Any) -> Any:
        return with_origin(block) if isinstance(block, dict) else block

    @field_validator(*KEYS_WITH_POINTS, mode="before")
    @classmethod
    def _in_metres(cls, value: Any, info: ValidationInfo) -> Any:
        origin = info.data.get("origin")
        return value if origin is None else in_metres(value, origin)

    @model_validator(mode="after")
    def _in_proportion(self) -> NavigationSettings:
        low, high = self.height_band
        if self.body == "uav" and not 0 < low < self.cruise_height < high <= HIGHEST_M:
            raise ValueError(
                f"height_band ({low:g} to {high:g}) should rise from above 0 to at most "
                f"{HIGHEST_M}, with cruise_height ({self.cruise_height:g}) inside it"
            )
        if self.camera and self.scan.source == "depth" and "depth" not in self.camera.images:
            raise ValueError("scan.source is depth, so camera.images should have depth too")
        for name in self.areas.keys() & (self.places | self.no_go):
            raise ValueError(f"'{name}' is an area, and also a place or a no-go zone; rename one")
        return self

    def place(self, name: str) -> tuple[float, ...]:
        """Return the place that has this name or is at the position that it spells, if any."""
        if name in self.places or (degrees := degrees_in(name)) is None:
            return self.places.get(name, ())
        if self.origin is None:
            raise InputError("this site has no latitude and longitude; set domain.origin")
        return self.origin.east_north_m(*degrees, name, "the site's origin")

    @property
    def unused_keys(self) -> Iterator[UnusedKeys]:
        for bodies, keys in _KEYS_OF_SOME_BODIES.items():
            if self.body not in bodies:
                why = f"it is for the {' and the '.join(bodies)}, and domain.body is {self.body}"
                yield UnusedKeys(changed(self, "domain", *keys), why, ("domain.body",))
        if given := self.outline_key:
            overruled = {"length", "width", "centre", "robot_radius"} - {given}
            keys, cause = changed(self, "domain", *sorted(overruled)), f"domain.{given}"
            yield UnusedKeys(keys, f"{cause} gives the outline", (cause,))

    @property
    def by_rates(self) -> bool:
        return self.body == "uav" and self.rates is not None

    @property
    def sees_only_ahead(self) -> bool:
        """Whether it is a drone whose only ranges are its camera's."""
        return self.body == "uav" and self.camera is not None and self.scan.source == "depth"

    @property
    def outline_key(self) -> str:
        """The key that gives the outline in place of a length and a width, if any does."""
        if self.footprint and self.body != "uav":
            return "footprint"
        return "robot_radius" if self.robot_radius and self.body == "rover" else ""

    @property
    def cautions(self) -> tuple[str, ...]:
        flies = self.body == "uav"
        narrow = self.scan.source == "none" or (not flies and self.scan.fov < 2.0)
        cautions = []
        if self.surveyed is None and narrow:
            cautions.append(
                "these sensors cannot see the space that the body needs to set off, so the gate "
                "may never let it; declare a clear area round the start as domain.surveyed"
            )
        if self.footprint and not flies and not is_convex(self.footprint):
            cautions.append(
                "domain.footprint is not convex, so the gate goes by its convex hull, and lets "
                "nothing into its hollows"
            )
        if flies and self.surveyed is None:
            cautions += self._vertical_cautions
        for name, place in self.places.items():
            if not flies and any(place[2:]):
                cautions.append(unused_height(f"domain.places.{name}", place))
        return tuple(cautions)

    @property
    def _vertical_cautions(self) -> Iterator[str]:
        least_m = self.cruise_height + self.height + OVER_THE_CRUISE_M
        if self.headroom is None and self.vertical_range is None:
            yield (
                "no ranger is declared that shows the room above, so the gate may never let the "
                "drone take off; declare domain.headroom, or a clear area as domain.surveyed"
            )
        if self.headroom is not None and self.headroom < least_m:
            yield (
                f"domain.headroom ({self.headroom:g}) is too low for a take-off to "
                f"domain.cruise_height, which needs {least_m:.2f} m; lower that, or find more room"
            )
        if self.vertical_range is None:
            yield (
                "no ranger is declared that shows the room below, so the drone lands only if one "
                "reports the ground all the same, or inside domain.surveyed"
            )


def unused_height(key: str, place: tuple[float, ...]) -> str:
    x, y, z = place
    return (
        f"{key} is taken as x = {x:g} and y = {y:g}, and its height of {z:g} has no effect; "
        "if a comma in it is a decimal one, write a point"
    )
