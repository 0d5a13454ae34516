"""Defines an episode's world, and the grid operations that find where a world has room.

A world has prisms as `geometry` describes them, a start and a goal. Grids are indexed by row and
then column.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import MULTIROTOR, Body, body_from, rim_of
from twinpilot.domains.navigation.model.geometry import depth_m, outline, rotated, zones_round
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import FloatArray, Mission, Point

TALL_M = 4.0


class Gate(NamedTuple):
    """A window to fly through. Its `goal` holds until the vehicle's x has passed `through_x`."""

    through_x: float
    goal: Point


class World(NamedTuple):
    """One episode's obstacles, start and goal. `start` is x, y and yaw.

    A row of `movers` is a cylinder that goes to and fro: x and y of both ends, radius and speed.
    `infield` is a point that a lap winds round, and `lap_m` is about how long one is. `reference_m`
    is the length of BARN's reference path. `people` gives walking people as cylinders, from the
    time and the vehicle's place. `others` are the starts of a fleet's other vehicles.
    """

    cylinders: FloatArray
    boxes: FloatArray
    start: tuple[float, float, float]
    goal: Point
    movers: FloatArray = np.empty((0, 6))
    gates: tuple[Gate, ...] = ()
    infield: Point = ()
    lap_m: float = 0.0
    reference_m: float | None = None
    people: Callable[[float, Point], FloatArray] | None = None
    others: tuple[tuple[float, float, float], ...] = ()


def movers_at(movers: FloatArray, time_s: float) -> FloatArray:
    """Return where the movers are at that time, as rows of cylinders."""
    out = np.zeros((len(movers), 5))
    ways = movers[:, 2:4] - movers[:, :2]
    legs = movers[:, 5] * time_s / np.hypot(ways[:, 0], ways[:, 1])
    out[:, :2] = movers[:, :2] + ways * (1 - np.abs(legs % 2 - 1))[:, None]
    out[:, 2], out[:, 4] = movers[:, 4], TALL_M
    return out


def wrapped(angle: float) -> float:
    return math.remainder(angle, math.tau)


Mask = NDArray[np.bool_]


@compiled
def keep_clear(
    room: Mask, cell_m: float, cylinders: FloatArray, boxes: FloatArray, clearance_m: float
) -> None:
    """Unset the cells whose middles are near a prism. The grid starts at 0, 0; no box is turned."""
    for row in cylinders:
        _unset(room, cell_m, row[0], row[1], 0.0, 0.0, row[2] + clearance_m)
    for row in boxes:
        _unset(room, cell_m, row[0], row[1], row[3] / 2, row[4] / 2, clearance_m)


@compiled
def _unset(
    room: Mask, cell_m: float, x: float, y: float, half_x: float, half_y: float, grown_m: float
) -> None:
    """Unset the cells within `grown_m` of a rectangle."""
    first_row, last_row = (y - half_y - grown_m) / cell_m, (y + half_y + grown_m) / cell_m
    first_column, last_column = (x - half_x - grown_m) / cell_m, (x + half_x + grown_m) / cell_m
    for row in range(max(int(first_row), 0), min(math.ceil(last_row), room.shape[0])):
        across_m = max(abs((row + 0.5) * cell_m - y) - half_y, 0.0)
        for column in range(max(int(first_column), 0), min(math.ceil(last_column), room.shape[1])):
            along_m = max(abs((column + 0.5) * cell_m - x) - half_x, 0.0)
            if along_m**2 + across_m**2 < grown_m**2:
                room[row, column] = False


@compiled
def regions(mask: Mask) -> NDArray[np.int32]:
    """Number the groups of set cells that share edges, from 1. Other cells get 0."""
    rows, columns = mask.shape
    labels, waiting = np.zeros(mask.shape, np.int32), np.empty(mask.size, np.int32)
    count = 0
    for first in range(mask.size):
        if labels.flat[first] or not mask.flat[first]:
            continue
        count += 1
        labels.flat[first], waiting[0], left = count, first, 1
        while left:
            left -= 1
            y, x = waiting[left] // columns, waiting[left] % columns
            for row, column in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                inside = 0 <= row < rows and 0 <= column < columns
                if inside and mask[row, column] and not labels[row, column]:
                    labels[row, column], waiting[left] = count, row * columns + column
                    left += 1
    return labels


def largest(labels: NDArray[np.int32]) -> int:
    """Return the label with the most cells, or 0 if there is none."""
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return int(sizes.argmax())


@compiled
def rectangles(mask: Mask, most: int) -> NDArray[np.int64]:
    """Cover the set cells with up to `most` rows of: first column, first row, columns, rows."""
    left, found, count = mask.copy(), np.empty((most, 4), np.int64), 0
    rows, columns = mask.shape
    for row in range(rows):
        for column in range(columns):
            if left[row, column] and count < most:
                end, top = column + 1, row + 1
                while end < columns and left[row, end]:
                    end += 1
                while top < rows and left[top, column:end].all():
                    top += 1
                left[row:top, column:end] = False
                found[count] = column, row, end - column, top - row
                count += 1
    return found[:count]


RIM_SPACING_M = 0.02


HEIGHT_NOISE_M = 0.1  # since a drone may be asked to fly at its mission's very limit


class Bounds:
    """The space that the body has to stay in, by the scenario and by any mission's `limits`."""

    def __init__(self, settings: NavigationSettings, limits: Mission | None = None) -> None:
        body, limits = body_from(settings), limits or Mission()
        self._rim, self._radius_m = _rim(body), body.radius_m
        top_m = min(settings.height_band[1], limits.max_height_m + HEIGHT_NOISE_M)
        self._top_m = top_m if body.kind == MULTIROTOR else math.inf
        # The sign makes depth positive on the side where the vehicle belongs.
        zones = [*settings.no_go.values(), *zones_round(settings, limits.avoid)]
        self._areas = [(outline(zone), -1.0) for zone in zones]
        self._areas += [(outline(settings.areas[name]), 1.0) for name in limits.within]
        if settings.fence is not None:
            self._areas.append((outline(settings.fence), 1.0))
        _least_depth_m(self._rim, 1.0, self._rim, 0.0, 0.0, 0.0)  # compiled before any mission

    def breached(self, x: float, y: float, z: float, yaw: float) -> bool:
        return z > self._top_m or any(
            _least_depth_m(polygon, sign, self._rim, x, y, yaw) < self._radius_m
            for polygon, sign in self._areas
        )

    def has_room(self, x: float, y: float, room_m: float) -> bool:
        return all(sign * depth_m(polygon, x, y) >= room_m for polygon, sign in self._areas)


def _rim(body: Body) -> FloatArray:
    """Return points along the outline, in the body's frame. A drone's radius comes on top."""
    if body.is_round or body.corner_count:
        return np.array([(each.real, each.imag) for each in rim_of(body, RIM_SPACING_M)])
    half_m = (body.half_length_m, body.half_width_m)
    corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * half_m + (body.centre_m, 0)
    sides = [
        np.linspace(first, last, math.ceil(math.dist(first, last) / RIM_SPACING_M) + 1)
        for first, last in zip(corners, np.roll(corners, 1, axis=0), strict=True)
    ]
    return np.concatenate(sides)


@compiled
def _least_depth_m(
    polygon: FloatArray, sign: float, rim: FloatArray, x: float, y: float, yaw: float
) -> float:
    least_m, cos, sin = math.inf, math.cos(yaw), math.sin(yaw)
    for point in rim:
        dx, dy = rotated(point[0], point[1], cos, sin)
        least_m = min(least_m, sign * depth_m(polygon, x + dx, y + dy))
    return least_m
