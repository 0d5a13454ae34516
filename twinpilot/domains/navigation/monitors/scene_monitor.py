"""Doubts a scan that is alive, but shows a scene which cannot follow from the one before.

Among things that move, much can follow. There only what has stood still counts, and changes that
are too wide and too sudden for people to make.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from twinpilot.domains.navigation.model.body import MULTIROTOR, STILL, Body
from twinpilot.domains.navigation.monitors.scan_match import GROUP_M, Points, ScanMatcher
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
DRIFTS_AFTER_M = 2.0  # along an even corridor, where odometry that drifts would come to misfit
WAVERS_RAD = 0.025  # of the heading, by which the far walls of a corridor would misfit
RETRY_AFTER_S = 5.0
LOOKS_BACK_S, MOVED_M = 0.6, 0.06
STOOD_AT_S = ((0.2, 0.4), (0.4, LOOKS_BACK_S))  # spans of time before a scan
RUNNER_MPS = 5.0
ENCLOSED_SHARE = 0.9  # of the beams, which people do not fill
TOGETHER_M = 5.0  # across, within which people leave as a group
IN_FOOTSTEPS = 5  # misfits
ABRUPT = 3  # times the median change of a beam since

FROZEN = "the scan is frozen but for its noise. Check the lidar, or whether the wheels slip"
EMPTY = (
    "the scan has suddenly lost all or a wide part of its returns. Check the lidar; if the way "
    "really is clear, engage anew, or reset the agent"
)
RECEDED = "all the scan's ranges have suddenly grown alike. Check the lidar"


class Scene:
    """Holds a believed sample, with the `earlier` ones that say whether anything in it moves."""

    def __init__(self, matcher: ScanMatcher, sample: Sample, before: Sequence[Sample] = ()) -> None:
        self._matcher, self.sample, self.returns = matcher, sample, matcher.returns(sample)
        self.earlier = [each for each in before if sample.stamp_s - each.stamp_s < LOOKS_BACK_S]

    def followed_by(self, sample: Sample) -> Scene:
        return Scene(self._matcher, sample, [*self.earlier, self.sample])

    def _has_movers(self) -> bool:
        moved = (self._matcher.have_moved(each, self.sample, MOVED_M) for each in self.earlier)
        return any(count > FEWEST_MISFITS for count in moved)

    def _may_have_movers(self) -> bool:
        """Say whether anything seems to move, if only what is thin or far and meets one beam."""
        misfits = (self._matcher.misfits(each, self.sample, MOVED_M) for each in self.earlier)
        return any(count >= FEWEST_MISFITS for count in misfits)

    def _standing(self) -> Sample:
        """Give the sample with only what has stood still, or with too short a past, only walls.

        A sparse scan meets a thin thing only now and then, so once in each span of time is enough.
        """
        if not self.may_have_movers:
            return self.sample
        standing, now_s = self.sample, self.sample.stamp_s
        for least_s, most_s in STOOD_AT_S:
            span = [each for each in self.earlier if least_s <= now_s - each.stamp_s < most_s]
            if not span:
                return self._matcher.walls(self.sample)
            standing = self._matcher.agreeing(span, standing, MOVED_M)
        return standing

    # These are costly, and are asked for only when a scan is suspect.
    has_movers = cached_property(_has_movers)
    may_have_movers = cached_property(_may_have_movers)
    standing = cached_property(_standing)

    def walls_if_crowded(self, then: Sample, now: Sample) -> tuple[Sample, Sample]:
        """Give the two samples, or among movers only the walls of this scene and of `now`."""
        if not self.has_movers:
            return then, now
        return self._matcher.walls(self.sample), self._matcher.walls(now)


class SceneMonitor:
    """Finds a scan that has frozen, emptied or receded since the one that was last `believed`."""

    def __init__(self, body: Body, matcher: ScanMatcher, patience_s: float, first: Sample) -> None:
        self._matcher, self.believed = matcher, Scene(matcher, first)
        setting_off_mps = min(body.acceleration_mps2 * 2 * patience_s, body.max_speed_mps)
        self._frozen = _FrozenScanCheck(
            matcher, body, _room_m(body, setting_off_mps, patience_s), self.believed
        )
        self._lost = _LostReturnsCheck(
            matcher, body, _room_m(body, body.max_speed_mps, patience_s), self.believed
        )
        self._receded: Sample | None = None  # the surfaces, as they were before

    def doubt(self, now: Sample, *, steady: bool) -> str:
        """Name what is wrong with the scan, if anything.

        If `steady`, the pose has gone where its velocity led, so it is not the one at fault.
        """
        if self._lost.found_in(now):
            return EMPTY
        if now.scan == self.believed.sample.scan:
            return ""
        if self._frozen.found_in(now):
            return FROZEN
        if self._receded is None:
            self._receded = self._newly_receded(now) if steady else None
        elif self._matcher.outward_shift(self._receded, now)[0] <= RECEDED_M:
            self._receded = None
        return RECEDED if self._receded else ""

    def believe(self, now: Sample) -> None:
        if now.scan != self.believed.sample.scan:
            self.believed = self.believed.followed_by(now)
            self._frozen.believe(self.believed)
            self._lost.believe(self.believed)

    def _newly_receded(self, now: Sample) -> Sample | None:
        """Give the surfaces that have all receded alike, unless they may be people who run off."""
        matcher, scene = self._matcher, self.believed
        if not (shift_m := self._receded_m(scene.sample, now)):
            return None
        if not scene.earlier:
            enclosed = scene.returns > ENCLOSED_SHARE * len(now.ranges_m)
            surfaces = scene.sample if enclosed else matcher.walls(scene.sample)
        else:
            outruns = shift_m > RECEDED_M + RUNNER_MPS * (now.stamp_s - scene.sample.stamp_s)
            sure = outruns and matcher.width_m(scene.sample) > GROUP_M
            surfaces = scene.sample if sure else scene.standing
        return surfaces if self._receded_m(surfaces, now) else None

    def _receded_m(self, surfaces: Sample, now: Sample) -> float:
        """Give how far the surfaces have receded, or 0 if not by much or not alike."""
        shift_m, alike = self._matcher.outward_shift(surfaces, now)
        return shift_m if alike and shift_m > RECEDED_M else 0.0


class _FrozenScanCheck:
    """Finds a scan that stays as it was but for its noise, while the odometry moves.

    Wheels that slip look the same. So if there is room for it, the body gets one more try.
    """

    def __init__(self, matcher: ScanMatcher, body: Body, room_m: float, first: Scene) -> None:
        self._matcher, self._body, self._room_m = matcher, body, room_m
        self._scene, self._anchor = first, first.sample  # where the scan was first as it is
        self._found: Sample | None = None  # where it was found frozen
        self._changed = self._tried = False
        self._stamp_s, self._way = first.sample.stamp_s, 0.0  # metres or radians, by the velocity

    def found_in(self, now: Sample) -> bool:
        then, matcher = self._found or self._anchor, self._matcher
        play_m = max(NOISES * matcher.change_m(then, now), LEAST_PLAY_M)
        changes = FEWEST_MISFITS + 1
        if play_m < MOST_PLAY_M:
            changes = matcher.misfits(then, now._replace(pose=then.pose), play_m, changes)
        self._changed = changes > FEWEST_MISFITS
        if self._changed:
            self._found = None
        elif self._found is None:
            self._suspect(now, play_m, changes)
        elif now.stamp_s - then.stamp_s > RETRY_AFTER_S and self._has_a_try(now):
            self._begin_at(now)
            self._tried = True
        return self._found is not None

    def believe(self, scene: Scene) -> None:
        if self._changed:
            self._begin_at(scene.sample)
            self._scene, self._tried = scene, False
        self._lasts = not self._changed  # for more than the scan that is judged

    def _suspect(self, now: Sample, play_m: float, changes: int) -> None:
        anchor, rate = self._anchor, max(math.hypot(*now.velocity[:2]), abs(now.velocity[3]))
        self._way += rate * (now.stamp_s - self._stamp_s)
        self._stamp_s = now.stamp_s
        turned = abs(math.remainder(now.pose[3] - anchor.pose[3], math.tau))
        gone = max(math.dist(anchor.pose[:2], now.pose[:2]), turned)
        if gone > DRIVEN * self._way + SHOWS_M:  # an estimator has corrected the pose
            self._begin_at(now)
        elif rate > STILL and gone > play_m:
            play_m *= POSE_PLAY
            yaw = anchor.pose[3] if turned < WAVERS_RAD else now.pose[3]
            misfits = self._matcher.misfits(anchor, now._replace(pose=[*now.pose[:3], yaw]), play_m)
            if misfits > FEWEST_MISFITS + BETTER * changes:
                self._found = None if self._may_keep_pace(now, play_m, misfits) else now
            if self._found is None and gone > DRIFTS_AFTER_M:
                self._begin_at(now)

    def _may_keep_pace(self, now: Sample, play_m: float, misfits: int) -> bool:
        """Say whether the misfits may be on things that go along with the body.

        What stood still does not. But one who walks in another's footsteps passes for standing, so
        most of them have to be on that.
        """
        matcher, anchor = self._matcher, self._anchor
        if not self._scene.may_have_movers:
            return False
        if play_m > MOST_PLAY_M:  # among movers, so much change is not noise
            return True
        if self._is_abrupt(now):
            return False
        stood = self._scene.standing
        left = matcher.newcomers(now, stood._replace(pose=anchor.pose), play_m)
        came = matcher.newcomers(anchor, stood._replace(pose=now.pose), play_m)
        return left + came <= max(IN_FOOTSTEPS, misfits / 2)

    def _is_abrupt(self, now: Sample) -> bool:
        """Say whether several things fell into step at a stroke, and not by the body's braking.

        A body that weaves has a moment with no turn, so that has to last for two scans.
        """
        matcher, then, anchor = self._matcher, self._scene.earlier[-2:][0], self._scene.sample
        braked_m = 2 * math.dist(then.velocity, anchor.velocity) * (anchor.stamp_s - then.stamp_s)
        since_m = ABRUPT * matcher.change_m(anchor, now) + LEAST_PLAY_M
        abrupt = matcher.change_m(then, anchor) > since_m + braked_m
        return abrupt and self._lasts and matcher.width_m(now) > SMALL_M

    def _begin_at(self, now: Sample) -> None:
        self._anchor, self._found, self._stamp_s, self._way = now, None, now.stamp_s, 0.0

    def _has_a_try(self, now: Sample) -> bool:
        surfaces = self._matcher.surfaces(self._anchor)
        return not (self._tried or _in_the_way(self._body, now, surfaces, self._room_m))


class _LostReturnsCheck:
    """Finds a scan that has suddenly lost surfaces which were in plain sight: all, or a wide part.

    They may really have gone, so after a while the body drives on, though never up to where they
    were. It stays put if the whole scan is empty and they were too wide to be one thing. Those that
    were moving are not waited for.
    """

    def __init__(self, matcher: ScanMatcher, body: Body, room_m: float, first: Scene) -> None:
        self._matcher, self._body, self._room_m = matcher, body, room_m
        self._last = self._fullest = first  # a lidar may take several scans to die
        self._height_m, self._unsettled_s = first.sample.pose[2], -math.inf
        self._points, self._since_s, self._across_m = NOWHERE, -math.inf, 0.0

    def found_in(self, now: Sample) -> bool:
        if len(self._points):
            in_sight, met = self._matcher.sightings(self._points, now)
            missing = np.count_nonzero(in_sight & ~met) >= FEWEST_MISFITS
            self._points = self._points[~met] if missing else NOWHERE
        if not len(self._points) and (loss := self._loss(now)):
            self._points, self._across_m = loss
            self._since_s = now.stamp_s
        return bool(len(self._points)) and self._holds(now)

    def believe(self, scene: Scene) -> None:
        """Take a scene as sound.

        What shows only for a moment, as the ground does on a bump, is not missed. Nor is anything
        that a drone may have risen past.
        """
        matcher, now, fullest = self._matcher, scene.sample, self._fullest.sample
        rose = self._body.kind == MULTIROTOR and abs(now.pose[2] - self._height_m) > RISEN_M
        if rose or not self._last.returns:
            self._unsettled_s, self._height_m = now.stamp_s, now.pose[2]
        fades = scene.returns < FULL_SHARE * self._fullest.returns
        recent = now.stamp_s - fullest.stamp_s < FADES_WITHIN_S
        if not (fades and recent and matcher.newcomers(fullest, now, NEW_M) <= FEWEST_MISFITS):
            self._fullest = scene
        self._last = scene

    def _loss(self, now: Sample) -> tuple[Points, float] | None:
        """Give the points that have vanished, and how far across those were that stood still."""
        matcher, last, beam_rad = self._matcher, self._last, abs(now.geometry[1])
        if last.sample.stamp_s - self._unsettled_s < SETTLES_S:
            return None
        returns = matcher.returns(now)
        if returns < LEFT_SHARE * self._fullest.returns:
            scene, fewest = self._fullest, float(FEWEST_MISFITS)
        elif (last.returns - returns) * beam_rad > WIDE_RAD:
            scene, fewest = last, WIDE_RAD / beam_rad
        else:
            return None
        lost = stood = self._missing(scene.sample, now)
        if scene.has_movers:
            # People leave a few at a time, and those who leave together are together.
            if _across_m(lost) > TOGETHER_M and matcher.gone_m(last.sample, now) > GROUP_M:
                stood = self._missing(scene.standing, now)
            else:
                lost = stood = self._missing(matcher.walls(scene.sample), now)
        return (lost, _across_m(stood)) if len(lost) >= fewest else None

    def _missing(self, then: Sample, now: Sample) -> Points:
        points = self._matcher.surfaces(then)
        in_sight, met = self._matcher.sightings(points, now)
        missing: Points = points[in_sight & ~met]
        return missing

    def _holds(self, now: Sample) -> bool:
        if now.stamp_s - self._since_s < RETRY_AFTER_S:
            return True
        if self._across_m < SMALL_M:
            self._points = NOWHERE
            return False
        blind = not len(self._matcher.surfaces(now)) and self._across_m > ONE_THING_M
        return blind or _in_the_way(self._body, now, self._points, self._room_m)


def _across_m(points: Points) -> float:
    return math.hypot(np.ptp(points.real), np.ptp(points.imag)) if len(points) else 0.0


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
