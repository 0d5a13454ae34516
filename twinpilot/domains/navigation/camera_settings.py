"""The scenario's `domain.camera` block."""

from __future__ import annotations

import math
from typing import Any, Literal

from pydantic import Field, ValidationError, model_validator

from twinpilot.runtime.settings import Count, Number, Settings
from twinpilot.runtime.standard_readings import DEPTH, IMAGE

MOST_COLUMNS, MOST_ROWS = 2560, 1600


def intrinsics_of(columns: int, rows: int, fov: float) -> tuple[float, float, float, float]:
    """Return fx, fy, cx and cy of a centred pinhole with square pixels, whose width spans `fov`."""
    focal = columns / 2 / math.tan(fov / 2)
    return focal, focal, (columns - 1) / 2, (rows - 1) / 2


class CameraSettings(Settings):
    """Describes the camera whose images a policy sees. CameraInfo and TF overrule its geometry.

    `fov` is the image's width, and `mount` is x, y, z, roll, pitch and yaw on the body.
    """

    images: tuple[Literal["depth", "grey", "colour"], ...] = Field(default=("depth",), min_length=1)
    width: Count = Field(default=640, ge=4, le=MOST_COLUMNS)
    height: Count = Field(default=480, ge=4, le=MOST_ROWS)
    fov: Number = Field(default=1.52, gt=0.1, le=3)
    mount: tuple[Number, Number, Number, Number, Number, Number] = (0.0,) * 6

    @model_validator(mode="after")
    def _one_image(self) -> CameraSettings:
        if {"grey", "colour"} <= set(self.images):
            raise ValueError("images may have grey or colour, but not both")
        return self

    @property
    def intrinsics(self) -> tuple[float, float, float, float]:
        return intrinsics_of(self.width, self.height, self.fov)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each image that a state holds, by the name of its reading."""
        size = self.height, self.width
        kinds = {"depth": (DEPTH, size), "grey": (IMAGE, (*size, 1)), "colour": (IMAGE, (*size, 3))}
        return dict(kinds[kind] for kind in self.images)


def scan_of(block: Any) -> dict[str, Any]:
    """Return the defaults that a camera's block gives to a scan which is made from its depth."""
    try:
        camera = CameraSettings.model_validate(block)
    except ValidationError:  # there is no camera, or its own key will say what is wrong
        return {}
    x_m, y_m, *_, yaw = camera.mount
    return {"fov": camera.fov, "mount": (x_m, y_m, yaw)}
