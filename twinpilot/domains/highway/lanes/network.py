"""A road and its route as arrays, which compiled code can take, and where things are on them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import (
    Pose,
    Projection,
    Record,
    Records,
    between,
    in_frame,
    project,
    record_type,
)
from twinpilot.domains.highway.settings import MOST_EXITS

NO_LANE = -1

# Lanes and paths have their points in one array, from `first` up to `last`.
LANE = record_type(
    first="i8",
    last="i8",
    length="f8",
    width="f8",
    limit_mps="f8",
    x="f8",  # with y and radius, a circle that holds the lane
    y="f8",
    radius="f8",
    left="i8",
    right="i8",
    fork="i8",  # the lane before it, if others branch off from that too
    gives_way="?",
    has_line="?",  # at its start, behind which the car gives way
    exits="i8",
    next=("i8", (MOST_EXITS,)),
    onward="i8",  # the next lane of its path
    path="i8",  # or NO_LANE, off the route
    merges_into="i8",  # the path that it ends beside, as a slip road or the ramp to one
    path_m="f8",  # the station on that path at which it begins
)
# `changes` counts the lanes to the right, or to the left below 0, by which it has to be left.
PATH = record_type(first="i8", last="i8", length="f8", width="f8", number="i8", changes="i8")
# With its middle at `station` of `path`, the car is on `lane` from `from_m` to `to_m`.
CONFLICT = record_type(
    path="i8",
    station="f8",
    lane="i8",
    from_m="f8",
    to_m="f8",
    first_m="f8",  # the least `station` of this path and lane
    entry_m="f8",  # and the least `from_m`
    has_priority="?",
    joins="?",  # whether this is the last one before the lane runs into the path
)


class Network(NamedTuple):
    """Holds the road. `gives_way[a, b]` says that lane a gives way to lane b."""

    lanes: Records
    paths: Records
    points: Records
    conflicts: Records
    gives_way: NDArray[np.bool_]


class Place(NamedTuple):
    """Holds a place on the route: a lane, its path, and a station and offset on the path."""

    lane: int
    path: int
    station: float
    offset: float
    distance: float


ANY_NUMBER = -1000
TURN_M = 2.5  # a radian between a vehicle's heading and a lane's counts as this far from it
NEAR_M = 10.0


@inlined
def line_of(network: Network, lane: Record) -> Records:
    """Return the points of a lane or of a path."""
    return network.points[lane.first : lane.last]


@inlined
def misfit_m(beside: Projection, pose: Pose) -> float:
    """Measure how ill a pose fits a line that it was projected on."""
    cos, sin = in_frame(beside, pose.cos, pose.sin)
    return beside.distance + TURN_M * abs(math.atan2(sin, cos))


@inlined
def least_distance_m(lane: Record, x_m: float, y_m: float) -> float:
    distance_m: float = math.sqrt((x_m - lane.x) ** 2 + (y_m - lane.y) ** 2) - lane.radius
    return distance_m


@compiled
def locate(network: Network, pose: Pose, number: int) -> Place:
    """Find the car on the route's lanes that have this number, or `ANY_NUMBER`."""
    best, station_m, least_m = NO_LANE, 0.0, math.inf
    for index in range(len(network.lanes)):
        lane = network.lanes[index]
        if lane.path == NO_LANE or least_distance_m(lane, pose.x, pose.y) > least_m:
            continue
        if number == ANY_NUMBER or number == network.paths[lane.path].number:
            beside = project(line_of(network, lane), pose.x, pose.y)
            if misfit_m(beside, pose) < least_m:
                best, least_m = index, misfit_m(beside, pose)
                station_m = lane.path_m + beside.station
    if best == NO_LANE:
        return Place(NO_LANE, NO_LANE, 0.0, math.inf, math.inf)
    path = network.lanes[best].path
    near = between(line_of(network, network.paths[path]), station_m - NEAR_M, station_m + NEAR_M)
    beside = project(near, pose.x, pose.y)
    return Place(best, path, beside.station, beside.offset, beside.distance)
