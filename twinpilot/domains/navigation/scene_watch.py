"""Doubts a scan that is alive, but shows a scene which cannot follow from the one before."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.body import MULTIROTOR, Body
from twinpilot.domains.navigation.motion import STILL
from twinpilot.domains.navigation.scan_match import ScanMatcher
from twinpilot.domains.navigation.scan_watch import SHOWS_M, Sample

NOISES, LEAST_PLAY_M, MOST_PLAY_M = 5, 0.02, 0.3  # the first is in median changes of a beam
POSE_PLAY = 1.5  # times as much, where the pose's own noise comes in
FEWEST_MISFITS = 2  # returns, which may be strays
BETTER = 4  # times as many misfits by the odometry as at rest
LEFT_SHARE = 0.05  # of its returns, up to which a scan counts as emptied
SMALL_M = 1.0  # across, for a thing that may really have been taken away
RISEN_M, SETTLES_S = 0.08, 0.3
RECEDED_M = 0.1
DRIVEN = 1.3  # the most that the pose goes, for each metre that the velocity makes
RETRY_AFTER_S = 5.0

FROZEN = "the scan is frozen but for its noise. Check the lidar, or whether the wheels slip"
EMPTY = "the scan is suddenly empty. Check the lidar; if the way really is clear, engage anew"
RECEDED = "all the scan's ranges have suddenly grown alike. Check the lidar"


class SceneWatch:
    """It begins from a first sample, which is believed."""

    def __init__(self, body: Body, matcher: ScanMatcher, patience_s: float, first: Sample) -> None:
        self._matcher, self._believed = matcher, first
        self._frozen = _Frozen(matcher, _trial_m(body, patience_s), first)
        self._emptied, self._receded = _Emptied(matcher, body.kind == MULTIROTOR, first), False

    def doubt(self, now: Sample, *, steady: bool) -> str:
        """If `steady`, the pose has gone where its velocity led, so it is not the one at fault."""
        if now.scan == self._believed.scan:
            return ""
        if self._emptied.found_in(self._believed, now):
            return EMPTY
        if self._frozen.found_in(now):
            return FROZEN
        shift_m, alike = self._matcher.outward_shift(self._believed, now)
        self._receded = shift_m > RECEDED_M and (self._receded or (alike and steady))
        return RECEDED if self._receded else ""

    def believe(self, now: Sample) -> None:
        if now.scan != self._believed.scan:
            self._believed = now
            self._frozen.believe(now)
            self._emptied.believe(now)


class _Frozen:
    """Finds a scan that stays as it was but for its noise, while the odometry moves.

    Wheels that slip look the same. So if there is room for it, the body gets one more try.
    """

    def __init__(self, matcher: ScanMatcher, trial_m: float, first: Sample) -> None:
        self._matcher, self._trial_m = matcher, trial_m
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
        gone_m = math.dist(self._anchor.pose[:2], now.pose[:2])
        return not self._tried and self._matcher.nearest_m(self._anchor) - gone_m > self._trial_m


class _Emptied:
    """Finds a scan that has suddenly lost the surfaces which were in plain sight.

    One small thing may really have gone. A drone may have risen past the top of any.
    """

    def __init__(self, matcher: ScanMatcher, flies: bool, first: Sample) -> None:
        self._matcher, self._flies = matcher, flies
        self._height_m, self._returns = first.pose[2], matcher.returns(first)
        self._unsettled_s = -math.inf

    def found_in(self, first: Sample, now: Sample) -> bool:
        if self._matcher.returns(now) > LEFT_SHARE * self._returns:
            return False
        if first.stamp_s - self._unsettled_s < SETTLES_S:
            return False
        lost = self._matcher.still_in_sight(first, now)
        if len(lost) < FEWEST_MISFITS:
            return False
        small = np.ptp(lost, axis=0).max() < SMALL_M
        return not (small and now.stamp_s - first.stamp_s > RETRY_AFTER_S)

    def believe(self, now: Sample) -> None:
        """What shows only for a moment, as the ground does on a bump, is not missed."""
        if self._returns == 0 or (self._flies and abs(now.pose[2] - self._height_m) > RISEN_M):
            self._unsettled_s, self._height_m = now.stamp_s, now.pose[2]
        self._returns = self._matcher.returns(now)


def _trial_m(body: Body, patience_s: float) -> float:
    """Give the room that a body needs to set off blind, be found out, and stop again."""
    blind_s = 2 * patience_s
    speed_mps = min(body.acceleration_mps2 * blind_s, body.max_speed_mps)
    length_m = 2 * (body.half_length_m + body.radius_m)
    return speed_mps * blind_s + speed_mps**2 / (2 * body.braking_mps2) + length_m
