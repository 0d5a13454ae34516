"""Reads a camera's `Image`, `CompressedImage` and `CameraInfo`, or raises `InputError`.

An image that already has the form of its reading is not copied: it stays in its message.
"""

from __future__ import annotations

import posixpath
import re
import struct
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import depth_in_metres
from twinpilot.runtime.types import FloatArray

RAW_TYPE, COMPRESSED_TYPE = "sensor_msgs/Image", "sensor_msgs/CompressedImage"
IMAGE_TYPES = (RAW_TYPE, COMPRESSED_TYPE)
INFO_TOPIC, INFO_TYPE = "camera_info", "sensor_msgs/CameraInfo"
MOST_PIXELS = 1 << 22

DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
# The bytes of a pixel, and which of them are its grey, or its red, green and blue.
_CHANNELS = {
    "mono8": (1, slice(1)),
    "8UC1": (1, slice(1)),
    "rgb8": (3, slice(3)),
    "bgr8": (3, slice(2, None, -1)),
    "rgba8": (4, slice(3)),
    "bgra8": (4, slice(2, None, -1)),
}
_TRANSPORTS = ("compressed", "compressedDepth")
_DEPTH_HEADER = struct.Struct("<4xff")  # compressedDepth's, with the two terms of its quantisation


def image_type(topic: str) -> str:
    """Tell a topic's type from its name, as image_transport gives it."""
    words = re.split("[_/]", topic)
    return COMPRESSED_TYPE if any(map(words.count, _TRANSPORTS)) else RAW_TYPE


def info_topic(topic: str) -> str:
    """Name the `CameraInfo` that image_transport puts beside an image's topic."""
    folder, leaf = posixpath.split(topic)
    return posixpath.join(posixpath.dirname(folder) if leaf in _TRANSPORTS else folder, INFO_TOPIC)


def is_depth(message: Any) -> bool:
    encoding = message.format.partition(";")[0] if hasattr(message, "format") else message.encoding
    return encoding in DEPTH_ENCODINGS


def read_depth(message: Any) -> NDArray[np.float32]:
    """Return rows of metres, with NaN where the camera wrote 0."""
    if hasattr(message, "format"):
        return _decompressed_depth(message)
    if (code := DEPTH_ENCODINGS.get(message.encoding)) is None:
        raise InputError(
            f"a depth image should be 16UC1 or 32FC1, not '{message.encoding:.40}'; "
            "set vehicle.topics.depth to the camera's topic of depth"
        )
    pixel = np.dtype((">" if message.is_bigendian else "<") + code)
    pixels = _rows(message, pixel, 1)[..., 0]
    if pixel.kind == "f" and not (pixels == 0).any():
        return np.require(pixels, np.float32, ["C", "A", "W"])
    return depth_in_metres(pixels)


def read_picture(message: Any, *, grey: bool = False) -> NDArray[np.uint8]:
    """Return rows of pixels, each with its grey, or with its red, green and blue."""
    if hasattr(message, "format"):
        pixels = _decompressed_picture(message)
    elif message.encoding in _CHANNELS:
        size, channels = _CHANNELS[message.encoding]
        pixels = _rows(message, np.dtype(np.uint8), size)[..., channels]
    else:
        raise InputError(
            f"an image should be one of {', '.join(_CHANNELS)}, not '{message.encoding:.40}'; "
            "use a topic that is, such as image_proc's"
        )
    if grey and pixels.shape[2] > 1:
        pixels = np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
    return np.require(pixels, np.uint8, ["C", "W"])


def read_intrinsics(info: Any, shape: tuple[int, ...]) -> FloatArray | None:
    """Return fx, fy, cx and cy for an image of this shape, or None if it is not calibrated.

    A calibration is of the whole sensor, of which the image may be a binned part.
    """
    # Depth is rectified, so the projection counts. Some simulators leave it out.
    matrix = np.reshape(info.p, (3, 4)) if info.p[0] else np.reshape(info.k, (3, 3))
    if not matrix[0, 0]:
        return None
    roi, bins = info.roi, np.array([info.binning_x or 1, info.binning_y or 1])
    columns, rows = ((roi.width or info.width, roi.height or info.height) // bins).tolist()
    if (rows, columns) != shape[:2]:
        raise InputError(
            f"the depth image is {shape[1]} by {shape[0]}, and its CameraInfo is for {columns} by "
            f"{rows}; set vehicle.topics.{INFO_TOPIC} to this image's own"
        )
    focal, centre = matrix.diagonal()[:2], matrix[:2, 2] - (roi.x_offset, roi.y_offset)
    # Pixels' centres are at whole numbers, so the image's edge is at -0.5.
    intrinsics = np.concatenate([focal / bins, (centre + 0.5) / bins - 0.5])
    if not (np.isfinite(intrinsics).all() and (focal > 0).all()):
        raise InputError("the CameraInfo's focal lengths or centre make no sense")
    return intrinsics


def _rows(image: Any, channel: np.dtype[Any], channels: int) -> NDArray[Any]:
    """View an `Image`'s pixels, without what pads its rows."""
    _check_size(image.width, image.height)
    pixel_bytes = channel.itemsize * channels
    if image.step < image.width * pixel_bytes or len(image.data) < image.height * image.step:
        raise InputError(
            f"the image has less data than its width, height and step call for in {image.encoding}"
        )
    shape = image.height, image.width, channels
    return np.ndarray(shape, channel, image.data, 0, (image.step, pixel_bytes, channel.itemsize))


def _check_size(columns: int, rows: int) -> None:
    if not 0 < columns * rows <= MOST_PIXELS:
        raise InputError(
            f"an image should have 1 to {MOST_PIXELS:,} pixels, and this is {columns} by {rows}"
        )


def _decompressed_depth(message: Any) -> NDArray[np.float32]:
    """Read a PNG of millimetres, or compressedDepth, which keeps metres as 16 bits of 1 / depth."""
    has_header = "compressedDepth" in message.format
    if has_header and message.format.endswith("rvl"):
        raise InputError("compressedDepth is read as png, and not as rvl; set its format to png")
    image = _opened(message, _DEPTH_HEADER.size if has_header else 0)
    if not image.mode.startswith("I"):
        raise InputError(
            f"a compressed depth image should be a 16-bit PNG, not '{message.format:.60}'; "
            "use its compressedDepth topic"
        )
    pixels = np.asarray(image, np.uint16)
    if not (has_header and message.format.startswith("32FC1")):
        return depth_in_metres(pixels)
    scale, offset = _DEPTH_HEADER.unpack_from(message.data)
    with np.errstate(all="ignore"):
        return np.where(pixels, scale / (pixels.astype(np.float32) - offset), np.float32("nan"))


def _decompressed_picture(message: Any) -> NDArray[np.uint8]:
    """Read a file's own colours. Its `format` says only what they were before compression."""
    image = _opened(message)
    if image.mode.startswith("I"):
        raise InputError(f"an image should have 8 bits a channel, not '{message.format:.60}'")
    mode = "L" if image.mode in ("L", "LA", "1") else "RGB"
    return np.atleast_3d(np.asarray(image.convert(mode), np.uint8))


def _opened(message: Any, header_bytes: int = 0) -> Image.Image:
    try:
        data = BytesIO(memoryview(message.data)[header_bytes:])
        image = Image.open(data, formats=("JPEG", "PNG"))
        _check_size(*image.size)
        image.load()
    except InputError:
        raise
    except Exception:  # Pillow's errors share no base
        raise InputError(
            f"the compressed image ('{message.format:.60}') is no whole JPEG or PNG "
            f"of up to {MOST_PIXELS:,} pixels"
        ) from None
    return image
