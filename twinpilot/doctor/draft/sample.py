"""Some seconds of a robot's topics, from a bag or from the running robot."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twinpilot.extras import require
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.topics.bag import parts_as_bags
from twinpilot.vehicles.topics.battery import BATTERY_TYPE
from twinpilot.vehicles.topics.images import IMAGE_TYPES, INFO_TYPE
from twinpilot.vehicles.topics.messages import COMMAND_FORMS, stamp_ns_of
from twinpilot.vehicles.topics.transforms import TF, TF_TOPICS, plain

if TYPE_CHECKING:
    from twinpilot.nodes.survey import Survey

ODOMETRY, POSE_STAMPED = "nav_msgs/Odometry", "geometry_msgs/PoseStamped"
TRANSFORMS, POLYGON = TF_TOPICS[TF], "geometry_msgs/PolygonStamped"
SCAN, CLOUD, RANGE = "sensor_msgs/LaserScan", "sensor_msgs/PointCloud2", "sensor_msgs/Range"
COMMANDS = {form.message_type: name for name, form in COMMAND_FORMS.items()}
_BULKY = (*IMAGE_TYPES, CLOUD)
_POSES = (ODOMETRY, POSE_STAMPED, TRANSFORMS)
_LIGHT = (*_POSES, POLYGON, SCAN, RANGE, INFO_TYPE, BATTERY_TYPE, *COMMANDS)

MOST_MESSAGES = 100_000
LONGEST_PAUSE_NS = nanoseconds(1.0)  # a longer one, or a clock that is set, counts as this
POLL_S, DISCOVERY_S = 0.01, 0.25


class Topic:
    """Keeps what came on a topic, and when. Of images and clouds it keeps only the last.

    `taken_as` is the type that a running robot's node subscribes to a command with.
    """

    def __init__(self, name: str, kind: str) -> None:
        self.name, self.kind, self.taken_as = name, kind, ""
        self.messages: deque[Any] = deque(maxlen=1 if kind in _BULKY else None)
        self.arrivals_ns: list[int] = []
        self.stamps_ns: list[int] = []

    @property
    def leaf(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def frame(self) -> str:
        return plain(self.messages[-1].header.frame_id)

    def note(self, message: Any, now_ns: int) -> None:
        self.messages.append(message)
        self.arrivals_ns.append(now_ns)
        if hasattr(message, "header"):
            self.stamps_ns.append(stamp_ns_of(message))


class Sample:
    """Holds a robot's topics by their full names, which are under `namespace` or else are TF's."""

    def __init__(self, namespace: str, topics: Iterable[Topic] = ()) -> None:
        self.namespace = f"/{namespace.strip('/')}".rstrip("/")
        self.topics = {each.name: each for each in topics if self._has_room_for(each.name)}

    def within(self, namespace: str) -> Sample:
        return Sample(namespace, self.topics.values())

    def of(self, *kinds: str) -> list[Topic]:
        """List the topics of some types, the shortest name first, since that is the usual one."""
        found = [each for each in self.topics.values() if each.kind in kinds]
        return sorted(found, key=lambda each: (len(each.name), each.name))

    def heard(self, *kinds: str) -> list[Topic]:
        return [each for each in self.of(*kinds) if each.messages]

    def add(self, types: Mapping[str, str]) -> list[Topic]:
        """Take in topics, and return the new ones that are worth reading.

        Of images that is only depth, and with a lidar not even that or a cloud.
        """
        new = [
            Topic(name, kind)
            for name, kind in types.items()
            if name not in self.topics and self._has_room_for(name)
            if kind in (*_LIGHT, CLOUD) or (kind in IMAGE_TYPES and "depth" in name)
        ]
        self.topics |= {each.name: each for each in new}
        return [each for each in new if each.kind in _LIGHT or not self.of(SCAN)]

    @property
    def is_full(self) -> bool:
        return sum(len(each.arrivals_ns) for each in self.topics.values()) >= MOST_MESSAGES

    def _has_room_for(self, name: str) -> bool:
        return name in TF_TOPICS or f"/{plain(name)}".startswith(f"{self.namespace}/")


def read_bag(path: Path, namespace: str, seconds: float) -> Sample:
    """Read the first `seconds` of a bag."""
    sample, left_ns, last_ns = Sample(namespace), nanoseconds(seconds), None
    with closing(_recorded(path, sample)) as messages:
        for name, message, at_ns in messages:
            left_ns -= min(abs(at_ns - (at_ns if last_ns is None else last_ns)), LONGEST_PAUSE_NS)
            if left_ns < 0 or sample.is_full:
                break
            sample.topics[name].note(message, last_ns := at_ns)
    return sample


def _recorded(path: Path, sample: Sample) -> Generator[tuple[str, Any, int], None, None]:
    wanted: dict[str, str] = {}
    for part in parts_as_bags(path):
        wanted |= {each.name: each.kind for each in sample.add(part.types)}
        yield from part.messages(wanted)


def listen_to_robot(namespace: str, seconds: float) -> Sample:
    """Listen for `seconds` to every topic of use, from when it is discovered."""
    require("rclpy")
    from twinpilot.nodes.survey import surveying

    sample, until_s, looks_s = Sample(namespace), time.monotonic() + seconds, 0.0
    with surveying() as survey:
        while (now_s := time.monotonic()) < until_s and not sample.is_full:
            if now_s >= looks_s:
                _subscribe(survey, sample.add(survey.published()))
                looks_s = now_s + DISCOVERY_S
            survey.wait(POLL_S)
        for kind in COMMANDS:
            sample.add(dict.fromkeys(survey.topics_of(kind), kind))
        for topic in sample.of(*COMMANDS):
            taken = [each.message_type for each in survey.drivers(topic.name)]
            topic.taken_as = next(filter(COMMANDS.get, taken), "")
    return sample


def _subscribe(survey: Survey, topics: Iterable[Topic]) -> None:
    from twinpilot.nodes.messages import message_class

    for topic in topics:
        known_as = f"/{topic.leaf}" if topic.kind == TRANSFORMS else ""
        with suppress(SettingError):  # its package is not installed
            survey.listen(topic.name, message_class(topic.kind, ""), topic.note, known_as)
