"""How a recorded moment might have gone on, among the points that were sensed."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import Body, drive_of, gap_m
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.model.limits import Rules
from twinpilot.domains.navigation.model.motion import Motion, advance, measured
from twinpilot.domains.navigation.model.ray_casting import poles_at, sensed_among
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS, remember
from twinpilot.domains.navigation.perception.tracking import velocities
from twinpilot.domains.navigation.perception.views import MOVING, SEEN, STAMP, X, Y
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VELOCITY
from twinpilot.runtime.types import FloatArray, Setpoint, Situation

APART_M, BEYOND_M = 0.05, 2.5
VELOCITY_SPREAD_MPS = 0.15


@compiled
def surroundings(body: Body, views: FloatArray, points: FloatArray) -> FloatArray:
    """The points that matter within a second, thinned, with two more columns for their velocity."""
    out, speeds, count = np.empty((len(points), 6)), velocities(views, points), 0
    reach_m = body.max_speed_mps + BEYOND_M
    for row in range(len(points)):
        x, y = points[row, 0], points[row, 1]
        range_m = math.sqrt((x - views[0, X]) ** 2 + (y - views[0, Y]) ** 2)
        apart_m = abs(x - out[count - 1, 0]) + abs(y - out[count - 1, 1]) if count else math.inf
        if range_m < reach_m and apart_m > APART_M * max(range_m, 1.0):
            out[count, :4], out[count, 4:] = points[row], speeds[row]
            count += 1
    return out[:count]


@compiled
def _touches(body: Body, motion: Motion, near: FloatArray) -> bool:
    cos, sin = math.cos(motion.yaw), math.sin(motion.yaw)
    for point in near:
        ahead_m, left_m = rotated(point[0] - motion.x, point[1] - motion.y, cos, -sin)
        if gap_m(body, ahead_m, left_m) <= 0:
            return True
    return False


class Encounter:
    """A command takes effect one period late, and what moves holds a velocity near its last."""

    def __init__(
        self, body: Body, rules: Rules, situation: Situation, rng: np.random.Generator
    ) -> None:
        readings = situation.readings
        # Beams slip between the points, which would look like motion.
        self._body, self._rules = body, rules._replace(obstacle_speed_mps=0.0)
        self._latest, self._setpoint = situation, situation.setpoint
        self._views = readings[VIEWS].copy()
        self._near = surroundings(body, self._views, readings[POINTS])
        self._near[self._near[:, MOVING] > 0, 4:] += rng.normal(0.0, VELOCITY_SPREAD_MPS, 2)
        steering = float(situation.setpoint[-1])
        self._motion = measured(body, readings[POSE], readings[VELOCITY], steering)
        self._stamp_s = float(self._views[0, STAMP])

    def situation(self) -> Situation:
        body, rules, near = self._body, self._rules, self._near
        sensed = sensed_among(
            body, rules, self._latest.readings, self._motion, poles_at(near[:, :2])
        )
        scan = sensed[POSE], sensed[SCAN], sensed[SCAN], sensed[GEOMETRY]
        remember(body, rules, self._views, np.empty((0, 4)), *scan, self._stamp_s)
        near[:, SEEN] = self._stamp_s
        readings = {**sensed, VIEWS: self._views, POINTS: near[:, :4].copy()}
        return self._latest._replace(readings=readings, setpoint=self._setpoint)

    def collides(self, setpoint: Setpoint) -> bool:
        period_s = self._body.period_s
        self._motion = advance(self._body, self._motion, drive_of(self._setpoint), period_s)
        self._near[:, :2] += self._near[:, 4:] * period_s
        self._setpoint, self._stamp_s = setpoint, self._stamp_s + period_s
        return _touches(self._body, self._motion, self._near)
