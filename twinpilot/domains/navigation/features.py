"""What the policy, guidance and a language model are shown in navigation.

The shipped policies' input is the same for any lidar, since it is built from the memory:

gaps     the nearest obstacle in each sector, measured from the outline
lanes    how far a disc as wide as the body could go in each direction, and toward the aim
the rest the aim in the body's frame, the velocities, and the setpoint in force

Distances are given as nearness, from 1 at none to 0 at five metres. The unseen counts as a wall.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import (
    Body,
    Drive,
    Rules,
    action_of,
    clip,
    drive_of,
    extent_m,
    gap_m,
)
from twinpilot.domains.navigation.model.geometry import bearing_of, depth_m, rotated
from twinpilot.domains.navigation.perception import movers as mover
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS
from twinpilot.domains.navigation.perception.movers import MOVERS, moving
from twinpilot.domains.navigation.perception.views import (
    CLEAR,
    COS,
    MOVING,
    SIN,
    YAW,
    X,
    Y,
    bin_of,
    seen_free,
)
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, TILT, VELOCITY
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.domain import Computed, FeatureSet, Quantities
from twinpilot.runtime.site_frame import rows_in_odometry
from twinpilot.runtime.types import FloatArray, Readings, Situation

Features = NDArray[np.float32]
SECTORS, LANES = 36, 32
SLICES = 5 * SECTORS  # of each, only the nearest point is looked at
SIZE = SECTORS + LANES + 1 + 13
BEARING = SECTORS + LANES + 3  # where the aim's is, in half turns; its height is two further on
FAR_M = 5.0
MOVER_BERTH_M = 0.3  # what moves looks this much larger, so that the policy keeps out of its way
PROBE_STEP_M, PROBE_STEPS = 0.2, 6

_LANE_COS, _LANE_SIN = (each(np.arange(LANES + 1) * math.tau / LANES) for each in (np.cos, np.sin))


@inlined
def _nearness(distance_m: float) -> float:
    return 1 - math.sqrt(min(max(distance_m, 0.0), FAR_M) / FAR_M)


@compiled
def _nearest_by_slice(body: Body, view: FloatArray, points: FloatArray) -> FloatArray:
    """Return each slice's nearest point: ahead, left, gap, and the berth that the gap includes."""
    nearest = np.full((SLICES, 4), 2 * FAR_M)
    for point in points:
        ahead_m, left_m = rotated(point[0] - view[X], point[1] - view[Y], view[COS], -view[SIN])
        gap = gap_m(body, ahead_m, left_m)
        berth_m = min(MOVER_BERTH_M, 0.6 * max(gap, 0.0)) if point[MOVING] > 0 else 0.0
        gap -= berth_m
        if gap < FAR_M:
            turns = bearing_of(ahead_m - body.centre_m, left_m) / math.tau
            row = math.floor((turns + 0.5 / SECTORS) * SLICES) % SLICES
            if gap < nearest[row, 2]:
                nearest[row, 0], nearest[row, 1], nearest[row, 2] = ahead_m, left_m, gap
                nearest[row, 3] = berth_m
    return nearest


@inlined
def _edge_of_the_seen(
    body: Body, rules: Rules, views: FloatArray, surveyed: FloatArray, angle: float
) -> tuple[float, float]:
    """Return the first place in a blind sector that no view covers, in the body's frame."""
    now, cos, sin = views[0], math.cos(angle), math.sin(angle)
    ahead_m = left_m = 0.0
    for step in range(PROBE_STEPS + 1):
        range_m = extent_m(body) - abs(body.centre_m) + (step + 0.25) * PROBE_STEP_M
        ahead_m, left_m = body.centre_m + range_m * cos, range_m * sin
        x, y = rotated(ahead_m, left_m, now[COS], now[SIN])
        x, y = x + now[X], y + now[Y]
        if not (depth_m(surveyed, x, y) > 0 or seen_free(body, rules, views, x, y)):
            break
    return ahead_m, left_m


@compiled
def _lanes_m(nearest: FloatArray, bearing: float, centre_m: float, radius_m: float) -> FloatArray:
    """Return how far the way is free in each lane. The last is the one toward `bearing`."""
    cos, sin, free_m = _LANE_COS.copy(), _LANE_SIN.copy(), np.full(LANES + 1, FAR_M)
    cos[LANES], sin[LANES] = math.cos(bearing), math.sin(bearing)
    for point in nearest:
        if point[2] < FAR_M:
            x, y, wide_m = point[0] - centre_m, point[1], radius_m + point[3]
            for i in range(LANES + 1):
                along_m, across_m = x * cos[i] + y * sin[i], y * cos[i] - x * sin[i]
                # With no branch, the compiler does several lanes at once.
                inside_m2 = wide_m * wide_m - across_m * across_m
                to_m = along_m - math.sqrt(abs(inside_m2))
                meets = (along_m > 0) & (inside_m2 > 0) & (to_m < free_m[i])
                free_m[i] = to_m if meets else free_m[i]
    return free_m


@compiled
def fill_surroundings(
    body: Body,
    rules: Rules,
    views: FloatArray,
    points: FloatArray,
    surveyed: FloatArray,
    aim: tuple[float, float, float],
    velocity: FloatArray,
    setpoint: Drive,
    out: Features,
) -> None:
    """Write the policy's input into `out`. `aim` is ahead, to the left and above."""
    nearest, each = _nearest_by_slice(body, views[0], points), SLICES // SECTORS
    bearing = math.atan2(aim[1], aim[0])
    radius_m = body.half_width_m + body.radius_m + rules.margin_m
    for i, free_m in enumerate(_lanes_m(nearest, bearing, body.centre_m, radius_m)):
        out[SECTORS + i] = _nearness(free_m)
    for sector in range(SECTORS):
        angle, gap = sector * math.tau / SECTORS, FAR_M
        for row in range(sector * each, (sector + 1) * each):
            gap = min(gap, nearest[row, 2])
        if views[0, CLEAR + bin_of(views[0, YAW] + angle)] == 0:
            ahead_m, left_m = _edge_of_the_seen(body, rules, views, surveyed, angle)
            gap = min(gap, gap_m(body, ahead_m, left_m))
        out[sector] = _nearness(gap)

    rest, top_mps = out[SECTORS + LANES + 1 :], body.max_speed_mps
    rest[0], rest[1], rest[2] = math.cos(bearing), math.sin(bearing), bearing / math.pi
    rest[3], rest[4] = min(math.hypot(aim[0], aim[1]) / FAR_M, 1.0), clip(4 * aim[2], 1.0)
    rest[5], rest[6] = 2 * velocity[0] / top_mps, 2 * velocity[1] / top_mps
    rest[7], rest[8] = velocity[2] if body.max_climb_mps else 0.0, velocity[3] / 2
    rest[9], rest[10], rest[11] = setpoint[0] / top_mps, setpoint[1] / top_mps, setpoint[2] / 2
    rest[12] = setpoint[3] / body.max_turn


TRAIL_S, TRAIL_STEPS, TRAIL_POINTS = 3.0, 12, 8


@compiled
def _trails(body: Body, view: FloatArray, movers: FloatArray) -> FloatArray:
    """Return points round where each mover is about to be, until that is by the body itself.

    Shown those as a wall, a policy that has only ever met walls keeps out of the way.
    """
    points, count = np.zeros((len(movers) * TRAIL_STEPS * TRAIL_POINTS, 4)), 0
    for each in movers:
        for step in range(1, TRAIL_STEPS + 1):
            after_s, radius_m = TRAIL_S * step / TRAIL_STEPS, each[mover.RADIUS]
            x, y = (
                each[mover.X] + each[mover.VX] * after_s,
                each[mover.Y] + each[mover.VY] * after_s,
            )
            if math.hypot(x - view[X], y - view[Y]) < extent_m(body) + radius_m + MOVER_BERTH_M:
                break
            for lane in range(0, LANES, LANES // TRAIL_POINTS):
                points[count, 0] = x + radius_m * _LANE_COS[lane]
                points[count, 1] = y + radius_m * _LANE_SIN[lane]
                count += 1
    return points[:count]


def aim_of(situation: Situation) -> tuple[float, float, float]:
    """Return the aim in the body's frame or, with none, a place straight ahead.

    The situation's goal is taken to be in the odometry's frame, as a policy is shown it.
    """
    if not situation.goal:
        return FAR_M, 0.0, 0.0
    (x, y, z, yaw), goal = situation.readings[POSE].tolist(), situation.goal
    cos, sin, dx, dy = math.cos(yaw), math.sin(yaw), goal[0] - x, goal[1] - y
    return cos * dx + sin * dy, cos * dy - sin * dx, goal[2] - z if len(goal) > 2 else 0.0


class Surroundings:
    """Fills in the `surroundings` feature set for one situation."""

    shape = (SIZE,)

    def __init__(self, body: Body, rules: Rules, surveyed: FloatArray) -> None:
        self._body, self._rules, self._surveyed = body, rules, surveyed

    def fill(self, situation: Situation, out: Features) -> None:
        readings, points = situation.readings, situation.readings[POINTS]
        # Called also when nothing moves, or it would be compiled when something first did.
        if len(to_come := _trails(self._body, readings[VIEWS][0], moving(readings[MOVERS]))):
            points = np.concatenate([points, to_come])
        fill_surroundings(
            self._body,
            self._rules,
            readings[VIEWS],
            points,
            rows_in_odometry(readings, self._surveyed),
            aim_of(situation),
            readings[VELOCITY],
            drive_of(situation.setpoint),
            out,
        )


class _GoalInBodyFrame:
    """Fills in the `body_goal` feature set, which needs the goal as well as the readings."""

    shape = (3,)

    def fill(self, situation: Situation, out: Features) -> None:
        out[...] = aim_of(situation)


def terms(scan: ScanSettings) -> dict[str, FeatureSet]:
    """Return the named inputs that a policy which was trained elsewhere may ask for."""
    return {
        "ranges": Computed((scan.beams,), lambda readings: resampled(readings, scan)),
        "speed": Computed((1,), lambda readings: readings[VELOCITY][0]),
        "body_velocity": Computed((3,), lambda readings: readings[VELOCITY][:3]),
        "yaw_rate": Computed((1,), lambda readings: readings[VELOCITY][3]),
        "gravity": Computed((3,), _gravity),
        "body_goal": _GoalInBodyFrame(),
    }


def resampled(readings: Readings, scan: ScanSettings) -> FloatArray:
    """Resample the scan onto the scenario's own beams, anticlockwise about the body's heading.

    Each takes the nearest real beam. No return is `scan.range`; unknown and too close are zero.
    """
    ranges, (first, step, nearest_m, farthest_m) = readings[SCAN], readings[GEOMETRY]
    bearings = scan.angles[0] + scan.angles[1] * np.arange(scan.beams)
    angles = (bearings - scan.mount[2]) * (-1 if scan.upside_down else 1)
    beams = (((angles - first) / step + 0.5) % (math.tau / abs(step))).astype(int)
    picked = ranges[np.minimum(beams, len(ranges) - 1)]
    known = (beams < len(ranges)) & (picked >= nearest_m)
    return np.where(known, np.minimum(picked, min(farthest_m, scan.range)), 0.0)


def _gravity(readings: Readings) -> tuple[float, float, float]:
    """Return the unit vector that points down, in the body's frame."""
    roll, pitch = readings[TILT].tolist()
    return math.sin(pitch), -math.sin(roll) * math.cos(pitch), -math.cos(roll) * math.cos(pitch)


# Guidance is shown a few numbers, which rest on the present scan and use no memory.

ROOM_SECTOR_RAD = math.pi / 4
ROOM_SECTORS = {"left": 2, "ahead_left": 1, "ahead": 0, "ahead_right": -1, "right": -2}
QUANTITY_NAMES = (
    "speed",
    "goal_distance",
    "goal_bearing",
    *(f"room_{name}" for name in ROOM_SECTORS),
)


def quantities(scan: ScanSettings) -> Quantities:
    return Quantities(QUANTITY_NAMES, partial(_measure_quantities, scan))


def rooms_m(scan: ScanSettings, readings: Readings) -> list[float]:
    """Return the shortest range in each sector, up to `FAR_M`, or 0 where no beam covers it."""
    ranges, (first, step, _, _) = readings[SCAN], readings[GEOMETRY]
    angles = (first + step * np.arange(len(ranges))) * (-1 if scan.upside_down else 1)
    bearings = (angles + scan.mount[2] + math.pi) % math.tau - math.pi
    known = ~np.isnan(ranges)
    sectors, ranges = np.rint(bearings[known] / ROOM_SECTOR_RAD), ranges[known].clip(0, FAR_M)
    seen = [ranges[sectors == index] for index in ROOM_SECTORS.values()]
    return [float(each.min()) if len(each) else 0.0 for each in seen]


def _measure_quantities(scan: ScanSettings, situation: Situation) -> tuple[float, ...]:
    (ahead_m, left_m, _), readings = aim_of(situation), situation.readings
    goal = math.hypot(ahead_m, left_m), math.atan2(left_m, ahead_m)
    return readings[VELOCITY][0], *goal, *rooms_m(scan, readings)


# Speed and turn, as shares of the body's limits.
MOVES = {
    "ahead": (0.5, 0.0),
    "left": (0.25, 0.75),
    "right": (0.25, -0.75),
    "back": (-0.5, 0.0),
    "stop": (0.0, 0.0),
}


class NavigationWording:
    """Puts the scene into a sentence, with five moves as answers. No shipped adapter knows it."""

    instructions = (
        "A robot heads for its goal round obstacles. Say ahead, left, right, back or stop.\n"
    )
    words = tuple(MOVES)

    def __init__(self, body: Body, scan: ScanSettings) -> None:
        self._scan = scan
        self.actions = tuple(
            action_of(body, (_speed_mps(body, speed), 0.0, 0.0, turn * body.max_turn))
            for speed, turn in MOVES.values()
        )

    def describe(self, situation: Situation) -> str:
        """Describe the scene in whole metres, so that scenes recur and answers can be reused."""
        ahead_m, left_m, _ = aim_of(situation)
        bearing = math.atan2(left_m, ahead_m)
        goal = "ahead" if abs(bearing) < ROOM_SECTOR_RAD / 2 else "left" if bearing > 0 else "right"
        room = dict(zip(ROOM_SECTORS, rooms_m(self._scan, situation.readings), strict=True))
        free = ", ".join(f"{side} {room[side]:.0f} m" for side in ("left", "ahead", "right"))
        return f"Goal: {goal}. Free: {free}. Move:"


def _speed_mps(body: Body, share: float) -> float:
    return share * (body.max_speed_mps if share > 0 else body.max_reverse_mps)
