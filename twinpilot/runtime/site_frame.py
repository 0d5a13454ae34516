"""Moves points between the odometry's frame, which is smooth, and the site's, which is corrected.

Goals, places, zones and maps belong to the site. Control, what the sensors saw and a plan's steps
stay with the odometry, so a localiser's correction moves the goal and never the gate. Without the
reading `site`, the two frames are one. A height is the same in both.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.runtime.standard_readings import POSE, SITE
from twinpilot.runtime.types import FloatArray, Point, Readings


def site_pose(readings: Readings) -> FloatArray:
    """Return the vehicle's x, y, z and yaw in the site's frame."""
    if SITE not in readings:
        return readings[POSE]
    return np.array(on_site(readings, tuple(readings[POSE].tolist())))


def on_site(readings: Readings, point: Point) -> Point:
    """Move a point from the odometry's frame into the site's."""
    if SITE not in readings or not point:
        return point
    return _moved(point, *readings[SITE].tolist())


def in_odometry(readings: Readings, point: Point) -> Point:
    """Move a point from the site's frame into the odometry's."""
    if SITE not in readings or not point:
        return point
    x, y, yaw = readings[SITE].tolist()
    back_x, back_y = _moved((-x, -y), 0.0, 0.0, -yaw)
    return _moved(point, back_x, back_y, -yaw)


def _moved(point: Point, x: float, y: float, yaw: float) -> Point:
    cos, sin = math.cos(yaw), math.sin(yaw)
    level = x + cos * point[0] - sin * point[1], y + sin * point[0] + cos * point[1]
    return (*level, *point[2:3], *(math.remainder(each + yaw, math.tau) for each in point[3:]))
