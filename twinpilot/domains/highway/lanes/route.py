"""Finds the route through a graph of lanes, and numbers the lanes along it.

A lane keeps its number for as long as it leads on along the route, and 0 is the leftmost of all.
So a setpoint means the same before a junction and after it. A *path* is a run of lanes with one
number, which the car can follow with no change of lane.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from twinpilot.domains.highway.lanes.geometry import line_through
from twinpilot.domains.highway.settings import Lane
from twinpilot.runtime.errors import SettingError, suggest

WIDEST_GAP_M = 10.0  # between a lane and the next, which is bridged in a straight line
ASTRIDE_M = 0.5  # two lanes may begin at one place
LANE_CHANGE_M = 10.0  # what a change of lane is taken to add to a route's length

Lanes = Mapping[str, Lane]


class Path(NamedTuple):
    """Holds a lane number, and the names of the lanes that have it, in order."""

    number: int
    lanes: list[str]


def by_name(lanes: Sequence[Lane]) -> Lanes:
    """Index the lanes, and refuse a name that is used twice or a link that leads nowhere."""
    named = {lane.name: lane for lane in lanes}
    for name, count in Counter(lane.name for lane in lanes).items():
        if count > 1:
            raise SettingError("domain.road", f"two lanes are called '{name}'")
    for lane in lanes:
        for link in filter(None, (*lane.next, lane.left, lane.right, *lane.gives_way_to)):
            if link not in named:
                problem = f"'{lane.name}' names the unknown lane '{link}'; {suggest(link, named)}"
                raise SettingError("domain.road", problem)
        for onward in lane.next:
            if (gap_m := math.dist(lane.points[-1], named[onward].points[0])) > WIDEST_GAP_M:
                problem = f"'{onward}' begins {gap_m:.0f} m from where '{lane.name}' ends"
                raise SettingError("domain.road", problem)
        for side, sign in (("left", 1), ("right", -1)):
            if (beside := getattr(lane, side)) and not _lies_beside(lane, named[beside], sign):
                problem = f"'{beside}' does not run the same way on the {side} of '{lane.name}'"
                raise SettingError("domain.road", problem)
    return named


def _lies_beside(lane: Lane, other: Lane, sign: int) -> bool:
    """Say whether another lane goes the same way, and begins to the left (1) or the right (-1)."""
    own, theirs = line_through(lane.points)[0], line_through(other.points)[0]
    left_m = (theirs.y - own.y) * own.cos - (theirs.x - own.x) * own.sin
    is_parallel = own.cos * theirs.cos + own.sin * theirs.sin > 0
    return other is not lane and bool(is_parallel and sign * left_m > -ASTRIDE_M)


def paths_along(lanes: Lanes, route: Sequence[str]) -> list[Path]:
    """Return the paths of the shortest way through the lanes that `route` names."""
    stretches = _stretches(lanes, _shortest_way(lanes, route))
    present = [Path(number, [name]) for number, name in enumerate(stretches[0])]
    paths = list(present)
    for before, after in pairwise(stretches):
        links = [
            (old, new)
            for old, name in enumerate(before)
            for new, onward in enumerate(after)
            if onward in lanes[name].next
        ]
        ((shift, _),) = Counter(old - new for old, new in links).most_common(1)
        first, earlier, present = present[0].number + shift, present, []
        for new, name in enumerate(after):
            if (new + shift, new) in links:
                present.append(earlier[new + shift])
                present[-1].lanes.append(name)
            else:
                present.append(Path(first + new, [name]))
                paths.append(present[-1])
    leftmost = min(path.number for path in paths)
    return [Path(path.number - leftmost, path.lanes) for path in paths]


def _shortest_way(lanes: Lanes, route: Sequence[str]) -> list[str]:
    if not route:
        raise SettingError("domain.route", "name the first lane and the last, like [in, out]")
    for name in route:
        if name not in lanes:
            raise SettingError("domain.route", f"no lane is '{name}'; {suggest(name, lanes)}")
    way = [route[0]]
    for start, goal in pairwise(route):
        way += _shortest_leg(lanes, start, goal)[1:]
    return way


def _shortest_leg(lanes: Lanes, start: str, goal: str) -> list[str]:
    queue, reached = [(0.0, [start])], set()
    while queue:
        so_far_m, way = heapq.heappop(queue)
        lane = lanes[way[-1]]
        if lane.name == goal:
            return way
        if lane.name not in reached:
            reached.add(lane.name)
            length_m = sum(math.dist(*pair) for pair in pairwise(lane.points))
            for name in lane.next:
                heapq.heappush(queue, (so_far_m + length_m, [*way, name]))
            for name in filter(None, (lane.left, lane.right)):
                heapq.heappush(queue, (so_far_m + LANE_CHANGE_M, [*way, name]))
    raise SettingError("domain.route", f"no way leads from '{start}' to '{goal}'")


def _stretches(lanes: Lanes, way: list[str]) -> list[list[str]]:
    """Return the lanes that lie abreast at each stage of the way, from left to right."""
    stretches: list[list[str]] = []
    for name in way:
        if not stretches or name not in stretches[-1]:
            lefts, rights = _outward(lanes, name, "left"), _outward(lanes, name, "right")
            stretches.append([*reversed(lefts), name, *rights])
    for name, count in Counter(name for stretch in stretches for name in stretch).items():
        if count > 1:
            raise SettingError("domain.route", f"it comes to '{name}' twice; end it before that")
    return stretches


def _outward(lanes: Lanes, name: str, side: str) -> list[str]:
    found = [name]
    while (beside := getattr(lanes[found[-1]], side)) is not None:
        if beside in found:
            raise SettingError("domain.road", f"'{beside}' lies to its own {side}")
        found.append(beside)
    return found[1:]
