"""Lines and outlines in the plane.

A line is an array of `POINT` records, and goes straight on past either end. A place beside it is a
*station*, which is the distance along it, and an *offset*, which is positive to the left.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.domains.compiled import inlined

Records = NDArray[Any]
Record = Any  # one of those, whose fields compiled code reads as attributes


def record_type(**fields: Any) -> np.dtype[Any]:
    """Make a record type whose fields are attributes in plain Python too."""
    return np.dtype((np.record, list(fields.items())), align=True)


# The direction and the top speed are those of the segment that begins at the point.
POINT = record_type(x="f8", y="f8", station="f8", cos="f8", sin="f8", top_mps="f8")
SAME_PLACE_M = 1e-6


class Pose(NamedTuple):
    """Holds a position and a direction."""

    x: float
    y: float
    cos: float
    sin: float


class Projection(NamedTuple):
    """Holds a place beside a line, the line's direction there, and the distance to its points."""

    station: float
    offset: float
    cos: float
    sin: float
    distance: float


def pose_toward(x_m: float, y_m: float, vx: float, vy: float) -> Pose:
    """Return the pose of something that points the way it moves, or along x at rest."""
    heading = math.atan2(vy, vx)
    return Pose(x_m, y_m, math.cos(heading), math.sin(heading))


def line_through(points: ArrayLike) -> Records:
    places = np.array(points, np.float64)
    places = places[np.append(True, np.hypot(*np.diff(places, axis=0).T) > SAME_PLACE_M)]
    steps = np.diff(places, axis=0)
    lengths_m = np.hypot(*steps.T)
    directions = steps / lengths_m[:, None]
    line = np.zeros(len(places), POINT)
    line["x"], line["y"] = places.T
    line["station"][1:] = lengths_m.cumsum()
    line["cos"], line["sin"] = np.vstack([directions, directions[-1:]]).T
    line["top_mps"] = math.inf
    return line


def places_along(line: Records, stations_m: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a row of x and y for each station, stopping at the line's ends."""
    return np.column_stack([np.interp(stations_m, line["station"], line[each]) for each in "xy"])


@inlined
def segment_at(line: Records, station_m: float) -> int:
    low, high = 0, len(line) - 2
    while low < high:
        middle = (low + high + 1) // 2
        if line[middle].station <= station_m:
            low = middle
        else:
            high = middle - 1
    return low


@inlined
def between(line: Records, from_m: float, to_m: float) -> Records:
    return line[segment_at(line, from_m) : segment_at(line, to_m) + 2]


@inlined
def pose_at(line: Records, station_m: float, offset_m: float) -> Pose:
    point = line[segment_at(line, station_m)]
    along_m = station_m - point.station
    x_m = point.x + along_m * point.cos - offset_m * point.sin
    y_m = point.y + along_m * point.sin + offset_m * point.cos
    return Pose(x_m, y_m, point.cos, point.sin)


@inlined
def project(line: Records, x_m: float, y_m: float) -> Projection:
    nearest, least_m2 = 0, math.inf
    for index in range(len(line) - 1):
        along_m, across_m = seen_from(line[index], x_m, y_m)
        beyond_m = max(-along_m, along_m - (line[index + 1].station - line[index].station), 0.0)
        if beyond_m**2 + across_m**2 < least_m2:
            nearest, least_m2 = index, beyond_m**2 + across_m**2
    point, distance_m = line[nearest], math.sqrt(least_m2)
    along_m, across_m = seen_from(point, x_m, y_m)
    station_m = point.station + along_m
    if line[0].station < station_m < line[-1].station:  # it may lie off the outside of a corner
        station_m = min(max(station_m, point.station), line[nearest + 1].station)
        across_m = math.copysign(distance_m, across_m)
    return Projection(station_m, across_m, point.cos, point.sin, distance_m)


@inlined
def seen_from(pose: Record, x_m: float, y_m: float) -> tuple[float, float]:
    """Return how far a place is ahead of a pose or a point, and to its left."""
    return in_frame(pose, x_m - pose.x, y_m - pose.y)


@inlined
def in_frame(pose: Record, x: float, y: float) -> tuple[float, float]:
    """Split a vector into its parts along a direction and to its left."""
    return x * pose.cos + y * pose.sin, y * pose.cos - x * pose.sin


@inlined
def extents(length_m: float, width_m: float, cos: float, sin: float) -> tuple[float, float]:
    """Return half the length and half the width of the box round an outline that is turned."""
    cos, sin = abs(cos), abs(sin)
    return (length_m * cos + width_m * sin) / 2, (length_m * sin + width_m * cos) / 2


@inlined
def _is_beside(
    pose: Pose, size: tuple[float, float], other: Pose, other_size: tuple[float, float]
) -> bool:
    ahead_m, left_m = seen_from(pose, other.x, other.y)
    cos, sin = in_frame(pose, other.cos, other.sin)
    along_m, across_m = extents(other_size[0], other_size[1], cos, sin)
    return abs(ahead_m) > size[0] / 2 + along_m or abs(left_m) > size[1] / 2 + across_m


@inlined
def overlap(
    pose: Pose, size: tuple[float, float], other: Pose, other_size: tuple[float, float]
) -> bool:
    """Say whether two rectangles overlap. A size is a length and a width."""
    return not (
        _is_beside(pose, size, other, other_size) or _is_beside(other, other_size, pose, size)
    )
