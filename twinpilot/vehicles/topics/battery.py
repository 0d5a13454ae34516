"""A robot's `sensor_msgs/BatteryState` as the reading `battery`, which a state may lack."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.runtime.standard_readings import BATTERY
from twinpilot.runtime.types import Readings, nanoseconds

BATTERY_TOPIC, BATTERY_TYPE = "battery_state", "sensor_msgs/BatteryState"
BATTERY_SILENT_S = 30.0  # some drivers report only every few seconds
LARGEST_SHARE = 2.0  # a full battery may read a little over 1, and anything past this is in percent


class BatteryTopic:
    """Keeps the last share of a full charge that was reported, for as long as it is fresh."""

    def __init__(self) -> None:
        self._share, self._full, self._stale_ns = 0.0, 1.0, -math.inf

    def receive(self, message: Any, now_ns: int) -> None:
        level = float(message.percentage)
        if LARGEST_SHARE < level < math.inf:
            self._full = 100.0  # for good, or its last percent would pass for a full battery
        share = level / self._full
        if math.isnan(share) and message.capacity > 0:
            share = float(message.charge) / float(message.capacity)
        if 0 <= share < math.inf:
            self._share, self._stale_ns = min(share, 1.0), now_ns + nanoseconds(BATTERY_SILENT_S)

    def readings(self, now_ns: int) -> Readings:
        return {BATTERY: np.array([self._share])} if now_ns < self._stale_ns else {}
