"""Defines the scenario's `sim` block for pybullet, in metres, seconds and radians."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from twinpilot.domains.navigation.settings import NavigationSettings, Place
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.settings import Count, Number, Settings
from twinpilot.runtime.types import Point

MOST_NOISE_SCALE = 20
LARGEST_FLEET = 16


class Noise(Settings):
    """The sensors' errors. All are standard deviations but `dropout`, which is a share of beams."""

    scan: Number = Field(default=0.01, ge=0, le=1)
    pose: Number = Field(default=0.005, ge=0, le=1)
    yaw: Number = Field(default=0.003, ge=0, le=1)
    velocity: Number = Field(default=0.02, ge=0, le=1)
    distance_drift: Number = Field(default=0.005, ge=0, le=0.2)
    heading_drift: Number = Field(default=0.0015, ge=0, le=0.2)
    dropout: Number = Field(default=0.01, ge=0, le=1)


class LocaliserSettings(Settings):
    """A localiser corrects every `period`, and sooner if the step would be over `largest`.

    Its own errors are standard deviations, and are drawn anew for each correction.
    """

    period: Number = Field(default=1.0, gt=0, le=3600)
    largest: Number = Field(default=0.5, gt=0, le=100)
    error: Number = Field(default=0.02, ge=0, le=1)
    yaw_error: Number = Field(default=0.01, ge=0, le=1)


class BulletSettings(Settings):
    """The scenario's `sim` block for pybullet: the world, the task, delays, battery and noise."""

    world: str = Field(default="forest", min_length=1)
    task: Literal["goal", "open", "laps", "operator"] = "goal"
    start: Place | str | None = None
    heading: Number | None = Field(default=None, ge=-7, le=7)
    goal: Place | str | None = None
    laps: Count = Field(default=3, ge=1, le=1000)
    fleet: Count = Field(default=1, ge=1, le=LARGEST_FLEET)
    frame_rate: Number | None = Field(default=None, gt=0, le=1e9)
    person_radius: Number = Field(default=0.25, ge=0.05, le=1)
    time_limit: Number | None = Field(default=None, gt=0, le=1e6)
    delay: Number = Field(default=0.06, ge=0, le=2)
    command_timeout: Number = Field(default=0.15, ge=0, le=5)
    wind: Number = Field(default=1.0, ge=0, le=10)
    mass_error: Number = Field(default=0.0, ge=-0.5, le=0.5)
    dynamics: Literal["pybullet", "rotorpy"] = "pybullet"
    endurance: Number = Field(default=1800.0, ge=1, le=1e6)
    charge: Number = Field(default=1.0, gt=0, le=1)
    noise: Noise = Noise()
    localiser: LocaliserSettings | None = None

    @field_validator("localiser", mode="before")
    @classmethod
    def _on_or_off(cls, localiser: Any) -> Any:
        if isinstance(localiser, bool):
            return {} if localiser else None
        return localiser

    @field_validator("noise", mode="before")
    @classmethod
    def _scale_the_defaults(cls, noise: Any) -> Any:
        if noise is None or isinstance(noise, dict):
            return noise
        with suppress(ValueError):
            noise = float(noise) if isinstance(noise, str) else noise
        if type(noise) not in (int, float) or not 0 <= noise <= MOST_NOISE_SCALE:
            keys = ", ".join(Noise.model_fields)
            raise ValueError(
                f"should be a scale from 0 to {MOST_NOISE_SCALE}, or a block of {keys}"
            )
        return {key: noise * default for key, default in Noise()}

    @field_validator("start", "goal", mode="wrap")
    @classmethod
    def _one_message(cls, place: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(place)
        except ValidationError:
            raise ValueError("should be [x, y], [x, y, z] or a name from domain.places") from None


def point_of(place: Point | str | None, key: str, domain: NavigationSettings) -> Point | None:
    """Resolve the setting `key`, which is a point or the name of one of the domain's places."""
    if not isinstance(place, str):
        return place
    if place not in domain.places:
        hint = suggest(place, domain.places) if domain.places else "add it there, or give [x, y]"
        raise SettingError(key, f"domain.places has no '{place}'; {hint}")
    return domain.places[place]
