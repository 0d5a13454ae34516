"""Reads the part of a SUMO network that lies along one route, as the lanes of `domain.road`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from twinpilot.extras import require
from twinpilot.runtime.errors import InputError, SettingError, suggest

LARGEST_FILE_BYTES = 200 << 20
CAR = "passenger"
SHORTEST_LANE_M = 0.05
# By a junction's type in SUMO, and by a connection's state.
UNSEEN_JUNCTIONS = {"rail_crossing": "a level crossing", "rail_signal": "a signal"}
STOP_SIGNS = ("s", "w")

Lanes = list[dict[str, Any]]


def read_network(
    file: Path, route: Sequence[str], sight_m: float
) -> tuple[Lanes, list[str], list[str]]:
    """Return the lanes that matter within sight of the route, and its lanes and edges in order."""
    try:
        status = file.stat()
    except OSError as error:
        raise SettingError("domain.road", f"{file}: {error.strerror}") from None
    if status.st_size > LARGEST_FILE_BYTES:
        problem = (
            f"{file} is larger than {LARGEST_FILE_BYTES >> 20} MiB; cut it down with netconvert"
        )
        raise SettingError("domain.road", problem)
    return _read(file, status.st_mtime_ns, tuple(route), sight_m)


@lru_cache(maxsize=4)  # a run builds its domain several times
def _read(
    file: Path, _: int, route: tuple[str, ...], sight_m: float
) -> tuple[Lanes, list[str], list[str]]:
    network = _parsed(file)
    edges = _edges_along(network, route)
    _refuse_signals(edges)
    kept = {
        lane.getID(): lane
        for edge in _around(edges, sight_m)
        for lane in edge.getLanes()
        if _is_for_vehicles(lane)
    }
    giving_way = dict(
        pair for edge in edges[:-1] for pair in _right_of_way(network, edge.getToNode())
    )
    lanes = [_lane(lane, kept, giving_way.get(name, ())) for name, lane in kept.items()]
    waypoints = [
        _way_out(edge, onward) for edge, onward in zip(edges, [*edges[1:], None], strict=True)
    ]
    return lanes, waypoints, [edge.getID() for edge in edges]


def _parsed(file: Path) -> Any:
    sumolib = require("sumolib")
    try:
        network = sumolib.net.readNet(str(file), withInternal=True)
    except InputError:
        raise
    except Exception as error:  # sumolib raises whatever its parser runs into
        raise SettingError("domain.road", f"{file} is no SUMO network ({error!s:.160})") from None
    if not any(edge.getLanes() for edge in network.getEdges(withInternal=False)):
        raise SettingError("domain.road", f"{file} is no SUMO network; netconvert makes one")
    return network


def _edges_along(network: Any, route: Sequence[str]) -> list[Any]:
    known = {
        edge.getID(): edge for edge in network.getEdges(withInternal=False) if edge.allows(CAR)
    }
    if not known:
        raise SettingError("domain.road", "none of its lanes allows passenger cars")
    if not route:
        raise SettingError("domain.route", "name the first edge and the last, like [in, out]")
    for name in route:
        if name not in known:
            raise SettingError(
                "domain.route", f"no edge for cars is '{name}'; {suggest(name, known)}"
            )
    edges = [known[route[0]]]
    for start, goal in pairwise(route):
        leg, _ = network.getShortestPath(known[start], known[goal], vClass=CAR)
        if leg is None:
            raise SettingError("domain.route", f"no way leads from '{start}' to '{goal}'")
        edges += leg[1:]
    return edges


def _refuse_signals(edges: list[Any]) -> None:
    for edge, onward in pairwise(edges):
        node = edge.getToNode()
        for link in edge.getConnections(onward):
            signal = (
                "a traffic light"
                if link.getTLSID()
                else "a stop sign"
                if link.getState() in STOP_SIGNS
                else ""
            )
            if signal := UNSEEN_JUNCTIONS.get(node.getType(), signal):
                problem = f"it passes {signal} at '{node.getID()}', which the car cannot see"
                raise SettingError("domain.route", f"{problem}; name edges that lead round it")
            if not link.getViaLaneID():
                problem = (
                    "it has no lanes across its junctions; build it without --no-internal-links"
                )
                raise SettingError("domain.road", problem)


def _around(edges: list[Any], sight_m: float) -> list[Any]:
    """Return the route's edges, those in and out of its junctions, and those that lead there."""
    waiting = [(edge.getToNode(), sight_m) for edge in edges] + [(edges[0].getFromNode(), sight_m)]
    reach_m: dict[Any, float] = {}
    found = dict.fromkeys(edges)
    while waiting:
        node, left_m = waiting.pop()
        if left_m > reach_m.get(node, 0.0):
            reach_m[node] = left_m
            found |= dict.fromkeys([*node.getIncoming(), *node.getOutgoing()])
            waiting += [
                (edge.getFromNode(), left_m - edge.getLength()) for edge in node.getIncoming()
            ]
    return [edge for edge in found if edge.getFunction() in ("", "internal")]


def _is_for_vehicles(lane: Any) -> bool:
    return bool(lane.getPermissions() - {"pedestrian"})


def _onward(link: Any) -> str:
    return str(link.getViaLaneID() or link.getToLane().getID())


def _across(network: Any, link: Any) -> Iterator[str]:
    """Yield the lanes inside a junction that make up one connection."""
    while link.getViaLaneID():
        yield link.getViaLaneID()
        link = network.getLane(link.getViaLaneID()).getOutgoing()[0]


def _right_of_way(network: Any, node: Any) -> Iterator[tuple[str, list[str]]]:
    """Yield each lane across a junction, with those that it gives way to."""
    links = [link for link in node.getConnections() if link.getFrom().getFunction() == ""]
    for link in links:
        first = [
            name for other in links if node.forbids(other, link) for name in _across(network, other)
        ]
        yield from ((name, first) for name in _across(network, link))


def _lane(lane: Any, kept: dict[str, Any], gives_way_to: Sequence[str]) -> dict[str, Any]:
    def open_to_car(other: Any) -> str | None:
        return (
            other.getID()
            if other.getID() in kept and (other.allows(CAR) or not lane.allows(CAR))
            else None
        )

    beside = {
        each.getIndex() - lane.getIndex(): open_to_car(each) for each in lane.getEdge().getLanes()
    }
    leftward = _leftward(lane.getEdge())
    onward = (kept.get(_onward(link)) for link in lane.getOutgoing())
    return {
        "name": lane.getID(),
        "points": _points(lane),
        "width": max(lane.getWidth(), 1.0),
        "speed_limit": max(lane.getSpeed(), 1.0),
        "next": [name for each in onward if each is not None and (name := open_to_car(each))],
        "left": beside.get(leftward),
        "right": beside.get(-leftward),
        # SUMO's drivers stop for whoever is in a junction, so the car must not wait there.
        "give_way_line": bool(gives_way_to),
        "gives_way_to": [name for name in gives_way_to if name in kept],
    }


def _leftward(edge: Any) -> int:
    """Return how a lane's index changes to the left, which is down where traffic keeps left."""
    (x_m, y_m), (to_x_m, to_y_m), *_ = _points(edge.getLanes()[0])
    last_x_m, last_y_m = _points(edge.getLanes()[-1])[0]
    return -1 if (to_x_m - x_m) * (last_y_m - y_m) < (to_y_m - y_m) * (last_x_m - x_m) else 1


def _points(lane: Any) -> list[tuple[float, float]]:
    """Return a lane's centre line. Where two edges meet end to end, SUMO's has no length."""
    points = list(lane.getShape())
    if len(points) > 2 or math.dist(*points) >= SHORTEST_LANE_M:
        return points
    (x_m, y_m), (to_x_m, to_y_m), *_ = lane.getOutgoing()[0].getToLane().getShape()
    share = SHORTEST_LANE_M / max(math.dist((x_m, y_m), (to_x_m, to_y_m)), SHORTEST_LANE_M)
    return [(x_m - share * (to_x_m - x_m), y_m - share * (to_y_m - y_m)), (x_m, y_m)]


def _way_out(edge: Any, onward: Any) -> str:
    """Name a lane of the edge from which a car can go on to the next."""
    lanes = (
        edge.getLanes()
        if onward is None
        else [link.getFromLane() for link in edge.getConnections(onward)]
    )
    return str(next(lane for lane in lanes if lane.allows(CAR)).getID())
