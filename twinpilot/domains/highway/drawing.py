"""Draws the highway from above."""

from __future__ import annotations

import math
from collections.abc import Sequence

from twinpilot.domains.highway.road import (
    CAR_LENGTH_M,
    CAR_WIDTH_M,
    LANE_WIDTH_M,
    Road,
    lane_centre,
)
from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.domain import Shape
from twinpilot.runtime.types import Readings, Setpoint, Step

VIEW_LENGTH_M = 170.0
LOOK_AHEAD_M = 50.0
DASH_PITCH_M = 10.0


class HighwayDrawing:
    """Gives the shapes with which a report shows the lanes, the cars and the plan."""

    def __init__(self, road: Road) -> None:
        self._road = road

    def view(self, readings: Readings) -> tuple[float, float, float, float]:
        lanes = self._road.lanes
        x_m = float(readings[CARS][0, 0]) + LOOK_AHEAD_M
        return x_m, lane_centre((lanes - 1) / 2), VIEW_LENGTH_M, (lanes + 2) * LANE_WIDTH_M

    def scene(self, readings: Readings) -> list[Shape]:
        # Lines start on a whole dash, so that the dashes stay put as the view moves.
        start_m = (readings[CARS][0, 0] - VIEW_LENGTH_M) // DASH_PITCH_M * DASH_PITCH_M
        shapes = []
        for edge in range(self._road.lanes + 1):
            y_m = lane_centre(edge - 0.5)
            ends = (float(start_m), y_m, float(start_m) + 3 * VIEW_LENGTH_M, y_m)
            inner = 0 < edge < self._road.lanes
            shapes.append(Shape("line", "marking" if inner else "boundary", ends))
        for row, (x_m, y_m, vx, vy) in enumerate(readings[CARS].tolist()):
            box = (x_m, y_m, math.atan2(vy, abs(vx)), CAR_LENGTH_M, CAR_WIDTH_M)
            shapes.append(Shape("box", "obstacle" if row else "vehicle", box))
        return shapes

    def route(self, readings: Readings, steps: Sequence[Step]) -> list[Shape]:
        points = readings[CARS][0, :2].tolist()
        for lane, speed_mps in steps:
            points += [points[-2] + speed_mps * self._road.period_s, lane_centre(lane)]
        return [Shape("line", "plan", tuple(points))]

    def describe(self, setpoint: Setpoint) -> str:
        return f"lane {setpoint[0]:.0f} at {setpoint[1]:g} m/s" if setpoint else "no target"
