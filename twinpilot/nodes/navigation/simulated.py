"""A simulator's state as the messages that a robot's drivers would give."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan, Range

from twinpilot.domains.navigation.sensors import VERTICAL
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.nodes.messages import SimulatedStates
from twinpilot.nodes.navigation.odometry import odometry_of
from twinpilot.nodes.navigation.ranges import laser_scan_of, range_of
from twinpilot.runtime.types import Readings
from twinpilot.vehicles.topics.poses import read_odometry
from twinpilot.vehicles.topics.ranges import VERTICAL_TOPICS, read_laser_scan, read_range


class OdometryScan(SimulatedStates):
    def __init__(self, settings: NavigationSettings) -> None:
        super().__init__(odom=Odometry, scan=LaserScan)
        self._vertical_range_m = settings.vertical_range
        if settings.vertical_range:
            self.topics |= dict.fromkeys(VERTICAL_TOPICS, Range)

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]:
        messages = {
            "odom": odometry_of(readings, stamp_ns),
            "scan": laser_scan_of(readings, stamp_ns),
        }
        if self._vertical_range_m:
            for topic, range_m in zip(VERTICAL_TOPICS, readings[VERTICAL], strict=True):
                messages[topic] = range_of(range_m, self._vertical_range_m, topic, stamp_ns)
        return messages

    def decode(self, messages: Mapping[str, Any]) -> Readings:
        vertical = [read_range(messages[t]) if t in messages else np.nan for t in VERTICAL_TOPICS]
        return {
            **read_odometry(messages["odom"]),
            **read_laser_scan(messages["scan"]),
            VERTICAL: np.array(vertical),
        }
