"""The sensor monitor doubts readings that are well formed and freshly stamped, but cannot be true.

A reading is stuck if it repeats exactly while the others, or the commands, say that it should have
changed. It stays in doubt until it does change, so a body that has stopped does not just set off.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.domains.navigation.model.body import STILL, Body, Drive, drive_of, velocity_of
from twinpilot.domains.navigation.monitors.frozen_images import FrozenImageCheck
from twinpilot.domains.navigation.monitors.scan_match import ScanMatcher
from twinpilot.domains.navigation.monitors.scan_monitor import (
    SHOWS_M,
    Sample,
    ScanMonitor,
    filled,
    has_returns,
    is_jagged,
    shows_rest,
)
from twinpilot.domains.navigation.monitors.scene_monitor import EMPTY, RECEDED, Scene, SceneMonitor
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.types import POSE_JUMPED, Readings, Setpoint

LONGER = 4  # each wait, than the one before
LONGEST_WAIT_S = 30.0


class Retries:
    """Says when to try again after an alarm that only driving on could disprove.

    A false alarm costs one short wait, and a lasting fault moves the body ever more seldom.
    """

    def __init__(self, first_wait_s: float) -> None:
        self._first_wait_s = self._wait_s = first_wait_s
        self._due_s: float | None = None

    def is_due(self, stamp_s: float) -> bool:
        """Say whether the wait is over. Call it on every tick of an alarm; the first starts it."""
        if self._due_s is None:
            self._due_s = stamp_s + self._wait_s
        if stamp_s < self._due_s:
            return False
        self._due_s, self._wait_s = None, min(LONGER * self._wait_s, LONGEST_WAIT_S)
        return True

    def forgive(self) -> None:
        """Treat the next alarm as a first one, since the readings have proved sound."""
        self._due_s, self._wait_s = None, self._first_wait_s


AT_REST: Drive = (0.0, 0.0, 0.0, 0.0)
ROUNDING = 1e-9  # what a change of frame may leave of a reading that repeats
# What is unexplained between two readings is at most the first number, plus the second a second.
POSE_STEP_M, POSE_STEP_RAD, VELOCITY_STEP_MPS = (0.3, 3.0), (0.35, 5.0), (1.0, 20.0)
# Shares of the patience.
SETTLING = 0.4  # after nonsense, so that garbage is not believed for one lucky reading
GARBLED = 0.8  # after a scan of garbage, since a slow lidar agrees with itself until its next
WITNESSED = 0.6  # for which the pose has to bear out a velocity that ignores its setpoint
SETTING_OFF = 3  # for which a body may be told to go and not, with nothing in the scan to say so
FOLLOWS = 0.1  # m/s and rad/s; a velocity this near its setpoint has no cause to change
MISS_SHARE = 0.03  # of the way, by which the pose may differ from a steady velocity
RISEN_M = 0.05
STEADY_M = 0.08  # of the pose from where its velocity led
FIRST_WAIT_S = 2.0
LAGS_M = 0.1  # or radians, that a filtered velocity may make after a stop which no scan witnesses

SCAN_STUCK, SCAN_GARBAGE = "the scan is stuck", "the scan is garbage"
VERTICAL_STUCK = "the vertical range is stuck"
OF_A_RANGER = (SCAN_STUCK, SCAN_GARBAGE, VERTICAL_STUCK, EMPTY, RECEDED)
"""The doubts that leave the odometry trusted."""


class NavigationSensorMonitor:
    """Checks each state against the last believed one for stuck and impossible readings."""

    def __init__(self, body: Body, scan: ScanSettings, patience_s: float) -> None:
        self.patience_s, self._body = patience_s, body
        self._scans, self._matcher = ScanMonitor(scan), ScanMatcher(body, scan)
        self._images, self._retries = FrozenImageCheck(patience_s), Retries(FIRST_WAIT_S)
        self._garbage: _GarbageCheck | None = None
        self._urged = False
        self._unwitnessed_s = 0.0  # of being told to go, since the odometry last changed
        self._excused: list[float] | None = None  # the last pose that the velocity outlasted

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        now = Sample.of(readings, stamp_s)
        if self._garbage is None:
            self._garbage, doubt = _GarbageCheck(now, self._scans, self.patience_s), ""
            self._scene = SceneMonitor(self._body, self._matcher, self.patience_s, now)
            self._believed = now
            self._ranged = now  # the sample in which the vertical ranges were new
        else:
            stuck = self._stuck(now, self._wanted(setpoint))
            steady = _miss(self._believed, now)[0] < STEADY_M
            belied = self._scene.doubt(now, steady=steady)
            doubt = self._garbage.found_in(now) or stuck or belied
        self._stamp_s, doubt = stamp_s, self._images.doubt(readings, stamp_s) or doubt
        if not doubt:
            self._believe(now)
        return doubt

    def _stuck(self, now: Sample, wanted: Drive) -> str:
        """Name the first stuck reading. Every check runs every time, since each keeps count."""
        moving = wanted != AT_REST or max(map(abs, now.velocity)) > STILL
        unmoved = self._pose_is_stuck(now) | self._ignores_commands(now, wanted)
        stuck = {
            "the pose is stuck": unmoved and not self._may_try_again(now),
            "the velocity is stuck": self._velocity_is_stuck(now, wanted),
            SCAN_STUCK: self._scans.is_stuck(now, moving=moving),
            VERTICAL_STUCK: self._vertical_is_stuck(now, wanted),
        }
        return next(filter(stuck.get, stuck), "")

    def _may_try_again(self, now: Sample) -> bool:
        """Say whether a body whose pose seems stuck may try to move again.

        One that really stands looks the same once something in view has moved. Only a scan that is
        alive can guard the try.
        """
        stands = max(map(abs, now.velocity)) <= STILL and now.scan != self._believed.scan
        if not (stands and self._retries.is_due(now.stamp_s)):
            return False
        self._urged, self._unwitnessed_s = False, 0.0
        return True

    def _believe(self, now: Sample) -> None:
        if now.vertical != self._ranged.vertical:
            self._ranged = now
        if not _same(now.pose, self._believed.pose):
            self._retries.forgive()
        self._scans.believe(now)
        self._scene.believe(now)
        self._unurged: Sample = filled(self._unurged, now) if self._urged else now
        if not self._urged:
            self._unurged_scene = self._scene.believed
        self._believed = now
        self._unshown = 0.0  # metres and radians that the velocity has made, and the pose has not
        self._urged = self._disputed = self._belied = self._risen = False

    def _wanted(self, setpoint: Setpoint) -> Drive:
        """Return the velocity that a setpoint asks for."""
        return velocity_of(self._body, drive_of(setpoint)) if setpoint else AT_REST

    def _pose_is_stuck(self, now: Sample) -> bool:
        """Say whether the pose repeats while the velocity shows motion.

        An autopilot's position can freeze while its heading does not.
        """
        then = self._believed
        if now.pose[:2] != then.pose[:2]:
            return False
        whole = _same(now.pose, then.pose)
        rate = max(map(abs, now.velocity if whole else now.velocity[:2]))
        if rate > STILL:
            self._unshown += rate * (now.stamp_s - self._stamp_s)
            return True
        # A filtered velocity outlasts a stop, but only once: a stuck pose must not creep on.
        repeated = then.pose if whole else then.pose[:2]
        if self._unshown > SHOWS_M and repeated != self._excused:
            rests = _rests(self._scene.believed, then, now) if whole else None
            if self._unshown < LAGS_M if rests is None else rests:
                self._excused, self._unshown = repeated, 0.0
        return self._unshown > SHOWS_M

    def _ignores_commands(self, now: Sample, wanted: Drive) -> bool:
        """Say whether the odometry repeats while the body is told to move.

        Wheel odometry at rest repeats, and a body may be told to go and be slow to.
        """
        then = self._believed
        if not _same(now.pose + now.velocity, then.pose + then.velocity):
            self._unwitnessed_s, self._urged = 0.0, False
            return False
        told = max(abs(wanted[0]), abs(wanted[1]), wanted[2], abs(wanted[3])) > FOLLOWS
        self._urged |= told
        if not self._urged:
            return False
        if (rests := _rests(self._unurged_scene, self._unurged, now)) is not None:
            return now.scan == then.scan or not rests
        if told:
            self._unwitnessed_s += now.stamp_s - self._stamp_s
        return self._unwitnessed_s > SETTING_OFF * self.patience_s

    def _velocity_is_stuck(self, now: Sample, wanted: Drive) -> bool:
        then = self._believed
        if not _same(now.velocity, then.velocity) or _same(now.pose, then.pose):
            return False
        elapsed_s = now.stamp_s - then.stamp_s
        self._disputed |= math.dist(now.velocity, wanted) > FOLLOWS
        if self._disputed:
            play = SHOWS_M + MISS_SHARE * math.hypot(*now.velocity) * elapsed_s
            self._belied |= max(_miss(then, now)) > play
        return self._belied or (self._disputed and elapsed_s < WITNESSED * self.patience_s)

    def _vertical_is_stuck(self, now: Sample, wanted: Drive) -> bool:
        if now.vertical != self._ranged.vertical:
            return False
        if abs(wanted[2]) > STILL and abs(now.pose[2] - self._ranged.pose[2]) > RISEN_M:
            self._risen |= bool(np.isfinite(np.frombuffer(now.vertical)).any())
        return self._risen


class _GarbageCheck:
    """Finds jumps and garbage in the readings.

    It compares each with the last of its kind, so a lasting change is soon believed.
    """

    def __init__(self, first: Sample, scans: ScanMonitor, patience_s: float) -> None:
        self._scans, self._patience_s = scans, patience_s
        self._pose = self._velocity = self._scan = first  # the sample in which each was new
        self._leap, self._settled_s, self._garbled_s = "", -math.inf, -math.inf

    def found_in(self, now: Sample) -> str:
        leaps = self._pose_leap(now), self._velocity_leap(now)
        if leap := leaps[0] or leaps[1]:
            self._leap, self._settled_s = leap, now.stamp_s + SETTLING * self._patience_s
        garbage = SCAN_GARBAGE if self._is_garbled(now) else ""
        return self._leap if now.stamp_s < self._settled_s else garbage

    def _pose_leap(self, now: Sample) -> str:
        if _same(now.pose, self._pose.pose):
            return ""
        then, self._pose = self._pose, now
        miss_m, miss_rad = _miss(then, now)
        leaps = miss_m > _most(POSE_STEP_M, then, now) or miss_rad > _most(POSE_STEP_RAD, then, now)
        return POSE_JUMPED if leaps else ""

    def _velocity_leap(self, now: Sample) -> str:
        if _same(now.velocity, self._velocity.velocity):
            return ""
        then, self._velocity = self._velocity, now
        change_mps = math.dist(then.velocity[:3], now.velocity[:3])
        leaps = change_mps > _most(VELOCITY_STEP_MPS, then, now)
        return "the velocity is garbage" if leaps else ""

    def _is_garbled(self, now: Sample) -> bool:
        """Say whether the scan is jagged and unlike the one before.

        A sparse ring among trees is jagged too, but agrees with the scan before it.
        """
        jagged = is_jagged(now)
        if now.scan != self._scan.scan:
            then, self._scan = self._scan, now
            if jagged and self._scans.disagree(now, then):
                self._garbled_s = now.stamp_s + GARBLED * self._patience_s
        return jagged and now.stamp_s < self._garbled_s


def _rests(scene: Scene, then: Sample, now: Sample) -> bool | None:
    """Say whether the scan shows rest, or give None if it has only people in it, or nothing."""
    then, now = scene.walls_if_crowded(then, now)
    return shows_rest(then, now) if has_returns(then) else None


def _same(one: Sequence[float], other: Sequence[float]) -> bool:
    return math.dist(one, other) < ROUNDING


def _most(step: tuple[float, float], then: Sample, now: Sample) -> float:
    return step[0] + step[1] * (now.stamp_s - then.stamp_s)


def _miss(then: Sample, now: Sample) -> tuple[float, float]:
    """Return the distance and angle of the pose from where the earlier velocity would have led."""
    (x, y, z, yaw), (forward, left, up, turn) = then.pose, then.velocity
    elapsed_s = now.stamp_s - then.stamp_s
    heading = yaw + turn * elapsed_s / 2
    cos, sin = math.cos(heading) * elapsed_s, math.sin(heading) * elapsed_s
    expected = x + cos * forward - sin * left, y + sin * forward + cos * left, z + up * elapsed_s
    turned = math.remainder(now.pose[3] - yaw - turn * elapsed_s, math.tau)
    return math.dist(now.pose[:3], expected), abs(turned)
