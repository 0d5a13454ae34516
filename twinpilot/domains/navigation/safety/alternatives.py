"""What the gate tries in place of an unsafe drive, nearest first."""

from __future__ import annotations

import math

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import ACKERMANN, MULTIROTOR, Body, Drive, Motion, clip

CRAWL_MPS = 0.1
SETTING_OFF_MPS = 0.8
NUDGE_S = 0.06  # speeds are tried this much acceleration apart
BENDS = (1.6, 0.8, 0.4, 0.2, 0.1)  # in radians for each metre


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


@inlined
def _bend(body: Body, drive: Drive) -> float:
    """Return the curvature of a wheeled body's drive, in radians for each metre ahead."""
    return math.tan(drive[3]) / body.wheelbase_m if body.kind == ACKERMANN else drive[3] / drive[0]


@inlined
def _on_bend(body: Body, speed_mps: float, bend: float) -> Drive:
    turn = math.atan(bend * body.wheelbase_m) if body.kind == ACKERMANN else bend * speed_mps
    return speed_mps, 0.0, 0.0, turn


@compiled
def ways_out(body: Body, wanted: Drive, found: Drive) -> list[Drive]:
    """List what comes nearer to `wanted` than a stop or a straight run, if that is `found`.

    A controller cannot know what would pass, and goes on asking for the same. So these are its own
    curve, gentler and slower, and in place of a stop also a creep that barely turns.
    """
    drives = [wanted][:0]  # empty, with the type that numba needs
    if body.kind == MULTIROTOR or wanted[0] == 0:
        return drives
    asked, crawl_mps = _bend(body, wanted), clip(wanted[0], CRAWL_MPS)
    stops = found[0] == 0 and (body.kind == ACKERMANN or found[3] == 0)
    straightens = found[0] != 0 and abs(_bend(body, found)) < BENDS[-1] / 2 < abs(asked) / 2
    if stops or straightens:
        bends = [asked] + [math.copysign(each, asked) for each in BENDS if each < abs(asked)]
        speeds_mps = [found[0], crawl_mps, crawl_mps / 2]
        for speed_mps in speeds_mps[int(abs(found[0]) <= CRAWL_MPS) :]:
            drives += [_on_bend(body, speed_mps, bend) for bend in bends]
    if stops:
        drives += [_on_bend(body, crawl_mps / 2, side * BENDS[-2]) for side in (0.0, 1.0, -1.0)]
    return drives


@compiled
def _dodges(body: Body, motion: Motion, wanted: Drive) -> list[Drive]:
    """List swerves, spurts and retreats, which are of use only against what moves."""
    top_mps, drives = body.max_speed_mps, []
    if body.kind == MULTIROTOR:
        course = math.atan2(wanted[1], wanted[0])
        for eighth in range(8):
            cos, sin = (
                math.cos(course + eighth * math.pi / 4),
                math.sin(course + eighth * math.pi / 4),
            )
            for speed_mps in (top_mps, top_mps / 3):
                drives.append((speed_mps * cos, speed_mps * sin, 0.0, wanted[3]))
        return drives
    for turn in (wanted[3], 0.0, body.max_turn, -body.max_turn):
        for speed_mps in (top_mps, max(motion.forward, top_mps / 8), -body.max_reverse_mps):
            drives.append((speed_mps, 0.0, 0.0, turn))
    return drives


@inlined
def _difference(body: Body, drive: Drive, wanted: Drive) -> float:
    level_mps = math.hypot(drive[0] - wanted[0], drive[1] - wanted[1])
    vertical_mps, turn = abs(drive[2] - wanted[2]), abs(drive[3] - wanted[3])
    return (level_mps + vertical_mps) / body.max_speed_mps + turn / (2 * body.max_turn)


@compiled
def alternatives_among_movers(body: Body, motion: Motion, wanted: Drive) -> list[Drive]:
    """List the usual alternatives together with the dodges, by how little they differ."""
    drives = alternatives(body, motion, wanted) + _dodges(body, motion, wanted)
    for end in range(1, len(drives)):  # an insertion sort, which compiles far sooner than numba's
        drive, row = drives[end], end
        while row and _difference(body, drives[row - 1], wanted) > _difference(body, drive, wanted):
            drives[row], row = drives[row - 1], row - 1
        drives[row] = drive
    return drives
