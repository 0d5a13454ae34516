"""Navigation's envelope: after a command, the body can still stop, and still dodge what moves."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from twinpilot.domains.navigation.limits import limits_in_odometry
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
from twinpilot.domains.navigation.model.geometry import KeepOuts, Site
from twinpilot.domains.navigation.monitors.response import BRAKING
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS
from twinpilot.domains.navigation.perception.movers import MOVERS, NO_MOVERS
from twinpilot.domains.navigation.perception.views import turned_within
from twinpilot.domains.navigation.safety import sweep as paths
from twinpilot.domains.navigation.safety.escapes import crowd_round
from twinpilot.domains.navigation.safety.heights import VerticalRoom
from twinpilot.domains.navigation.safety.risk import (
    Scene,
    Start,
    alternatives_in,
    risk_of,
    safest_drive,
    safest_for_controller,
)
from twinpilot.domains.navigation.sensors import POSE, VELOCITY, VERTICAL
from twinpilot.runtime.domain import Dodging, Timing
from twinpilot.runtime.site_frame import site_pose
from twinpilot.runtime.types import MEASURED, Action, FloatArray, Readings, Setpoint, Situation

LANDING_PLAY_M = 0.2
BLANK = (math.nan,) * 4


def _may_be(body: Body) -> tuple[Body, ...]:
    """Return the bodies to check, since a drone may or may not hold its course as it yaws."""
    unknown = body.kind == MULTIROTOR and not body.holds_course
    return (body, body._replace(holds_course=True)) if unknown else (body,)


def _schedule(body: Body, readings: Readings, timing: Timing) -> list[tuple[float, ...]]:
    """Return each drive in flight with its end, and then a blank for the new drive."""
    starts_s, sent = zip(*timing.in_flight, strict=True)
    ends_s = [min(start_s, timing.delay_s) for start_s in starts_s[1:]] + [timing.delay_s]
    drives = [drive_of(each) for each in sent]
    if body.holds_course:  # each answered a state that is as much older as it starts sooner
        views, yaw_rate = readings[VIEWS], readings[VELOCITY][3]
        turns = [turned_within(views, timing.delay_s - each, yaw_rate) for each in starts_s]
        drives = [standing(body, *each) for each in zip(drives, turns, strict=True)]
    legs = [(*each, end_s) for each, end_s in zip(drives, ends_s, strict=True)]
    return [*legs, (*BLANK, timing.delay_s + timing.hold_s)]


class NavigationEnvelope(Dodging):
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
        self._vertical_room, self._tolerance_m = vertical_room, goal_tolerance_m

    def for_controller(self) -> ControllerEnvelope:
        limits = self._site, self._keep_outs, self._vertical_room, self._tolerance_m
        return ControllerEnvelope(self._body, self._rules, *limits)

    def holding(self, readings: Readings) -> Setpoint:
        now = self._motion(readings, 0.0)
        # A skid or a noisy gyro can look like more steering than there is, and a stop repeats it.
        turn = clip(now.turn, self._body.max_turn) if self._body.kind == ACKERMANN else now.turn
        return action_of(self._body, (now.forward, now.left, now.up, turn))

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        return action_of(self._body, self._limited(situation, action))

    def risk(self, situation: Situation, action: Action, timing: Timing) -> float:
        scene, start = self.scene(situation), self._start(situation, timing)
        return risk_of(self._rules, scene, start, drive_of(action))

    def alternatives(self, situation: Situation, action: Action) -> Iterable[Action]:
        body, readings = self._as_measured(situation.readings), situation.readings
        motion = self._motion(readings, situation.setpoint[-1])
        sensed = readings[VIEWS], readings[POINTS], readings[MOVERS]
        crowd = crowd_round(body, self._rules, motion, *sensed)
        drives = alternatives_in(body, crowd, motion, self._limited(situation, action))
        return [action_of(body, drive) for drive in drives]

    def safest(
        self, situation: Situation, wanted: Action, timing: Timing, *, dodges: bool
    ) -> tuple[Action, float]:
        scene, start = self.scene(situation), self._start(situation, timing)
        scene = scene if dodges else scene._replace(movers=NO_MOVERS)
        motion = self._motion(situation.readings, situation.setpoint[-1])
        drive, risk = safest_drive(self._rules, scene, start, motion, drive_of(wanted))
        return action_of(self._body, drive), risk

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

    def scene(self, situation: Situation) -> Scene:
        """Gather what a path is judged against."""
        readings, mission = situation.readings, situation.mission
        sensed = readings[VIEWS], readings[POINTS], readings[MOVERS], readings[VERTICAL]
        site = limits_in_odometry(readings, self._site)
        zones = limits_in_odometry(readings, self._keep_outs(mission))
        unranged = self._vertical_room.unranged_m(situation)
        return Scene(*sensed, unranged, site, zones, self._landing(situation))

    def _start(self, situation: Situation, timing: Timing) -> Start:
        readings, bodies = situation.readings, _may_be(self._as_measured(situation.readings))
        in_flight = timing.in_flight or ((0.0, situation.setpoint),)
        timing = timing._replace(in_flight=in_flight)
        schedules = np.array([_schedule(body, readings, timing) for body in bodies])
        motion = self._motion(readings, steering=in_flight[0][1][-1])
        limiting = float(readings[VELOCITY][0]), float(situation.setpoint[-1])
        return Start((bodies[0], bodies[-1]), schedules, motion, *limiting)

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
        goal, pose = situation.goal, site_pose(situation.readings)
        return len(goal) > 2 and bool(
            goal[2] <= 0 and math.dist(goal[:2], pose[:2]) <= self._tolerance_m + LANDING_PLAY_M
        )


class ControllerEnvelope(NavigationEnvelope):
    """Keeps the same promise behind somebody else's controller, and keeps closer to what it asks.

    Wheels are never reversed unasked, so no escape counts on that either.
    """

    def safest(
        self, situation: Situation, wanted: Action, timing: Timing, *, dodges: bool
    ) -> tuple[Action, float]:
        if not dodges:
            return super().safest(situation, wanted, timing, dodges=False)
        scene, start = self.scene(situation), self._start(situation, timing)
        if onward := self._body.kind != MULTIROTOR and wanted[0] >= 0:
            start = start._replace(bodies=(start.bodies[0]._replace(max_reverse_mps=0.0),) * 2)
        motion = self._motion(situation.readings, situation.setpoint[-1])
        drive, risk = safest_for_controller(self._rules, scene, start, motion, drive_of(wanted))
        return action_of(self._body, (max(0.0, drive[0]), *drive[1:]) if onward else drive), risk
