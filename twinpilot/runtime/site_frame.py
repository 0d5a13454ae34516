"""Moves points between the odometry's frame, which is smooth, and the site's, which is corrected.

Goals, places, zones and maps belong to the site. Control, what the sensors saw and a plan's steps
stay with the odometry, so a localiser's correction moves the goal and never the gate. Without the
reading `site`, the two frames are one. A height is the same in both.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.runtime.standard_readings import POSE, SITE
from twinpilot.runtime.types import FloatArray, Point, Readings, Situation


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
    return _moved(point, *_inverse(*readings[SITE].tolist()))


def goal_in_odometry(situation: Situation) -> Situation:
    """Return a situation with its goal where the policy is shown it, which is by odometry."""
    if SITE not in situation.readings:
        return situation
    return situation._replace(goal=in_odometry(situation.readings, situation.goal))


def rows_on_site(readings: Readings, rows: FloatArray) -> FloatArray:
    """Move rows of x and y from the odometry's frame into the site's."""
    return _rows_moved(rows, *readings[SITE].tolist()) if SITE in readings else rows


def rows_in_odometry(readings: Readings, rows: FloatArray) -> FloatArray:
    """Move rows of x and y from the site's frame into the odometry's."""
    if SITE not in readings or not len(rows):
        return rows
    return _rows_moved(rows, *_inverse(*readings[SITE].tolist()))


def _inverse(x: float, y: float, yaw: float) -> Point:
    return (*_moved((-x, -y), 0.0, 0.0, -yaw), -yaw)


def _rows_moved(rows: FloatArray, x: float, y: float, yaw: float) -> FloatArray:
    cos, sin, xs, ys = math.cos(yaw), math.sin(yaw), rows[:, 0], rows[:, 1]
    return np.column_stack([x + cos * xs - sin * ys, y + sin * xs + cos * ys])


def _moved(point: Point, x: float, y: float, yaw: float) -> Point:
    cos, sin = math.cos(yaw), math.sin(yaw)
    level = x + cos * point[0] - sin * point[1], y + sin * point[0] + cos * point[1]
    return (*level, *point[2:3], *(math.remainder(each + yaw, math.tau) for each in point[3:]))
