"""Where TF has a range sensor on the body."""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.runtime.errors import InputError
from twinpilot.vehicles.frames import angles
from twinpilot.vehicles.topics.transforms import Transform, TransformTree

MOST_TILT = math.radians(5)  # at which a lidar 0.2 m up meets the floor after 2.3 m
# REP 103: an optical frame has z forward, x right and y down.
_FORWARD_IN_OPTICAL = Transform(rotation=(0.5, -0.5, 0.5, 0.5))


class Mount(NamedTuple):
    """Holds a sensor's place and attitude on the body. A camera's x is where it looks."""

    x_m: float
    y_m: float
    yaw: float
    roll: float = 0.0
    pitch: float = 0.0
    z_m: float = 0.0

    @property
    def pose(self) -> tuple[float, ...]:
        """These are its x, y, z, roll, pitch and yaw."""
        return self.x_m, self.y_m, self.z_m, self.roll, self.pitch, self.yaw

    @property
    def upside_down(self) -> bool:
        return abs(self.roll) > math.pi / 2

    @property
    def tilt(self) -> float:
        """This is the angle between its plane and the body's, whichever way up it is."""
        return math.acos(abs(math.cos(self.roll) * math.cos(self.pitch)))


def is_optical(frame: str) -> bool:
    return "_optical" in frame


def carrier_of(tree: TransformTree, frame: str, *bodies: str) -> str | None:
    """Return the first of the body's names on which TF has a sensor's frame, if it has it."""
    return next((each for each in bodies if frame in tree and tree.carries(each, frame)), None)


def mount_of(tree: TransformTree, frame: str, body: str, topic: str) -> Mount:
    """Place the sensor of a `scan`, `depth` or `points` topic, or raise `InputError`.

    A mount does not age, since some drivers repeat a fixed one on /tf. An image or a cloud can
    be levelled, but a lidar has to be level.
    """
    placed = tree.lookup(frame, body)
    # An image's frame should be optical whatever its name, but simulators often give the housing's.
    looks_along_z = topic == "depth" and abs(placed.turned((0, 1, 0))[2]) > math.sqrt(0.5)
    if is_optical(frame) or looks_along_z:
        placed @= _FORWARD_IN_OPTICAL
    roll, pitch, yaw = angles(placed.rotation)
    mount = Mount(*placed.place[:2], yaw, roll, pitch, placed.place[2])
    if topic == "scan" and mount.tilt > MOST_TILT:
        raise InputError(
            f"TF tilts the frame '{frame:.80}' by {math.degrees(mount.tilt):.0f}° in "
            f"'{body:.80}', and the sensor has to be level to {math.degrees(MOST_TILT):.0f}°"
        )
    return mount
