"""Navigation's states from sensors that each keep their own pace. All stamps are on one clock."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from twinpilot.domains.navigation.model.body import STILL
from twinpilot.domains.navigation.monitors.scan_monitor import Sample, ScanMonitor
from twinpilot.domains.navigation.robot.motion_compensation import (
    MotionCompensator,
    SteeredOdometry,
    Sweep,
    SweepTiming,
)
from twinpilot.domains.navigation.robot.tracks import TrackTopic
from twinpilot.domains.navigation.sensors import (
    POSE,
    SCAN,
    VELOCITY,
    VERTICAL,
    NavigationSensors,
)
from twinpilot.domains.navigation.settings import NavigationSettings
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

READINGS_KEPT = 8  # of each range sensor, which may run ahead of the odometry
SWEEPS_OLD = 1.5  # a slow lidar's next scan is a whole sweep away, and may be late
WRAP_PLAY = 0.5  # of a whole turn, since stamps and the driver's own interval differ

Value = TypeVar("Value")


class _Scan(NamedTuple):
    """Holds an unread scan. `lasts_ns` is from its first beam to its last, and may be negative."""

    read: Callable[[], Readings]
    lasts_ns: int


class Fusion:
    """Makes states at the odometry's pace, each with the newest ranges moved to its own pose.

    A state for which there is no scan within `oldest_s` has none, and a fault that says why. A
    scan's age counts from the end of its sweep. With `tracks`, each state has that topic's too.
    """

    def __init__(
        self,
        settings: NavigationSettings,
        oldest_s: float,
        jump_m: float,
        scan_name: str = "scan",
        odometry_wheelbase_m: float | None = None,
        tracks: TrackTopic | None = None,
    ) -> None:
        self._tracks = tracks
        self._scan, self._scan_name = settings.scan, scan_name
        self._unsensed = NavigationSensors(settings).unsensed()
        self._oldest_ns, self._pacer = nanoseconds(oldest_s), Pacer(settings.period)
        self._jumps = JumpDetector(jump_m)
        self._scan_monitor, self._patience_s = ScanMonitor(settings.scan), settings.stuck_after
        self._believed_s = 0.0
        self._track: deque[tuple[int, FloatArray]] = deque()
        self._scans: deque[tuple[int, _Scan]] = deque(maxlen=READINGS_KEPT)
        self._compensator = MotionCompensator(settings)
        self._sweeps, self._sweep_ns = SweepTiming(self._compensator), 0
        share = (odometry_wheelbase_m or settings.wheelbase) / settings.wheelbase
        self.odometry = SteeredOdometry(share, self._compensator)
        self._read = lru_cache(1)(self._read_anew)  # a slow lidar's scan serves several ticks
        self._verticals = [deque[tuple[int, float]](maxlen=READINGS_KEPT) for _ in (DOWN, UP)]

    def note_scan(self, stamp_ns: int, read: Callable[[], Readings], lasts_s: float = 0) -> None:
        """Take a scan. `read` gives `scan` and perhaps `scan_geometry`, if they are wanted."""
        self._sweep_ns = nanoseconds(abs(lasts_s))
        pose_ns = self._track[-1][0] if self._track else None
        end_ns = self._sweeps.end_ns(stamp_ns, self._sweep_ns, pose_ns) if lasts_s else stamp_ns
        self._scans.append((end_ns, _Scan(read, nanoseconds(lasts_s))))

    def note_vertical(self, direction: int, stamp_ns: int, range_m: float) -> None:
        self._verticals[direction].append((stamp_ns, range_m))

    def note_odometry(self, stamp_ns: int, odometry: Readings) -> State | None:
        """Take a pose, a tilt and a velocity, and return a state if it is time for one."""
        odometry = self._without_wrap(stamp_ns, self.odometry.corrected(odometry))
        pose = odometry[POSE]
        self._extend_track(stamp_ns, pose)
        if all(map(math.isfinite, place := pose.tolist())):
            self._jumps.note(stamp_ns, place, in_world(odometry[VELOCITY].tolist(), place[3]))
            if self._tracks is not None:
                self._tracks.note_pose(stamp_ns, place)
        if not self._pacer.is_tick(stamp_ns):
            return None
        readings = {**self._unsensed, **odometry, VERTICAL: self._vertical(stamp_ns, pose)}
        try:
            readings, fault = readings | self._ranges(stamp_ns, odometry), ""
        except InputError as error:
            del readings[SCAN]
            fault = str(error)
        if self._tracks is not None:
            readings |= self._tracks.readings(stamp_ns, pose, self.odometry.correction)
        return State(NO_EPISODE, stamp_ns, readings, POSE_JUMPED if self._jumps.jumped else fault)

    @property
    def _oldest_scan_ns(self) -> int:
        return max(self._oldest_ns, round(SWEEPS_OLD * self._sweep_ns))

    def _without_wrap(self, stamp_ns: int, odometry: Readings) -> Readings:
        """Correct the yaw rate of a TurtleBot 3, which takes a heading's wrap for a whole turn."""
        if (
            not self._track
            or not 0 < (elapsed_ns := stamp_ns - self._track[-1][0]) < self._oldest_ns
        ):
            return odometry
        turned = wrapped(odometry[POSE][3] - self._track[-1][1][3])
        extra_turns = abs(odometry[VELOCITY][3] * elapsed_ns * 1e-9 - turned) / math.tau
        if not abs(extra_turns - 1) < WRAP_PLAY:
            return odometry
        velocity = np.append(odometry[VELOCITY][:3], turned / (elapsed_ns * 1e-9))
        return {**odometry, VELOCITY: velocity}

    def _extend_track(self, stamp_ns: int, pose: FloatArray) -> None:
        track = self._track
        while track and track[-1][0] >= stamp_ns:
            track.pop()
        track.append((stamp_ns, pose))
        while len(track) > 1 and track[1][0] <= stamp_ns - self._oldest_scan_ns - self._sweep_ns:
            track.popleft()

    def _newest(
        self, kept: deque[tuple[int, Value]], stamp_ns: int, oldest_ns: int
    ) -> tuple[int, Value] | None:
        """Return the newest reading that is fresh and has a pose on the track."""
        earliest_ns = max(stamp_ns - oldest_ns, self._track[0][0])
        fresh = [each for each in reversed(kept) if earliest_ns <= each[0] <= stamp_ns]
        return max(fresh, key=lambda each: each[0], default=None)

    def _pose_at(self, stamp_ns: int) -> FloatArray:
        for (from_ns, start), (to_ns, end) in pairwise(self._track):
            if stamp_ns < to_ns:
                change = end - start
                change[3] = wrapped(change[3])
                return start + change * (stamp_ns - from_ns) / (to_ns - from_ns)
        return self._track[-1][1]

    def _ranges(self, stamp_ns: int, odometry: Readings) -> dict[str, FloatArray]:
        if self._scan.source == "none":
            return {}
        if (newest := self._newest(self._scans, stamp_ns, self._oldest_scan_ns)) is None:
            raise InputError(self._why_no_scan(stamp_ns))
        seen, poses = self._read(*newest)
        taken = {**self._unsensed, **odometry, **seen, POSE: self._pose_at(newest[0])}
        taken_at = self._really_taken_at(Sample.of(taken, newest[0] * 1e-9))
        self.odometry.note_scan(taken)
        # A scan that repeats was not taken during the sweep that it claims.
        if poses is None or taken_at != taken[POSE].tolist():
            poses = np.array(taken_at)
        if (poses == odometry[POSE]).all():
            return dict(seen)
        return {**seen, SCAN: self._compensator.compensated(taken, poses, odometry[POSE])}

    def _read_anew(self, end_ns: int, scan: _Scan) -> tuple[Readings, FloatArray | None]:
        """Read a scan, with the pose of each beam unless they were all taken at once."""
        seen = scan.read()
        if not scan.lasts_ns:
            return seen, None
        ago_ns = [end_ns - stamp_ns for stamp_ns, _ in reversed(self._track)]
        track = np.array([pose for _, pose in reversed(self._track)])
        track[:, 3] = np.unwrap(track[:, 3])
        beams_ago_ns = np.linspace(abs(scan.lasts_ns), 0, len(seen[SCAN]))
        poses = np.column_stack([np.interp(beams_ago_ns, ago_ns, column) for column in track.T])
        sweep = Sweep({**self._unsensed, **seen}, poses)
        return seen, self._sweeps.in_order(sweep, backward=scan.lasts_ns < 0)

    def _really_taken_at(self, scan: Sample) -> list[float]:
        """Return the pose at which a scan was first seen, or raise if it has been stuck too long.

        A compensated scan does not repeat, so the gate could not tell that it is stuck.
        """
        usable = math.isfinite(sum(scan.pose + scan.geometry[:3])) and scan.geometry[1] != 0
        if self._patience_s is None or not usable:
            return scan.pose
        stuck = self._scan_monitor.is_stuck(scan, moving=max(map(abs, scan.velocity)) > STILL)
        if not stuck or self._scan_monitor.first is None:
            self._scan_monitor.believe(scan)
            self._believed_s = scan.stamp_s
            return scan.pose
        if scan.stamp_s - self._believed_s >= self._patience_s:
            raise InputError("the scan is stuck")
        return self._scan_monitor.first.pose

    def _why_no_scan(self, stamp_ns: int) -> str:
        if not self._scans:
            return f"no {self._scan_name} message has come"
        if stamp_ns - self._oldest_scan_ns <= self._scans[-1][0] < self._track[0][0]:
            return f"no {self._scan_name} message has come since the first pose"
        age_s = (stamp_ns - self._scans[-1][0]) * 1e-9
        return (
            f"the last {self._scan_name} message is stamped {abs(age_s):.2f} s "
            f"{'before' if age_s > 0 else 'after'} the odometry, and may be up to "
            f"{self._oldest_scan_ns * 1e-9:g} s before (domain.period plus gate.state_timeout)"
        )

    def _vertical(self, stamp_ns: int, pose: FloatArray) -> FloatArray:
        ranges_m = [math.nan, math.nan]
        for direction, sign in ((DOWN, 1), (UP, -1)):
            if newest := self._newest(self._verticals[direction], stamp_ns, self._oldest_ns):
                risen_m = pose[2] - self._pose_at(newest[0])[2]
                ranges_m[direction] = newest[1] + sign * risen_m
        return np.array(ranges_m)
