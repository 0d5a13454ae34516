"""The scan memory keeps where the way was lately clear, and what has gone into a blind spot.

It cleans the scan, and adds three readings. `views` has the present view first. `points` has one
obstacle in each row: x, y, when it was seen, and non-zero if it is on one of the `movers`. The
edges of the fence, of no-go zones and of a keep-out mask are among them, so that policy and gate
treat those as walls. A drone also gets `pad`, the x and y at which it last stood on the ground,
once that is known. All are in the odometry's frame.
"""

from __future__ import annotations

import copy
import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.limits import limits_in_odometry, mask_as_obstacles
from twinpilot.domains.navigation.model.body import MULTIROTOR, Body, Rules, gap_m
from twinpilot.domains.navigation.model.geometry import Site, bearing_of, limit_points, rotated
from twinpilot.domains.navigation.perception.cleaning import ECHOES, ScanCleaner
from twinpilot.domains.navigation.perception.depth_to_scan import IN_VIEW, blind_zone_m
from twinpilot.domains.navigation.perception.movers import (
    MOVERS,
    MOVES,
    NO_MOVERS,
    UNDER_WAY_MPS,
    with_given,
)
from twinpilot.domains.navigation.perception.near_field import NearField
from twinpilot.domains.navigation.perception.scanners import rules_at
from twinpilot.domains.navigation.perception.tracking import (
    allow_for_correction,
    movers_among,
    no_tracks,
    update_tracks,
)
from twinpilot.domains.navigation.perception.views import (
    BINS,
    CLEAR,
    MOVING,
    RECENT,
    SEEN,
    SENSOR_X,
    SENSOR_Y,
    STAMP,
    VIEW_SIZE,
    WARY_FOR_S,
    WARY_UNTIL,
    WARY_WITHIN_M,
    YAW,
    X,
    Y,
    Z,
    bin_of,
    fill_view,
    is_trusted,
    returns,
)
from twinpilot.domains.navigation.sensors import GEOMETRY, KEEP_OUT, POSE, SCAN, TRACKS, VELOCITY
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.types import FloatArray, Readings

VIEWS, POINTS, PAD = "views", "points", "pad"

RECENT_EVERY_S = 0.099
# Milestones: close together along the last few metres, and far apart before that.
NEAR, NEAR_APART_M, NEAR_APART_TURN = 10, 0.3, 0.5
FAR, FAR_APART_M = 6, 1.2
BLIND_TAKEN_M, BLIND_KEPT_M, BLIND_APART_M = 3.0, 8.0, 0.025
MOST_BLIND_POINTS = 600
ON_THE_GROUND_M = 0.1
LONGEST_GAP_S = 10.0  # stands for the endless one before the first scan
NOTHING_GIVEN = np.empty((0, 6))


def blank_views() -> FloatArray:
    views = np.zeros((1 + RECENT + NEAR + FAR, VIEW_SIZE))
    views[:, Z] = math.nan  # with no height, a view is never trusted
    views[:, [STAMP, WARY_UNTIL]] = -math.inf
    return views


@inlined
def _push(views: FloatArray, first: int, count: int) -> None:
    for row in range(first + count - 1, first - 1, -1):
        source = views[row - 1 if row > first else 0]
        for column in range(VIEW_SIZE):
            views[row, column] = source[column]


@compiled
def _mark_milestone(
    rules: Rules, views: FloatArray, first: int, count: int, apart_m: float, apart_turn: float
) -> None:
    """Keep the present view as a milestone, unless there is one here already.

    Otherwise backing out would push out the views that it needs.
    """
    now = views[0]
    for row in range(first, first + count):
        turned = abs((now[YAW] - views[row, YAW] + math.pi) % math.tau - math.pi)
        moved_m = math.hypot(now[X] - views[row, X], now[Y] - views[row, Y])
        if moved_m < apart_m and turned < apart_turn and is_trusted(rules, now, views[row]):
            return
    _push(views, first, count)


@inlined
def _is_hidden(view: FloatArray, point: FloatArray, within_m: float) -> bool:
    x, y = point[0] - view[SENSOR_X], point[1] - view[SENSOR_Y]
    return bool(x * x + y * y < within_m**2 and view[CLEAR + bin_of(bearing_of(x, y))] == 0)


@inlined
def _is_among(point: FloatArray, points: FloatArray, seen_by_s: float) -> bool:
    for other in points:
        apart_m2 = (other[0] - point[0]) ** 2 + (other[1] - point[1]) ** 2
        if apart_m2 < BLIND_APART_M**2 and other[SEEN] < seen_by_s and not other[MOVING]:
            return True
    return False


@inlined
def _keep_hidden(
    rules: Rules, view: FloatArray, earlier: FloatArray, last_s: float, out: FloatArray
) -> int:
    """Copy the earlier points that `view` cannot see, newest first, and count them.

    Those of a mover are left behind, since its track goes on without them. A narrow sensor
    may never see again what leaves its field, so it keeps that from farther off.
    """
    narrow = np.count_nonzero(view[CLEAR:]) < BINS / 2
    count = first_old = 0
    while first_old < len(earlier) and earlier[first_old, SEEN] == last_s:
        first_old += 1
    old = earlier[first_old:]  # few, however many beams there are
    for row in range(len(earlier)):
        point, fresh = earlier[row], earlier[row, SEEN] == last_s
        if count == len(out) or point[MOVING] or view[STAMP] - point[SEEN] > rules.memory_s:
            continue
        if not _is_hidden(view, point, BLIND_TAKEN_M if fresh and not narrow else BLIND_KEPT_M):
            continue
        # Or a parked body would fill its memory with the one wall at the edge of its sight.
        if fresh and (_is_among(point, out[:count], math.inf) or _is_among(point, old, last_s)):
            continue
        for column in range(4):
            out[count, column] = point[column]
        count += 1
    return count


@compiled
def note_movers(view: FloatArray, movers: FloatArray) -> None:
    """Make a view wary of older ones for a while, if anything moves nearby."""
    for each in movers:
        range_m = math.hypot(each[0] - view[X], each[1] - view[Y])
        if each[MOVES] and range_m < WARY_WITHIN_M:
            view[WARY_UNTIL] = view[STAMP] + WARY_FOR_S


@compiled
def remember(
    body: Body,
    rules: Rules,
    views: FloatArray,
    tracks: FloatArray,
    earlier: FloatArray,
    pose: FloatArray,
    scan: FloatArray,
    echoes: FloatArray,
    geometry: FloatArray,
    stamp_s: float,
) -> FloatArray:
    """Update `views` and `tracks`, and give the scan's points, then the hidden `earlier` ones."""
    now, last_s = views[0], views[0, STAMP]
    fill_view(rules, pose, scan, geometry, stamp_s, now)
    if body.kind != MULTIROTOR:
        now[Z] = 0.0  # wheels keep to the ground, wherever that goes
    seen, beam_step = returns(body, rules, now, echoes, geometry), abs(geometry[1])
    points = np.empty((len(seen) + MOST_BLIND_POINTS, 4))
    for i in range(len(seen)):
        points[i, 0], points[i, 1] = seen[i, 0], seen[i, 1]
        points[i, SEEN], points[i, MOVING] = stamp_s, 0.0
    if rules.obstacle_speed_mps > 0:
        in_sight, speed_mps = points[: len(seen)], rules.obstacle_speed_mps
        update_tracks(tracks, views, in_sight, stamp_s - last_s, beam_step, speed_mps)
    hidden = _keep_hidden(rules, now, earlier, last_s, points[len(seen) :])
    if stamp_s - views[1, STAMP] >= RECENT_EVERY_S:
        _push(views, 1, RECENT)
    _mark_milestone(rules, views, 1 + RECENT, NEAR, NEAR_APART_M, NEAR_APART_TURN)
    _mark_milestone(rules, views, 1 + RECENT + NEAR, FAR, FAR_APART_M, math.inf)
    return points[: len(seen) + hidden]


@compiled
def _edges_round(body: Body, rules: Rules, site: Site, pose: FloatArray) -> FloatArray:
    edges = limit_points(site, pose[0], pose[1], rules.reach_m)
    points, count = np.zeros((len(edges), 4)), 0
    cos, sin = math.cos(pose[3]), math.sin(pose[3])
    for x, y in edges:
        ahead_m, left_m = rotated(x - pose[0], y - pose[1], cos, -sin)
        if gap_m(body, ahead_m, left_m) > 0:
            points[count, 0], points[count, 1] = x, y
            count += 1
    return points[:count]


def limits_as_obstacles(body: Body, rules: Rules, site: Site, readings: Readings) -> FloatArray:
    """Return the fence and zones as points, except any under the body.

    Those would hold it astride the line.
    """
    return _edges_round(body, rules, limits_in_odometry(readings, site), readings[POSE])


class ScanMemory:
    """Cleans each scan, and adds the remembered `views`, `points` and `movers`."""

    def __init__(self, body: Body, rules: Rules, site: Site, scan: ScanSettings) -> None:
        self._body, self._rules, self._site = body, rules, site
        self._cleaner, self._blind_m = ScanCleaner(body, rules, scan), blind_zone_m(scan)
        self._near_field: NearField | None = None  # made for the first depth image
        self._views, self._tracks, self._points = blank_views(), no_tracks(), np.empty((0, 4))
        self._pad: Readings = {}
        self.movers, self._given, self._motion = NO_MOVERS, NOTHING_GIVEN, np.zeros(8)
        mask_as_obstacles(body, rules, {POSE: np.zeros(4)})  # compiled before a mask first comes

    def forget(self) -> None:
        self._cleaner.forget()
        self._near_field = None
        self._views, self._tracks, self._points = blank_views(), no_tracks(), np.empty((0, 4))
        self._pad, self.movers, self._given = {}, NO_MOVERS, NOTHING_GIVEN

    def passers_by(self, longest_still_s: float) -> FloatArray:
        """Return the movers, without the bystanders that have stood for that long."""
        found, tracks = movers_among(self._tracks, longest_still_s), self._given
        under_way = tracks[np.hypot(tracks[:, 2], tracks[:, 3]) > UNDER_WAY_MPS]
        return with_given(found, under_way, 0.0, self._views[0], self._points[:0])

    def for_rollout(self) -> ScanMemory:
        """Return a copy that tracks nothing by itself, for scans that are cast against a map.

        Beams slip between a map's points, which would look like motion.
        """
        memory = copy.deepcopy(self)
        memory._rules, memory._tracks = self._rules._replace(obstacle_speed_mps=0.0), no_tracks()
        return memory

    def recall(self, readings: Readings, stamp_s: float) -> Readings:
        return self.recall_clean(self.cleaned(readings, stamp_s), stamp_s)

    def with_views(self, readings: Readings) -> Readings:
        """Add what has been seen so far, without taking these readings in."""
        return {**readings, **self._pad, VIEWS: self._views}

    def cleaned(self, readings: Readings, stamp_s: float) -> Readings:
        cleaned = self._cleaner.cleaned(readings, self._points, stamp_s)
        if IN_VIEW not in readings:
            return cleaned
        if self._near_field is None:
            self._near_field = NearField(self._body, self._rules, self._site, self._blind_m)
        return {**cleaned, SCAN: self._near_field.clear_m(cleaned, self._points, stamp_s)}

    def recall_clean(self, readings: Readings, stamp_s: float) -> Readings:
        """Take in a scan that is clean already, as a simulated one is."""
        pose, scan = readings[POSE], (readings[SCAN], readings[ECHOES], readings[GEOMETRY])
        motion = np.concatenate([pose, readings[VELOCITY]])
        since_s = min(stamp_s - self._views[0, STAMP], LONGEST_GAP_S)
        allow_for_correction(self._body, self._tracks, self._motion, motion, since_s)
        self._motion = motion
        rules = rules_at(self._rules, readings)
        points = self._points = remember(
            self._body, rules, self._views, self._tracks, self._points, pose, *scan, stamp_s
        )
        given, unknown_mps = readings.get(TRACKS, NOTHING_GIVEN), self._rules.obstacle_speed_mps
        found, view = movers_among(self._tracks, math.inf), self._views[0]
        self.movers = with_given(found, given, unknown_mps, view, points)
        note_movers(view, self.movers)
        self._given = given
        if self._site.has_limits:
            edges = limits_as_obstacles(self._body, self._rules, self._site, readings)
            points = np.concatenate([points, edges])
        if KEEP_OUT in readings:
            points = np.concatenate([points, mask_as_obstacles(self._body, self._rules, readings)])
        # A drone that is first met under its band is taking off, which is done on the spot.
        low_m = ON_THE_GROUND_M if self._pad else self._rules.lowest_m
        if self._body.kind == MULTIROTOR and pose[2] < low_m:
            self._pad = {PAD: pose[:2].copy()}
        return {**self.with_views(readings), POINTS: points, MOVERS: self.movers}
