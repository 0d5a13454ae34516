"""Range sensors' messages: a `LaserScan`, what may stand in for it, and a single `Range`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twinpilot.domains.navigation.perception.depth_to_scan import scan_from_cloud
from twinpilot.domains.navigation.robot.fusion import Fusion
from twinpilot.domains.navigation.robot.scanner import Scanner
from twinpilot.domains.navigation.robot.tracks import TrackTopic
from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN, TRACKS, depth_readings
from twinpilot.domains.navigation.settings import MOST_BEAMS, NavigationSettings, ScanSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Readings
from twinpilot.vehicles.frames import levelling
from twinpilot.vehicles.topics.messages import BODY_FRAME, cloud_rows, read_range
from twinpilot.vehicles.topics.mounts import Mount, carrier_of, is_optical, mount_of
from twinpilot.vehicles.topics.poses import Fix
from twinpilot.vehicles.topics.site import SiteFrame
from twinpilot.vehicles.topics.transforms import TF_TOPICS, TransformTree, plain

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


def _read_depth(image: Any, scan: ScanSettings, mount: Mount | None) -> Readings:
    if image.encoding not in _DEPTH_ENCODINGS:
        raise InputError(f"a depth image should be 16UC1 or 32FC1, not '{image.encoding}'")
    code, unit_m = _DEPTH_ENCODINGS[image.encoding]
    pixel = np.dtype((">" if image.is_bigendian else "<") + code)
    if image.step < image.width * pixel.itemsize or len(image.data) < image.height * image.step:
        raise InputError("the depth image has less data than its width, height and step call for")
    shape, strides = (image.height, image.width), (image.step, pixel.itemsize)
    pixels = np.ndarray(shape, pixel, image.data, strides=strides)
    if mount is not None and mount.upside_down:
        pixels = pixels[::-1, ::-1]
    return depth_readings(pixels.astype(np.float64) * unit_m, scan)


def _read_cloud(cloud: Any, scan: ScanSettings, mount: Mount | None) -> Readings:
    if is_optical(cloud.header.frame_id):
        points = cloud_rows(cloud, ("z", "x", "y")) * (1, -1, -1)
    else:
        points = cloud_rows(cloud, ("x", "y", "z"))
    if mount is not None and (mount.roll or mount.pitch):
        with np.errstate(invalid="ignore"):  # such points are left out afterwards
            points = points @ levelling(mount.roll, mount.pitch).T
    return {SCAN: scan_from_cloud(points, scan)}


class ScanTopic(NamedTuple):
    """Describes a topic that gives a scan, and how to read its messages.

    Given its `Mount`, an image or a cloud is read the right way up.
    """

    name: str
    message_type: str
    read: Callable[[Any, ScanSettings, Mount | None], Readings]


SCAN_TOPICS = {
    "scan": ScanTopic("scan", "sensor_msgs/LaserScan", lambda scan, *_: read_laser_scan(scan)),
    "depth": ScanTopic("depth", "sensor_msgs/Image", _read_depth),
    "cloud": ScanTopic("points", "sensor_msgs/PointCloud2", _read_cloud),
}
"""The key is the value of `scan.source`."""


class TfUse(NamedTuple):
    """Says whether TF `is_read`, and whether it `places_sensors` on the frame `body`."""

    body: str = BODY_FRAME
    is_read: bool = False
    places_sensors: bool = False


class RangeTopics:
    """Feeds the messages of the range sensors that a scenario has, and its tracks, to a fusion.

    `scanners` has the robot's name for each topic, if there are several. `tree` has what TF says.
    """

    def __init__(
        self,
        settings: NavigationSettings,
        oldest_s: float,
        jump_m: float,
        odometry_wheelbase_m: float | None = None,
        tracks: TrackTopic | None = None,
        tf: TfUse | None = None,
        scanners: Mapping[str, str] | None = None,
    ) -> None:
        self._scan, self._scan_topic = settings.scan, SCAN_TOPICS.get(settings.scan.source)
        self._tracks, self._tf, self.tree = tracks, tf or TfUse(), TransformTree()
        self._body, self.types = self._tf.body, {}
        names: Mapping[str, str] = {}
        if (topic := self._scan_topic) is not None:
            names = scanners if scanners and topic.name in scanners else {topic.name: topic.name}
            self.types = dict.fromkeys(names, topic.message_type)
        if settings.vertical_range:
            self.types |= dict.fromkeys(VERTICAL_TOPICS, "sensor_msgs/Range")
        if tracks is not None:
            self.types[TRACKS] = "sensor_msgs/PointCloud2"
        if self._tf.is_read:
            self.types |= TF_TOPICS
        shown = [*names.values()]
        self.fusion = Fusion(settings, oldest_s, jump_m, shown, odometry_wheelbase_m, tracks)
        self._scanners = dict(zip(names, self.fusion.scanners, strict=False))

    def note_frames(self, fix: Fix, site: SiteFrame) -> None:
        """Take the frames that a pose names."""
        self._body = fix.body
        if self._tracks is not None:
            self._tracks.note_frames(fix.frame, fix.body, site)

    def receive(self, topic: str, message: Any, stamp_ns: int) -> None:
        """Take a message. `stamp_ns` is its time on the poses' clock."""
        if topic in TF_TOPICS:
            self.tree.receive(topic, message)
            return
        if self._tracks is not None:
            if topic == TRACKS:
                self._tracks.receive(message, stamp_ns)
                return
            self._tracks.note_clock(message, stamp_ns)
        if topic in VERTICAL_TOPICS:
            self.fusion.note_vertical(VERTICAL_TOPICS.index(topic), stamp_ns, read_range(message))
        elif (scan_topic := self._scan_topic) is not None:
            scanner = self._scanners[topic]
            mount = self._place(scanner, scan_topic, message) if self._tf.places_sensors else None
            lasts_s = sweep_s(message) if self._scan.source == "scan" else 0.0
            scanner.note(stamp_ns, partial(scan_topic.read, message, self._scan, mount), lasts_s)

    def _place(self, scanner: Scanner, topic: ScanTopic, message: Any) -> Mount | None:
        """Put a sensor where TF has it. One that is alone stays where it is if TF does not say."""
        frame, scanner.problem = plain(message.header.frame_id), ""
        if (body := carrier_of(self.tree, frame, self._body, self._tf.body)) is None:
            if len(self._scanners) > 1:
                scanner.problem = f"TF has no link {self._body:.80} -> {frame:.80}"
            return None
        try:
            mount = mount_of(self.tree, frame, body, topic.name)
        except InputError as error:
            scanner.problem = str(error)
            return None
        scanner.place(mount, upside_down=mount.upside_down and topic.name == "scan")
        return mount
