"""Finds where a body's velocity, pose, scans and commands contradict each other."""

from __future__ import annotations

import cmath
import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    DIFFERENTIAL,
    MULTIROTOR,
    Body,
    extent_m,
)
from twinpilot.domains.navigation.monitors.response import LONGEST_GAP_S, OVERSHOOT
from twinpilot.domains.navigation.monitors.scan_match import GROUP_M, MOST_TESTED, ScanMatcher
from twinpilot.domains.navigation.monitors.scan_monitor import Sample
from twinpilot.runtime.types import FloatArray

WINDOW_S = 0.5  # over which the velocity is held against the pose and the commands
# They may differ by a fixed amount, a share of the way, and what a filter's lag makes of a change.
PLAY_M, PLAY_RAD, PLAY_SHARE, FILTER_LAG_S = 0.06, 0.1, 0.3, 0.15
PLAY_ALOFT_RAD = 0.3  # since rolling while pitched turns a heading too
AGAINST_MPS, AGAINST_RAD_PER_S = 0.09, 0.25
FEWEST_AVERAGED = 3

SCAN_WINDOW_S, SCAN_PLAY_M = 0.3, 0.04
MISFIT_SHARE, FEWEST_MISFITS = 0.1, 5  # of the returns, for the odometry to be in doubt at all
BETTER = 4  # times fewer misfits, for another motion to be the true one
LATENESSES_S = 0.05 * np.arange(1, 31)
LATEST_S = 0.27  # that a scan may be behind its pose
SLIPS_RAD = 0.005 * np.arange(-12, 13)  # by which poor odometry may misjudge a window's turn
MOVERS_STAY_S = 2.0  # after a window that no motion of the body explains
PERSON_M = 0.6
TURNED_RAD = 0.12  # by which a rival has to differ from the odometry, for no crowd to fake it
WINDOWS_IF_NARROW = 4  # in a row, where no more is in sight than a group of people
NO_LIDAR_REACHES_M = 100.0

SPEED_SIGN = (
    "the velocity has the wrong sign: the pose goes the other way. Correct the odometry's twist"
)
WRONG_FRAME = (
    "the velocity is in the wrong frame: it follows the odometry's axes, and should follow the "
    "body's, with x forward"
)
SPEED_OFF = (
    "the velocity and the pose disagree. Check the twist's frame and units, and that states come "
    "one domain.period apart"
)
TURN_SIGN = (
    "the yaw rate has the wrong sign: the heading turns the other way. Anticlockwise is positive"
)
TURN_OFF = "the yaw rate and the heading disagree. Check that it is given, in rad/s"
DRIVES_AGAINST = (
    "the velocity goes against the commands. Check the sign of the odometry and of the motors"
)
TURNS_AGAINST = (
    "the yaw rate goes against the commands. Check the sign of the odometry and of the steering"
)
LATE = "the scan is much later than the pose. Find what holds it up, such as a queue or a filter"
OUT_OF_SCALE = "the scan's ranges are all far past its range_max. Give them in metres"
# Signs for the motion forward, to the left and in yaw, and what it means if the scan shows that.
_SCAN_SHOWS = {
    (0, 0, 0): "the scan is frozen while the odometry moves. Check the lidar, or whether the "
    "wheels slip",
    (-1, -1, 1): "the scan shows the body driving the other way than its odometry. Check the "
    "odometry's sign, and the yaw in domain.scan.mount",
    (1, -1, -1): "the scan shows the body turning the other way than its odometry. Check the "
    "odometry's sign, and domain.scan.upside_down",
    (-1, 1, -1): "the scan shows the body moving the other way than its odometry. Check the "
    "odometry's sign",
}
_LAGGING = _SCAN_SHOWS[0, 0, 0], LATE


class OdometryCheck:
    """Compares the integral of the velocity with the way that the pose has gone."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._play_rad = PLAY_ALOFT_RAD if body.kind == MULTIROTOR else PLAY_RAD
        # With each sample, the sums so far: the way by the body's axes and by the odometry's, in
        # the complex plane, and the turn.
        self._window: deque[tuple[Sample, complex, complex, float]] = deque()
        self._pace = 0j, 0.0  # of the pose's last step, in m/s and rad/s

    def contradiction(self, now: Sample) -> str:
        self._add(now)
        (then, *before), (_, *after) = self._window[0], self._window[-1]
        way, way_unturned, turn = (new - old for new, old in zip(after, before, strict=True))
        gone = complex(*now.pose[:2]) - complex(*then.pose[:2])
        lag_m = FILTER_LAG_S * abs(_velocity(now) - _velocity(then))
        play_m = PLAY_M + PLAY_SHARE * max(abs(gone), abs(way)) + lag_m
        if abs(gone - way) > play_m:
            if abs(gone - way_unturned) < min(abs(gone + way), play_m):
                return WRONG_FRAME
            return SPEED_SIGN if abs(gone + way) < play_m else SPEED_OFF
        turned = math.remainder(now.pose[3] - then.pose[3] - turn.real, math.tau) + turn.real
        rates = [each.velocity[3] for each, *_ in self._window]
        lag_rad = FILTER_LAG_S * (max(rates) - min(rates))
        play_rad = self._play_rad + PLAY_SHARE * max(abs(turned), abs(turn)) + lag_rad
        if abs(turned - turn) > play_rad:
            return TURN_SIGN if abs(turned + turn) < play_rad else TURN_OFF
        return ""

    def against(self, drives: FloatArray) -> str:
        """Name the fault if the body keeps going the other way than all these commands."""
        if self._body.kind == MULTIROTOR:  # gusts and its own tilting move it every way
            return ""
        speeds, _, _, rates = zip(*(each.velocity for each, *_ in self._window), strict=True)
        if _is_against(drives[:, 0], speeds, AGAINST_MPS):
            return DRIVES_AGAINST
        turns = drives[:, 3]
        if self._body.kind == ACKERMANN:
            # A car turns by the way that it rolls, which is not yet the way that it is told to.
            turns = np.tan(turns) * abs(speeds[-1]) / self._body.wheelbase_m
            rates = tuple(np.sign(speeds) * rates)
        return TURNS_AGAINST if _is_against(turns, rates, AGAINST_RAD_PER_S) else ""

    def _add(self, now: Sample) -> None:
        window = self._window
        if not self._follows_on(now):
            window.clear()
            window.append((now, 0j, 0j, 0.0))
            return
        last, way, way_unturned, turn = window[-1]
        half_s = (now.stamp_s - last.stamp_s) / 2
        way += (_velocity(last) + _velocity(now)) * half_s
        way_unturned += (complex(*last.velocity[:2]) + complex(*now.velocity[:2])) * half_s
        turn += (last.velocity[3] + now.velocity[3]) * half_s
        window.append((now, way, way_unturned, turn))
        while now.stamp_s - window[0][0].stamp_s > WINDOW_S:
            window.popleft()

    def _follows_on(self, now: Sample) -> bool:
        """Say whether a sample follows the last with no gap and no estimator's correction."""
        if not self._window:
            return False
        last = self._window[-1][0]
        elapsed_s = now.stamp_s - last.stamp_s
        if not 0 < elapsed_s <= LONGEST_GAP_S:
            return False
        step = complex(*now.pose[:2]) - complex(*last.pose[:2])
        turn = math.remainder(now.pose[3] - last.pose[3], math.tau)
        (pace, rate), self._pace = self._pace, (step / elapsed_s, turn / elapsed_s)
        return abs(step - pace * elapsed_s) < PLAY_M and abs(turn - rate * elapsed_s) < PLAY_RAD


def _velocity(sample: Sample) -> complex:
    """Give the level velocity along the odometry's axes."""
    return complex(*sample.velocity[:2]) * cmath.rect(1, sample.pose[3])


CORRECTION_M = 0.3


class _Rival(NamedTuple):
    """Holds a cause, and two samples with the poses at which their scans then fit."""

    cause: str
    then: Sample
    now: Sample


class ScanCheck:
    """Compares the odometry's motion with the motion that the scans show.

    One odd window is no alarm, and two are. But a scan's lateness shows only while the motion
    changes, or as it begins, so for that one has to do.

    A crowd that flows one way looks like another motion of the body. So once anything has been seen
    to move by itself, only walls count, and a turn of the whole scene.
    """

    def __init__(self, matcher: ScanMatcher) -> None:
        self._matcher, self._movers_until_s = matcher, -math.inf
        self._shown, self._odd_windows = "", 0
        self._then: Sample | None = None
        self._track: deque[Sample] = deque()

    def contradiction(self, now: Sample) -> str:
        track, then = self._track, self._then
        new = not track or now.scan != track[-1].scan
        track.append(now)
        while not 0 <= now.stamp_s - track[0].stamp_s <= LATENESSES_S[-1] + 2 * SCAN_WINDOW_S:
            track.popleft()
        if not new or (then is not None and 0 < now.stamp_s - then.stamp_s < SCAN_WINDOW_S):
            return ""
        self._then = now
        if self._is_out_of_scale(now):
            self._then = None  # so that every scan is looked at
            return OUT_OF_SCALE
        shown, sure = self._what_it_shows(then, now) if then else ("", False)
        self._odd_windows = self._odd_windows + 1 if shown else 0
        # A body that sets off in a crowd's wake seems first to go backward, and then to lag.
        if self._shown not in ("", *_LAGGING) and shown in _LAGGING:
            self._odd_windows = 0
            if shown == LATE:
                self._movers_until_s = now.stamp_s + MOVERS_STAY_S
        self._shown, needed = shown, 1 if shown == LATE else 2
        return shown if self._odd_windows >= (needed if sure else WINDOWS_IF_NARROW) else ""

    def _is_out_of_scale(self, now: Sample) -> bool:
        """Say whether the ranges are in a smaller unit than metres.

        A driver writes one large number for no return, and not a different one on each beam.
        """
        finite_m = now.ranges_m[np.isfinite(now.ranges_m) & (now.ranges_m > 1)]
        beyond = len(finite_m) and finite_m.min() > max(now.geometry[3], NO_LIDAR_REACHES_M)
        return bool(beyond) and len(np.unique(finite_m)) > FEWEST_MISFITS

    def _what_it_shows(self, then: Sample, now: Sample) -> tuple[str, bool]:
        """Give the cause that the scans show, and whether a group of people could not fake it."""
        matcher = self._matcher
        if not (misfits := self._misfits(then, now)) or self._was_corrected(then, now):
            return "", False
        movers = now.stamp_s < self._movers_until_s
        if rival := self._rival(then, now, misfits, self._track):
            fitting_m = self._fitting_m(rival)
            turn = now.pose[3] - then.pose[3] - (rival.now.pose[3] - rival.then.pose[3])
            turned = abs(math.remainder(turn, math.tau)) > TURNED_RAD
            replayed = rival.then.stamp_s < then.stamp_s
            if rival.cause == LATE and not replayed and self._has_slipped(then, now, misfits):
                return "", False
            if fitting_m > GROUP_M and (turned or replayed or not movers):
                return rival.cause, True
            if not movers:
                telling = replayed or (turned and rival.cause != LATE)
                return rival.cause, telling and fitting_m > PERSON_M
        if movers or matcher.have_moved(then, now, SCAN_PLAY_M) >= FEWEST_MISFITS:
            self._movers_until_s = now.stamp_s + MOVERS_STAY_S
        then, now = matcher.walls(then), matcher.walls(now)
        rival = (
            self._rival(then, now, misfits, ()) if (misfits := self._misfits(then, now)) else None
        )
        return (rival.cause, True) if rival and self._fitting_m(rival) > GROUP_M else ("", False)

    def _was_corrected(self, then: Sample, now: Sample) -> bool:
        """Say whether the pose has taken a small step, and the scans fit by the velocity alone.

        Along an even corridor, a localiser's correction would otherwise pass for a late scan.
        """
        since = [each for each in self._track if each.stamp_s >= then.stamp_s]
        place = complex(*then.pose[:2]) + sum(
            (_velocity(a) + _velocity(b)) / 2 * (b.stamp_s - a.stamp_s) for a, b in pairwise(since)
        )
        reckoned = now._replace(pose=[place.real, place.imag, *now.pose[2:]])
        small = abs(place - complex(*now.pose[:2])) < CORRECTION_M
        return small and not self._misfits(then, reckoned)

    def _has_slipped(self, then: Sample, now: Sample, misfits: int) -> bool:
        """Say whether the scans fit once the heading is mended a little.

        On a winding way, one of the many latenesses has the true turn by luck.
        """
        poses = np.array([(then.pose, [*now.pose[:3], now.pose[3] + slip]) for slip in SLIPS_RAD])
        most = math.ceil(misfits / BETTER)
        return bool(self._matcher.misfits_if(then, now, poses, SCAN_PLAY_M, most).min() < most)

    def _fitting_m(self, rival: _Rival) -> float:
        """Give the width of the surfaces that bear a rival out."""
        return self._matcher.width_m(self._matcher.agreeing([rival.then], rival.now, SCAN_PLAY_M))

    def _misfits(self, then: Sample, now: Sample) -> int:
        """Count the misfits by the odometry, or give 0 if they are too few to doubt it."""
        misfits = self._matcher.misfits(then, now, SCAN_PLAY_M)
        tested = min(self._matcher.returns(now), MOST_TESTED)
        return misfits if misfits >= max(FEWEST_MISFITS, MISFIT_SHARE * tested) else 0

    def _rival(
        self, then: Sample, now: Sample, misfits: int, seen: Sequence[Sample]
    ) -> _Rival | None:
        """Find a motion that fits far better than the odometry's, or this scan in those `seen`."""
        matcher, most = self._matcher, math.ceil(misfits / BETTER)
        mirrored = [(then.pose, _mirrored(then, now, signs)) for signs in _SCAN_SHOWS]
        poses = np.concatenate([mirrored, self._poses_if_late(then, now)])
        counts = matcher.misfits_if(then, now, poses, SCAN_PLAY_M, most)

        def posed(cause: str, row: int) -> _Rival:
            before, after = poses[row].tolist()
            return _Rival(cause, then._replace(pose=before), now._replace(pose=after))

        best, late = int(counts[: len(mirrored)].argmin()), int(counts[len(mirrored) :].argmin())
        stands = best == 0 and counts[best] < most
        for old in () if stands else seen:
            if old.stamp_s <= then.stamp_s and matcher.is_alike(old, now, SCAN_PLAY_M):
                # An even line of walkers also repeats an old scan, but then the odometry fits it.
                again, odd = now._replace(pose=old.pose), matcher.misfits(old, now, SCAN_PLAY_M)
                if _is_far_better(matcher.misfits(old, again, SCAN_PLAY_M), min(misfits, odd)):
                    return _Rival(LATE, old, again)
        if counts[best] < most:
            return posed(list(_SCAN_SHOWS.values())[best], best)
        if _is_far_better(counts[len(mirrored) + late], misfits) and LATENESSES_S[late] > LATEST_S:
            return posed(LATE, len(mirrored) + late)
        return None

    def _poses_if_late(self, then: Sample, now: Sample) -> FloatArray:
        """Give, for each lateness, the two poses that the scans would belong to."""
        stamps_s = np.array([each.stamp_s for each in self._track])
        when_s = np.array([then.stamp_s, now.stamp_s]) - LATENESSES_S[:, None]
        nearest = np.searchsorted((stamps_s[:-1] + stamps_s[1:]) / 2, when_s)
        poses: FloatArray = np.array([each.pose for each in self._track])[nearest]
        return poses


def _is_far_better(misfits: int, than: int) -> bool:
    """Ask for a far better fit, since one of many delays may fit a sparse scan by luck."""
    return 2 * BETTER * (misfits + 1) < than


def _mirrored(then: Sample, now: Sample, signs: tuple[int, int, int]) -> list[float]:
    """Give the later pose as it would be, had the motion since the earlier had these signs."""
    start, heading = complex(*then.pose[:2]), cmath.rect(1, then.pose[3])
    way = (complex(*now.pose[:2]) - start) / heading
    place = start + heading * complex(signs[0] * way.real, signs[1] * way.imag)
    yaw = then.pose[3] + signs[2] * (now.pose[3] - then.pose[3])
    return [place.real, place.imag, now.pose[2], yaw]


def _is_against(wanted: FloatArray, rates: Sequence[float], play: float) -> bool:
    """Say whether the rates keep going against all that is wanted.

    One rate may be noise, so they are averaged. A body that only slows down may be coasting.
    """
    half = len(rates) // 2
    if half < FEWEST_AVERAGED:
        return False
    earlier, later = fmean(rates[:half]), fmean(rates[half:])
    way = math.copysign(1, later)
    if way * later < play or way * (later - earlier) < -play / 2:
        return False
    along = way * wanted
    return bool(along.max() <= 0 and along.min() < -play)


STRAYED_M = 0.3  # more than an autopilot wanders about a position that it holds
LASTS_M = 0.05  # kept beyond that, so that noise does not end an alarm
STRAY_PLAY_MPS, STRAY_PLAY_SHARE = 0.05, 0.2  # the share is of the speed, in whichever direction
NOISE_MPS = 0.1
FADES_S, FADING_SHARE = 0.8, 0.5  # momentum's time constant, and the most braking that it takes
ALOFT_M = 0.5  # under this an autopilot takes off and lands at its own pace

_BEARINGS = np.arange(12) * math.tau / 12
# Round the compass, and both ways on a third axis: a drone's climb, or the swing of a rover.
_WAYS = np.array([*((math.cos(b), math.sin(b), 0.0) for b in _BEARINGS), (0, 0, 1), (0, 0, -1)]).T

STRAYS = (
    "the vehicle moves against its commands: it goes on under a stop, or elsewhere than it is "
    "told. Look for wind or a slope, an autopilot's own avoidance, another sender of commands, or "
    "a controller that does not hold still"
)


class StrayCheck:
    """Finds a body that goes on under a stop, or goes elsewhere than it is told.

    In each of several directions, the commands allow some speed. So does the body's own momentum,
    which has to fade. The way that it makes beyond both adds up, and drains away while it makes
    none.
    """

    def __init__(self, body: Body) -> None:
        self._body, self._read_s = body, -math.inf
        self._swing_m = extent_m(body) if body.kind == DIFFERENTIAL else 0.0
        self._allowed_mps = self._strayed_m = np.zeros(_WAYS.shape[1])

    def contradiction(self, now: Sample, drives: FloatArray, now_s: float) -> str:
        """Name the fault if the body strays from all of `drives`, of which any may be in force."""
        elapsed_s, self._read_s = now_s - self._read_s, now_s
        speeds_mps = self._along_the_ways(np.array([now.velocity]), now)[0]
        own_mps = speeds_mps.clip(min=0) + NOISE_MPS
        if elapsed_s > max(LONGEST_GAP_S, 1.5 * self._body.period_s):
            self._allowed_mps = own_mps  # there is no telling what it was told meanwhile
            return self._verdict()
        momentum_mps = np.minimum(self._allowed_mps, own_mps)
        fading_mps2 = np.minimum(momentum_mps / FADES_S, FADING_SHARE * self._body.braking_mps2)
        told_mps = OVERSHOOT * self._along_the_ways(drives, now).max(axis=0)
        self._allowed_mps = np.maximum(told_mps, momentum_mps - fading_mps2 * elapsed_s)
        play_mps = STRAY_PLAY_MPS + STRAY_PLAY_SHARE * min(
            self._allowed_mps.max(), speeds_mps.max()
        )
        strayed_m = self._strayed_m + (speeds_mps - self._allowed_mps - play_mps) * elapsed_s
        over = self._verdict() and strayed_m.max() <= STRAYED_M
        self._strayed_m = strayed_m.clip(0, 0 if over else STRAYED_M + LASTS_M)
        return self._verdict()

    def _verdict(self) -> str:
        return STRAYS if self._strayed_m.max() > STRAYED_M else ""

    def _along_the_ways(self, velocities: FloatArray, now: Sample) -> FloatArray:
        """Project velocities onto each direction.

        A drone's momentum keeps its direction in the world, and wheels take theirs along.
        """
        forward, left, up, turn = velocities.T
        if self._body.kind == MULTIROTOR:
            level = (forward + 1j * left) * cmath.rect(1, now.pose[3])
            axes = level.real, level.imag, up if now.pose[2] > ALOFT_M else np.zeros_like(up)
        else:
            axes = forward, np.zeros_like(forward), turn * self._swing_m
        along: FloatArray = np.transpose(axes) @ _WAYS
        return along
