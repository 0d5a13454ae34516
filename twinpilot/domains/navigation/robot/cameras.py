"""A camera's topics as the readings `depth` and `image`. Only the images that are used are read."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from twinpilot.domains.navigation.camera_settings import CameraSettings
from twinpilot.domains.navigation.robot.scanner import READINGS_KEPT, newest, why_none
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import CAMERA_MOUNT, DEPTH, IMAGE, INTRINSICS
from twinpilot.runtime.types import Readings
from twinpilot.vehicles.topics.images import (
    INFO_TOPIC,
    INFO_TYPE,
    image_type,
    info_topic,
    read_depth,
    read_intrinsics,
    read_picture,
)
from twinpilot.vehicles.topics.mounts import Mount
from twinpilot.vehicles.track import PoseTrack


class Frame:
    """One image's message, with where TF then had the camera, and its readings once it is read."""

    def __init__(self, message: Any, mount: Mount | None) -> None:
        self.message, self.mount = message, mount
        self.readings: Readings = {}


class ImageTopic:
    """Keeps the latest frames of the topic `name`, which gives the reading of that name.

    With no `camera`, a depth image of any size only stands in for a lidar. `types` has the topics
    to listen to. With a `problem` there is no image to give.
    """

    def __init__(
        self, name: str, camera: CameraSettings | None, renamed: Mapping[str, str]
    ) -> None:
        self.name, self.problem, theirs = name, "", renamed.get(name, name)
        self._shape = camera.shapes.get(name) if camera else None
        self._frames: deque[tuple[int, Frame]] = deque(maxlen=READINGS_KEPT)
        self.types, self.info = {name: image_type(theirs)}, None
        if name == DEPTH and self._shape:
            self.types[INFO_TOPIC if INFO_TOPIC in renamed else info_topic(theirs)] = INFO_TYPE

    @property
    def is_in_states(self) -> bool:
        return self._shape is not None

    def note(self, stamp_ns: int, message: Any, mount: Mount | None) -> Frame:
        self._frames.append((stamp_ns, frame := Frame(message, mount)))
        return frame

    def readings(self, track: PoseTrack, oldest_ns: int) -> Readings:
        """Return the newest image that has a pose on the track, or raise `InputError`."""
        if self.problem or (found := newest(self._frames, track, oldest_ns)) is None:
            raise InputError(self.problem or why_none(self.name, self._frames, track, oldest_ns))
        return self.read(found[1])

    def read(self, frame: Frame) -> Readings:
        if not frame.readings:  # a slow camera's frame serves several ticks
            frame.readings = self._depth(frame) if self.name == DEPTH else self._picture(frame)
        return frame.readings

    def _depth(self, frame: Frame) -> Readings:
        depth_m = read_depth(frame.message)
        self._check_size(depth_m.shape)
        readings: dict[str, Any] = {DEPTH: depth_m}
        if frame.mount is not None:
            readings[CAMERA_MOUNT] = np.array(frame.mount.pose)
        if self.info and (intrinsics := read_intrinsics(self.info, depth_m.shape)) is not None:
            readings[INTRINSICS] = intrinsics
        return readings

    def _picture(self, frame: Frame) -> Readings:
        assert self._shape is not None
        pixels: Any = read_picture(frame.message, grey=self._shape[2] == 1)
        self._check_size(pixels.shape)
        if pixels.shape != self._shape:
            raise InputError(
                "the image is grey, and domain.camera.images has colour; "
                f"set vehicle.topics.{IMAGE} to a topic in colour"
            )
        return {IMAGE: pixels}

    def _check_size(self, shape: tuple[int, ...]) -> None:
        if (declared := self._shape) and shape[:2] != declared[:2]:
            raise InputError(
                f"the {'depth image' if self.name == DEPTH else 'image'} is {shape[1]} by "
                f"{shape[0]}, and domain.camera is {declared[1]} by {declared[0]}; "
                "set domain.camera to the camera's width and height, or the camera to that size"
            )


class InStep:
    """Tells when a pose should wait for its image, which is large and so may come after it.

    That is only if the last poses each had an image with their very stamp, as in a simulator.
    """

    def __init__(self) -> None:
        self._poses_ns, self._images_ns = deque[int](maxlen=2), deque[int](maxlen=2)

    def note_image(self, stamp_ns: int) -> None:
        self._images_ns.append(stamp_ns)

    def awaits_image(self, pose_ns: int) -> bool:
        awaits = len(self._poses_ns) == 2 and self._poses_ns == self._images_ns
        self._poses_ns.append(pose_ns)
        return awaits
