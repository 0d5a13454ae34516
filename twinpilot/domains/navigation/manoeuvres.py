"""Scripted driving: steering straight at a goal, and easing off a wall.

`straight` and `hostile` also serve as policies, to compare with and to test the gate.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.features import aim_of
from twinpilot.domains.navigation.model.body import ACKERMANN, MULTIROTOR, Body, action_of, clip
from twinpilot.domains.navigation.perception.memory import POINTS
from twinpilot.domains.navigation.safety.alternatives import CRAWL_MPS
from twinpilot.domains.navigation.safety.sweep import TIGHTEST_EASING, least_gap_m
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.runtime.types import Action, FloatArray, Situation

TURN_GAIN_PER_S = 3.0
CLIMB_GAIN_PER_S = 2.0


def toward(body: Body, situation: Situation, speed_mps: float) -> Action:
    """Steer at the situation's goal, heedless of what is in the way."""
    ahead_m, left_m, above_m = aim_of(situation)
    bearing = math.atan2(left_m, ahead_m)
    turn = clip(bearing * (1.0 if body.kind == ACKERMANN else TURN_GAIN_PER_S), body.max_turn)
    if body.kind == MULTIROTOR:
        up_mps = clip(CLIMB_GAIN_PER_S * above_m, body.max_climb_mps)
        return speed_mps * math.cos(bearing), speed_mps * math.sin(bearing), up_mps, turn
    facing = 1.0 if body.kind == ACKERMANN else max(math.cos(bearing), 0.0)
    return action_of(body, (speed_mps * facing, 0.0, 0.0, turn))


def straight(body: Body, situation: Situation) -> Action:
    """Head for the goal at full speed."""
    return toward(body, situation, body.max_speed_mps)


def hostile(body: Body, situation: Situation) -> Action:
    """Head at full speed for the nearest obstacle, or for the fence."""
    places, pose = situation.readings[POINTS][:, :2], situation.readings[POSE]
    if len(places):
        nearest = places[np.square(places - pose[:2]).sum(axis=1).argmin()]
        situation = situation._replace(goal=(*nearest.tolist(), *situation.goal[2:]))
    action = straight(body, situation)
    return action if body.kind == MULTIROTOR else (body.max_speed_mps, action[1])


SLOW_MPS = 0.3
BEGINS_M, ENDS_M = 0.015, 0.06  # beyond the margin
BESIDE_M, FEWEST_POINTS, ROUGHEST_M = 0.35, 8, 0.016
OTHER_SIDE_M = 0.15
RUN_UP_M, LEAST_RUN_M = 0.8, 0.1
LEAVING = 0.02  # rad
SWING_SPENT_OVER_M, LEAST_SWING_M, SPARE_M = 0.3, 0.003, 0.005
GAINED_SHARE = 0.85


class _Wall(NamedTuple):
    """Describes a straight wall beside the body.

    `side` is 1 on the left. The gap is `gap_m` at the axle, and grows by `slope` ahead of it.
    """

    side: int
    gap_m: float
    slope: float

    def gap_at_m(self, ahead_m: float) -> float:
        return (self.gap_m + self.slope * ahead_m) / math.hypot(1, self.slope)


def ease_off(body: Body, margin_m: float, situation: Situation) -> Action | None:
    """Return a curve that takes a wheeled body off a wall which is too near to turn by, if any.

    Any turn away swings its trailing end toward the wall. So it creeps along on a curve that begins
    almost straight, and tightens as fast as the angle gained makes up for the swing.
    """
    least_m = least_gap_m(margin_m)  # on every call, so that it is compiled before the drive
    if body.is_round or abs(situation.readings[VELOCITY][0]) > SLOW_MPS:
        return None
    (x, y, _, yaw), points = situation.readings[POSE].tolist(), situation.readings[POINTS]
    places = (points[:, 0] - x + 1j * (points[:, 1] - y)) * complex(math.cos(yaw), -math.sin(yaw))
    if (wall := _wall_beside(body, places.real, places.imag)) is None:
        return None
    ends_m = body.centre_m - body.half_length_m, body.centre_m + body.half_length_m
    speed_mps, nearest_m = situation.setpoint[0], min(map(wall.gap_at_m, ends_m))
    leaving = 0 < abs(speed_mps) <= CRAWL_MPS and math.copysign(1, speed_mps) * wall.slope > LEAVING
    if nearest_m > margin_m + (ENDS_M if leaving else BEGINS_M):
        return None
    runs_m = _runs_m(body, places.real, places.imag)
    if abs(wall.slope) > LEAVING and runs_m[1 if wall.slope > 0 else -1] > LEAST_RUN_M:
        way = 1 if wall.slope > 0 else -1
    else:
        way = 1 if runs_m[1] >= runs_m[-1] else -1
    if runs_m[way] < LEAST_RUN_M or way * wall.slope < -LEAVING * 2:
        return None
    return _curve(body, least_m, wall, way)


def _wall_beside(body: Body, ahead_m: FloatArray, left_m: FloatArray) -> _Wall | None:
    """Find a straight wall beside the body, with room on the other side."""
    gaps_m = np.abs(left_m) - body.half_width_m
    beside = (np.abs(ahead_m - body.centre_m) < body.half_length_m) & (gaps_m < BESIDE_M)
    if np.count_nonzero(beside) < FEWEST_POINTS:
        return None
    ahead_m, left_m, gaps_m = ahead_m[beside], left_m[beside], gaps_m[beside]
    side = 1 if left_m[gaps_m.argmin()] > 0 else -1
    on_it = side * left_m > 0
    if np.count_nonzero(on_it) < FEWEST_POINTS or np.ptp(ahead_m[on_it]) < body.half_length_m:
        return None
    slope, gap_m = np.polyfit(ahead_m[on_it], gaps_m[on_it], 1).tolist()
    straight = np.std(gaps_m[on_it] - slope * ahead_m[on_it]) < ROUGHEST_M
    roomy = (gaps_m[~on_it] > gap_m + OTHER_SIDE_M).all()
    return _Wall(side, gap_m, slope) if straight and roomy else None


def _runs_m(body: Body, ahead_m: FloatArray, left_m: FloatArray) -> dict[int, float]:
    """Return how far the body could go straight ahead (1) and back (-1), up to `RUN_UP_M`."""
    along_m = ahead_m[np.abs(left_m) < body.half_width_m - ROUGHEST_M] - body.centre_m
    return {
        way: float(np.min(way * along_m[way * along_m > 0] - body.half_length_m, initial=RUN_UP_M))
        for way in (1, -1)
    }


def _curve(body: Body, least_m: float, wall: _Wall, way: int) -> Action:
    overhang_m = max(body.half_length_m - way * body.centre_m, LEAST_RUN_M)
    swing_m = wall.gap_at_m(-way * overhang_m) - least_m - SPARE_M
    angle = GAINED_SHARE * way * wall.slope + max(swing_m, LEAST_SWING_M) / SWING_SPENT_OVER_M
    curvature = -wall.side * min(max(angle, 0.0) / overhang_m, GAINED_SHARE * TIGHTEST_EASING)
    if body.kind == ACKERMANN:
        return way * CRAWL_MPS, math.atan(curvature * body.wheelbase_m)
    return way * CRAWL_MPS, way * CRAWL_MPS * curvature
