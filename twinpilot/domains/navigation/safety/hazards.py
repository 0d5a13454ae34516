"""What the collision predictor is shown in navigation, and the futures that it learns from.

The envelope asks only whether one escape is left. The features `navigation-2` say how much is to
spare after an action: the harm of the best escape under wider and narrower berths than the
envelope's, and that of going on, of stopping, and of a swerve to either side.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.features import Features
from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    Body,
    Drive,
    Motion,
    Rules,
    advance,
    drive_of,
    limited,
    measured,
)
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS, remember
from twinpilot.domains.navigation.perception.movers import (
    MOVERS,
    NO_MOVERS,
    VX,
    VY,
    X,
    Y,
    as_tracks,
    touches,
    with_given,
)
from twinpilot.domains.navigation.perception.ray_casting import poles_at, sensed_among
from twinpilot.domains.navigation.perception.tracking import no_tracks
from twinpilot.domains.navigation.perception.views import (
    MOVING,
    SENSOR_X,
    SENSOR_Y,
    STAMP,
    clear_beyond_m,
)
from twinpilot.domains.navigation.safety.escapes import (
    WIDE,
    Berth,
    Crowd,
    crowd_round,
    harm_of_escape,
    least_harm,
)
from twinpilot.domains.navigation.safety.gap_features import gap_features, gaps_at_m, surroundings
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VELOCITY
from twinpilot.runtime.types import Action, FloatArray, Readings, Setpoint, Situation

HORIZON_S, HOLD_S, LONGEST_S = 1.0, 0.25, 5.0
CHANGES_PER_S, CHANGE_MPS, NOTICED_S = 0.7, 0.4, 0.2


def _sensed(readings: Readings) -> tuple[FloatArray, FloatArray, FloatArray]:
    return readings[VIEWS], readings[POINTS], readings[MOVERS]


class NavigationCounterfactual:
    """Plays a recorded situation on among its sensed points, to see whether it collides.

    A command takes effect one period late. Now and then a mover changes its velocity, which its
    track shows a moment later.
    """

    def __init__(
        self, body: Body, rules: Rules, situation: Situation, rng: np.random.Generator
    ) -> None:
        readings = situation.readings
        # Beams slip between the points, which would look like motion.
        self._body, self._rules, self._rng = body, rules._replace(obstacle_speed_mps=0.0), rng
        self._latest, self._setpoint = situation, situation.setpoint
        self._views, near = readings[VIEWS].copy(), surroundings(body, *_sensed(readings))
        self._still = near[near[:, MOVING] == 0]
        self._tracks = as_tracks(readings[MOVERS], 0.0)
        self._velocities = self._tracks[:, [VX, VY]]
        steering = float(situation.setpoint[-1])
        self._motion = measured(body, readings[POSE], readings[VELOCITY], steering)
        self._stamp_s = float(self._views[0, STAMP])

    def situation(self) -> Situation:
        body, rules, poles = self._body, self._rules, poles_at(self._still[:, :2])
        sensed = sensed_among(body, rules, self._latest.readings, self._motion, poles, self._tracks)
        scan = sensed[POSE], sensed[SCAN], sensed[SCAN], sensed[GEOMETRY], self._stamp_s
        seen = remember(body, rules, self._views, no_tracks(), np.empty((0, 4)), *scan)
        movers = with_given(NO_MOVERS, self._tracks, 0.0, self._views[0], seen)
        points = np.concatenate([self._still[:, :4], seen[seen[:, MOVING] > 0]])
        readings = {**sensed, VIEWS: self._views, POINTS: points, MOVERS: movers}
        return self._latest._replace(readings=readings, setpoint=self._setpoint)

    def collides(self, setpoint: Setpoint) -> bool:
        body, period_s, tracks = self._body, self._body.period_s, self._tracks
        self._motion = advance(body, self._motion, drive_of(self._setpoint), period_s)
        changes = self._rng.random((len(tracks), 1)) < CHANGES_PER_S * period_s
        self._velocities += changes * self._rng.normal(0.0, CHANGE_MPS, (len(tracks), 2))
        tracks[:, [X, Y]] += self._velocities * period_s
        noticed = min(period_s / NOTICED_S, 1.0)
        tracks[:, [VX, VY]] += noticed * (self._velocities - tracks[:, [VX, VY]])
        self._setpoint, self._stamp_s = setpoint, self._stamp_s + period_s
        still_m, _ = gaps_at_m(body, self._motion, self._still, 0.0)
        return still_m <= 0 or touches(body, self._motion, tracks, 0.0)


NARROW = Berth(0.05, 0.0, 0.25)
GRAVEST_M2S, DEEP_M, CROWDED, SWERVE = 0.3, 0.3, 10, 0.9
SHORTEST_M = 1e-3
PER_STATE, SIZE = 4, 11


@inlined
def _gravity(harm: float) -> float:
    return 3 * math.sqrt(min(harm / GRAVEST_M2S, 1.0))


@inlined
def _overrun(body: Body, view: FloatArray, motion: Motion) -> float:
    """Return how far a stop from `motion` would carry the body into what the scan shows."""
    speed_mps = math.hypot(motion.forward, motion.left) + 1e-9
    way_s = speed_mps / (2 * body.braking_mps2) + (body.half_length_m + body.radius_m) / speed_mps
    cos, sin = math.cos(motion.yaw), math.sin(motion.yaw)
    x, y = rotated(body.centre_m + motion.forward * way_s, motion.left * way_s, cos, sin)
    x, y = motion.x + x, motion.y + y
    beyond_m = clear_beyond_m(view, x, y, 0)
    # Where the scan shows nothing, the space may be surveyed, and that is for the envelope to say.
    shows = beyond_m + math.hypot(x - view[SENSOR_X], y - view[SENSOR_Y]) > SHORTEST_M
    ahead = body.kind == MULTIROTOR or motion.forward > 0
    return 3 * min(max(-beyond_m / DEEP_M, 0.0), 1.0) if ahead and shows else 0.0


@compiled
def _fill_escapes(body: Body, rules: Rules, crowd: Crowd, motion: Motion, out: Features) -> None:
    flies, top_mps = body.kind == MULTIROTOR, body.max_speed_mps
    course = motion.yaw + (math.atan2(motion.left, motion.forward) if flies else 0.0)
    least = GRAVEST_M2S
    for column, escape in enumerate(
        ((top_mps, course), (0.0, course), (top_mps, course + SWERVE), (top_mps, course - SWERVE))
    ):
        harm, _ = harm_of_escape(body, rules, crowd, WIDE, motion, HOLD_S, escape, GRAVEST_M2S)
        out[column], least = _gravity(harm), min(least, harm)
    out[2], out[3] = min(out[2], out[3]), max(out[2], out[3])  # neither side is the worse one
    least = least_harm(body, rules, crowd, WIDE, motion, HOLD_S, least)
    out[4] = _gravity(least)
    out[5] = _gravity(4 * least_harm(body, rules, crowd, NARROW, motion, HOLD_S, least))


@compiled
def _features(
    body: Body,
    rules: Rules,
    sensed: tuple[FloatArray, FloatArray, FloatArray],
    pose: FloatArray,
    velocity: FloatArray,
    steering: float,
    drives: FloatArray,
) -> Features:
    start, out = measured(body, pose, velocity, steering), np.zeros((len(drives), SIZE), np.float32)
    crowd = crowd_round(body, rules, start, *sensed)
    out[:, body.kind], out[:, 3] = 1.0, min(len(crowd.movers) / CROWDED, 3.0)
    for row, asked in enumerate(drives):
        drive = limited(body, (asked[0], asked[1], asked[2], asked[3]), velocity[0], steering)
        motion = advance(body, advance(body, start, drive, HOLD_S / 2), drive, HOLD_S / 2)
        out[row, PER_STATE] = _overrun(body, sensed[0][0], motion)
        if len(crowd.movers):
            _fill_escapes(body, rules, crowd, motion, out[row, PER_STATE + 1 :])
    return out


@compiled
def _time_to_collision_s(body: Body, motion: Motion, near: FloatArray, drive: Drive) -> float:
    for step in range(1, round(LONGEST_S / 0.02)):
        motion = advance(body, motion, drive, 0.02)
        if min(gaps_at_m(body, motion, near, step * 0.02)) <= 0:
            return step * 0.02
    return math.inf


class NavigationHazards:
    """Gives the collision predictor its features, and simulated futures to learn from."""

    name, horizon_s, hold_s = "navigation-2", HORIZON_S, HOLD_S

    def __init__(self, body: Body, rules: Rules) -> None:
        self._body, self._rules = body, rules

    def features(self, situation: Situation, actions: Sequence[Action]) -> Features:
        readings, drives = situation.readings, np.array([drive_of(each) for each in actions])
        sensed = _sensed(readings), readings[POSE], readings[VELOCITY]
        return _features(self._body, self._rules, *sensed, float(situation.setpoint[-1]), drives)

    def time_to_collision_s(self, situation: Situation, action: Action) -> float:
        body, readings, steering = self._body, situation.readings, float(situation.setpoint[-1])
        motion = measured(body, readings[POSE], readings[VELOCITY], steering)
        near = surroundings(body, *_sensed(readings))
        return _time_to_collision_s(body, motion, near, drive_of(action))

    def imagine(self, situation: Situation, rng: np.random.Generator) -> NavigationCounterfactual:
        return NavigationCounterfactual(self._body, self._rules, situation, rng)


class GapHazards(NavigationHazards):
    """Gives a predictor that was trained on the features `navigation-1` those features."""

    name = "navigation-1"

    def features(self, situation: Situation, actions: Sequence[Action]) -> Features:
        readings, drives = situation.readings, np.array([drive_of(each) for each in actions])
        sensed = _sensed(readings), readings[POSE], readings[VELOCITY]
        return gap_features(self._body, *sensed, float(situation.setpoint[-1]), drives)
