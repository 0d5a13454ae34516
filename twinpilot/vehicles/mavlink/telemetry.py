"""The autopilot's position and attitude, from north-east-down into east-north-up."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.runtime.standard_readings import POSE, TILT, VELOCITY
from twinpilot.runtime.types import FloatArray, Readings, nanoseconds
from twinpilot.vehicles.frames import angles, turning, wrapped, yaw_rate
from twinpilot.vehicles.mavlink.estimator import position_m, velocity_mps

ON_GROUND, IN_AIR, LANDING = 1, 2, 4  # of MAV_LANDED_STATE
GROUNDED_S, UNSAID_S = 0.25, 1.5  # for how long a landed state shows the ground, and counts at all


class Telemetry:
    """Heights count from where the vehicle was last grounded, and a rover's are 0.

    `position` is the last sound LOCAL_POSITION_NED.
    """

    def __init__(self, *, flies: bool, oldest_s: float) -> None:
        self._flies, self._oldest_ns = flies, nanoseconds(oldest_s)
        self.position: Any = None
        self._is_new = False
        self._position_ns = self._attitude_ns = self._landed_ns = -math.inf
        self._tilt, self.yaw_rate, self._attitude_ms = (0.0, 0.0), 0.0, 0
        self._ground_m = 0.0
        self.yaw, self.height_m, self.landed_state = 0.0, 0.0, 0

    def on_position(self, message: Any, now_ns: int) -> bool:
        """False if it makes no sense."""
        values = (message.x, message.y, message.z, message.vx, message.vy, message.vz)
        if sound := all(map(math.isfinite, values)):
            self.position, self._position_ns, self._is_new = message, now_ns, True
        return sound

    def on_attitude(self, message: Any, now_ns: int) -> bool:
        w, x, y, z = (
            each / math.sqrt(2) for each in (message.q1, message.q2, message.q3, message.q4)
        )
        roll, pitch, yaw = angles((x + y, x - y, w - z, w + z))
        rate = yaw_rate(roll, pitch, (message.rollspeed, -message.pitchspeed, -message.yawspeed))
        if sound := math.isfinite(rate):
            self._tilt, self.yaw, self.yaw_rate = (roll, pitch), yaw, rate
            self._attitude_ns, self._attitude_ms = now_ns, message.time_boot_ms
        return sound

    def on_landed_state(self, message: Any, now_ns: int) -> None:
        self.landed_state, self._landed_ns = message.landed_state, now_ns

    def is_landed(self, now_ns: int) -> bool:
        """It may have been flown off while the link was down."""
        fresh = now_ns - self._landed_ns <= nanoseconds(GROUNDED_S)
        return fresh and self.landed_state == ON_GROUND

    def is_stale(self, now_ns: int) -> bool:
        return now_ns - self._position_ns > self._oldest_ns

    def lack(self, now_ns: int) -> str:
        if now_ns - self._attitude_ns > self._oldest_ns:
            return "the autopilot's attitude is not coming"
        if self.is_stale(now_ns):
            return "the autopilot's position is not coming; it may have no estimate yet"
        said = self.landed_state and now_ns - self._landed_ns <= nanoseconds(UNSAID_S)
        return "the autopilot does not say whether it is landed" if self._flies and not said else ""

    def odometry(self, offset_m: FloatArray, now_ns: int, *, grounded: bool) -> Readings | None:
        """Give it in the site's frame, if a new position has come and an attitude lately."""
        is_new, self._is_new = self._is_new, False
        if not is_new or now_ns - self._attitude_ns > self._oldest_ns:
            return None
        east_m, north_m, up_m = (position_m(self.position) + offset_m).tolist()
        if grounded or not self._flies:
            self._ground_m = up_m
        self.height_m = up_m - self._ground_m
        since_attitude_s = (self.position.time_boot_ms - self._attitude_ms) * 1e-3
        yaw = wrapped(self.yaw + self.yaw_rate * since_attitude_s)
        forward, left, up = turning(-yaw) @ velocity_mps(self.position)
        return {
            POSE: np.array([east_m, north_m, self.height_m, yaw]),
            TILT: np.array(self._tilt),
            VELOCITY: np.array([forward, left, up if self._flies else 0.0, self.yaw_rate]),
        }
