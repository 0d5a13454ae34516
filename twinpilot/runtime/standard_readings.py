"""The readings that mean the same on any vehicle that has them, in the frames of REP 103.

pose           x, y, z and yaw, in the odometry's frame
site           x, y and yaw of the odometry's origin in the site's frame, where they differ
tilt           roll and pitch
velocity       forward, leftward and upward, level with the ground, and the yaw rate
scan           ranges as the sensor gave them: -Inf is too close, +Inf no return, NaN unknown
scan_geometry  angle_min, angle_increment, range_min and range_max, as in a LaserScan
battery        the share of a full charge that is left, from 0 to 1
"""

from __future__ import annotations

import math

from twinpilot.runtime.types import Readings

POSE, SITE, TILT, VELOCITY = "pose", "site", "tilt", "velocity"
SCAN, GEOMETRY = "scan", "scan_geometry"
BATTERY = "battery"


def forward_speed_mps(readings: Readings) -> float:
    """Return the speed along the heading, or NaN if the readings do not say."""
    return float(readings[VELOCITY][0]) if POSE in readings and VELOCITY in readings else math.nan


def ground_speed_mps(readings: Readings) -> float:
    """Return the speed in any level direction, or NaN if the readings do not say."""
    known = POSE in readings and VELOCITY in readings
    return math.hypot(*readings[VELOCITY][:2]) if known else math.nan
