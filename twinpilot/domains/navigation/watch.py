"""Doubts readings that are well formed and freshly stamped, but cannot be true.

A reading is stuck if it repeats bit for bit while the others, or the commands, say that it should
have changed. It stays in doubt until it does change, so a body that has stopped does not set off.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.body import ACKERMANN, Body, Drive, drive_of
from twinpilot.domains.navigation.motion import STILL
from twinpilot.domains.navigation.scan_watch import SHOWS_M, ScanWatch, is_jagged
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VELOCITY, VERTICAL
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.types import POSE_JUMPED, Readings, Setpoint

DIGITS = 9
AT_REST: Drive = (0.0, 0.0, 0.0, 0.0)
# A step between two readings is at most the first number, plus the second for each second.
POSE_STEP_M, POSE_STEP_RAD = (0.3, 3.0), (0.35, 5.0)
VELOCITY_STEP_MPS = (1.0, 20.0)
SETTLING_SHARE = 0.4  # of the patience: garbage must not be believed for one lucky reading
GARBLED_SHARE = 0.8  # of the patience: a slow lidar agrees with itself until its next scan
WITNESS_SHARE = 0.6  # of the patience: for so long the pose has to bear a steady velocity out
FOLLOWS = 0.1  # m/s and rad/s; a velocity this near its setpoint has no cause to change
MISS_SHARE = 0.03
SHIFTED_M, SHIFTED_SHARE = 0.05, 0.1  # of a scan's returns, by which it shows that the body moved
RISEN_M = 0.05


class NavigationWatch:
    def __init__(self, body: Body, scan: ScanSettings, patience_s: float) -> None:
        self.patience_s, self._body, self._scans = patience_s, body, ScanWatch(scan)
        self._first: dict[str, Readings] = {}  # by name: the state in which its value was new
        self._last: dict[str, tuple[Readings, float]] = {}  # the same, believed or not, and when
        self._stamp_s, self._believed_s, self._believed = 0.0, 0.0, np.zeros(4)
        self._nonsense, self._settled_s, self._garbled_s = "", -math.inf, -math.inf
        self._start_over()

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        # Copies, since a sensor may reuse its arrays. A change of frame leaves rounding errors.
        odometry = {name: readings[name].round(DIGITS) for name in (POSE, VELOCITY)}
        readings = odometry | {name: readings[name].copy() for name in (SCAN, GEOMETRY, VERTICAL)}
        doubt = self._doubt(readings, self._wanted(setpoint), stamp_s) if self._first else ""
        self._stamp_s = stamp_s
        for name in (POSE, VELOCITY, SCAN):
            if name not in self._last or not _same(readings, self._last[name][0], name):
                self._last[name] = readings, stamp_s
        if not doubt:
            self._believe(readings, stamp_s)
        return doubt

    def _doubt(self, readings: Readings, wanted: Drive, stamp_s: float) -> str:
        if nonsense := self._nonsense_in(readings, stamp_s):
            self._nonsense, self._settled_s = nonsense, stamp_s + SETTLING_SHARE * self.patience_s
        moving = wanted != AT_REST or max(map(abs, readings[VELOCITY].tolist())) > STILL
        # Each is asked every time, since each keeps count.
        stuck = {
            "pose": self._pose_is_stuck(readings, wanted, stamp_s - self._stamp_s),
            "velocity": self._velocity_is_stuck(readings, wanted, stamp_s - self._believed_s),
            "scan": self._scans.is_stuck(readings, moving=moving),
            "vertical range": self._vertical_is_stuck(readings, wanted),
        }
        if stamp_s < self._settled_s:
            return self._nonsense
        if self._scan_is_garbage(readings, stamp_s):
            return "the scan is garbage"
        return next((f"the {name} is stuck" for name in stuck if stuck[name]), "")

    def _believe(self, readings: Readings, stamp_s: float) -> None:
        for name in (POSE, VELOCITY, VERTICAL):
            if name not in self._first or not self._repeats(readings, name):
                self._first[name] = readings
        self._scans.believe(readings)
        self._believed, self._believed_s = readings[POSE], stamp_s
        self._start_over()

    def _start_over(self) -> None:
        self._unshown = 0.0  # metres and radians that the velocity has made, and the pose has not
        self._urged = self._disputed = self._belied = self._risen = False

    def _wanted(self, setpoint: Setpoint) -> Drive:
        """The setpoint, as the velocity that it asks for."""
        forward, left, up, turn = drive_of(setpoint) if setpoint else AT_REST
        if self._body.kind == ACKERMANN:
            turn = forward * math.tan(turn) / self._body.wheelbase_m
        return forward, left, up, turn

    def _repeats(self, readings: Readings, name: str) -> bool:
        return _same(readings, self._first[name], name)

    def _nonsense_in(self, readings: Readings, stamp_s: float) -> str:
        """Each is held against the last of its kind, so that a lasting change is soon believed."""
        before, since_s = self._last[POSE]
        if _pose_jumps(before, readings, stamp_s - since_s):
            return POSE_JUMPED
        before, since_s = self._last[VELOCITY]
        change_mps = math.dist(before[VELOCITY].tolist()[:3], readings[VELOCITY].tolist()[:3])
        if change_mps > _most(VELOCITY_STEP_MPS, stamp_s - since_s):
            return "the velocity is garbage"
        return ""

    def _scan_is_garbage(self, readings: Readings, stamp_s: float) -> bool:
        """A sparse ring among trees is jagged too, but agrees with the scan before it."""
        if not is_jagged(readings[SCAN]):
            return False
        before, _ = self._last[SCAN]
        if not _same(readings, before, SCAN) and self._scans.disagree(readings, before):
            self._garbled_s = stamp_s + GARBLED_SHARE * self.patience_s
        return stamp_s < self._garbled_s

    def _pose_is_stuck(self, readings: Readings, wanted: Drive, elapsed_s: float) -> bool:
        """An autopilot's position can freeze while its heading does not."""
        first, whole = self._first[POSE], self._repeats(readings, POSE)
        if readings[POSE].tolist()[:2] != self._believed.tolist()[:2]:
            return False
        rate = max(map(abs, readings[VELOCITY].tolist()[: 4 if whole else 2]))
        self._unshown += rate * elapsed_s * (rate > STILL)
        if rate > STILL or self._unshown > SHOWS_M:
            return True
        # Wheel odometry at rest repeats, so a body that is told to go, and cannot, is no fault.
        self._urged |= max(abs(wanted[0]), abs(wanted[1]), wanted[2], abs(wanted[3])) > FOLLOWS
        frozen = whole and self._urged and self._repeats(readings, VELOCITY)
        return frozen and not _scan_shows_rest(first, readings)

    def _velocity_is_stuck(self, readings: Readings, wanted: Drive, elapsed_s: float) -> bool:
        if not self._repeats(readings, VELOCITY) or self._repeats(readings, POSE):
            return False
        velocity = readings[VELOCITY].tolist()
        self._disputed |= math.dist(velocity, wanted) > FOLLOWS
        if self._disputed:
            miss_m, miss_rad = _miss(self._believed.tolist(), readings, velocity, elapsed_s)
            play = SHOWS_M + MISS_SHARE * math.hypot(*velocity) * elapsed_s
            self._belied |= max(miss_m, miss_rad) > play
        return self._belied or (self._disputed and elapsed_s < WITNESS_SHARE * self.patience_s)

    def _vertical_is_stuck(self, readings: Readings, wanted: Drive) -> bool:
        if not self._repeats(readings, VERTICAL):
            return False
        risen_m = abs(readings[POSE][2] - self._first[VERTICAL][POSE][2])
        if risen_m > RISEN_M and abs(wanted[2]) > STILL:
            self._risen |= bool(np.isfinite(readings[VERTICAL]).any())
        return self._risen


def _same(one: Readings, other: Readings, name: str) -> bool:
    return one[name].tobytes() == other[name].tobytes()


def _most(step: tuple[float, float], elapsed_s: float) -> float:
    return step[0] + step[1] * elapsed_s


def _pose_jumps(before: Readings, now: Readings, elapsed_s: float) -> bool:
    if _same(before, now, POSE):
        return False
    miss_m, miss_rad = _miss(before[POSE].tolist(), now, before[VELOCITY].tolist(), elapsed_s)
    return miss_m > _most(POSE_STEP_M, elapsed_s) or miss_rad > _most(POSE_STEP_RAD, elapsed_s)


def _miss(
    start: list[float], now: Readings, velocity: list[float], elapsed_s: float
) -> tuple[float, float]:
    """How far the pose is from where a steady velocity would have taken it, and by what angle."""
    x, y, z, yaw = start
    forward, left, up, turned = (rate * elapsed_s for rate in velocity)
    cos, sin = math.cos(yaw + turned / 2), math.sin(yaw + turned / 2)
    *place, heading = now[POSE].tolist()
    expected = x + cos * forward - sin * left, y + sin * forward + cos * left, z + up
    return math.dist(place, expected), abs(math.remainder(heading - yaw - turned, math.tau))


def _scan_shows_rest(then: Readings, now: Readings) -> bool:
    """It is alive, and its returns are where they were."""
    if _same(then, now, SCAN) or then[SCAN].shape != now[SCAN].shape:
        return False
    met = np.isfinite(then[SCAN]) & np.isfinite(now[SCAN])
    shifted = np.abs(then[SCAN][met] - now[SCAN][met]) > SHIFTED_M
    return bool(shifted.sum() < SHIFTED_SHARE * len(shifted))
