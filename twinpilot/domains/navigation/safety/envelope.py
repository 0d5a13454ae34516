"""Navigation's envelope: after a command, the body can still stop in space seen to be free."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    MULTIROTOR,
    Body,
    Drive,
    Motion,
    Rules,
    action_of,
    clip,
    drive_of,
    limited,
    measured,
    standing,
)
from twinpilot.domains.navigation.model.geometry import KeepOuts, Site, depth_m
from twinpilot.domains.navigation.monitors.response import BRAKING
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS
from twinpilot.domains.navigation.perception.views import turned_within
from twinpilot.domains.navigation.safety import sweep as paths
from twinpilot.domains.navigation.safety.heights import VerticalRoom, harm_from_height, is_low
from twinpilot.domains.navigation.sensors import POSE, VELOCITY, VERTICAL
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import MEASURED, Action, FloatArray, Readings, Setpoint, Situation

CRAWL_MPS = 0.1
SETTING_OFF_MPS = 0.8
NUDGE_S = 0.06  # speeds are tried this much acceleration apart


@compiled
def slower(body: Body, wanted: Drive, speed_mps: float) -> Drive:
    """Return the same curve at a lower speed."""
    share = speed_mps / math.hypot(wanted[0], wanted[1])
    turn = wanted[3] if body.kind in (ACKERMANN, MULTIROTOR) else wanted[3] * share
    return wanted[0] * share, wanted[1] * share, wanted[2], turn


@compiled
def alternatives(body: Body, motion: Motion, wanted: Drive) -> list[Drive]:
    """List what the gate tries in place of an unsafe drive: slower, straighter, then a stop."""
    forward, left, up, turn = wanted
    now_mps, nudge_mps = math.hypot(motion.forward, motion.left), body.braking_mps2 * NUDGE_S
    level, tried_mps, drives = (forward, left, 0.0, turn), math.hypot(forward, left), []
    if up != 0:
        drives.append(level)
    for speed_mps in (now_mps + nudge_mps, now_mps, now_mps - nudge_mps, now_mps / 2, CRAWL_MPS):
        if CRAWL_MPS <= speed_mps < tried_mps:
            drives.append(slower(body, level, speed_mps))
            tried_mps = speed_mps
    onward_mps = math.copysign(min(abs(forward), max(now_mps - nudge_mps, CRAWL_MPS)), forward)
    if body.kind != MULTIROTOR and now_mps < SETTING_OFF_MPS and abs(forward) > CRAWL_MPS:
        drives.append((forward, 0.0, 0.0, 0.0))  # until its tail is clear of the blind spot
    if body.kind == MULTIROTOR:
        drives += [(0.0, 0.0, up, turn), (0.0, 0.0, up / 3, turn), (0.0, 0.0, 0.0, turn)]
    elif body.kind == ACKERMANN:
        drives += [(onward_mps, 0.0, 0.0, motion.turn), (onward_mps, 0.0, 0.0, 0.0)]
    else:
        drives += [(onward_mps, 0.0, 0.0, turn), (onward_mps, 0.0, 0.0, 0.0)]
        drives += [(0.0, 0.0, 0.0, turn), (0.0, 0.0, 0.0, turn / 4)]
    drives.append((0.0, 0.0, 0.0, motion.turn if body.kind == ACKERMANN else 0.0))
    if body.kind != MULTIROTOR and now_mps > CRAWL_MPS:  # if a stop is too late, perhaps a swerve
        creep_mps = math.copysign(CRAWL_MPS, motion.forward)
        drives += [(creep_mps, 0.0, 0.0, side * body.max_turn / 2) for side in (1.0, -1.0)]
    return drives


LANDING_PLAY_M = 0.2
NOISE_M2 = 5e-4  # a stop that seems to graze the margin by this little is still safe


@compiled
def harm_of(
    body: Body,
    rules: Rules,
    path: FloatArray,
    views: FloatArray,
    points: FloatArray,
    vertical: FloatArray,
    unranged: FloatArray,
    surveyed: FloatArray,
    landing: bool,
) -> float:
    """Add up a path's harm from obstacles, from unseen space and, for a drone, from its height."""
    if len(path) == paths.MOST_STEPS:  # it never came to rest, so the sooner it slows the better
        return float(path[-1, paths.TRAVEL])
    harm = paths.harm_from_obstacles(body, rules, path, points)
    harm += paths.harm_from_the_unseen(body, rules, path, views, surveyed)
    if body.kind == MULTIROTOR:
        ends_m = min(
            depth_m(surveyed, path[0, paths.X], path[0, paths.Y]),
            depth_m(surveyed, path[-1, paths.X], path[-1, paths.Y]),
        )
        vouched = ends_m > body.radius_m
        harm += harm_from_height(body, rules, path, vertical, unranged, vouched, landing)
    return harm


def _may_be(body: Body) -> tuple[Body, ...]:
    """Return the bodies to check, since a drone may or may not hold its course as it yaws."""
    unknown = body.kind == MULTIROTOR and not body.holds_course
    return (body, body._replace(holds_course=True)) if unknown else (body,)


class NavigationEnvelope:
    """Rates each action by the harm along the path that it commits the body to."""

    promise: Literal["envelope"] = "envelope"

    def __init__(
        self,
        body: Body,
        rules: Rules,
        site: Site,
        keep_outs: KeepOuts,
        vertical_room: VerticalRoom,
        goal_tolerance_m: float,
    ) -> None:
        self._body, self._rules, self._site, self._keep_outs = body, rules, site, keep_outs
        self._vertical_room, self._landing_m = vertical_room, goal_tolerance_m + LANDING_PLAY_M

    def holding(self, readings: Readings) -> Setpoint:
        now = self._motion(readings, 0.0)
        # A skid or a noisy gyro can look like more steering than there is, and a stop repeats it.
        turn = clip(now.turn, self._body.max_turn) if self._body.kind == ACKERMANN else now.turn
        return action_of(self._body, (now.forward, now.left, now.up, turn))

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        return action_of(self._body, self._limited(situation, action))

    def risk(self, situation: Situation, action: Action, timing: Timing) -> float:
        body, readings = self._as_measured(situation.readings), situation.readings
        drive, landing = self._limited(situation, action), self._landing(situation)
        paths_taken = (self._path(each, situation, drive, timing) for each in _may_be(body))
        harm = max(self._harm(situation, path, landing) for path in paths_taken)
        if body.kind == MULTIROTOR and not landing and is_low(self._rules, readings[POSE][2]):
            harm += math.hypot(drive[0], drive[1]) * timing.hold_s * body.radius_m
        stops = action_of(body, drive) == self.backup(situation.setpoint)[0]
        return 0.0 if stops and harm < NOISE_M2 else harm / (1 + harm)

    def alternatives(self, situation: Situation, action: Action) -> Iterable[Action]:
        motion = self._motion(situation.readings, situation.setpoint[-1])
        drives = alternatives(self._body, motion, self._limited(situation, action))
        return [action_of(self._body, drive) for drive in drives]

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        """Stop, or hover. A car leaves its wheels as they are, on the arc that was checked."""
        steering = setpoint[-1] if setpoint and self._body.kind == ACKERMANN else 0.0
        stop = action_of(self._body, (0.0, 0.0, 0.0, steering))
        return stop, stop

    def swept(self, setpoint: Setpoint, readings: Readings, stands_s: float = 0.2) -> FloatArray:
        """Return rows of x, y and yaw to draw, from here until the body could be at rest."""
        schedule = np.array([(*drive_of(setpoint), stands_s)])
        path = paths.sweep(self._body, self._motion(readings, setpoint[-1]), schedule)
        return path[:, [paths.X, paths.Y, paths.YAW]]

    def _harm(self, situation: Situation, path: FloatArray, landing: bool) -> float:
        body, site, readings = self._body, self._site, situation.readings
        unranged = self._vertical_room.unranged_m(situation)
        sensed = readings[VIEWS], readings[POINTS], readings[VERTICAL], unranged
        harm = harm_of(body, self._rules, path, *sensed, site.surveyed, landing)
        if site.has_limits:
            harm += paths.harm_from_trespass(site, body, path)
        if situation.mission and (zones := self._keep_outs(situation.mission.avoid)).has_limits:
            harm += paths.harm_from_trespass(zones, body, path)
        return harm

    def _path(self, body: Body, situation: Situation, drive: Drive, timing: Timing) -> FloatArray:
        starts_s, sent = zip(*(timing.in_flight or [(0.0, situation.setpoint)]), strict=True)
        ends_s = [min(start_s, timing.delay_s) for start_s in starts_s[1:]] + [timing.delay_s]
        drives = [drive_of(each) for each in sent]
        if body.holds_course:  # each answered a state that is as much older as it starts sooner
            views, yaw_rate = situation.readings[VIEWS], situation.readings[VELOCITY][3]
            turns = [turned_within(views, timing.delay_s - each, yaw_rate) for each in starts_s]
            drives = [standing(body, *each) for each in zip(drives, turns, strict=True)]
        schedule = [(*each, end_s) for each, end_s in zip(drives, ends_s, strict=True)]
        schedule.append((*drive, timing.delay_s + timing.hold_s))
        motion = self._motion(situation.readings, steering=sent[0][-1])
        return paths.sweep(body, motion, np.array(schedule))

    def _as_measured(self, readings: Readings) -> Body:
        if MEASURED not in readings:
            return self._body
        return self._body._replace(braking_mps2=float(readings[MEASURED][BRAKING]))

    def _motion(self, readings: Readings, steering: float) -> Motion:
        return measured(self._body, readings[POSE], readings[VELOCITY], float(steering))

    def _limited(self, situation: Situation, action: Action) -> Drive:
        speed_mps, turn = situation.readings[VELOCITY][0], float(situation.setpoint[-1])
        return limited(self._body, drive_of(action), speed_mps, turn)

    def _landing(self, situation: Situation) -> bool:
        goal, pose = situation.goal, situation.readings[POSE]
        return len(goal) > 2 and goal[2] <= 0 and math.dist(goal[:2], pose[:2]) <= self._landing_m
