"""A simulated camera's images, as the messages that a real one's driver would give."""

from __future__ import annotations

from array import array
from typing import Any

from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, Image

from twinpilot.domains.navigation.camera_settings import CameraSettings
from twinpilot.nodes.messages import header
from twinpilot.runtime.standard_readings import DEPTH, INTRINSICS, images_in
from twinpilot.runtime.types import Readings
from twinpilot.vehicles.topics.images import INFO_TOPIC

HOUSING_FRAME, FRAME = "camera_link", "camera_optical_frame"
_ENCODINGS: dict[tuple[str, tuple[int, ...]], str] = {  # by the type and the shape of a pixel
    ("float32", ()): "32FC1",
    ("uint16", ()): "16UC1",
    ("uint8", (1,)): "mono8",
    ("uint8", (3,)): "rgb8",
}


def topics_of(camera: CameraSettings) -> dict[str, type]:
    topics = dict.fromkeys(camera.shapes, Image)
    return topics | {INFO_TOPIC: CameraInfo} if DEPTH in topics else topics


def messages_of(readings: Readings, stamp_ns: int) -> dict[str, Any]:
    sent = {name: image_of(readings[name], stamp_ns) for name in images_in(readings)}
    if DEPTH in sent and INTRINSICS in readings:
        sent = {INFO_TOPIC: camera_info_of(readings, stamp_ns)} | sent
    return sent


def image_of(pixels: NDArray[Any], stamp_ns: int) -> Image:
    return Image(
        header=header(stamp_ns, FRAME),
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding=_ENCODINGS.get((pixels.dtype.name, pixels.shape[2:]), ""),
        step=pixels[0].nbytes,
        data=array("B", pixels.tobytes()),
    )


def camera_info_of(readings: Readings, stamp_ns: int) -> CameraInfo:
    fx, fy, cx, cy = readings[INTRINSICS].tolist()
    return CameraInfo(
        header=header(stamp_ns, FRAME),
        height=readings[DEPTH].shape[0],
        width=readings[DEPTH].shape[1],
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=[fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        r=[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        p=[fx, 0.0, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    )
