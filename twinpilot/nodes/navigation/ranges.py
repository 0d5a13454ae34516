"""Range sensors' messages: a `LaserScan`, what may stand in for it, and a single `Range`."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sensor_msgs.msg import Image, LaserScan, PointCloud2, Range

from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN
from twinpilot.domains.navigation.settings import MOST_BEAMS, ScanSettings
from twinpilot.domains.navigation.stand_ins import scan_from_cloud, scan_from_depth
from twinpilot.nodes.messages import cloud_rows, header
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Readings

SCAN_FRAME = "laser"
VERTICAL_TOPICS = ("range_down", "range_up")
_DEPTH_ENCODINGS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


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


def read_laser_scan(message: LaserScan) -> Readings:
    if not 2 <= len(message.ranges) <= MOST_BEAMS:
        raise InputError(f"a scan should have 2 to {MOST_BEAMS} beams, not {len(message.ranges)}")
    geometry = [message.angle_min, message.angle_increment, message.range_min, message.range_max]
    return {SCAN: np.array(message.ranges, np.float64), GEOMETRY: np.array(geometry)}


def _read_depth(image: Image, scan: ScanSettings) -> Readings:
    if image.encoding not in _DEPTH_ENCODINGS:
        raise InputError(f"a depth image should be 16UC1 or 32FC1, not '{image.encoding}'")
    code, unit_m = _DEPTH_ENCODINGS[image.encoding]
    pixel = np.dtype((">" if image.is_bigendian else "<") + code)
    if image.step < image.width * pixel.itemsize or len(image.data) < image.height * image.step:
        raise InputError("the depth image has less data than its width, height and step call for")
    shape, strides = (image.height, image.width), (image.step, pixel.itemsize)
    pixels = np.ndarray(shape, pixel, image.data, strides=strides)
    return {SCAN: scan_from_depth(pixels.astype(np.float64) * unit_m, scan)}


def _read_cloud(cloud: PointCloud2, scan: ScanSettings) -> Readings:
    if "_optical" in cloud.header.frame_id:  # REP 103: z is forward, x right and y down
        return {SCAN: scan_from_cloud(cloud_rows(cloud, ("z", "x", "y")) * (1, -1, -1), scan)}
    return {SCAN: scan_from_cloud(cloud_rows(cloud, ("x", "y", "z")), scan)}


class ScanTopic(NamedTuple):
    name: str
    message_type: type
    read: Callable[[Any, ScanSettings], Readings]


SCAN_TOPICS = {
    "scan": ScanTopic("scan", LaserScan, lambda message, _: read_laser_scan(message)),
    "depth": ScanTopic("depth", Image, _read_depth),
    "cloud": ScanTopic("points", PointCloud2, _read_cloud),
}
"""By `scan.source`."""


def range_of(range_m: float, farthest_m: float, frame: str, stamp_ns: int) -> Range:
    return Range(
        header=header(stamp_ns, frame),
        radiation_type=Range.INFRARED,
        max_range=float(farthest_m),
        range=float(range_m),
    )


def read_range(message: Range) -> float:
    """No return is clear only as far as this sensor reaches."""
    range_m = float(message.range)
    if range_m < message.min_range:
        return math.nan if -math.inf < range_m <= 0 else -math.inf
    return float(message.max_range) if range_m > message.max_range else range_m
