"""Doubts a scan that is alive, but shows a scene which cannot follow from the one before."""

from __future__ import annotations

import cmath
import math

import numpy as np

from twinpilot.domains.navigation.model.body import MULTIROTOR, STILL, Body
from twinpilot.domains.navigation.monitors.scan_match import Points, ScanMatcher
from twinpilot.domains.navigation.monitors.scan_monitor import SHOWS_M, Sample

NOISES, LEAST_PLAY_M, MOST_PLAY_M = 5, 0.02, 0.3  # the first is in median changes of a beam
POSE_PLAY = 1.5  # times as much, where the pose's own noise comes in
FEWEST_MISFITS = 2  # returns, which may be strays
BETTER = 4  # times as many misfits by the odometry as at rest
LEFT_SHARE = 0.05  # of its returns, under which a scan counts as emptied
FULL_SHARE, FADES_WITHIN_S, NEW_M = 0.9, 0.6, 0.1
WIDE_RAD = 0.4
SMALL_M, ONE_THING_M = 1.2, 3.0  # across; what is small is not even remembered
RISEN_M, SETTLES_S = 0.08, 0.3
BESIDE_M = 0.15
NOWHERE: Points = np.empty(0, np.complex128)
RECEDED_M = 0.1
DRIVEN = 1.3  # the most that the pose goes, for each metre that the velocity makes
RETRY_AFTER_S = 5.0

FROZEN = "the scan is frozen but for its noise. Check the lidar, or whether the wheels slip"
EMPTY = (
    "the scan has suddenly lost all or a wide part of its returns. Check the lidar; if the way "
    "really is clear, engage anew, or reset the agent"
)
RECEDED = "all the scan's ranges have suddenly grown alike. Check the lidar"


class SceneMonitor:
    """Finds a scan that has frozen, emptied or receded since `first`, which is believed."""

    def __init__(self, body: Body, matcher: ScanMatcher, patience_s: float, first: Sample) -> None:
        self._matcher, self._believed = matcher, first
        setting_off_mps = min(body.acceleration_mps2 * 2 * patience_s, body.max_speed_mps)
        self._frozen = _FrozenScanCheck(
            matcher, body, _room_m(body, setting_off_mps, patience_s), first
        )
        self._lost = _LostReturnsCheck(
            matcher, body, _room_m(body, body.max_speed_mps, patience_s), first
        )
        self._receded = False

    def doubt(self, now: Sample, *, steady: bool) -> str:
        """Name what is wrong with the scan, if anything.

        If `steady`, the pose has gone where its velocity led, so it is not the one at fault.
        """
        if self._lost.found_in(now):
            return EMPTY
        if now.scan == self._believed.scan:
            return ""
        if self._frozen.found_in(now):
            return FROZEN
        shift_m, alike = self._matcher.outward_shift(self._believed, now)
        self._receded = shift_m > RECEDED_M and (self._receded or (alike and steady))
        return RECEDED if self._receded else ""

    def believe(self, now: Sample) -> None:
        if now.scan != self._believed.scan:
            self._believed = now
            self._frozen.believe(now)
            self._lost.believe(now)


class _FrozenScanCheck:
    """Finds a scan that stays as it was but for its noise, while the odometry moves.

    Wheels that slip look the same. So if there is room for it, the body gets one more try.
    """

    def __init__(self, matcher: ScanMatcher, body: Body, room_m: float, first: Sample) -> None:
        self._matcher, self._body, self._room_m = matcher, body, room_m
        self._anchor = first  # where the scan was first as it is
        self._found: Sample | None = None  # where it was found frozen
        self._changed = self._tried = False
        self._stamp_s, self._way = first.stamp_s, 0.0  # metres or radians, by the velocity

    def found_in(self, now: Sample) -> bool:
        then, matcher = self._found or self._anchor, self._matcher
        play_m = max(NOISES * matcher.change_m(then, now), LEAST_PLAY_M)
        changes = math.inf
        if play_m < MOST_PLAY_M:
            changes = matcher.misfits(then, now._replace(pose=then.pose), play_m)
        self._changed = changes > FEWEST_MISFITS
        if self._changed:
            self._found = None
        elif self._found is None:
            self._suspect(now, play_m, changes)
        elif now.stamp_s - then.stamp_s > RETRY_AFTER_S and self._has_a_try(now):
            self._begin_at(now)
            self._tried = True
        return self._found is not None

    def believe(self, now: Sample) -> None:
        if self._changed:
            self._begin_at(now)
            self._tried = False

    def _suspect(self, now: Sample, play_m: float, changes: float) -> None:
        anchor, rate = self._anchor, max(math.hypot(*now.velocity[:2]), abs(now.velocity[3]))
        self._way += rate * (now.stamp_s - self._stamp_s)
        self._stamp_s = now.stamp_s
        turned = abs(math.remainder(now.pose[3] - anchor.pose[3], math.tau))
        gone = max(math.dist(anchor.pose[:2], now.pose[:2]), turned)
        if gone > DRIVEN * self._way + SHOWS_M:  # an estimator has corrected the pose
            self._begin_at(now)
        elif rate > STILL and gone > play_m:
            misfits = self._matcher.misfits(anchor, now, POSE_PLAY * play_m)
            self._found = now if misfits > FEWEST_MISFITS + BETTER * changes else None

    def _begin_at(self, now: Sample) -> None:
        self._anchor, self._found, self._stamp_s, self._way = now, None, now.stamp_s, 0.0

    def _has_a_try(self, now: Sample) -> bool:
        surfaces = self._matcher.surfaces(self._anchor)
        return not (self._tried or _in_the_way(self._body, now, surfaces, self._room_m))


class _LostReturnsCheck:
    """Finds a scan that has suddenly lost surfaces which were in plain sight: all, or a wide part.

    They may really have gone, so after a while the body drives on, though never up to where they
    were. It stays put if the whole scan is empty and they were too wide to be one thing.
    """

    def __init__(self, matcher: ScanMatcher, body: Body, room_m: float, first: Sample) -> None:
        self._matcher, self._body, self._room_m = matcher, body, room_m
        self._last = self._fullest = first  # a lidar may take several scans to die
        self._height_m, self._unsettled_s = first.pose[2], -math.inf
        self._points, self._since_s, self._across_m = NOWHERE, -math.inf, 0.0

    def found_in(self, now: Sample) -> bool:
        if len(self._points):
            in_sight, met = self._matcher.sightings(self._points, now)
            missing = np.count_nonzero(in_sight & ~met) >= FEWEST_MISFITS
            self._points = self._points[~met] if missing else NOWHERE
        if len(vanished := self._vanished(now)) and not len(self._points):
            self._points, self._since_s = vanished, now.stamp_s
            self._across_m = math.hypot(np.ptp(vanished.real), np.ptp(vanished.imag))
        return bool(len(self._points)) and self._holds(now)

    def believe(self, now: Sample) -> None:
        """Take a sample as sound.

        What shows only for a moment, as the ground does on a bump, is not missed. Nor is anything
        that a drone may have risen past.
        """
        matcher, fullest = self._matcher, self._fullest
        rose = self._body.kind == MULTIROTOR and abs(now.pose[2] - self._height_m) > RISEN_M
        if rose or not matcher.returns(self._last):
            self._unsettled_s, self._height_m = now.stamp_s, now.pose[2]
        fades = matcher.returns(now) < FULL_SHARE * matcher.returns(fullest)
        recent = now.stamp_s - fullest.stamp_s < FADES_WITHIN_S
        if not (fades and recent and matcher.newcomers(fullest, now, NEW_M) <= FEWEST_MISFITS):
            self._fullest = now
        self._last = now

    def _vanished(self, now: Sample) -> Points:
        matcher, beam_rad = self._matcher, abs(now.geometry[1])
        if self._last.stamp_s - self._unsettled_s < SETTLES_S:
            return NOWHERE
        if matcher.returns(now) < LEFT_SHARE * matcher.returns(self._fullest):
            then, fewest = self._fullest, float(FEWEST_MISFITS)
        elif (matcher.returns(self._last) - matcher.returns(now)) * beam_rad > WIDE_RAD:
            then, fewest = self._last, WIDE_RAD / beam_rad
        else:
            return NOWHERE
        points = matcher.surfaces(then)
        in_sight, met = matcher.sightings(points, now)
        vanished: Points = points[in_sight & ~met]
        return vanished if len(vanished) >= fewest else NOWHERE

    def _holds(self, now: Sample) -> bool:
        if now.stamp_s - self._since_s < RETRY_AFTER_S:
            return True
        if self._across_m < SMALL_M:
            self._points = NOWHERE
            return False
        blind = not len(self._matcher.surfaces(now)) and self._across_m > ONE_THING_M
        return blind or _in_the_way(self._body, now, self._points, self._room_m)


def _room_m(body: Body, speed_mps: float, patience_s: float) -> float:
    """Give the room that a body needs to go on blind, be found out, and stop."""
    length_m = 2 * (body.half_length_m + body.radius_m)
    return 2 * patience_s * speed_mps + speed_mps**2 / (2 * body.braking_mps2) + length_m


def _in_the_way(body: Body, now: Sample, points: Points, room_m: float) -> bool:
    """Say whether any point is in the body's way. Wheels go forward or back, a drone any way."""
    seen = (points - complex(*now.pose[:2])) / cmath.rect(1, now.pose[3])
    beside_m = room_m if body.kind == MULTIROTOR else body.half_width_m + BESIDE_M
    behind_m = room_m * body.max_reverse_mps / body.max_speed_mps
    return bool(
        ((-behind_m < seen.real) & (seen.real < room_m) & (abs(seen.imag) < beside_m)).any()
    )
