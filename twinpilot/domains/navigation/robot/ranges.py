"""Range sensors' messages: a `LaserScan`, what may stand in for it, and a single `Range`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from twinpilot.domains.navigation.perception.depth_to_scan import scan_from_cloud
from twinpilot.domains.navigation.robot.fusion import Fusion
from twinpilot.domains.navigation.robot.tracks import TrackTopic
from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN, TRACKS, depth_readings
from twinpilot.domains.navigation.settings import MOST_BEAMS, NavigationSettings, ScanSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Readings
from twinpilot.vehicles.topics.messages import cloud_rows, read_range

VERTICAL_TOPICS = ("range_down", "range_up")
LONGEST_SWEEP_S = 0.5
_DEPTH_ENCODINGS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


def read_laser_scan(message: Any) -> Readings:
    if not 2 <= len(message.ranges) <= MOST_BEAMS:
        raise InputError(f"a scan should have 2 to {MOST_BEAMS} beams, not {len(message.ranges)}")
    geometry = [message.angle_min, message.angle_increment, message.range_min, message.range_max]
    return {SCAN: np.array(message.ranges, np.float64), GEOMETRY: np.array(geometry)}


def sweep_s(message: Any) -> float:
    """Return the time from the first beam listed to the last, which for a simulator's is 0."""
    for seconds in (message.time_increment * (len(message.ranges) - 1), message.scan_time):
        if abs(seconds) <= LONGEST_SWEEP_S:
            return float(seconds)
    return 0.0


def _read_depth(image: Any, scan: ScanSettings) -> Readings:
    if image.encoding not in _DEPTH_ENCODINGS:
        raise InputError(f"a depth image should be 16UC1 or 32FC1, not '{image.encoding}'")
    code, unit_m = _DEPTH_ENCODINGS[image.encoding]
    pixel = np.dtype((">" if image.is_bigendian else "<") + code)
    if image.step < image.width * pixel.itemsize or len(image.data) < image.height * image.step:
        raise InputError("the depth image has less data than its width, height and step call for")
    shape, strides = (image.height, image.width), (image.step, pixel.itemsize)
    pixels = np.ndarray(shape, pixel, image.data, strides=strides)
    return depth_readings(pixels.astype(np.float64) * unit_m, scan)


def _read_cloud(cloud: Any, scan: ScanSettings) -> Readings:
    if "_optical" in cloud.header.frame_id:  # REP 103: z is forward, x right and y down
        return {SCAN: scan_from_cloud(cloud_rows(cloud, ("z", "x", "y")) * (1, -1, -1), scan)}
    return {SCAN: scan_from_cloud(cloud_rows(cloud, ("x", "y", "z")), scan)}


class ScanTopic(NamedTuple):
    """Describes a topic that gives a scan, and how to read its messages."""

    name: str
    message_type: str
    read: Callable[[Any, ScanSettings], Readings]


SCAN_TOPICS = {
    "scan": ScanTopic("scan", "sensor_msgs/LaserScan", lambda message, _: read_laser_scan(message)),
    "depth": ScanTopic("depth", "sensor_msgs/Image", _read_depth),
    "cloud": ScanTopic("points", "sensor_msgs/PointCloud2", _read_cloud),
}
"""The key is the value of `scan.source`."""


class RangeTopics:
    """Feeds the messages of the range sensors that a scenario has, and its tracks, to a fusion."""

    def __init__(
        self,
        settings: NavigationSettings,
        oldest_s: float,
        jump_m: float,
        odometry_wheelbase_m: float | None = None,
        tracks: TrackTopic | None = None,
    ) -> None:
        self._scan, self._scan_topic = settings.scan, SCAN_TOPICS.get(settings.scan.source)
        vertical = VERTICAL_TOPICS if settings.vertical_range else ()
        self.types = dict.fromkeys(vertical, "sensor_msgs/Range")
        name = self._scan_topic.name if self._scan_topic else ""
        if self._scan_topic is not None:
            self.types = {name: self._scan_topic.message_type} | self.types
        if tracks is not None:
            self.types[TRACKS] = "sensor_msgs/PointCloud2"
        self.tracks = tracks
        self.fusion = Fusion(settings, oldest_s, jump_m, name, odometry_wheelbase_m, tracks)

    def receive(self, topic: str, message: Any, stamp_ns: int) -> None:
        """Take a message. `stamp_ns` is its time on the poses' clock."""
        if self.tracks is not None:
            if topic == TRACKS:
                self.tracks.receive(message, stamp_ns)
                return
            self.tracks.note_clock(message, stamp_ns)
        if topic in VERTICAL_TOPICS:
            self.fusion.note_vertical(VERTICAL_TOPICS.index(topic), stamp_ns, read_range(message))
        elif (scan_topic := self._scan_topic) is not None:
            lasts_s = sweep_s(message) if self._scan.source == "scan" else 0.0
            self.fusion.note_scan(stamp_ns, lambda: scan_topic.read(message, self._scan), lasts_s)
