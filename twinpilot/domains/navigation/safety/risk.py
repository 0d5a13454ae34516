"""Rates a drive by its harm, and searches for the safest.

The risk is 0 if the body can stop clear of all that it sees, and some escape keeps clear of all
that moves. Up to `WALL_RISK` only the second fails. Above that the first does, so no harm from
movers ever outweighs harm from what stands still.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    DIFFERENTIAL,
    MULTIROTOR,
    Body,
    Drive,
    Motion,
    Rules,
    extent_m,
    limited,
)
from twinpilot.domains.navigation.model.geometry import Site, depth_m
from twinpilot.domains.navigation.perception.views import MOVING
from twinpilot.domains.navigation.safety import sweep as paths
from twinpilot.domains.navigation.safety.alternatives import (
    CRAWL_MPS,
    alternatives,
    alternatives_among_movers,
    ways_out,
)
from twinpilot.domains.navigation.safety.escapes import (
    PROMISED,
    Berth,
    Crowd,
    crowd_round,
    intrusion_m2,
    least_harm,
)
from twinpilot.domains.navigation.safety.heights import harm_from_height, is_low
from twinpilot.runtime.types import FloatArray

WALL_RISK, MOVER_WEIGHT = 0.5, 1e-3
NOISE_M2 = 5e-4  # a stop that seems to graze the margin by this little is still safe
# Harm from movers is graded, since the tracks cannot tell finer differences. Each grade begins at
# `GRADE_RATIO` times the harm of the one before.
SLIGHTEST_M2S, GRADE_RATIO, GRADES = 1e-4, 1.3, 63
RISK_PER_GRADE = WALL_RISK / (GRADES + 1)
GRAVE_RISK = 22 * RISK_PER_GRADE  # from about 0.02 m² s, which is a graze or worse
TURN_ROWS, SLIVER_M = 65, 0.05  # a sliver of unseen space may lie between the rows of a turn
LONG_MEMORY_S = 30.0


class Scene(NamedTuple):
    """Holds what a drive is judged against: the readings of the same names, and the limits.

    `zones` are a mission's. `unranged` is the room below and above that is known with no ranger.
    """

    views: FloatArray
    points: FloatArray
    movers: FloatArray
    vertical: FloatArray
    unranged: FloatArray
    site: Site
    zones: Site
    landing: bool


class Start(NamedTuple):
    """Holds how the body moves, and what it is committed to before a new drive takes effect.

    It may respond as any of the first `len(schedules)` of `bodies`. The last row of each one's
    schedule is for the new drive. `speed_mps` and `turn` are those that limit that drive.
    """

    bodies: tuple[Body, Body]
    schedules: FloatArray
    motion: Motion
    speed_mps: float
    turn: float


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


@inlined
def _scheduled(start: Start, case: int, drive: Drive) -> FloatArray:
    schedule: FloatArray = start.schedules[case]
    schedule[-1, 0], schedule[-1, 1], schedule[-1, 2], schedule[-1, 3] = drive
    return schedule


@compiled
def _harm_along(body: Body, rules: Rules, scene: Scene, path: FloatArray) -> tuple[float, float]:
    """Add up a path's harm from the scene and its limits, with and without movers' returns."""
    rest = scene.vertical, scene.unranged, scene.site.surveyed, scene.landing
    harm = still = harm_of(body, rules, path, scene.views, scene.points, *rest)
    if harm:
        standing = scene.points[scene.points[:, MOVING] == 0]
        some_move = len(standing) < len(scene.points)
        still = harm_of(body, rules, path, scene.views, standing, *rest) if some_move else harm
    trespass = paths.harm_from_trespass(scene.site, body, path)
    trespass += paths.harm_from_trespass(scene.zones, body, path)
    return harm + trespass, still + trespass


@compiled
def _risk_of_stopping(rules: Rules, scene: Scene, start: Start, drive: Drive) -> float:
    """Rate the path that a drive commits the body to, until it is at rest.

    Where someone is too near to stop for, the least harm in all would be a swerve into the wall.
    So the harm that the returns of movers add weighs far less than the rest.
    """
    body, worst, still = start.bodies[0], 0.0, 0.0
    for case in range(len(start.schedules)):
        path = paths.sweep(start.bodies[case], start.motion, _scheduled(start, case, drive))
        harms = _harm_along(body, rules, scene, path)
        worst, still = np.maximum(worst, harms[0]), max(still, harms[1])  # the first keeps a NaN
    if body.kind == MULTIROTOR and not scene.landing and is_low(rules, start.motion.z):
        hold_s = start.schedules[0, -1, 4] - start.schedules[0, -2, 4]
        sliding = math.hypot(drive[0], drive[1]) * hold_s * body.radius_m
        worst, still = worst + sliding, still + sliding
    stops = drive[:3] == (0.0, 0.0, 0.0) and (body.kind == ACKERMANN or drive[3] == 0)
    if worst == 0 or (stops and worst < NOISE_M2):
        return 0.0
    harm = still + MOVER_WEIGHT * (worst - still)
    return WALL_RISK + (1 - WALL_RISK) * harm / (1 + harm)


@compiled
def harm_from_movers(
    rules: Rules, crowd: Crowd, berth: Berth, start: Start, drive: Drive, enough: float
) -> float:
    """Return the harm of a drive and of the best escape after it, up to about `enough`."""
    body, path = start.bodies[0], np.empty((paths.MOST_STEPS, 6))
    motion, rows = paths.follow(body, start.motion, _scheduled(start, 0, drive), path)
    harm, time_s = 0.0, path[rows - 1, paths.TIME]
    for row in range(1, rows):
        before = path[row - 1, paths.X], path[row - 1, paths.Y], path[row - 1, paths.TIME]
        after = path[row, paths.X], path[row, paths.Y], path[row, paths.TIME]
        cos, sin = math.cos(path[row, paths.YAW]), math.sin(path[row, paths.YAW])
        depth_m2 = intrusion_m2(body, crowd.movers, berth, before, after, cos, sin)
        harm += depth_m2 * (after[2] - before[2])
    return harm + least_harm(body, rules, crowd, berth, motion, time_s, max(enough - harm, 0.0))


@inlined
def _grade(harm: float) -> int:
    if harm == 0:
        return 0
    above = math.log(harm / SLIGHTEST_M2S) / math.log(GRADE_RATIO)
    return max(int(above + 2), 1) if above + 2 < GRADES else GRADES


@compiled
def _risk_from_movers(
    rules: Rules, crowd: Crowd, start: Start, drive: Drive, enough: float
) -> float:
    if len(crowd.movers) == 0:
        return 0.0
    return RISK_PER_GRADE * _grade(harm_from_movers(rules, crowd, PROMISED, start, drive, enough))


@compiled
def risk_below(
    rules: Rules, scene: Scene, crowd: Crowd, start: Start, drive: Drive, rival: float
) -> float:
    """Return a drive's risk if that is less than `rival`, and otherwise `rival` or more."""
    drive = limited(start.bodies[0], drive, start.speed_mps, start.turn)
    if rival >= WALL_RISK:
        risk = _risk_of_stopping(rules, scene, start, drive)
        return risk or _risk_from_movers(rules, crowd, start, drive, math.inf)
    # Only harm up to the start of the rival's grade is of interest, which spares most of the work.
    enough = SLIGHTEST_M2S * GRADE_RATIO ** (rival / RISK_PER_GRADE - 1.99)
    risk = _risk_from_movers(rules, crowd, start, drive, enough)
    return risk if risk >= rival else max(risk, _risk_of_stopping(rules, scene, start, drive))


@inlined
def crowd_in(rules: Rules, scene: Scene, start: Start) -> Crowd:
    body, sensed = start.bodies[0], (scene.views, scene.points, scene.movers)
    return crowd_round(body, rules, start.motion, *sensed)


@compiled
def risk_of(rules: Rules, scene: Scene, start: Start, drive: Drive) -> float:
    return risk_below(rules, scene, crowd_in(rules, scene, start), start, drive, math.inf)


@compiled
def alternatives_in(body: Body, crowd: Crowd, motion: Motion, wanted: Drive) -> list[Drive]:
    """List what to try in place of a drive, with the dodges only if a mover is within reach."""
    if len(crowd.movers):
        return alternatives_among_movers(body, motion, wanted)
    return alternatives(body, motion, wanted)


@compiled
def safest_drive(
    rules: Rules, scene: Scene, start: Start, motion: Motion, wanted: Drive
) -> tuple[Drive, float]:
    """Return `wanted` if it is safe, else the nearest drive that is, else the least harmful.

    `motion` is as the start's, but with a car's wheels as they were last told to be.
    """
    body, crowd = start.bodies[0], crowd_in(rules, scene, start)
    best, least = wanted, risk_below(rules, scene, crowd, start, wanted, math.inf)
    if least > 0:
        within = limited(body, wanted, start.speed_mps, start.turn)
        for drive in alternatives_in(body, crowd, motion, within):
            risk = risk_below(rules, scene, crowd, start, drive, least)
            if risk < least:
                best, least = drive, risk
            if least == 0:
                break
    return best, least


@compiled
def _sees_room_to_turn(
    body: Body, rules: Rules, scene: Scene, motion: Motion, ahead_m: float
) -> bool:
    path = np.zeros((TURN_ROWS, 6))
    x, y = motion.x + ahead_m * math.cos(motion.yaw), motion.y + ahead_m * math.sin(motion.yaw)
    for row in range(TURN_ROWS):
        path[row, paths.X], path[row, paths.Y] = x, y
        path[row, paths.YAW] = path[row, paths.TRAVEL] = row * math.tau / (TURN_ROWS - 1)
    return paths.harm_from_the_unseen(body, rules, path, scene.views, scene.site.surveyed) == 0


@compiled
def _turns_by_going_on(body: Body, rules: Rules, scene: Scene, motion: Motion) -> bool:
    """Say whether the room to turn on the spot is lacking here, and seen a little way ahead.

    With a short memory it would be unseen again on getting there, and the body would never stop.
    """
    if rules.memory_s < LONG_MEMORY_S or _sees_room_to_turn(body, rules, scene, motion, -SLIVER_M):
        return False
    seen = False
    for share in (0.125, 0.25, 0.5, 1.0):
        seen = seen or _sees_room_to_turn(body, rules, scene, motion, share * extent_m(body))
    return seen


@compiled
def safest_for_controller(
    rules: Rules, scene: Scene, start: Start, motion: Motion, wanted: Drive
) -> tuple[Drive, float]:
    """Return the safest drive, with two exceptions for a controller that knows nothing of the gate.

    Where even the best dodge is likely to touch someone, the body is to be at rest by then, if it
    can stop. And where what stands still would hold it, a way out is looked for.
    """
    body = start.bodies[0]
    best, least = safest_drive(rules, scene, start, motion, wanted)
    if GRAVE_RISK <= least < WALL_RISK:
        stop = 0.0, 0.0, 0.0, start.turn if body.kind == ACKERMANN else 0.0
        risk = risk_of(rules, scene, start, stop)
        if risk < WALL_RISK:
            return stop, risk
    if best != wanted:
        crowd = crowd_in(rules, scene, start)
        drives = ways_out(body, limited(body, wanted, start.speed_mps, start.turn), best)
        cannot_turn = body.kind == DIFFERENTIAL and wanted[0] == best[3] == 0
        if cannot_turn and _turns_by_going_on(body, rules, scene, motion):
            drives.append((CRAWL_MPS, 0.0, 0.0, 0.0))
        for drive in drives:
            if not len(crowd.movers) and risk_below(rules, scene, crowd, start, drive, 1.0) == 0:
                return drive, 0.0
    return best, least
