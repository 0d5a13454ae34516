"""The scenario's `domain.camera` block."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from twinpilot.runtime.settings import Count, Number, Settings

MOST_COLUMNS, MOST_ROWS = 2560, 1600


class CameraSettings(Settings):
    """Describes the camera whose images a policy sees. CameraInfo and TF overrule its geometry.

    `fov` is the image's width, and `mount` is x, y, z, roll, pitch and yaw on the body.
    """

    images: tuple[Literal["depth", "grey", "colour"], ...] = Field(default=("depth",), min_length=1)
    width: Count = Field(default=640, ge=4, le=MOST_COLUMNS)
    height: Count = Field(default=480, ge=4, le=MOST_ROWS)
    fov: Number = Field(default=1.52, gt=0.1, le=3)
    mount: tuple[Number, Number, Number, Number, Number, Number] = (0.0,) * 6
