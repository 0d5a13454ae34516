"""Navigation's states from sensors that each keep their own pace. All stamps are on one clock."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from twinpilot.domains.navigation.perception.scanners import SCAN_ORIGIN
from twinpilot.domains.navigation.robot.cameras import ImageTopic
from twinpilot.domains.navigation.robot.merging import ScanMerger
from twinpilot.domains.navigation.robot.motion_compensation import SteeredOdometry
from twinpilot.domains.navigation.robot.scanner import READINGS_KEPT, Scanner, newest
from twinpilot.domains.navigation.robot.tracks import TrackTopic
from twinpilot.domains.navigation.sensors import (
    GEOMETRY,
    POSE,
    SCAN,
    TILT,
    VELOCITY,
    VERTICAL,
    NavigationSensors,
)
from twinpilot.domains.navigation.settings import NavigationSettings, ScanSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import (
    NO_EPISODE,
    POSE_JUMPED,
    FloatArray,
    Readings,
    State,
    nanoseconds,
)
from twinpilot.vehicles.clock import Pacer
from twinpilot.vehicles.frames import JumpDetector, in_world, wrapped
from twinpilot.vehicles.robot import DOWN, UP
from twinpilot.vehicles.track import PoseTrack

WRAP_PLAY = 0.5  # of a whole turn, since stamps and the driver's own interval differ


class Fusion:
    """Makes states at the odometry's pace, each with the newest ranges moved to its own pose.

    A state for which there is no scan within `oldest_s` has none, and a fault that says why.
    Several `scanners` make one scan. Each state also has the readings of any `tracks` and `images`.
    """

    def __init__(
        self,
        settings: NavigationSettings,
        oldest_s: float,
        jump_m: float,
        scanners: Sequence[str] = ("scan",),
        odometry_wheelbase_m: float | None = None,
        tracks: TrackTopic | None = None,
        images: Sequence[ImageTopic] = (),
    ) -> None:
        self._scan, self._tracks, self._images = settings.scan, tracks, images
        self._unsensed = NavigationSensors(settings).unsensed()
        self._oldest_ns, self._pacer = nanoseconds(oldest_s), Pacer(settings.period)
        self._jumps, self._track = JumpDetector(jump_m), PoseTrack()
        self._tilted = PoseTrack()  # of poses that go on with roll and pitch
        self.scanners = [Scanner(settings, each, self._track, self._oldest_ns) for each in scanners]
        self._merger = ScanMerger(settings) if len(scanners) > 1 else None
        self.odometry = SteeredOdometry(
            (odometry_wheelbase_m or settings.wheelbase) / settings.wheelbase
        )
        self._verticals = [deque[tuple[int, float]](maxlen=READINGS_KEPT) for _ in (DOWN, UP)]

    def note_scan(self, stamp_ns: int, read: Callable[[], Readings], lasts_s: float = 0) -> None:
        """Take a scan. `read` gives `scan` and perhaps `scan_geometry`, if they are wanted."""
        for scanner in self.scanners[:1]:  # an autopilot may send ranges that are not asked for
            scanner.note(stamp_ns, read, lasts_s)

    def note_vertical(self, direction: int, stamp_ns: int, range_m: float) -> None:
        self._verticals[direction].append((stamp_ns, range_m))

    def attitude_at(self, stamp_ns: int) -> Readings:
        """Return the pose and the tilt at the stamp of an image that is being read."""
        pose = self._tilted.at(stamp_ns)
        return {POSE: pose[:4], TILT: pose[4:]}

    def note_odometry(self, stamp_ns: int, odometry: Readings) -> State | None:
        """Take a pose, a tilt and a velocity, and return a state if it is time for one."""
        odometry = self._without_wrap(stamp_ns, self.odometry.corrected(odometry))
        pose = odometry[POSE]
        kept_ns = max((each.track_needed_ns for each in self.scanners), default=self._oldest_ns)
        self._track.extend(stamp_ns, pose, kept_ns)
        if self._scan.source == "depth":
            self._tilted.extend(stamp_ns, np.concatenate([pose, odometry[TILT]]), kept_ns)
        if all(map(math.isfinite, place := pose.tolist())):
            self._jumps.note(stamp_ns, place, in_world(odometry[VELOCITY].tolist(), place[3]))
            if self._tracks is not None:
                self._tracks.note_pose(stamp_ns, place)
        if not self._pacer.is_tick(stamp_ns):
            return None
        readings = {**self._unsensed, **odometry, VERTICAL: self._vertical(pose)}
        try:
            readings, fault = readings | self._ranges(stamp_ns, odometry) | self._pictures(), ""
        except InputError as error:
            del readings[SCAN]
            fault = str(error)
        if self._tracks is not None:
            readings |= self._tracks.readings(stamp_ns, pose, self.odometry.correction.planar)
        return State(NO_EPISODE, stamp_ns, readings, POSE_JUMPED if self._jumps.jumped else fault)

    def _without_wrap(self, stamp_ns: int, odometry: Readings) -> Readings:
        """Correct the yaw rate of a TurtleBot 3, which takes a heading's wrap for a whole turn."""
        poses = self._track.poses
        if not poses or not 0 < (elapsed_ns := stamp_ns - poses[-1][0]) < self._oldest_ns:
            return odometry
        turned = wrapped(odometry[POSE][3] - poses[-1][1][3])
        extra_turns = abs(odometry[VELOCITY][3] * elapsed_ns * 1e-9 - turned) / math.tau
        if not abs(extra_turns - 1) < WRAP_PLAY:
            return odometry
        velocity = np.append(odometry[VELOCITY][:3], turned / (elapsed_ns * 1e-9))
        return {**odometry, VELOCITY: velocity}

    def _ranges(self, stamp_ns: int, odometry: Readings) -> dict[str, FloatArray]:
        if self._scan.source == "none":
            return {}
        first = self.scanners[0]
        if self._merger is None:
            seen = self._as_declared(first.readings(odometry), first.settings.scan)
        else:
            if self._jumps.jumped:
                self._merger.forget()
            seen = self._merger.merged(self.scanners, odometry, stamp_ns * 1e-9)
        self.odometry.note_scan(first.taken, first.compensator)
        return dict(seen)

    def _pictures(self) -> dict[str, FloatArray]:
        seen: dict[str, FloatArray] = {}
        for topic in self._images:
            seen |= topic.readings(self._track, self._oldest_ns)
        return seen

    def _as_declared(self, seen: Readings, real: ScanSettings) -> Readings:
        """Give a scan's angles as from the declared mount, and say where it is really taken."""
        if real is (declared := self._scan):
            return seen
        first, step, *limits_m = seen.get(GEOMETRY, self._unsensed[GEOMETRY]).tolist()
        spin, declared_spin = (-1 if each.upside_down else 1 for each in (real, declared))
        first = declared_spin * wrapped(real.mount[2] - declared.mount[2] + spin * first)
        geometry = np.array([first, declared_spin * spin * step, *limits_m])
        return {**seen, GEOMETRY: geometry, SCAN_ORIGIN: np.array(real.mount[:2])}

    def _vertical(self, pose: FloatArray) -> FloatArray:
        ranges_m = [math.nan, math.nan]
        for direction, sign in ((DOWN, 1), (UP, -1)):
            if last := newest(self._verticals[direction], self._track, self._oldest_ns):
                ranges_m[direction] = last[1] + sign * (pose[2] - self._track.at(last[0])[2])
        return np.array(ranges_m)
