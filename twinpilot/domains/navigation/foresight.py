"""Foresees navigation's quantities for preferences.

The body turns as an action says for half a second, and then goes straight on until it is at its aim
or at an obstacle. What moves keeps its velocity, and is taken for a person.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.features import aim_of
from twinpilot.domains.navigation.missions import SLOWEST_MPS
from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    Body,
    Drive,
    Motion,
    Rules,
    advance,
    clip,
    drive_of,
    extent_m,
    gap_m,
    measured,
    yaw_rate,
)
from twinpilot.domains.navigation.model.geometry import (
    bearing_of,
    depth_m,
    outline,
    rotated,
    zones_round,
)
from twinpilot.domains.navigation.perception.memory import POINTS
from twinpilot.domains.navigation.perception.movers import MOVERS, RADIUS, VX, VY, X, Y
from twinpilot.domains.navigation.perception.views import MOVING
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.domains.navigation.trials import NavigationTrial, staged_scenes
from twinpilot.runtime.foresight import Foreseen, Quantity
from twinpilot.runtime.site_frame import rows_in_odometry
from twinpilot.runtime.types import (
    Action,
    FloatArray,
    Mission,
    Preference,
    Readings,
    Setpoint,
    Situation,
)

TIMES_S = np.array([0.0, 0.25, 0.5, 0.8, 1.2, 1.6, 2.0, 2.5, 3.0])
ROOM_PEOPLE, ROOM_WALLS, SIDE_RIGHT, SIDE_LEFT, SPEED, ACCELERATION, AT_X, AT_Y = range(8)
COLUMNS = 8

TURNS_FOR_S, BLOCKED_WITHIN_S = 0.5, 0.8
SECTORS, WALLS_WITHIN_M, PEOPLE_WITHIN_M = 60, 4.5, 10.0
CLOSE_M, CLOSE_WITHIN_S = 0.35, 2.0  # guidance never leads so near to a person so soon
CLOSE_PLAY_M = 0.05  # by which it may come nearer than it is, as it is foreseen as a disc
ARRIVED_M = 0.5
STOPS_EARLY = 1.5  # times the braking that would just do, so that there is time to begin
WALL_DEPTH_M, WALL_LENGTH_M = 0.06, 0.5  # points so little farther than the nearest span so much
WIDEST_CORRIDOR_M = 6.0

_SPEED_SHARES = np.array([1.0, 0.7, 0.45, 0.3, 0.2, 0.12, 0.0])
_TURN_SHARES = np.array([0.0, 0.12, -0.12, 0.3, -0.3, 0.55, -0.55, 0.9, -0.9])
_RAMPS_MPS2 = np.array([0.4, -0.4, 0.8, -0.8, 1.3, -1.3])
_TURN_CUTS = np.linspace(1.0, 0.1, 7)
WIDEST_SWERVE = 1.6  # rad, by which a drone's velocity is turned at most


def quantities_for(settings: NavigationSettings) -> dict[str, Quantity]:
    """Return the quantities. The first are in the order of their columns."""
    side = Quantity("", "", "more", (0, 0.8), 0.3, "", (0.5, 1.6), 0.15, 0.5)
    speeds_mps = min(SLOWEST_MPS, round(settings.max_speed * 2 / 3, 2)), settings.max_speed
    slow_mps = max(round(settings.max_speed / 4, 1), speeds_mps[0])
    zones = (*settings.areas, *settings.places)
    return {
        "room_people": Quantity("the room for people", "m", "more", (0.2, 4), 1, "", (0, 3), 0.2),
        "room_walls": Quantity(
            "the room from walls", "m", "more", (0.1, 3), 0.6, "", (0, 1.2), 0.1, 0.5
        ),
        "side_right": side._replace(saying="keep to the right between walls"),
        "side_left": side._replace(saying="keep to the left between walls"),
        "speed": Quantity(
            "the speed", "m/s", "less", speeds_mps, slow_mps, "", (0, 1.2), slow_mps / 10
        ),
        "acceleration": Quantity("the acceleration", "m/s2", "less", (0.5, 10), 1, "", (0, 0.25)),
    } | {f"in {name}": Quantity(name, wanted="condition", saying=f"in {name}") for name in zones}


@inlined
def _nearest_walls(motion: Motion, points: FloatArray) -> FloatArray:
    """Return the nearest point that stands still in each sector that has any."""
    nearest = np.full((SECTORS, 3), WALLS_WITHIN_M**2)
    for point in points:
        x, y = point[0] - motion.x, point[1] - motion.y
        if x * x + y * y < WALLS_WITHIN_M**2 and not point[MOVING]:
            row = math.floor(bearing_of(x, y) / math.tau * SECTORS) % SECTORS
            if x * x + y * y < nearest[row, 2]:
                nearest[row, 0], nearest[row, 1], nearest[row, 2] = (
                    point[0],
                    point[1],
                    x * x + y * y,
                )
    return nearest[nearest[:, 2] < WALLS_WITHIN_M**2]


@inlined
def _wall_beside(motion: Motion, walls: FloatArray, side: float) -> tuple[float, float]:
    """Return the way to the nearest wall on one side, or NaN if what is there is too short."""
    cos, sin = math.cos(motion.yaw), math.sin(motion.yaw)
    xs, ys = walls[:, 0] - motion.x, walls[:, 1] - motion.y
    ahead_m, left_m = xs * cos + ys * sin, side * (ys * cos - xs * sin)
    ranges_m = np.where(left_m > 0.5 * np.abs(ahead_m), np.sqrt(walls[:, 2]), math.inf)
    if not np.isfinite(ranges_m).any():
        return math.nan, math.nan
    near = ranges_m < ranges_m.min() * (1 + WALL_DEPTH_M) + WALL_DEPTH_M
    is_long = ahead_m[near].max() - ahead_m[near].min() > WALL_LENGTH_M / 2
    return (xs[near].mean(), ys[near].mean()) if is_long else (math.nan, math.nan)


@inlined
def _corridor(motion: Motion, walls: FloatArray, body_m: float) -> tuple[float, float, float]:
    """Return the side at present, from -1 at the left wall to 1, and its change by x and y."""
    (left_x, left_y), (right_x, right_y) = (
        _wall_beside(motion, walls, 1.0),
        _wall_beside(motion, walls, -1.0),
    )
    width_m = math.hypot(right_x - left_x, right_y - left_y)
    left_m, right_m = math.hypot(left_x, left_y), math.hypot(right_x, right_y)
    if not (2.5 * body_m < width_m < WIDEST_CORRIDOR_M and width_m > 0.96 * (left_m + right_m)):
        return math.nan, 0.0, 0.0
    play_m = width_m / 2 - body_m
    across = (right_x - left_x) / width_m / play_m, (right_y - left_y) / width_m / play_m
    return (left_m - right_m) / 2 / play_m, across[0], across[1]


@inlined
def _passing_m2(x: float, y: float, dx: float, dy: float) -> float:
    """Return the square of how near the origin something comes, on its way by `dx` and `dy`."""
    share = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
    return (x + share * dx) ** 2 + (y + share * dy) ** 2


@inlined
def _to_people_m(people: FloatArray, start: Motion, end: Motion, step: int) -> float:
    """Return the least distance from the body's middle to anyone's disc, during a step."""
    from_s, span_s, least_m = TIMES_S[step - 1], TIMES_S[step] - TIMES_S[step - 1], PEOPLE_WITHIN_M
    for row in range(len(people)):
        vx, vy = people[row, VX], people[row, VY]
        x, y = people[row, X] + vx * from_s - start.x, people[row, Y] + vy * from_s - start.y
        apart_m2 = _passing_m2(x, y, vx * span_s - end.x + start.x, vy * span_s - end.y + start.y)
        least_m = min(least_m, math.sqrt(apart_m2) - people[row, RADIUS])
    return least_m


@inlined
def _to_walls_m(walls: FloatArray, start: Motion, end: Motion) -> float:
    least_m2, dx, dy = WALLS_WITHIN_M**2, start.x - end.x, start.y - end.y
    for row in range(len(walls)):
        least_m2 = min(
            least_m2, _passing_m2(walls[row, 0] - start.x, walls[row, 1] - start.y, dx, dy)
        )
    return math.sqrt(least_m2)


@inlined
def _note_present(
    body: Body, motion: Motion, people: FloatArray, walls: FloatArray, out: FloatArray
) -> None:
    """Write the place, the speed, and the rooms from the body's outline."""
    out[AT_X], out[AT_Y], out[SPEED] = motion.x, motion.y, math.hypot(motion.forward, motion.left)
    cos, sin = math.cos(motion.yaw), -math.sin(motion.yaw)
    out[ROOM_PEOPLE], out[ROOM_WALLS] = PEOPLE_WITHIN_M, WALLS_WITHIN_M
    for each in people:
        ahead_m, left_m = rotated(each[X] - motion.x, each[Y] - motion.y, cos, sin)
        out[ROOM_PEOPLE] = min(out[ROOM_PEOPLE], gap_m(body, ahead_m, left_m) - each[RADIUS])
    for each in walls:
        ahead_m, left_m = rotated(each[0] - motion.x, each[1] - motion.y, cos, sin)
        out[ROOM_WALLS] = min(out[ROOM_WALLS], gap_m(body, ahead_m, left_m))


@inlined
def _acceleration_mps2(body: Body, before: Drive, drive: Drive) -> float:
    """Return what one setpoint after another asks for, along the way or across it."""
    change_mps = math.hypot(drive[0] - before[0], drive[1] - before[1])
    turn = yaw_rate(body, Motion(0.0, 0.0, 0.0, 0.0, drive[0], drive[1], drive[2], drive[3]))
    return max(change_mps / body.period_s, abs(math.hypot(drive[0], drive[1]) * turn))


@inlined
def _drive_in(body: Body, action: FloatArray) -> Drive:
    left, up = (action[1], action[2]) if len(action) > 2 else (0.0, 0.0)
    share = min(body.max_speed_mps / max(math.hypot(action[0], left), 1e-9), 1.0)
    forward = max(action[0] * share, -body.max_reverse_mps)
    return forward, left * share, up, clip(action[-1], body.max_turn)


@inlined
def _follow(
    body: Body,
    now: Motion,
    drive: Drive,
    aim: tuple[float, float],
    near: tuple[FloatArray, FloatArray],
    out: FloatArray,
) -> tuple[float, float]:
    """Write the places, speeds and rooms to come. Return when and after how far it must stop."""
    (people, walls), narrow_m = near, body.half_width_m + body.radius_m
    body_m, motion, driven_m = (narrow_m + extent_m(body)) / 2, now, 0.0
    is_going, stop = True, (math.inf, math.hypot(aim[0] - now.x, aim[1] - now.y))
    for step in range(1, len(TIMES_S)):
        start, after_s = motion, TIMES_S[step]
        if is_going:
            acting = drive[0], drive[1], drive[2], drive[3] if after_s <= TURNS_FOR_S else 0.0
            motion = advance(body, start, acting, after_s - TIMES_S[step - 1])
        walls_m = _to_walls_m(walls, start, motion)
        if is_going and walls_m < narrow_m:
            motion, is_going, stop = start, False, (after_s, driven_m)
        driven_m += math.hypot(motion.x - start.x, motion.y - start.y)
        is_going &= math.hypot(aim[0] - motion.x, aim[1] - motion.y) > ARRIVED_M
        out[step, ROOM_WALLS] = walls_m - body_m
        out[step, ROOM_PEOPLE] = _to_people_m(people, start, motion, step) - body_m
        out[step, AT_X], out[step, AT_Y] = motion.x, motion.y
        out[step, SPEED] = math.hypot(motion.forward, motion.left)
    return stop


@compiled
def _foresee(
    body: Body,
    sensed: tuple[FloatArray, FloatArray, FloatArray, FloatArray],
    sent: tuple[Drive, Drive],
    aim: tuple[float, float],
    actions: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """`sensed` is pose, velocity, points and movers. `sent` is the last two setpoints."""
    now, movers = measured(body, sensed[0], sensed[1], sent[1][3]), sensed[3]
    people = movers[np.hypot(movers[:, X] - now.x, movers[:, Y] - now.y) < PEOPLE_WITHIN_M]
    walls, present = _nearest_walls(now, sensed[2]), np.empty(COLUMNS)
    _note_present(body, now, people, walls, present)
    present[ACCELERATION] = _acceleration_mps2(body, sent[0], sent[1])
    side, by_x, by_y = _corridor(now, walls, body.half_width_m + body.radius_m)
    close_m = min(CLOSE_M, present[ROOM_PEOPLE] - CLOSE_PLAY_M)
    values, blocked = np.empty((len(actions), len(TIMES_S), COLUMNS)), np.zeros(len(actions))
    for row, course in enumerate(values):
        drive, course[0] = _drive_in(body, actions[row]), present
        stops_s, free_m = _follow(body, now, drive, aim, (people, walls), course)
        stopping_mps2 = STOPS_EARLY * (drive[0] ** 2 + drive[1] ** 2) / max(free_m, ARRIVED_M) / 2
        course[1:, ACCELERATION] = max(_acceleration_mps2(body, sent[1], drive), stopping_mps2)
        blocked[row] = stops_s <= BLOCKED_WITHIN_S
        for step, then in enumerate(course):
            then[SIDE_RIGHT] = side + by_x * (then[AT_X] - now.x) + by_y * (then[AT_Y] - now.y)
            then[SIDE_LEFT] = -then[SIDE_RIGHT]
            blocked[row] += TIMES_S[step] <= CLOSE_WITHIN_S and then[ROOM_PEOPLE] < close_m
    return values, blocked


@compiled
def _swerves(body: Body, action: FloatArray, most_mps: float) -> FloatArray:
    """Return each speed with each turn. A drone turns its velocity, and yaws as it would have."""
    forward, left, up, turn = _drive_in(body, action)
    speed_mps = math.hypot(forward, left) if body.kind == MULTIROTOR else forward
    top_mps = speed_mps if abs(speed_mps) > most_mps / 2 else most_mps / 2
    others = np.empty((len(_SPEED_SHARES), len(_TURN_SHARES), len(action)))
    for row, each_mps in enumerate(top_mps * _SPEED_SHARES):
        for column, share in enumerate(_TURN_SHARES):
            other, way = others[row, column], math.atan2(left, forward) + share * WIDEST_SWERVE
            if body.kind == MULTIROTOR:
                other[:] = each_mps * math.cos(way), each_mps * math.sin(way), up, turn
            else:
                other[:] = each_mps, clip(turn + share * body.max_turn, body.max_turn)
    return others.reshape(-1, len(action))


@compiled
def _ramps(body: Body, action: FloatArray, setpoint: Drive) -> FloatArray:
    """Return small steps from the setpoint toward the action, or to rest, with less of its turn."""
    forward, left, up, turn = _drive_in(body, action)
    others = np.empty((len(_RAMPS_MPS2), len(_TURN_CUTS), len(action)))
    for row, ramp_mps2 in enumerate(_RAMPS_MPS2):
        dx, dy = forward * (ramp_mps2 > 0) - setpoint[0], left * (ramp_mps2 > 0) - setpoint[1]
        part = min(abs(ramp_mps2) * body.period_s / max(math.hypot(dx, dy), 1e-9), 1.0)
        for column, cut in enumerate(_TURN_CUTS):
            other = others[row, column]
            other[0], other[-1] = setpoint[0] + part * dx, cut * turn
            if body.kind == MULTIROTOR:
                other[1], other[2] = setpoint[1] + part * dy, up
    return others.reshape(-1, len(action))


@compiled
def _inside(zone: FloatArray, values: FloatArray) -> FloatArray:
    inside = np.empty(values.shape[:2])
    for row in range(len(values)):
        for step, then in enumerate(values[row]):
            inside[row, step] = depth_m(zone, then[AT_X], then[AT_Y]) > 0
    return inside


class NavigationForesight:
    """Looks ahead among the remembered obstacles and the movers."""

    times_s, trial_s = TIMES_S, 5.0

    def __init__(self, settings: NavigationSettings, body: Body, rules: Rules) -> None:
        self._settings, self._body, self._rules = settings, body, rules
        self.quantities = quantities_for(settings)
        self._columns = cache(self._find_columns)

    def alternatives(
        self, situation: Situation, action: Action, names: tuple[str, ...]
    ) -> FloatArray:
        most_mps = min(self._body.max_speed_mps, (situation.mission or Mission()).max_speed_mps)
        swerves = _swerves(self._body, np.array(action), float(most_mps))
        if "acceleration" not in names:
            return swerves
        ramps = _ramps(self._body, np.array(action), drive_of(situation.setpoint))
        return np.concatenate([swerves, ramps])

    def foresee(
        self, situation: Situation, before: Setpoint, actions: FloatArray, names: tuple[str, ...]
    ) -> Foreseen:
        readings, sent = situation.readings, (drive_of(before), drive_of(situation.setpoint))
        sensed = readings[POSE], readings[VELOCITY], readings[POINTS], readings[MOVERS]
        x, y = situation.goal[:2] or (math.inf, math.inf)
        values, blocked = _foresee(self._body, sensed, sent, (float(x), float(y)), actions)
        columns, zones = self._columns(names)
        named = values.take(columns, axis=2)
        for at, zone in zones:
            named[:, :, at] = _inside(rows_in_odometry(readings, zone), values)
        return Foreseen(named, blocked)

    def pace_mps(self, situation: Situation) -> float:
        (ahead_m, left_m, _), velocity = aim_of(situation), situation.readings[VELOCITY]
        toward = ahead_m * velocity[0] + left_m * velocity[1]
        return float(toward / max(math.hypot(ahead_m, left_m), 1e-9))

    def objection(
        self, preferences: Sequence[Preference], mission: Mission, readings: Readings
    ) -> str:
        if {"side_right", "side_left"} <= {each.bound.quantity for each in preferences}:
            return "keeping to the right contradicts keeping to the left"
        return ""

    def scenes(self, preference: Preference) -> list[Situation]:
        _, zones = self._columns(tuple(each.quantity for each in preference.when))
        return staged_scenes(self._settings, zones[0][1] if zones else None)

    def trial(self, scene: Situation) -> NavigationTrial:
        return NavigationTrial(self._settings, self._body, self._rules, scene)

    def _find_columns(
        self, names: tuple[str, ...]
    ) -> tuple[list[int], list[tuple[int, FloatArray]]]:
        """Return each name's column, and the outline of each zone with its place among them."""
        columns = [min([*self.quantities].index(name), AT_X) for name in names]
        zones = [
            (at, outline(zones_round(self._settings, (name.removeprefix("in "),))[0]))
            for at, name in enumerate(names)
            if columns[at] == AT_X
        ]
        return columns, zones
