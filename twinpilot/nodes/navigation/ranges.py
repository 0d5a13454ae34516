"""A simulator's ranges as messages."""

from __future__ import annotations

from array import array

import numpy as np
from sensor_msgs.msg import LaserScan, Range

from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN
from twinpilot.nodes.messages import header
from twinpilot.runtime.types import Readings

SCAN_FRAME = "laser"


def laser_scan_of(readings: Readings, stamp_ns: int) -> LaserScan:
    first, step, nearest_m, farthest_m = readings[GEOMETRY].tolist()
    return LaserScan(
        header=header(stamp_ns, SCAN_FRAME),
        angle_min=first,
        angle_max=first + step * (len(readings[SCAN]) - 1),
        angle_increment=step,
        range_min=nearest_m,
        range_max=farthest_m,
        ranges=array("f", readings[SCAN].astype(np.float32).tobytes()),
    )


def range_of(range_m: float, farthest_m: float, frame: str, stamp_ns: int) -> Range:
    return Range(
        header=header(stamp_ns, frame),
        radiation_type=Range.INFRARED,
        max_range=float(farthest_m),
        range=float(range_m),
    )
