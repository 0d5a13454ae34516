"""Builds a road's arrays from its lanes: the paths with their top speeds, and the conflicts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.lanes.geometry import (
    Records,
    line_through,
    overlap,
    places_along,
    pose_at,
    project,
)
from twinpilot.domains.highway.lanes.layouts import LAYOUTS, Layout, straight
from twinpilot.domains.highway.lanes.network import (
    CONFLICT,
    LANE,
    NO_LANE,
    PATH,
    Network,
    least_distance_m,
    line_of,
)
from twinpilot.domains.highway.lanes.route import Lanes, by_name, paths_along
from twinpilot.domains.highway.settings import FARTHEST_M, STRAIGHT, TOP_SPEED_MPS, HighwaySettings
from twinpilot.domains.highway.tracker import rounded_m
from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.types import FloatArray
from twinpilot.sumo_network import read_network

LONGEST_ROUTE_M = 100_000.0
PATH_STEP_M = 3.0
JOINED_M = 0.2  # lanes whose ends are this near are taken to meet
CORNERING_SHARE = 0.8  # of the grip, so that some is left to steer with
CONFLICT_STEP_M = 1.0
SLICE_M, SLICE_WIDTH_M = 0.5, 2.0  # a lane is tried in slices, as wide as a car on its centre line


def layout_of(settings: HighwaySettings) -> Layout:
    """Return the road that the settings name or list, with their route or else its own."""
    road, route = settings.road, settings.route
    if not isinstance(road, str):
        return Layout(road, route)
    if road == STRAIGHT:
        return straight(settings.lanes)
    if settings.road_file:
        lanes, waypoints, _ = read_network(Path(road), route, settings.sight)
        return Layout(HighwaySettings.model_validate({"road": lanes}).road, tuple(waypoints))  # type: ignore[arg-type]
    if road not in LAYOUTS:
        hint = suggest(road, [STRAIGHT, *LAYOUTS])
        raise SettingError(
            "domain.road", f"'{road}' is neither a .net.xml file nor a road that ships; {hint}"
        )
    layout = LAYOUTS[road]()
    return Layout(layout.lanes, route or layout.route)


def build_network(layout: Layout, settings: HighwaySettings) -> Network:
    named = by_name(layout.lanes)
    index = {name: position for position, name in enumerate(named)}
    lines = [line_through(lane.points) for lane in named.values()]
    lanes, route = _lane_table(named, index, lines), paths_along(named, layout.route)
    paths = np.zeros(len(route), PATH)
    for position, (number, names) in enumerate(route):
        chain = [index[name] for name in names]
        lanes["path"][chain], lanes["onward"][chain[:-1]] = position, chain[1:]
        lines.append(_path_line(lanes, chain, lines, settings.grip))
        paths[position].number, paths[position].width = number, lanes["width"][chain].min()
    extents = np.array([[len(line), line[-1].station] for line in lines])
    for table, rows in ((lanes, slice(len(lanes))), (paths, slice(len(lanes), None))):
        table["last"], table["length"] = extents[:, 0].cumsum()[rows], extents[rows, 1]
        table["first"] = table["last"] - extents[rows, 0]
    paths["changes"] = [_changes_needed(lanes, paths, index[names[-1]]) for _, names in route]
    _note_slip_roads(lanes)
    gives_way = np.zeros((len(lanes), len(lanes)), np.bool_)
    for name, lane in named.items():
        gives_way[index[name], [index[each] for each in lane.gives_way_to]] = True
    points = np.concatenate(lines, dtype=lines[0].dtype)
    network = Network(lanes, paths, points, np.zeros(0, CONFLICT), gives_way)
    size = settings.length + settings.margin / 2, settings.width + settings.margin / 2
    conflicts = np.array(list(_conflicts(network, size)), CONFLICT)
    return network._replace(conflicts=np.sort(conflicts, order=["path", "station", "lane"]))


def _lane_table(named: Lanes, index: dict[str, int], lines: list[Records]) -> Records:
    lanes = np.zeros(len(named), LANE)
    lanes["path"] = lanes["onward"] = lanes["merges_into"] = lanes["fork"] = lanes["next"] = NO_LANE
    for row, lane, line in zip(lanes, named.values(), lines, strict=True):
        row.gives_way, row.has_line = bool(lane.gives_way_to), lane.give_way_line
        if len(lane.next) > 1:
            lanes["fork"][[index[each] for each in lane.next]] = index[lane.name]
        row.width, row.limit_mps = lane.width, lane.speed_limit or math.inf
        row.left, row.right = (index.get(name or "", NO_LANE) for name in (lane.left, lane.right))
        row.exits, row.next[: len(lane.next)] = len(lane.next), [index[each] for each in lane.next]
        row.x, row.y = ((line[axis].min() + line[axis].max()) / 2 for axis in "xy")
        row.radius = np.hypot(line["x"] - row.x, line["y"] - row.y).max()
    return lanes


def _path_line(
    lanes: Records, chain: list[int], lines: list[Records], grip: float | None
) -> Records:
    """Join a path's lanes into one line with top speeds, and note where each of them begins."""
    for before, after in pairwise(chain):
        end, start = lines[before][-1], lines[after][0]
        gap_m = math.dist((end.x, end.y), (start.x, start.y))
        lanes[after].path_m = lanes[before].path_m + end.station + gap_m
    places: list[tuple[float, float]] = []
    for lane in chain:  # where two lanes overlap a little, the line must not double back
        *own, last = [(point.x, point.y) for point in lines[lane]]
        while own and places and math.dist(own[0], places[-1]) < JOINED_M:
            del own[0]
        places += [*own, last]
    line = line_through(places)
    length_m = line[-1].station
    if length_m >= 2 * FARTHEST_M:  # the straight road
        return line
    if length_m > LONGEST_ROUTE_M:
        raise SettingError("domain.route", f"it is longer than {LONGEST_ROUTE_M / 1000:g} km")
    line = line_through(
        places_along(line, np.union1d(line["station"], np.arange(0, length_m, PATH_STEP_M)))
    )
    on_lane = np.searchsorted(lanes["path_m"][chain], line["station"] + 0.01) - 1
    line["top_mps"] = lanes["limit_mps"][chain][on_lane]
    if grip is not None:
        line["top_mps"] = np.minimum(line["top_mps"], _cornering_mps(line, grip))
    return line


def _cornering_mps(line: Records, grip_mps2: float) -> FloatArray:
    """Return the speed up to which the tracker, which rounds corners off, keeps within the grip."""
    stations_m, headings = line["station"], np.unwrap(np.arctan2(line["sin"], line["cos"]))
    middles_m = (stations_m[:-1] + stations_m[1:]) / 2
    top_mps = np.full(len(line), math.inf)
    for speed_mps in np.arange(TOP_SPEED_MPS, 1.0, -0.5):
        reach_m = rounded_m(speed_mps)
        before, after = (
            np.interp(stations_m + each, middles_m, headings[:-1]) for each in (-reach_m, reach_m)
        )
        needed_mps2 = speed_mps**2 * np.abs(after - before) / (2 * reach_m)
        top_mps[needed_mps2 > CORNERING_SHARE * grip_mps2] = speed_mps
    return top_mps


def _note_slip_roads(lanes: Records) -> None:
    for index in np.flatnonzero((lanes["path"] == NO_LANE) & (lanes["exits"] == 0)):
        for beside in {lanes[index].left, lanes[index].right} - {NO_LANE}:
            leads_there = (lanes["next"] == index).any(axis=1) & (lanes["path"] == NO_LANE)
            lanes["merges_into"][[index, *np.flatnonzero(leads_there)]] = lanes[beside].path


def _changes_needed(lanes: Records, paths: Records, last: int) -> int:
    """Count the lanes to the right from a path's last to the one beside it that goes farthest."""
    abreast = {0: last}
    for side, step in (("left", -1), ("right", 1)):
        changes = 0
        while (beside := lanes[abreast[changes]][side]) != NO_LANE:
            if lanes[beside].path == NO_LANE or beside in abreast.values():
                break
            changes += step
            abreast[changes] = beside
    onward_m = {
        changes: (paths[lane.path].length - lane.path_m - lane.length) * (lane.onward != NO_LANE)
        for changes, lane in zip(abreast, lanes[list(abreast.values())], strict=True)
    }
    return min(
        abreast,
        key=lambda changes: (-round(onward_m[changes] / 10), onward_m[changes] == 0, abs(changes)),
    )


def _conflicts(network: Network, size: tuple[float, float]) -> Iterator[tuple[object, ...]]:
    """Yield a `CONFLICT` for each step of each path at which another lane is in the way."""
    lanes = network.lanes
    for path in range(len(network.paths)):
        own = np.flatnonzero(lanes["path"] == path)
        own = own[np.argsort(lanes["path_m"][own])]
        if network.gives_way[np.ix_(own, own)].any():
            raise SettingError("domain.route", "it crosses itself; end it before that")
        # The route's other lanes run beside this one, unless they are said to meet it.
        meets = np.isin(lanes["next"], own).any(axis=1)
        meets |= network.gives_way[own].any(axis=0) | network.gives_way[:, own].any(axis=1)
        for other in np.setdiff1d(np.flatnonzero((lanes["path"] == NO_LANE) | meets), own):
            spans = _spans_in_the_way(network, path, other, size)
            if other in lanes["next"][own]:
                spans = _past_the_fork(spans)
            if len(spans) == 0:
                continue
            ours = own[np.searchsorted(lanes["path_m"][own], spans[:, 0], "right") - 1]
            has_priority = (
                network.gives_way[other, ours].any() > network.gives_way[ours, other].any()
            )
            spans = _from_the_line(spans, lanes[own[network.gives_way[own, other]]], size[0])
            (first_m, entry_m, _), joins = spans.min(axis=0), np.isin(lanes[other].next, own).any()
            for station_m, from_m, to_m in spans:
                is_last = joins and station_m == spans[-1, 0]
                yield path, station_m, other, from_m, to_m, first_m, entry_m, has_priority, is_last


def _past_the_fork(spans: FloatArray) -> FloatArray:
    """Drop a branch's first run of spans, since whoever takes it was ahead or behind already."""
    has_parted = np.diff(spans[:, 0], prepend=spans[:1, 0]) > 1.5 * CONFLICT_STEP_M
    return spans[has_parted.cumsum() > 0]


def _from_the_line(spans: FloatArray, giving_way: Records, length_m: float) -> FloatArray:
    """Have the spans begin as soon as the car's nose is over a give-way line."""
    line_m = giving_way["path_m"][giving_way["has_line"]].min(initial=spans[0, 0] + length_m)
    stations_m = np.arange(math.floor(line_m - length_m / 2), spans[0, 0], CONFLICT_STEP_M)
    return np.vstack([*([each, *spans[0, 1:]] for each in stations_m), spans])


@compiled
def _spans_in_the_way(
    network: Network, path: int, other: int, size: tuple[float, float]
) -> FloatArray:
    """Return rows of a station on the path, and the two between which the car is on a lane."""
    ours, lane = line_of(network, network.paths[path]), network.lanes[other]
    theirs, reach_m = line_of(network, lane), (size[0] + size[1] + SLICE_WIDTH_M) / 2
    spans = np.empty((int(ours[-1].station / CONFLICT_STEP_M) + 1, 3))
    count, station_m = 0, 0.0
    while station_m < ours[-1].station:
        car = pose_at(ours, station_m, 0.0)
        clear_m = least_distance_m(lane, car.x, car.y) - reach_m
        if clear_m < 0:
            middle_m, from_m, to_m = project(theirs, car.x, car.y).station, math.inf, -math.inf
            first_m, last_m = (
                max(middle_m - 2 * reach_m, 0.0),
                min(middle_m + 2 * reach_m, lane.length),
            )
            for slice_m in np.arange(first_m, last_m + SLICE_M / 2, SLICE_M):
                if overlap(car, size, pose_at(theirs, slice_m, 0.0), (SLICE_M, SLICE_WIDTH_M)):
                    from_m, to_m = min(from_m, slice_m), slice_m
            if from_m <= to_m:
                spans[count, 0], spans[count, 1], spans[count, 2] = station_m, from_m, to_m
                count += 1
        station_m += CONFLICT_STEP_M * max(math.floor(clear_m / CONFLICT_STEP_M), 1)
    return spans[:count]
