"""The readings that mean the same on any vehicle that has them, in the frames of REP 103.

pose           x, y, z and yaw, in the odometry's frame
site           x, y and yaw of the odometry's origin in the site's frame, where they differ
tilt           roll and pitch
velocity       forward, leftward and upward, level with the ground, and the yaw rate
scan           ranges as the sensor gave them: -Inf is too close, +Inf no return, NaN unknown
scan_geometry  angle_min, angle_increment, range_min and range_max, as in a LaserScan
battery        the share of a full charge that is left, from 0 to 1
body_rates     the rates of roll, pitch and yaw about the body's own axes, as a gyro gives them
depth          rows of float32 metres along the camera's axis, with a scan's three special values
image          rows of uint8 pixels, each with one channel for grey, or with red, green and blue
intrinsics     the depth camera's fx, fy, cx and cy in pixels, as in a CameraInfo
camera_mount   its x, y, z, roll, pitch and yaw on the body; with no rotation it looks ahead, and
               with a positive pitch down
keep_out       rows of x and y along a keep-out mask's nearby edges, in the site's frame
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.types import Readings

POSE, SITE, TILT, VELOCITY = "pose", "site", "tilt", "velocity"
SCAN, GEOMETRY = "scan", "scan_geometry"
BATTERY, BODY_RATES, KEEP_OUT = "battery", "body_rates", "keep_out"
DEPTH, IMAGE, INTRINSICS, CAMERA_MOUNT = "depth", "image", "intrinsics", "camera_mount"
IMAGES = (DEPTH, IMAGE)
MOST_KEEP_OUT_POINTS = 4096
METRES_PER_MM = np.float32(0.001)


def depth_in_metres(pixels: NDArray[Any]) -> NDArray[np.float32]:
    """Copy a camera's depth as its reading. In it uint16 is millimetres, and 0 is unknown."""
    with np.errstate(all="ignore"):  # what float32 cannot hold is as good as endless
        depth_m = pixels.astype(np.float32, order="C")
        depth_m /= pixels != 0  # 0 / 0 is NaN; setting scattered pixels takes five times as long
    if pixels.dtype.name == "uint16":
        depth_m *= METRES_PER_MM
    return depth_m


def images_in(readings: Readings) -> list[str]:
    """Name a camera's images, among readings that have a scan to go by without them."""
    names = readings.keys() if SCAN in readings else ()
    return [name for name in IMAGES if name in names and readings[name].ndim > 1]


def without_images(readings: Readings) -> Readings:
    images = images_in(readings)
    return {name: each for name, each in readings.items() if name not in images}


def forward_speed_mps(readings: Readings) -> float:
    """Return the speed along the heading, or NaN if the readings do not say."""
    return float(readings[VELOCITY][0]) if POSE in readings and VELOCITY in readings else math.nan


def ground_speed_mps(readings: Readings) -> float:
    """Return the speed in any level direction, or NaN if the readings do not say."""
    known = POSE in readings and VELOCITY in readings
    return math.hypot(*readings[VELOCITY][:2]) if known else math.nan
