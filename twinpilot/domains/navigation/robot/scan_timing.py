"""When a spinning lidar took each beam, which its messages say only in part.

A `LaserScan` is meant to be stamped with its first beam, and to list the beams as they were taken.
But many drivers stamp it when the sweep is over, and list a clockwise sweep anticlockwise.
"""

from __future__ import annotations

from collections import deque
from statistics import median
from typing import NamedTuple

from twinpilot.domains.navigation.robot.motion_compensation import Carrier
from twinpilot.runtime.types import FloatArray, Readings

LAGS_KEPT = 9
TELLING_RAD = 0.04  # of turning in one sweep
SURE_M = 0.05  # of misfit summed over scans, after which the order is no longer tested


class Sweep(NamedTuple):
    """A scan, and the body's poses during it, one for each beam and earliest first."""

    seen: Readings
    poses: FloatArray

    @property
    def turned(self) -> float:
        return float(abs(self.poses[-1, 3] - self.poses[0, 3]))


class SweepTiming:
    def __init__(self, carrier: Carrier) -> None:
        self._carrier = carrier
        self._lags_ns: deque[int] = deque(maxlen=LAGS_KEPT)
        self._last: Sweep | None = None
        self._for_backward_m = 0.0

    def end_ns(self, stamp_ns: int, lasts_ns: int, pose_ns: int | None) -> int:
        """A scan that comes before its sweep could be over was stamped at the end of it.

        `pose_ns` is the stamp of the newest pose, which tells the time on the sensors' clock.
        """
        if pose_ns is not None:
            self._lags_ns.append(pose_ns - stamp_ns)
        stamped_last = bool(self._lags_ns) and median(self._lags_ns) < lasts_ns / 2
        return stamp_ns if stamped_last else stamp_ns + lasts_ns

    def in_order(self, sweep: Sweep, *, backward: bool) -> FloatArray:
        """The pose of each beam. `backward` is what the message says, until turns show better."""
        last, self._last = self._last, sweep
        unsure = abs(self._for_backward_m) < SURE_M
        if unsure and last and max(last.turned, sweep.turned) > TELLING_RAD:
            self._for_backward_m += self._misfit_m(last, sweep, 1) - self._misfit_m(last, sweep, -1)
        if abs(self._for_backward_m) > SURE_M / 10:
            backward = self._for_backward_m > 0
        return sweep.poses[::-1] if backward else sweep.poses

    def _misfit_m(self, one: Sweep, other: Sweep, order: int) -> float:
        """How far two sweeps are from showing the same, if their beams were taken in `order`."""
        return self._carrier.misfit_m(*((seen, poses[::order]) for seen, poses in (one, other)))
