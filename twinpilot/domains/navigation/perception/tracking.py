"""Tracks what moves, from one scan to the next, in the odometry's frame.

Every segment that is small enough to be a person gets a track: a disc, with a Kalman filter for
constant velocity. A velocity alone proves nothing, since a post seems to shift as the body passes
it. So a track is a mover only once it has come to where a scan saw through, or a scan sees through
where it was. An unseen mover coasts on, and its uncertainty grows.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.perception import views as view_of
from twinpilot.domains.navigation.perception.movers import (
    ERRATIC,
    MOVER_SIZE,
    MOVES,
    RADIUS,
    SPREAD_M,
    SPREAD_MPS,
    UNDER_WAY_MPS,
    VX,
    VY,
    X,
    Y,
)
from twinpilot.domains.navigation.perception.segments import (
    Segment,
    fitted_middle,
    rough_middle,
    segments_of,
)
from twinpilot.domains.navigation.perception.views import BIN, MOVING, RECENT, STAMP
from twinpilot.runtime.types import FloatArray

# A track begins as a mover's row does, and one with no radius is free. The covariances of position
# and velocity are the same along x and y. Its mark is one of its returns, of a while ago, and its
# origin is where its middle was then. Its swerve is how far its velocity has lately been from its
# usual one.
PP, PV, VV, SEEN, SCANS, SIGNS, MOVES_UNTIL = range(5, 12)
MARK_X, MARK_Y, ORIGIN_X, ORIGIN_Y, MARKED, MARK_RETURNS = range(12, 18)
USUAL_VX, USUAL_VY, SWERVE, STILL_SINCE = range(18, 22)
TRACK_SIZE, MOST_TRACKED = 22, 96

AGILITY_M2PS3 = 0.2  # the spectral density of a mover's acceleration
FASTEST_TRACKED_MPS = 6.0
UNKNOWN_SPEEDS = 1.5  # a new track's velocity spreads over so many obstacle_speed
FIT_M, PIECE_FIT_M = 0.025, 0.15  # the error of a disc's middle, at best and on a wide surface
SMALLEST_M, HALF_HIDDEN_M, WIDEST_RADIUS_M, RESIZING_S = 0.08, 0.22, 0.6, 0.25
LEAP_M = 0.05
JUMP_M = 0.3  # how far a segment may lie from a track that is known exactly

MOVED_M, NOISE_M = 0.08, 0.05
SPARSEST_M = 0.45  # between beams farther apart, people come and go
SLOWEST_MPS, SOLID_RETURNS = 0.12, 4
FEWEST_SIGNS, SIGN_EVERY_M = 2, 0.2  # in a row, and one more for so much between the beams
LOOKS_BACK_S = 1.5
BELIEVED_S, MARK_KEPT_S = 3.0, 2.0
USUAL_S, SWERVE_KEPT_S, CALM_MPS, WILD_M, STEADY_MPS = 0.6, 4.0, 0.45, 0.06, 0.28
COASTS_S, STILL_KEPT_S, GONE_S = 2.0, 0.45, 0.12
BYSTANDER_M, COMPANY_M = (0.12, 0.45), 5.0  # its radius, and how far it is from a mover
STOPPED_S = 10.0  # for which one that has stopped is a bystander even so
CORRECTED_M, CORRECTED_TURN = 0.08, 0.04
SETTLED_MPS = 0.4  # with more spread than this, a bystander's velocity is only noise


def no_tracks() -> FloatArray:
    return np.zeros((MOST_TRACKED, TRACK_SIZE))


@inlined
def _sees_through(view: FloatArray, x: float, y: float, beam_step: float) -> bool:
    """Say whether a view is clear well past a place.

    It is not for an edge that noise has shifted, nor for a corner that lies between two beams.
    """
    range_m = math.sqrt((x - view[view_of.SENSOR_X]) ** 2 + (y - view[view_of.SENSOR_Y]) ** 2)
    needed_m = MOVED_M + range_m * beam_step / 2
    if range_m * beam_step > SPARSEST_M or view_of.clear_beyond_m(view, x, y, 0) <= needed_m:
        return False
    bins = math.ceil(NOISE_M / max(range_m, 0.2) / BIN) + 1
    return view_of.clear_beyond_m(view, x, y, bins) > needed_m


@compiled
def _intrudes(views: FloatArray, points: FloatArray, segment: Segment, beam_step: float) -> bool:
    """Say whether a segment lies where a recent view, from the same height, saw through."""
    count = segment.end - segment.first
    for age in (RECENT, RECENT // 2, RECENT + 3):
        level = abs(views[age, view_of.Z] - views[0, view_of.Z]) <= view_of.LEVEL_M
        level &= views[0, STAMP] - views[age, STAMP] < LOOKS_BACK_S
        for eighths in (0, 2, 4, 6, 8):
            point = points[(segment.first + (count - 1) * eighths // 8) % len(points)]
            if level and _sees_through(views[age], point[0], point[1], beam_step):
                return True
    return False


@inlined
def _predict(track: FloatArray, dt_s: float) -> None:
    track[X], track[Y] = track[X] + track[VX] * dt_s, track[Y] + track[VY] * dt_s
    track[PP] += dt_s * (2 * track[PV] + dt_s * (track[VV] + AGILITY_M2PS3 * dt_s / 3))
    track[PV] += dt_s * (track[VV] + AGILITY_M2PS3 * dt_s / 2)
    track[VV] += dt_s * AGILITY_M2PS3


@inlined
def _error_m(segment: Segment, radius_m: float) -> float:
    """Return the error of the middle that is fitted to a segment."""
    misfit_m = abs(radius_m - segment.width_m / 2)
    return (FIT_M if segment.whole else PIECE_FIT_M) + 0.3 * segment.spacing_m + 0.5 * misfit_m


@inlined
def _resize(track: FloatArray, segment: Segment, stamp_s: float) -> None:
    radius_m = min(max(segment.width_m / 2, SMALLEST_M), WIDEST_RADIUS_M)
    share = max(min((stamp_s - track[SEEN]) / RESIZING_S, 0.5), 1 / (track[SCANS] + 1))
    shrinks_unseen = segment.occluded and radius_m < track[RADIUS]
    track[RADIUS] += 0.0 if shrinks_unseen else share * (radius_m - track[RADIUS])


@inlined
def _mark(track: FloatArray, segment: Segment, points: FloatArray, stamp_s: float) -> None:
    middle = points[(segment.first + segment.end) // 2 % len(points)]
    track[MARK_X], track[MARK_Y], track[MARKED] = middle[0], middle[1], stamp_s
    track[ORIGIN_X], track[ORIGIN_Y], track[SIGNS] = track[X], track[Y], 0.0
    track[MARK_RETURNS] = segment.end - segment.first


@compiled
def _correct(track: FloatArray, segment: Segment, points: FloatArray, stamp_s: float) -> None:
    """Update a track with its segment. A change of size is no motion, so it shifts the middle."""
    before_m = track[RADIUS]
    _resize(track, segment, stamp_s)
    track[X] += segment.away_x * (track[RADIUS] - before_m)
    track[Y] += segment.away_y * (track[RADIUS] - before_m)
    x, y = fitted_middle(segment, points, track[RADIUS])
    off_x, off_y = x - track[X], y - track[Y]
    variance = track[PP] + _error_m(segment, track[RADIUS]) ** 2
    leapt = off_x**2 + off_y**2 > (LEAP_M + segment.spacing_m / 2) ** 2 + 4 * track[PP]
    gain, velocity_gain = track[PP] / variance, track[PV] / variance
    track[X], track[Y] = track[X] + gain * off_x, track[Y] + gain * off_y
    vx, vy = track[VX] + velocity_gain * off_x, track[VY] + velocity_gain * off_y
    share = FASTEST_TRACKED_MPS / max(math.sqrt(vx * vx + vy * vy), FASTEST_TRACKED_MPS)
    track[VX], track[VY] = share * vx, share * vy
    track[VV] -= velocity_gain * track[PV]
    track[PP], track[PV] = (1 - gain) * track[PP], (1 - gain) * track[PV]
    track[SEEN], track[SCANS] = stamp_s, track[SCANS] + 1
    if leapt and segment.end - segment.first < SOLID_RETURNS:  # perhaps onto another thing
        _mark(track, segment, points, stamp_s)


@compiled
def _begin(
    track: FloatArray, segment: Segment, points: FloatArray, speed_mps: float, stamp_s: float
) -> None:
    track[:] = 0.0
    least_m = HALF_HIDDEN_M if segment.occluded else SMALLEST_M
    track[RADIUS] = min(max(segment.width_m / 2, least_m), WIDEST_RADIUS_M)
    track[X], track[Y] = fitted_middle(segment, points, track[RADIUS])
    track[PP], track[VV] = _error_m(segment, track[RADIUS]) ** 2, (UNKNOWN_SPEEDS * speed_mps) ** 2
    track[SEEN], track[SCANS], track[MOVES_UNTIL] = stamp_s, 1.0, -math.inf
    track[STILL_SINCE] = stamp_s
    _mark(track, segment, points, stamp_s)


@inlined
def _note_swerve(track: FloatArray, segment: Segment, since_s: float) -> None:
    """Follow the usual velocity, and add up the departures from it that noise cannot explain."""
    plain = segment.whole and not segment.occluded and track[VV] < STEADY_MPS**2
    share = min(since_s / USUAL_S, 1.0) if plain else 1.0
    track[USUAL_VX] += share * (track[VX] - track[USUAL_VX])
    track[USUAL_VY] += share * (track[VY] - track[USUAL_VY])
    off_mps = math.hypot(track[VX] - track[USUAL_VX], track[VY] - track[USUAL_VY])
    kept = track[SWERVE] * max(1 - since_s / SWERVE_KEPT_S, 0.0)
    track[SWERVE] = min(kept + max(off_mps - CALM_MPS, 0.0) * since_s / WILD_M, 2.0)


@inlined
def _goes_on(track: FloatArray, segment: Segment) -> bool:
    """Say whether a track is well away from its origin, and its velocity takes it farther."""
    x, y = track[X] - track[ORIGIN_X], track[Y] - track[ORIGIN_Y]
    gone_m = math.sqrt(x * x + y * y)
    onward_mps = (track[VX] * x + track[VY] * y) / (gone_m + 1e-9)
    return bool(
        gone_m > MOVED_M + segment.spacing_m and onward_mps > SLOWEST_MPS + segment.spacing_m / 2
    )


@compiled
def _has_moved(
    track: FloatArray, segment: Segment, views: FloatArray, points: FloatArray, beam_step: float
) -> bool:
    """Say whether a track has left its mark, or come to where the way was clear.

    What few beams meet may slip between them, so that has to have done both, or else to have
    come well on toward the sensor. A lone beam that slides along a wall goes the other way.
    """
    left = _sees_through(views[0], track[MARK_X], track[MARK_Y], beam_step)
    if left and track[MARK_RETURNS] >= SOLID_RETURNS:
        return True
    solid = segment.end - segment.first >= SOLID_RETURNS
    gone_m2 = (track[X] - track[ORIGIN_X]) ** 2 + (track[Y] - track[ORIGIN_Y]) ** 2
    far = gone_m2 > (MOVED_M + 1.5 * segment.spacing_m) ** 2
    comes_on = track[VX] * segment.away_x + track[VY] * segment.away_y < 0
    return (left or solid or (far and comes_on)) and _intrudes(views, points, segment, beam_step)


@compiled
def _judge(
    track: FloatArray, segment: Segment, views: FloatArray, points: FloatArray, beam_step: float
) -> None:
    """Look for a sign that a track moves, and believe it once there are enough."""
    stamp_s = views[0, STAMP]
    shows = _goes_on(track, segment) and _has_moved(track, segment, views, points, beam_step)
    track[SIGNS] = track[SIGNS] + 1 if shows else 0.0
    if track[SIGNS] >= FEWEST_SIGNS + segment.spacing_m // SIGN_EVERY_M:
        track[MOVES_UNTIL], track[STILL_SINCE] = stamp_s + BELIEVED_S, stamp_s
        _mark(track, segment, points, stamp_s)
    elif stamp_s - track[MARKED] > MARK_KEPT_S:  # or drift would add up to motion
        _mark(track, segment, points, stamp_s)


@compiled
def _worth_tracking(views: FloatArray, points: FloatArray, beam_step: float) -> list[Segment]:
    """Return the segments that are small, and those pieces of wide surfaces that have advanced."""
    segments = segments_of(views[0], points, beam_step)
    return [each for each in segments if each.whole or _intrudes(views, points, each, beam_step)]


@compiled
def _assign(tracks: FloatArray, segments: list[Segment], stamp_s: float) -> NDArray[np.int64]:
    """Return each segment's track, or -1. The likeliest pair is taken first, and so on."""
    pairs = []
    for row in range(len(tracks)):
        track = tracks[row]
        if track[RADIUS] == 0:
            continue
        stray_m = min(3 * math.sqrt(track[PP]), FASTEST_TRACKED_MPS * (stamp_s - track[SEEN]), 1.0)
        for index, segment in enumerate(segments):
            x, y = rough_middle(segment, track[RADIUS])
            apart_m2 = (x - track[X]) ** 2 + (y - track[Y]) ** 2
            if apart_m2 < (JUMP_M + segment.spacing_m / 2 + stray_m) ** 2:
                variance = track[PP] + (JUMP_M / 3) ** 2 + _error_m(segment, track[RADIUS]) ** 2
                pairs.append((apart_m2 / variance + 2 * math.log(variance), row, index))
    pairs.sort()
    owners, taken = np.full(len(segments), -1), np.zeros(len(tracks), np.bool_)
    for _, row, index in pairs:
        if owners[index] < 0 and not taken[row]:
            owners[index], taken[row] = row, True
    return owners


@inlined
def _covering(tracks: FloatArray, segment: Segment, stamp_s: float) -> int:
    """Return the track, seen in this scan, of which a segment is another part, or -1."""
    found = -1
    for row in range(len(tracks)):
        apart_m2 = (segment.x - tracks[row, X]) ** 2 + (segment.y - tracks[row, Y]) ** 2
        seen = tracks[row, RADIUS] > 0 and tracks[row, SEEN] == stamp_s
        found = row if seen and apart_m2 < (tracks[row, RADIUS] + NOISE_M) ** 2 else found
    return found


@inlined
def _room_for(tracks: FloatArray, segment: Segment, view: FloatArray) -> int:
    """Return a free row, or else the farthest track's if the segment is nearer, or else -1."""
    x, y = view[view_of.X], view[view_of.Y]
    found, farthest_m2 = -1, (segment.x - x) ** 2 + (segment.y - y) ** 2
    for row in range(len(tracks)):
        range_m2 = (tracks[row, X] - x) ** 2 + (tracks[row, Y] - y) ** 2
        range_m2 = range_m2 if tracks[row, RADIUS] else math.inf
        if range_m2 > farthest_m2:
            found, farthest_m2 = row, range_m2
    return found


@inlined
def _is_lost(track: FloatArray, view: FloatArray, beam_step: float) -> bool:
    unseen_s = view[STAMP] - track[SEEN]
    if unseen_s > (COASTS_S if track[MOVES_UNTIL] > track[SEEN] else STILL_KEPT_S):
        return True
    return unseen_s > GONE_S and _sees_through(view, track[X], track[Y], beam_step)


@inlined
def _is_under_way(track: FloatArray) -> bool:
    fast = track[VX] ** 2 + track[VY] ** 2 > UNDER_WAY_MPS**2
    return bool(fast and track[MOVES_UNTIL] > track[SEEN])


@compiled
def update_tracks(
    tracks: FloatArray,
    views: FloatArray,
    points: FloatArray,
    since_s: float,
    beam_step: float,
    speed_mps: float,
) -> None:
    """Take in the present view's `points`, `since_s` after the last, and mark those that move."""
    now, stamp_s = views[0], views[0, STAMP]
    for row in range(len(tracks)):
        if tracks[row, RADIUS]:
            _predict(tracks[row], since_s)
    segments = _worth_tracking(views, points, beam_step)
    owners = _assign(tracks, segments, stamp_s)
    for index, segment in enumerate(segments):
        if owners[index] >= 0:
            _correct(tracks[owners[index]], segment, points, stamp_s)
            _note_swerve(tracks[owners[index]], segment, since_s)
            _judge(tracks[owners[index]], segment, views, points, beam_step)
    for index, segment in enumerate(segments):
        owner = owners[index] if owners[index] >= 0 else _covering(tracks, segment, stamp_s)
        if owner >= 0:
            for row in range(segment.first, segment.end):
                points[row % len(points), MOVING] = _is_under_way(tracks[owner])
        else:
            free = _room_for(tracks, segment, now)
            if free >= 0:
                _begin(tracks[free], segment, points, speed_mps, stamp_s)
    for row in range(len(tracks)):
        if tracks[row, RADIUS] and _is_lost(tracks[row], now, beam_step):
            tracks[row, RADIUS] = 0.0
        if tracks[row, SEEN] < stamp_s:  # what shows up there next may be another thing
            tracks[row, SIGNS], tracks[row, MARKED] = 0.0, -math.inf


@compiled
def allow_for_correction(
    body: Body, tracks: FloatArray, before: FloatArray, now: FloatArray, since_s: float
) -> None:
    """Drop the tracks that stand if a localiser has corrected the pose, which shifts them all.

    `before` and `now` are each a pose followed by its velocity.
    """
    forward, left, yaw_rate = (
        (before[4] + now[4]) / 2,
        (before[5] + now[5]) / 2,
        (before[7] + now[7]) / 2,
    )
    heading = before[3] + yaw_rate * since_s / 2
    x, y = rotated(forward * since_s, left * since_s, math.cos(heading), math.sin(heading))
    off_m = math.hypot(now[0] - before[0] - x, now[1] - before[1] - y)
    off = (now[3] - before[3] - yaw_rate * since_s + math.pi) % math.tau - math.pi
    play_s2 = since_s**2 / 2  # an acceleration that turns round between the two would not show
    shifted = off_m > CORRECTED_M + body.braking_mps2 * play_s2
    if shifted or abs(off) > CORRECTED_TURN + body.turn_change_per_s * play_s2:
        for row in range(len(tracks)):
            if not _moves(tracks, row):
                tracks[row, RADIUS] = 0.0


@inlined
def _moves(tracks: FloatArray, row: int) -> bool:
    return bool(tracks[row, RADIUS] > 0 and tracks[row, MOVES_UNTIL] > tracks[row, SEEN])


@compiled
def _stands_by(tracks: FloatArray, row: int) -> bool:
    if tracks[row, RADIUS] and tracks[row, MOVES_UNTIL] + STOPPED_S > tracks[row, SEEN]:
        return True
    if not BYSTANDER_M[0] < tracks[row, RADIUS] < BYSTANDER_M[1]:
        return False
    for other in range(len(tracks)):
        x, y = tracks[other, X] - tracks[row, X], tracks[other, Y] - tracks[row, Y]
        if _moves(tracks, other) and x * x + y * y < COMPANY_M**2:
            return True
    return False


@compiled
def movers_among(tracks: FloatArray, longest_still_s: float) -> FloatArray:
    """Return the tracks that move, and the bystanders that have not stood for too long."""
    movers, count = np.zeros((len(tracks), MOVER_SIZE)), 0
    for row in range(len(tracks)):
        moves = _moves(tracks, row)
        still_s = tracks[row, SEEN] - tracks[row, STILL_SINCE]
        if moves or (still_s < longest_still_s and _stands_by(tracks, row)):
            mover, count = movers[count], count + 1
            mover[X], mover[Y], mover[RADIUS] = tracks[row, X], tracks[row, Y], tracks[row, RADIUS]
            if moves or tracks[row, VV] < SETTLED_MPS**2:
                mover[VX], mover[VY] = tracks[row, VX], tracks[row, VY]
            if moves:
                mover[SPREAD_M], mover[MOVES] = math.sqrt(tracks[row, PP]), 1.0
                mover[SPREAD_MPS] = math.sqrt(tracks[row, VV])
                mover[ERRATIC] = min(tracks[row, SWERVE], 1.0)
    return movers[:count]
