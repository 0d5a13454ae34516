"""Corrects scans and odometry for the body's motion, in a world that stands still."""

from __future__ import annotations

import cmath
import math
from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.model.body import Places, body_from, gaps_m
from twinpilot.domains.navigation.perception.beams import beams_round
from twinpilot.domains.navigation.perception.cleaning import CODES_UNDER_M
from twinpilot.domains.navigation.perception.depth_to_scan import IN_VIEW, VEILED
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VELOCITY
from twinpilot.domains.navigation.settings import FARTHEST_M, NavigationSettings
from twinpilot.runtime.types import FloatArray, Readings
from twinpilot.vehicles.frames import wrapped
from twinpilot.vehicles.topics.transforms import Transform

WORST_MISFIT_M = 0.1
# Less than `own_body` allows for noise, since nothing here tells a part from a wall alongside.
ABOARD_M = 0.005


class MotionCompensator:
    """Moves a scan's returns into the body's present frame."""

    def __init__(self, settings: NavigationSettings) -> None:
        self._scan, self._body = settings.scan, body_from(settings)

    def compensated(self, seen: Readings, then: FloatArray, now: FloatArray) -> FloatArray:
        """Return the ranges that `seen` implies for the same beams at the pose `now`.

        `then` is the pose at which it was taken, or one for each beam. Whatever is no measurement
        keeps its value, since that tells how the driver speaks. What has only come into view since
        then is NaN.
        """
        first, step, nearest_m, farthest_m = seen[GEOMETRY].tolist()
        ranges, count = seen[SCAN], len(seen[SCAN])
        usable = math.isfinite(then.sum() + now.sum() + first + step + nearest_m) and farthest_m > 0
        if not usable or abs(step) < 1e-6:
            return ranges  # the gate refuses a pose or angles that make no sense
        if self._scan.upside_down:
            first, step = -first, -step
        rays = np.exp(1j * (first + step * np.arange(count)))
        (old_place, old_heading), (place, heading) = self._sensor_at(then), self._sensor_at(now)
        near = np.isneginf(ranges) | ((ranges >= CODES_UNDER_M) & (ranges < farthest_m))
        reached_m = np.where(near, ranges.clip(nearest_m), min(farthest_m, FARTHEST_M))
        aboard = near & self._is_aboard(rays * reached_m)
        ends = (old_place + old_heading * rays * reached_m - place) / heading
        lengths_m = np.where(ranges < nearest_m, ranges, np.abs(ends))
        lengths_m[(ranges >= nearest_m) & (lengths_m < nearest_m)] = -np.inf

        met = near & ~aboard
        moved = np.full(count + 1, np.nan)  # the last is for what has left the field of view
        np.fmin.at(moved, _beams(ends[met], first, step, count), lengths_m[met])
        source = _sources(_beams(rays * old_heading / heading, first, step, count))
        was = np.append(np.where(aboard, np.nan, ranges), np.nan)[source]
        moved = moved[:-1]
        # As a wall comes nearer its points spread out, and some beams fall between two of them.
        beside = np.fmin(np.roll(moved, 1), np.roll(moved, -1))
        was = np.where(np.append(met, False)[source] & ~np.isnan(beside), beside, was)
        return np.where(aboard, ranges, np.where(np.isnan(moved), was, moved))

    def turned(self, seen: Readings, then: FloatArray, now: FloatArray) -> Readings:
        """Give each beam what a depth image said of the one that looked its way, or else 0."""
        (first, step, *_), count = seen[GEOMETRY].tolist(), len(seen[SCAN])
        names, turned = {VEILED, IN_VIEW} & seen.keys(), then.flat[3] - now[3]
        if not (names and math.isfinite(turned)):
            return {}
        if self._scan.upside_down:
            first, step = -first, -step
        rays = np.exp(1j * (first + turned + step * np.arange(count)))
        source = _sources(_beams(rays, first, step, count))
        return {name: np.insert(seen[name], count, 0, axis=0)[source] for name in sorted(names)}

    def misfit_m(
        self, one: tuple[Readings, FloatArray], other: tuple[Readings, FloatArray]
    ) -> float:
        """Measure how far two scans, each with its poses, are from showing the same surfaces."""
        pose, shown = np.atleast_2d(other[1]).mean(axis=0), []
        for seen, poses in (one, other):
            ranges_m = self.compensated(seen, poses, pose)
            first, step, nearest_m, farthest_m = seen[GEOMETRY].tolist()
            ranges_m = np.where((ranges_m > nearest_m) & (ranges_m < farthest_m), ranges_m, np.nan)
            shown.append((first + step * np.arange(len(ranges_m)), ranges_m))
        (angles, ranges_m), others = shown
        misses_m = np.abs(ranges_m - np.interp(angles, *others, period=math.tau))
        misses_m = misses_m[~np.isnan(misses_m)].clip(max=WORST_MISFIT_M)
        return float(misses_m.sum() / max(len(misses_m), 1))

    def _sensor_at(self, poses: FloatArray) -> tuple[Places, Places]:
        """Return the sensor's place and heading as complex numbers, for one pose or several."""
        ahead_m, left_m, turned = self._scan.mount
        yaw = poses[..., 3]
        place = poses[..., 0] + 1j * poses[..., 1] + np.exp(1j * yaw) * complex(ahead_m, left_m)
        return place, np.exp(1j * (yaw + turned))

    def _is_aboard(self, ends: Places) -> NDArray[np.bool_]:
        """Mark the returns inside the outline, which go where the body does."""
        ahead_m, left_m, turned = self._scan.mount
        return gaps_m(self._body, ends * np.exp(1j * turned) + complex(ahead_m, left_m)) <= ABOARD_M


def _beams(ends: Places, first: float, step: float, count: int) -> NDArray[np.intp]:
    """Return the beam that points at each end, or `count` if none does."""
    return np.minimum(beams_round(step, np.angle(ends) - first), count).astype(np.intp)


def _sources(targets: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return for each beam the one that looked its way, or one past the last if none did."""
    count = len(targets)
    sources = np.full(count + 1, count)
    sources[targets] = np.arange(count)
    sources = sources[:-1]
    # A sweep during a turn is stretched, and leaves out a beam here and there.
    skipped = (sources == count) & (np.roll(sources, -1) < count)
    return np.where(skipped, np.roll(sources, 1), sources)


LAGS_KEPT = 9
TELLING_RAD = 0.04  # the least turn, in a sweep or between two scans, that shows anything
SURE_OF_ORDER_M = 0.05  # of misfit summed over scans, after which the order is no longer tested


class Sweep(NamedTuple):
    """Holds a scan and the body's poses during it, one for each beam and earliest first."""

    seen: Readings
    poses: FloatArray

    @property
    def turned(self) -> float:
        return float(abs(self.poses[-1, 3] - self.poses[0, 3]))


class SweepTiming:
    """Works out when a spinning lidar took each beam, which its messages say only in part.

    A `LaserScan` is meant to be stamped with its first beam, and to list the beams as they were
    taken. But many drivers stamp it when the sweep is over, and list a clockwise sweep
    anticlockwise.
    """

    def __init__(self, compensator: MotionCompensator) -> None:
        self._compensator = compensator
        self._lags_ns: deque[int] = deque(maxlen=LAGS_KEPT)
        self._last: Sweep | None = None
        self._for_backward_m = 0.0

    def end_ns(self, stamp_ns: int, lasts_ns: int, pose_ns: int | None) -> int:
        """Return when a sweep ended. One that comes before it could be over was stamped then.

        `pose_ns` is the stamp of the newest pose, which tells the time on the sensors' clock.
        """
        if pose_ns is not None:
            self._lags_ns.append(pose_ns - stamp_ns)
        stamped_last = bool(self._lags_ns) and median(self._lags_ns) < lasts_ns / 2
        return stamp_ns if stamped_last else stamp_ns + lasts_ns

    def in_order(self, sweep: Sweep, *, backward: bool) -> FloatArray:
        """Return each beam's pose. The message's `backward` holds until turns show otherwise."""
        last, self._last = self._last, sweep
        unsure = abs(self._for_backward_m) < SURE_OF_ORDER_M
        if unsure and last and max(last.turned, sweep.turned) > TELLING_RAD:
            self._for_backward_m += self._misfit_m(last, sweep, 1) - self._misfit_m(last, sweep, -1)
        if abs(self._for_backward_m) > SURE_OF_ORDER_M / 10:
            backward = self._for_backward_m > 0
        return sweep.poses[::-1] if backward else sweep.poses

    def _misfit_m(self, one: Sweep, other: Sweep, order: int) -> float:
        """Measure how far two sweeps differ, if their beams were taken in `order`."""
        return self._compensator.misfit_m(*((seen, poses[::order]) for seen, poses in (one, other)))


FARTHEST_APART_M = 0.5
SURE_OF_WHEELBASE_M = 0.01  # of misfit summed over pairs of scans


class SteeredOdometry:
    """Corrects the heading of a car whose odometry reckons it with the wrong wheelbase.

    Owners often have that right, so the odometry is taken as it is until the scans say otherwise.
    `share` is the odometry's wheelbase over the true one, and so the true part of its turns.
    """

    def __init__(self, share: float) -> None:
        self._share = share
        self._anchor: Readings | None = None
        self._for_share_m = 0.0
        self._poses: tuple[FloatArray, FloatArray] | None = None  # the last as given, and corrected

    def note_scan(self, taken: Readings, compensator: MotionCompensator) -> None:
        """Weigh a scan as evidence. Its pose is uncorrected, since this stops once it is sure."""
        if self._share == 1 or abs(self._for_share_m) >= SURE_OF_WHEELBASE_M:
            return
        anchor = self._anchor or taken
        then, now = anchor[POSE], taken[POSE]
        if abs(wrapped(now[3] - then[3])) > TELLING_RAD:
            as_given, corrected = (
                compensator.misfit_m((anchor, then), (taken, pose))
                for pose in (now, self._followed(then, now, then))
            )
            self._for_share_m += as_given - corrected
            anchor = taken
        self._anchor = anchor if math.dist(then[:2], now[:2]) < FARTHEST_APART_M else taken

    def corrected(self, odometry: Readings) -> Readings:
        given = odometry[POSE]
        if self._for_share_m < SURE_OF_WHEELBASE_M or not np.isfinite(given).all():
            return odometry
        last_given, last = self._poses or (given, given)
        self._poses = given, self._followed(last_given, given, last)
        velocity = odometry[VELOCITY] * (1, 1, 1, self._share)
        return {**odometry, POSE: self._poses[1], VELOCITY: velocity}

    @property
    def correction(self) -> Transform:
        """This is the odometry's frame in the corrected one, as seen from the car."""
        if self._poses is None:
            return Transform()
        given, corrected = (Transform.level(*pose.tolist()) for pose in self._poses)
        return corrected @ given.inverse()

    def _followed(self, then: FloatArray, now: FloatArray, start: FloatArray) -> FloatArray:
        """Return where the step from `then` to `now` leads from `start`, with its true turn."""
        turned = wrapped(now[3] - then[3])
        step = complex(now[0] - then[0], now[1] - then[1])
        step *= cmath.rect(1, start[3] - then[3] + (self._share - 1) * turned / 2)
        yaw = wrapped(start[3] + self._share * turned)
        return np.array([start[0] + step.real, start[1] + step.imag, now[2], yaw])
