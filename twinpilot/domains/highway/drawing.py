"""Draws the road from above: the edges of its lanes, the vehicles at their size, and the plan."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

import numpy as np

from twinpilot.domains.highway.lanes.geometry import Pose, Records, pose_at, project
from twinpilot.domains.highway.lanes.network import ANY_NUMBER, NO_LANE, Network, line_of, locate
from twinpilot.domains.highway.road import LANE_WIDTH_M, lane_centre
from twinpilot.domains.highway.sensors import CARS, sized
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.runtime.domain import Shape
from twinpilot.runtime.types import Readings, Setpoint, Step

VIEW_LENGTH_M = 170.0
LOOK_AHEAD_M = 50.0
DASH_PITCH_M = 10.0
STILL_MPS = 0.05


def _vehicles(
    readings: Readings, settings: HighwaySettings, at_rest: Sequence[float]
) -> list[Shape]:
    """Draw each vehicle. One that stands points the way that `at_rest` gives for its row."""
    shapes = []
    for row, (x_m, y_m, vx, vy, *size) in enumerate(
        sized(readings, (settings.length, settings.width)).tolist()
    ):
        heading = math.atan2(vy, vx) if math.hypot(vx, vy) > STILL_MPS else at_rest[row]
        shapes.append(
            Shape("box", "obstacle" if row else "vehicle", (x_m, y_m, heading, *size, vx, vy))
        )
    return shapes


def _described(setpoint: Setpoint) -> str:
    return f"lane {setpoint[0]:.0f} at {setpoint[1]:g} m/s" if setpoint else "no target"


class StraightDrawing:
    """Shows a strip of the straight road, which has no ends."""

    describe = staticmethod(_described)

    def __init__(self, settings: HighwaySettings) -> None:
        self._settings = settings

    def view(self, readings: Readings) -> tuple[float, float, float, float]:
        lanes = self._settings.lanes
        x_m = float(readings[CARS][0, 0]) + LOOK_AHEAD_M
        return x_m, lane_centre((lanes - 1) / 2), VIEW_LENGTH_M, (lanes + 2) * LANE_WIDTH_M

    def scene(self, readings: Readings) -> list[Shape]:
        # Lines start on a whole dash, so that the dashes stay put as the view moves.
        start_m = (readings[CARS][0, 0] - VIEW_LENGTH_M) // DASH_PITCH_M * DASH_PITCH_M
        shapes, lanes = [], self._settings.lanes
        for edge in range(lanes + 1):
            y_m = lane_centre(edge - 0.5)
            ends = (float(start_m), y_m, float(start_m) + 3 * VIEW_LENGTH_M, y_m)
            shapes.append(Shape("line", "marking" if 0 < edge < lanes else "boundary", ends))
        return shapes + _vehicles(readings, self._settings, [0.0] * len(readings[CARS]))

    def route(self, readings: Readings, steps: Sequence[Step]) -> list[Shape]:
        points = readings[CARS][0, :2].tolist()
        for lane, speed_mps in steps:
            points += [points[-2] + speed_mps * self._settings.period, lane_centre(lane)]
        return [Shape("line", "plan", tuple(points))]


NETWORK_VIEW_M = (160.0, 80.0)
EDGE_STEP_M = 1.0
COVERED_M = 0.2  # an edge this far inside another lane is in a junction, and is not painted
STRAIGHT_M = 0.002  # a point this near the line through its neighbours is left out


class NetworkDrawing:
    """Shows the lanes round the car."""

    describe = staticmethod(_described)

    def __init__(self, settings: HighwaySettings, network: Network) -> None:
        self._settings, self._network = settings, network
        self._lines = [line_of(network, lane) for lane in network.lanes]
        self._edges = cache(lambda lane: list(self._edges_of(lane)))

    def view(self, readings: Readings) -> tuple[float, float, float, float]:
        x_m, y_m = readings[CARS][0, :2].tolist()
        return x_m, y_m, *NETWORK_VIEW_M

    def scene(self, readings: Readings) -> list[Shape]:
        places = readings[CARS][:, :2].tolist()
        x_m, y_m, across_m, _ = self.view(readings)
        edges = [each for lane in self._near(x_m, y_m, across_m) for each in self._edges(lane)]
        return edges + _vehicles(
            readings, self._settings, [self._heading_at(*each) for each in places]
        )

    def route(self, readings: Readings, steps: Sequence[Step]) -> list[Shape]:
        network, (x_m, y_m) = self._network, readings[CARS][0, :2].tolist()
        heading = self._heading_at(x_m, y_m)
        pose, points = Pose(x_m, y_m, math.cos(heading), math.sin(heading)), [x_m, y_m]
        for lane, speed_mps in steps:
            place = locate(network, pose, int(lane))
            place = locate(network, pose, ANY_NUMBER) if place.lane == NO_LANE else place
            line, ahead_m = (
                line_of(network, network.paths[place.path]),
                speed_mps * self._settings.period,
            )
            for share in (0.25, 0.5, 0.75, 1.0):
                pose = pose_at(line, place.station + share * ahead_m, (1 - share) * place.offset)
                points += pose[:2]
        return [Shape("line", "plan", tuple(points))]

    def _near(self, x_m: float, y_m: float, reach_m: float) -> list[int]:
        lanes = self._network.lanes
        near: list[int] = np.flatnonzero(
            np.hypot(lanes["x"] - x_m, lanes["y"] - y_m) < lanes["radius"] + reach_m
        ).tolist()
        return near

    def _heading_at(self, x_m: float, y_m: float) -> float:
        beside = (
            project(self._lines[lane], x_m, y_m) for lane in self._near(x_m, y_m, LANE_WIDTH_M)
        )
        nearest = min(beside, key=lambda each: each.distance, default=None)
        return math.atan2(nearest.sin, nearest.cos) if nearest else 0.0

    def _edges_of(self, index: int) -> Iterator[Shape]:
        lane, line = self._network.lanes[index], self._lines[index]
        stations_m = np.linspace(0, lane.length, math.ceil(lane.length / EDGE_STEP_M) + 1)
        left, right = (
            [pose_at(line, each, side * lane.width / 2)[:2] for each in stations_m]
            for side in (1, -1)
        )
        if lane.left != NO_LANE:
            yield Shape("line", "marking", _thinned(left))
        is_marked = lane.right != NO_LANE or index in self._network.lanes["left"]
        for edge in [left] * int(lane.left == NO_LANE) + [right] * int(not is_marked):
            for is_covered, run in groupby(edge, lambda place: self._is_covered(index, *place)):
                if not is_covered and len(places := list(run)) > 1:
                    yield Shape("line", "boundary", _thinned(places))

    def _is_covered(self, index: int, x_m: float, y_m: float) -> bool:
        lanes = self._network.lanes
        return any(
            other != index
            and _is_within(self._lines[other], lanes[other].width / 2 - COVERED_M, x_m, y_m)
            for other in self._near(x_m, y_m, LANE_WIDTH_M)
        )


def _is_within(line: Records, half_width_m: float, x_m: float, y_m: float) -> bool:
    beside = project(line, x_m, y_m)
    return bool(abs(beside.offset) < half_width_m and 0 <= beside.station <= line["station"][-1])


def _thinned(places: list[tuple[float, float]]) -> tuple[float, ...]:
    points = np.array(places)
    turns_m = np.hypot(*np.diff(points, 2, axis=0).T)
    return tuple(points[np.r_[True, turns_m > STRAIGHT_M, True]].ravel().tolist())


def drawing_for(settings: HighwaySettings, network: Network) -> StraightDrawing | NetworkDrawing:
    return (
        StraightDrawing(settings)
        if settings.road == STRAIGHT
        else NetworkDrawing(settings, network)
    )
