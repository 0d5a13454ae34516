"""States from a real robot, whose sensors each keep their own pace."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from itertools import pairwise
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Range

from twinpilot.domains.navigation.sensors import POSE, SCAN, VERTICAL, NavigationSensors
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.nodes.messages import WORLD_FRAME, stamp_ns_of
from twinpilot.nodes.navigation.carrying import carried
from twinpilot.nodes.navigation.odometry import read_odometry
from twinpilot.nodes.navigation.ranges import SCAN_TOPICS, VERTICAL_TOPICS, read_range
from twinpilot.nodes.pacing import Pacer
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Readings, nanoseconds

MESSAGES_KEPT = 8  # of each range sensor, which may run ahead of the odometry


class RobotStates:
    """Odometry sets the pace. Each state has the newest ranges, carried forward to its own pose.

    A state for which there is no scan within `oldest_s` has none, and so the gate refuses it.
    """

    def __init__(self, settings: NavigationSettings, oldest_s: float) -> None:
        self._scan, self._scan_topic = settings.scan, SCAN_TOPICS.get(settings.scan.source)
        self._unsensed = NavigationSensors(settings).unsensed()
        self._oldest_ns, self._pacer = nanoseconds(oldest_s), Pacer(settings.period)
        self._track: deque[Odometry] = deque()
        self._recent: dict[str, deque[Any]] = defaultdict(lambda: deque(maxlen=MESSAGES_KEPT))
        self._converted: tuple[Any, Readings] = (None, {})
        self.frame, self.problem = WORLD_FRAME, ""
        self.topics: dict[str, type] = {"odom": Odometry}
        if self._scan_topic is not None:
            self.topics[self._scan_topic.name] = self._scan_topic.message_type
        if settings.vertical_range:
            self.topics |= dict.fromkeys(VERTICAL_TOPICS, Range)

    def receive(self, topic: str, message: Any, now_ns: int) -> tuple[int, Readings] | None:
        if topic != "odom":
            self._recent[topic].append(message)
            return None
        stamp_ns = stamp_ns_of(message)
        self._extend_track(message, stamp_ns)
        if not self._pacer.is_tick(stamp_ns):
            return None
        self.frame, self.problem = message.header.frame_id, ""
        readings = self._unsensed | read_odometry(message)
        readings[VERTICAL] = self._vertical(stamp_ns, readings[POSE])
        try:
            readings |= self._ranges(stamp_ns, readings[POSE])
        except InputError as error:
            self.problem = str(error)
            del readings[SCAN]
        return stamp_ns, readings

    def _extend_track(self, odometry: Odometry, stamp_ns: int) -> None:
        track = self._track
        while track and stamp_ns_of(track[-1]) >= stamp_ns:
            track.pop()
        track.append(odometry)
        while len(track) > 1 and stamp_ns_of(track[1]) <= stamp_ns - self._oldest_ns:
            track.popleft()

    def _newest(self, topic: str, stamp_ns: int) -> Any:
        """The topic's newest message that is fresh and has a pose on the track, or None."""
        earliest_ns = max(stamp_ns - self._oldest_ns, stamp_ns_of(self._track[0]))
        fresh = [m for m in self._recent[topic] if earliest_ns <= stamp_ns_of(m) <= stamp_ns]
        return max(fresh, key=stamp_ns_of, default=None)

    def _pose_at(self, message: Any) -> FloatArray:
        stamp_ns = stamp_ns_of(message)
        for before, after in pairwise(self._track):
            from_ns, to_ns = stamp_ns_of(before), stamp_ns_of(after)
            if stamp_ns < to_ns:
                start = read_odometry(before)[POSE]
                change = read_odometry(after)[POSE] - start
                change[3] = (change[3] + math.pi) % math.tau - math.pi
                return start + change * (stamp_ns - from_ns) / (to_ns - from_ns)
        return read_odometry(self._track[-1])[POSE]

    def _ranges(self, stamp_ns: int, pose: FloatArray) -> Readings:
        if self._scan_topic is None:
            return {}
        message = self._newest(self._scan_topic.name, stamp_ns)
        if message is None:
            raise InputError(self._why_no_scan(self._scan_topic.name, stamp_ns))
        if message is not self._converted[0]:  # a slow sensor's message serves several ticks
            self._converted = message, self._scan_topic.read(message, self._scan)
        seen = {**self._unsensed, **self._converted[1]}
        ranges = carried(seen, self._pose_at(message), pose, self._scan)
        return {**self._converted[1], SCAN: ranges}

    def _why_no_scan(self, topic: str, stamp_ns: int) -> str:
        if not self._recent[topic]:
            return f"no {topic} message has come"
        age_s = (stamp_ns - stamp_ns_of(self._recent[topic][-1])) * 1e-9
        return (
            f"the last {topic} message is stamped {abs(age_s):.2f} s "
            f"{'before' if age_s > 0 else 'after'} the odometry, and may be up to "
            f"{self._oldest_ns * 1e-9:g} s before (domain.period plus gate.state_timeout)"
        )

    def _vertical(self, stamp_ns: int, pose: FloatArray) -> FloatArray:
        ranges_m = np.full(2, np.nan)
        for index, (topic, sign) in enumerate(zip(VERTICAL_TOPICS, (1, -1), strict=True)):
            if (message := self._newest(topic, stamp_ns)) is not None:
                risen_m = pose[2] - self._pose_at(message)[2]
                ranges_m[index] = read_range(message) + sign * risen_m
        return ranges_m
