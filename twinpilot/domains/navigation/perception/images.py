"""Reads the caller's images, and finds those that have the wrong form, or show nothing real."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.camera_settings import CameraSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import (
    CAMERA_MOUNT,
    DEPTH,
    IMAGE,
    INTRINSICS,
    POSE,
    depth_in_metres,
)
from twinpilot.runtime.types import FloatArray, Readings

DTYPES = {DEPTH: "float32", IMAGE: "uint8"}
SAMPLED_ROWS, SAMPLED_COLUMNS = 24, 32
NEAREST_M, FARTHEST_M = 0.07, 100.0  # between which a camera sees something
FARTHEST_PER_HEIGHT = 20  # from high up, all may be farther
DARKEST = 8  # of 255, which the noise of a covered sensor stays under
LONGEST_ARM_M = 10.0
SHORTEST_FOCAL, MOST_PIXELS, MOST_OBLONG = 0.1, 1e6, 100


def read_image(name: str, given: Any) -> NDArray[Any]:
    """Copy an image into the form of its reading, since its owner may write the next over it."""
    pixels = np.asarray(given)
    if name == IMAGE:
        return np.array(pixels[..., None] if pixels.ndim == 2 else pixels, order="C")
    if pixels.dtype.kind not in "fiu" or pixels.dtype.itemsize == 1:
        raise InputError(f"depth should be metres, or millimetres as uint16, not {pixels.dtype}")
    return depth_in_metres(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def misshapen_image(readings: Readings, camera: CameraSettings) -> str:
    for name, shape in camera.shapes.items():
        if (pixels := readings.get(name)) is None:
            continue
        if pixels.shape != shape:
            return f"{name} has the shape {pixels.shape}, and domain.camera declares {shape}"
        if pixels.dtype != DTYPES[name]:
            return f"{name} holds {pixels.dtype}, and should hold {DTYPES[name]}"
    if DEPTH in readings and not {INTRINSICS, CAMERA_MOUNT} <= readings.keys():
        return "depth should come with intrinsics and camera_mount"
    return ""


def misplaced_camera(readings: Readings) -> str:
    if (lens := readings.get(INTRINSICS)) is not None and not _is_a_lens(lens):
        return "intrinsics should be fx, fy, cx and cy in pixels, with fx and fy alike and above 0"
    if (mount := readings.get(CAMERA_MOUNT)) is not None:
        sound = mount.shape == (6,) and all(abs(each) <= LONGEST_ARM_M for each in mount.tolist())
        if not sound:
            return "camera_mount should be x, y, z, roll, pitch and yaw, in metres and radians"
    return ""


def _is_a_lens(intrinsics: FloatArray) -> bool:
    if intrinsics.shape != (4,) or not all(abs(each) < MOST_PIXELS for each in intrinsics.tolist()):
        return False
    shorter, longer = sorted(intrinsics[:2].tolist())
    return bool(shorter >= SHORTEST_FOCAL and longer <= MOST_OBLONG * shorter)


def sample_of(pixels: NDArray[Any]) -> NDArray[Any]:
    """Return an even grid of an image's pixels, from its first on, and copy none."""
    rows, columns = strides_of(pixels)
    return pixels[::rows, ::columns]


def strides_of(pixels: NDArray[Any]) -> tuple[int, int]:
    return max(len(pixels) // SAMPLED_ROWS, 1), max(pixels.shape[1] // SAMPLED_COLUMNS, 1)


def unreal_image(readings: Readings) -> str:
    """Say why an image cannot be of the world. A sample of its pixels shows that a sound one is."""
    image = readings.get(IMAGE)
    if image is not None and sample_of(image).max() < DARKEST and image.max() < DARKEST:
        return "the image is black. Check the camera's cover, its exposure, and the light"
    if DEPTH not in readings:
        return ""
    farthest_m = max(FARTHEST_M, FARTHEST_PER_HEIGHT * float(readings[POSE][2]))
    depths_m = sample_of(readings[DEPTH])
    if ((depths_m > NEAREST_M) & (depths_m < farthest_m)).any():
        return ""
    measured_m = depths_m[(depths_m > 0) & (depths_m < np.inf)]
    if measured_m.size and measured_m.max() >= farthest_m:
        return (
            f"all of the depth image is past {farthest_m:g} m, as if in millimetres. Floats should "
            "be metres, with +Inf for no return"
        )
    if measured_m.size:
        return (
            f"all of the depth image is within {NEAREST_M:g} m, as if metres were read as "
            "millimetres. Whole numbers of 16 bits should be millimetres, and floats metres"
        )
    if np.isinf(depths_m).any():
        return ""
    return "the depth image is black or all NaN: nothing is measured. Check the camera's cover"


def example_images(camera: CameraSettings) -> Readings:
    values = {DEPTH: 3, IMAGE: 128}
    return {
        name: np.full(shape, values[name], DTYPES[name]) for name, shape in camera.shapes.items()
    }
