"""Reads the caller's images, and checks that a state's images have the declared form."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.camera_settings import CameraSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import DEPTH, IMAGE
from twinpilot.runtime.types import Readings

DTYPES = {DEPTH: "float32", IMAGE: "uint8"}
METRES_PER_MM = np.float32(0.001)


def read_image(name: str, given: Any) -> NDArray[Any]:
    """Copy an image into the form of its reading, since its owner may write the next over it."""
    pixels = np.asarray(given)
    if name == IMAGE:
        return np.array(pixels[..., None] if pixels.ndim == 2 else pixels, order="C")
    if pixels.dtype.kind not in "fiu" or pixels.dtype.itemsize == 1:
        raise InputError(f"depth should be metres, or millimetres as uint16, not {pixels.dtype}")
    with np.errstate(over="ignore"):  # what float32 cannot hold is as good as endless
        depth_m = np.array(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels, "f4", order="C")
    if pixels.dtype.name == "uint16":
        depth_m *= METRES_PER_MM
    return depth_m


def misshapen_image(readings: Readings, camera: CameraSettings) -> str:
    for name, shape in camera.shapes.items():
        if (pixels := readings.get(name)) is None:
            continue
        if pixels.shape != shape:
            return f"{name} has the shape {pixels.shape}, and domain.camera declares {shape}"
        if pixels.dtype != DTYPES[name]:
            return f"{name} holds {pixels.dtype}, and should hold {DTYPES[name]}"
    return ""


def example_images(camera: CameraSettings) -> Readings:
    return {name: np.full(shape, 3, DTYPES[name]) for name, shape in camera.shapes.items()}
