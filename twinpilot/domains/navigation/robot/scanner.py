"""One range sensor's scans, each moved to the pose of the state that it serves."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from twinpilot.domains.navigation.model.body import STILL
from twinpilot.domains.navigation.monitors.scan_monitor import Sample, ScanMonitor
from twinpilot.domains.navigation.robot.motion_compensation import (
    MotionCompensator,
    Sweep,
    SweepTiming,
)
from twinpilot.domains.navigation.sensors import POSE, SCAN, NavigationSensors
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Readings, nanoseconds
from twinpilot.vehicles.topics.mounts import Mount
from twinpilot.vehicles.track import PoseTrack

READINGS_KEPT = 8  # of each range sensor, which may run ahead of the odometry
SWEEPS_OLD = 1.5  # a slow lidar's next scan is a whole sweep away, and may be late
SAME_MOUNT = 0.003  # in metres and radians

Value = TypeVar("Value")


class _Scan(NamedTuple):
    """Holds an unread scan. `lasts_ns` is from its first beam to its last, and may be negative."""

    read: Callable[[], Readings]
    lasts_ns: int


def newest(
    kept: Iterable[tuple[int, Value]], track: PoseTrack, oldest_ns: int
) -> tuple[int, Value] | None:
    """Return the newest reading that is fresh and has a pose on the track."""
    earliest_ns = track.poses[-1][0] - oldest_ns
    fresh = [each for each in kept if earliest_ns <= each[0] and track.covers(each[0])]
    return max(reversed(fresh), key=lambda each: each[0], default=None)


def why_none(
    name: str, kept: Sequence[tuple[int, object]], track: PoseTrack, oldest_ns: int
) -> str:
    """Say why a topic has no `newest` reading."""
    if not kept:
        return f"no {name} message has come"
    first_ns, now_ns = track.poses[0][0], track.poses[-1][0]
    if now_ns - oldest_ns <= kept[-1][0] < first_ns:
        return f"no {name} message has come since the first pose"
    age_s = (now_ns - kept[-1][0]) * 1e-9
    return (
        f"the last {name} message is stamped {abs(age_s):.2f} s "
        f"{'before' if age_s > 0 else 'after'} the odometry, and may be up to "
        f"{oldest_ns * 1e-9:g} s before (domain.period plus gate.state_timeout)"
    )


class Scanner:
    """Keeps the scans of the topic `name`. Its `settings` have the sensor where it really is.

    A scan's age counts from the end of its sweep. `taken` has the readings from when the last one
    was taken, and with a `problem` there is no scan to give.
    """

    def __init__(
        self, settings: NavigationSettings, name: str, track: PoseTrack, oldest_ns: int
    ) -> None:
        self.name, self._track, self._least_oldest_ns = name, track, oldest_ns
        self._unsensed = NavigationSensors(settings).unsensed()
        self._scans: deque[tuple[int, _Scan]] = deque(maxlen=READINGS_KEPT)
        self._sweep_ns, self._believed_s = 0, 0.0
        self.taken: Readings = {}
        self.problem = ""
        self._go_by(settings)

    @property
    def track_needed_ns(self) -> int:
        return self._oldest_ns + self._sweep_ns

    def place(self, mount: Mount, *, upside_down: bool) -> None:
        """Move the sensor to where TF has it."""
        scan, (x_m, y_m, yaw) = self.settings.scan, self.settings.scan.mount
        turned = math.remainder(mount.yaw - yaw, math.tau)
        moved = max(abs(mount.x_m - x_m), abs(mount.y_m - y_m), abs(turned)) > SAME_MOUNT
        if moved or upside_down != scan.upside_down:
            scan = scan.model_copy(update={"mount": mount[:3], "upside_down": upside_down})
            self._go_by(self.settings.model_copy(update={"scan": scan}))

    def note(self, stamp_ns: int, read: Callable[[], Readings], lasts_s: float) -> None:
        self._sweep_ns = nanoseconds(abs(lasts_s))
        pose_ns = self._track.poses[-1][0] if self._track.poses else None
        end_ns = self._sweeps.end_ns(stamp_ns, self._sweep_ns, pose_ns) if lasts_s else stamp_ns
        self._scans.append((end_ns, _Scan(read, nanoseconds(lasts_s))))

    def readings(self, odometry: Readings) -> Readings:
        """Return the newest scan as from the track's last pose, or raise `InputError`."""
        kept = self._scans, self._track, self._oldest_ns
        if self.problem or (scan := newest(*kept)) is None:
            raise InputError(self.problem or why_none(self.name, *kept))
        seen, poses = self._read(*scan)
        taken = self.taken = {**self._unsensed, **odometry, **seen, POSE: self._track.at(scan[0])}
        taken_at = self._really_taken_at(Sample.of(taken, scan[0] * 1e-9))
        # A scan that repeats was not taken during the sweep that it claims.
        if poses is None or taken_at != taken[POSE].tolist():
            poses = np.array(taken_at)
        if (poses == odometry[POSE]).all():
            return seen
        moved = taken, poses, odometry[POSE]
        ranges_m = self.compensator.compensated(*moved)
        return {**seen, **self.compensator.turned(*moved), SCAN: ranges_m}

    @property
    def _oldest_ns(self) -> int:
        return max(self._least_oldest_ns, round(SWEEPS_OLD * self._sweep_ns))

    def _go_by(self, settings: NavigationSettings) -> None:
        self.settings, self.compensator = settings, MotionCompensator(settings)
        self._monitor, self._sweeps = ScanMonitor(settings.scan), SweepTiming(self.compensator)
        self._read = lru_cache(1)(self._read_anew)  # a slow lidar's scan serves several ticks

    def _read_anew(self, end_ns: int, scan: _Scan) -> tuple[Readings, FloatArray | None]:
        """Read a scan, with the pose of each beam unless they were all taken at once."""
        seen = scan.read()
        if not scan.lasts_ns:
            return seen, None
        poses = self._track.during(end_ns, abs(scan.lasts_ns), len(seen[SCAN]))
        sweep = Sweep({**self._unsensed, **seen}, poses)
        return seen, self._sweeps.in_order(sweep, backward=scan.lasts_ns < 0)

    def _really_taken_at(self, scan: Sample) -> list[float]:
        """Return the pose at which a scan was first seen, or raise if it has been stuck too long.

        A compensated scan does not repeat, so the gate could not tell that it is stuck.
        """
        usable = math.isfinite(sum(scan.pose + scan.geometry[:3])) and scan.geometry[1] != 0
        if (patience_s := self.settings.stuck_after) is None or not usable:
            return scan.pose
        stuck = self._monitor.is_stuck(scan, moving=max(map(abs, scan.velocity)) > STILL)
        if not stuck or self._monitor.first is None:
            self._monitor.believe(scan)
            self._believed_s = scan.stamp_s
            return scan.pose
        if scan.stamp_s - self._believed_s >= patience_s:
            is_image = self.settings.scan.source == "depth"
            raise InputError("the depth image is frozen" if is_image else "the scan is stuck")
        return self._monitor.first.pose
