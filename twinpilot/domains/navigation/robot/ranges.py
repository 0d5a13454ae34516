"""Range sensors' messages: a `LaserScan`, what may stand in for it, and a single `Range`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twinpilot.domains.navigation.perception.depth_to_scan import scan_from_cloud
from twinpilot.domains.navigation.robot.cameras import Frame, ImageTopic
from twinpilot.domains.navigation.robot.fusion import Fusion
from twinpilot.domains.navigation.robot.scanner import Scanner
from twinpilot.domains.navigation.robot.tracks import TrackTopic
from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN, TRACKS, depth_readings
from twinpilot.domains.navigation.settings import MOST_BEAMS, NavigationSettings, ScanSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import DEPTH, IMAGES
from twinpilot.runtime.types import Readings
from twinpilot.vehicles.frames import levelling
from twinpilot.vehicles.topics.images import INFO_TYPE, RAW_TYPE
from twinpilot.vehicles.topics.messages import BODY_FRAME, cloud_rows, read_range
from twinpilot.vehicles.topics.mounts import Mount, carrier_of, is_optical, mount_of
from twinpilot.vehicles.topics.poses import Fix
from twinpilot.vehicles.topics.site import SiteFrame
from twinpilot.vehicles.topics.transforms import TF_TOPICS, TransformTree, plain

VERTICAL_TOPICS = ("range_down", "range_up")
LONGEST_SWEEP_S = 0.5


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
    """Names a topic that gives a scan."""

    name: str
    message_type: str


SCAN_TOPICS = {
    "scan": ScanTopic("scan", "sensor_msgs/LaserScan"),
    "depth": ScanTopic(DEPTH, RAW_TYPE),
    "cloud": ScanTopic("points", "sensor_msgs/PointCloud2"),
}
"""The key is the value of `scan.source`."""


class TfUse(NamedTuple):
    """Says whether TF `is_read`, and whether it `places_sensors` on the frame `body`."""

    body: str = BODY_FRAME
    is_read: bool = False
    places_sensors: bool = False


class RangeTopics:
    """Feeds the messages of a scenario's range sensors, camera and tracks to a fusion.

    `scanners` has the robot's name for each topic, if there are several, and `renamed` for any of
    ours. `tree` has what TF says.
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
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self._scan, self._tracks, self._tf = settings.scan, tracks, tf or TfUse()
        self._body, self.tree, self.types = self._tf.body, TransformTree(), {}
        names: Mapping[str, str] = {}
        if (topic := SCAN_TOPICS.get(settings.scan.source)) is not None:
            names = scanners if scanners and topic.name in scanners else {topic.name: topic.name}
            self.types = dict.fromkeys(names, topic.message_type)
        shown = settings.camera.shapes if settings.camera else {}
        self.images = {
            name: ImageTopic(name, settings.camera, renamed or {})
            for name in IMAGES
            if name in shown or name in names
        }
        for each in self.images.values():
            self.types |= each.types
        if settings.vertical_range:
            self.types |= dict.fromkeys(VERTICAL_TOPICS, "sensor_msgs/Range")
        if tracks is not None:
            self.types[TRACKS] = "sensor_msgs/PointCloud2"
        if self._tf.is_read:
            self.types |= TF_TOPICS
        images = [self.images[name] for name in shown]
        sensors = [*names.values()], odometry_wheelbase_m, tracks, images
        self.fusion = Fusion(settings, oldest_s, jump_m, *sensors)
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
        if self.types[topic] == INFO_TYPE:
            self.images[DEPTH].info = message
            return
        if self._tracks is not None:
            if topic == TRACKS:
                self._tracks.receive(message, stamp_ns)
                return
            self._tracks.note_clock(message, stamp_ns)
        if topic in VERTICAL_TOPICS:
            self.fusion.note_vertical(VERTICAL_TOPICS.index(topic), stamp_ns, read_range(message))
        elif topic in self.images:
            self._on_image(self.images[topic], message, stamp_ns)
        elif self._scan.source == "scan":
            self._place(scanner := self._scanners[topic], "scan", message)
            scanner.note(stamp_ns, partial(read_laser_scan, message), sweep_s(message))
        else:
            mount = self._place(scanner := self._scanners[topic], topic, message)
            scanner.note(stamp_ns, partial(_read_cloud, message, self._scan, mount), 0.0)

    def _on_image(self, topic: ImageTopic, message: Any, stamp_ns: int) -> None:
        scanner = self._scanners.get(topic.name)
        mount = self._place(scanner, DEPTH, message) if scanner else None
        if mount is None and topic.name == DEPTH and topic.is_in_states:
            try:
                mount, topic.problem = self._mount_of(DEPTH, message), ""
            except InputError as error:
                topic.problem = str(error)
        frame = topic.note(stamp_ns, message, mount)
        if scanner is not None:
            scanner.note(stamp_ns, partial(self._scan_in, frame, stamp_ns), 0.0)

    def _scan_in(self, frame: Frame, stamp_ns: int) -> Readings:
        seen = {**self.images[DEPTH].read(frame), **self.fusion.attitude_at(stamp_ns)}
        return depth_readings(seen, self._scanners[DEPTH].settings)

    def _place(self, scanner: Scanner, kind: str, message: Any) -> Mount | None:
        """Put a sensor where TF has it. One that is alone stays where it is if TF does not say."""
        if not self._tf.places_sensors:
            return None
        try:
            mount, scanner.problem = self._mount_of(kind, message), ""
        except InputError as error:
            mount, scanner.problem = None, str(error)
        if mount is not None:
            scanner.place(mount, upside_down=mount.upside_down and kind == "scan")
        return mount

    def _mount_of(self, kind: str, message: Any) -> Mount | None:
        frame = plain(message.header.frame_id)
        if (body := carrier_of(self.tree, frame, self._body, self._tf.body)) is not None:
            return mount_of(self.tree, frame, body, kind)
        if kind == "scan" and len(self._scanners) > 1:
            raise InputError(f"TF has no link {self._body:.80} -> {frame:.80}")
        return None
