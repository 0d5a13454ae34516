"""Finds the way to a goal across a whole site, whether that is a room or kilometres of fields.

It is A* on a lattice whose step is as long as the room round each node allows. So it is as fine as
the rolling map in a doorway, and crosses open ground in a few strides. The way is then pulled taut.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.geometry import NO_SITE, Site, depth_m, leeway_m
from twinpilot.domains.navigation.model.shortest_paths import CELL_M, SQUEEZE_COST, Passage
from twinpilot.domains.navigation.settings import FARTHEST_M
from twinpilot.runtime.types import FloatArray, Point

FEW_NODES, MOST_NODES = 100_000, 2_000_000
OUTERMOST_M = 4 * FARTHEST_M
KEY_STRIDE = 1_000_000_007  # a prime, and more than the lattice has columns
GREED = 1.1  # a lattice's ways are up to 8 % longer than a line, and A* would try all of those
MOST_BUCKETS_ACROSS = 250
BERTH_M = 0.2  # beyond the clearance that is liked, so that a route along the way is a straight one
WAY_TOLERANCE_M = 0.3  # of a route to a place on the way; any more could reach through a wall
PULLS, PIECES, GIVE_M = 3, 8, 0.01


class Way(NamedTuple):
    """Holds the corners of a way, and how far along it each one is."""

    corners: FloatArray
    along_m: FloatArray

    @property
    def length_m(self) -> float:
        return float(self.along_m[-1])

    def at(self, along_m: FloatArray) -> FloatArray:
        return np.column_stack([np.interp(along_m, self.along_m, each) for each in self.corners.T])


class Effort:
    """Counts the nodes that are left to the searches of one plan or leg, to bound their time."""

    def __init__(self) -> None:
        self.nodes_left = MOST_NODES


class _Buckets(NamedTuple):
    """Holds points by the square that they are in. Those of square i begin at `firsts[i]`."""

    points: FloatArray
    firsts: NDArray[np.int64]
    x: float
    y: float
    side_m: float
    rows: int
    columns: int


def _buckets_of(points: FloatArray, least_side_m: float) -> _Buckets:
    points = points if len(points) else np.full((1, 2), 2 * OUTERMOST_M)
    xs, ys = points.T
    x, y = float(xs.min()), float(ys.min())
    side_m = max(float(max(xs.max() - x, ys.max() - y)) / MOST_BUCKETS_ACROSS, least_side_m)
    in_row, in_column = ((ys - y) / side_m).astype(int), ((xs - x) / side_m).astype(int)
    rows, columns = int(in_row.max()) + 1, int(in_column.max()) + 1
    squares = (in_row * columns + in_column).astype(np.uint16)  # which numpy sorts in linear time
    firsts = np.append(0, np.bincount(squares, minlength=rows * columns).cumsum())
    ordered = points.take(np.argsort(squares, kind="stable"), axis=0)
    return _Buckets(ordered, firsts, x, y, side_m, rows, columns)


@compiled
def _clearance_m(buckets: _Buckets, limits: Site, x: float, y: float) -> float:
    """Return the distance to the nearest point or limit. Past a bucket's side it may be short."""
    up, across = (y - buckets.y) / buckets.side_m, (x - buckets.x) / buckets.side_m
    off = max(-up, up - buckets.rows, -across, across - buckets.columns, 1.0)
    nearest_m2, row, column = (off * buckets.side_m) ** 2, math.floor(up), math.floor(across)
    left, right = max(column - 1, 0), min(column + 2, buckets.columns)
    for r in range(max(row - 1, 0), min(row + 2, buckets.rows) if left < right else 0):
        first = r * buckets.columns
        for i in range(buckets.firsts[first + left], buckets.firsts[first + right]):
            apart_m2 = (buckets.points[i, 0] - x) ** 2 + (buckets.points[i, 1] - y) ** 2
            nearest_m2 = min(nearest_m2, apart_m2)
    return min(math.sqrt(nearest_m2), leeway_m(limits, x, y))


@compiled
def _clearances_m(buckets: _Buckets, limits: Site, places: FloatArray) -> FloatArray:
    clearances_m = np.empty(len(places))
    for i in range(len(places)):
        clearances_m[i] = _clearance_m(buckets, limits, places[i, 0], places[i, 1])
    return clearances_m


@compiled
def _in_sight(
    buckets: _Buckets, limits: Site, start: FloatArray, end: FloatArray, wanted_m: float
) -> bool:
    """Say whether a straight line has that much clearance all along."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    length_m, along_m = math.hypot(dx, dy), 0.0
    while along_m < length_m:
        x, y = start[0] + dx * along_m / length_m, start[1] + dy * along_m / length_m
        spare_m = _clearance_m(buckets, limits, x, y) - wanted_m
        if spare_m < -GIVE_M:
            return False
        along_m += max(spare_m, CELL_M)
    return True


@inlined
def _cost_per_m(passage: Passage, clearance_m: float) -> float:
    squeeze = max(passage.liked_m - clearance_m, 0.0) / (passage.liked_m - passage.needed_m)
    return 1 + SQUEEZE_COST * squeeze * squeeze


@inlined
def _may_step(passage: Passage, here_m: float, there_m: float, step_m: float) -> bool:
    """Say whether the room round two nodes joins up. A body in a tight place may only leave it."""
    if there_m < passage.needed_m:
        return there_m > here_m
    return step_m < 1.5 * CELL_M or step_m <= here_m + there_m - 2 * passage.needed_m


@compiled
def _search(
    buckets: _Buckets, limits: Site, passage: Passage, ends: FloatArray, within_m: float, most: int
) -> tuple[FloatArray, int]:
    """Return any nodes from near the goal back to the start, and how many were looked at."""
    (start_x, start_y), (goal_x, goal_y) = ends[0], ends[1]
    i, j = round(start_x / CELL_M), round(start_y / CELL_M)
    nodes, numbers = [(i, j)], {i * KEY_STRIDE + j: 0}
    rooms_m = [_clearance_m(buckets, limits, i * CELL_M, j * CELL_M)]
    costs_m, parents, done, queue = [0.0], [-1], [False], [(0.0, 0)]
    while queue and len(nodes) < most:
        here = heapq.heappop(queue)[1]
        (i, j), spare_m = nodes[here], rooms_m[here] - passage.needed_m
        if done[here] or max(abs(i), abs(j)) * CELL_M > OUTERMOST_M:
            continue
        done[here], left_m = True, math.hypot(goal_x - i * CELL_M, goal_y - j * CELL_M)
        if spare_m >= 0 and left_m <= spare_m + within_m:
            return _way_back(nodes, parents, here), len(nodes)
        step = 1 << int(math.log2(max(spare_m / CELL_M, 1.0)))
        middle_i, middle_j = round(i / step) * step, round(j / step) * step
        for next_i in range(middle_i - step, middle_i + step + 1, step):
            for next_j in range(middle_j - step, middle_j + step + 1, step):
                x, y = next_i * CELL_M, next_j * CELL_M
                there = numbers.setdefault(next_i * KEY_STRIDE + next_j, len(nodes))
                if there == len(nodes):
                    nodes.append((next_i, next_j))
                    rooms_m.append(_clearance_m(buckets, limits, x, y))
                    costs_m.append(math.inf)
                    parents.append(-1)
                    done.append(False)
                step_m = CELL_M * math.sqrt((next_i - i) ** 2 + (next_j - j) ** 2)
                if done[there] or not _may_step(passage, rooms_m[here], rooms_m[there], step_m):
                    continue
                cost_m = costs_m[here] + step_m * _cost_per_m(passage, rooms_m[there])
                if cost_m < costs_m[there]:
                    costs_m[there], parents[there] = cost_m, here
                    hope_m = GREED * math.sqrt((goal_x - x) ** 2 + (goal_y - y) ** 2)
                    heapq.heappush(queue, (cost_m + hope_m, there))
    return np.empty((0, 2)), len(nodes)


@compiled
def _way_back(nodes: list[tuple[int, int]], parents: list[int], last: int) -> FloatArray:
    chain = [last]
    while parents[chain[-1]] >= 0:
        chain.append(parents[chain[-1]])
    places = np.empty((len(chain), 2))
    for row, node in enumerate(chain):
        places[row, 0], places[row, 1] = nodes[node][0] * CELL_M, nodes[node][1] * CELL_M
    return places


class Chart:
    """Searches among points and limits, from a start. Limits that it is beyond do not count."""

    def __init__(
        self, points: FloatArray, limits: Sequence[Site], start: Point, passage: Passage
    ) -> None:
        self._ground = _buckets_of(points, 2 * passage.liked_m), _kept_by(start, limits)
        self._start, self._passage = start[:2], passage

    def clearance_m(self, place: Point) -> float:
        return float(_clearances_m(*self._ground, np.array([place[:2]], float))[0])

    def has_room(self, goal: Point, tolerance_m: float) -> bool:
        if self.clearance_m(goal) >= self._passage.needed_m:
            return True
        within_m = _within_m(tolerance_m)
        offsets = np.array(
            [*product(np.arange(-within_m, within_m + CELL_M, CELL_M / 2), repeat=2)]
        )
        places = offsets[np.hypot(*offsets.T) <= within_m] + goal[:2]
        return bool(_clearances_m(*self._ground, places).max() >= self._passage.needed_m)

    def way(self, goal: Point, tolerance_m: float, effort: Effort) -> Way | None:
        """Return a short way with room for the body, or None if every way is shut."""
        if not self.has_room(goal, tolerance_m):
            return None
        corners = np.array([self._start, goal[:2]], float)
        if not self._is_shortcut(corners, _clearances_m(*self._ground, corners)):
            nodes = self._nodes(corners, _within_m(tolerance_m), effort)
            if not len(nodes):
                return None
            corners = np.concatenate([corners[:1], nodes[::-1], corners[1:]])
            for _ in range(PULLS):
                corners = self._pulled(self._pulled(corners)[::-1])[::-1]
        return Way(corners, np.append(0.0, np.hypot(*np.diff(corners, axis=0).T).cumsum()))

    def _nodes(self, ends: FloatArray, within_m: float, effort: Effort) -> FloatArray:
        """Search from the start, but not all over a large site for a goal that is shut in."""
        search = partial(_search, *self._ground, self._passage)
        nodes, count = search(ends, within_m, FEW_NODES)
        if len(nodes) or count < FEW_NODES or effort.nodes_left <= FEW_NODES:
            return nodes
        if self.clearance_m(tuple(ends[1])) > within_m:
            back, count = search(ends[::-1].copy(), self._passage.liked_m, FEW_NODES)
            if not len(back) and count < FEW_NODES:
                return back
        nodes, count = search(ends, within_m, effort.nodes_left)
        effort.nodes_left -= count
        return nodes

    def _pulled(self, corners: FloatArray) -> FloatArray:
        """Go from each place to the farthest one in sight, which is found by bisection."""
        shares = np.arange(PIECES)[:, None] / PIECES
        pieces = corners[:-1, None] + shares * np.diff(corners, axis=0)[:, None]
        places = np.concatenate([pieces.reshape(-1, 2), corners[-1:]])
        rooms_m, kept = _clearances_m(*self._ground, places), [0]
        while (first := kept[-1]) < len(places) - 1:
            seen, hidden, tried = (first // PIECES + 1) * PIECES, len(places), len(places) - 1
            while seen < tried:
                stretch = slice(first, tried + 1)
                if self._is_shortcut(places[stretch], rooms_m[stretch]):
                    seen = tried
                else:
                    hidden = tried
                tried = (seen + hidden) // 2
            kept.append(seen)
        return places[kept]

    def _is_shortcut(self, places: FloatArray, rooms_m: FloatArray) -> bool:
        """Say whether the line from the first to the last has as much room as they all have."""
        wanted_m = min(float(rooms_m.min()), self._passage.liked_m + BERTH_M)
        wanted_m = max(wanted_m, self._passage.needed_m + GIVE_M)
        return _in_sight(*self._ground, places[0], places[-1], wanted_m)


def _within_m(tolerance_m: float) -> float:
    return max(tolerance_m - CELL_M, CELL_M)


def _kept_by(start: Point, sites: Sequence[Site]) -> Site:
    """Join the fences and zones of which `start` is on the right side."""
    kept = [
        (site.corners[first:end], side)
        for site in sites
        for (first, end), side in zip(pairwise(site.starts), site.sides, strict=True)
        if side * depth_m(site.corners[first:end], float(start[0]), float(start[1])) > 0
    ]
    return NO_SITE._replace(
        corners=np.concatenate([NO_SITE.corners, *(polygon for polygon, _ in kept)]),
        starts=np.cumsum([0, *(len(polygon) for polygon, _ in kept)]),
        sides=np.array([side for _, side in kept], float),
    )
