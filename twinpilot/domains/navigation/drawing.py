"""Draws a body, its scan, what moves and its world from above, in the site's frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    MULTIROTOR,
    body_from,
    corners_of,
    drive_of,
)
from twinpilot.domains.navigation.model.geometry import outline, placed
from twinpilot.domains.navigation.perception.movers import MOVERS, MOVES, RADIUS, VX, VY, X, Y
from twinpilot.domains.navigation.perception.scanners import SCAN_ORIGIN
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN
from twinpilot.domains.navigation.settings import Area, NavigationSettings
from twinpilot.runtime.domain import Shape
from twinpilot.runtime.site_frame import on_site, rows_on_site, site_pose
from twinpilot.runtime.types import Point, Readings, Setpoint, Step

VIEW_M = (16.0, 7.0)
MOST_RAYS, MOST_MOVERS = 120, 200
MARK_M = 0.1
STRAIGHT = 1e-3  # rad


class NavigationDrawing:
    """Gives the shapes with which a report shows the body, its scan, the site and the plan."""

    def __init__(self, settings: NavigationSettings) -> None:
        self._settings, self._body = settings, body_from(settings)

    def view(self, readings: Readings) -> tuple[float, float, float, float]:
        x_m, y_m = site_pose(readings)[:2].tolist()
        return x_m, y_m, *VIEW_M

    def scene(self, readings: Readings) -> list[Shape]:
        body, pose = self._body, site_pose(readings).tolist()
        if body.corner_count:
            # A report follows the first of the vehicle's shapes, which has to have a place.
            mark = Shape("disc", "vehicle", (*pose[:2], pose[3], MARK_M, MARK_M))
            corners = [placed(pose, each.real, each.imag) for each in corners_of(body)]
            area = Shape("area", "vehicle", tuple(np.ravel([*corners, corners[0]]).tolist()))
            return [self.fan(readings, pose), mark, area]
        size_m = (2 * (body.half_length_m + body.radius_m), 2 * (body.half_width_m + body.radius_m))
        numbers = (*placed(pose, body.centre_m, 0.0), pose[3], *size_m)
        vehicle = Shape("disc" if body.radius_m or body.is_round else "box", "vehicle", numbers)
        return [self.fan(readings, pose), vehicle]

    def movers(self, remembered: Readings) -> list[Shape]:
        """Draw the nearest movers and bystanders, the farthest first."""
        rows = remembered[MOVERS]
        ranges_m = np.hypot(*(rows[:, [X, Y]] - remembered[POSE][:2]).T)
        return [
            Shape("track", "mover" if row[MOVES] else "bystander", _track(remembered, row))
            for row in rows[np.argsort(-ranges_m)[-MOST_MOVERS:]].tolist()
        ]

    def route(self, readings: Readings, steps: Sequence[Step]) -> list[Shape]:
        points = np.array([readings[POSE][:2], *(step[:2] for step in steps if len(step) > 1)])
        points = rows_on_site(readings, points)
        # A route has long straight runs, whose inner points would be much of a report's size.
        bends = np.abs(np.diff(np.arctan2(*np.diff(points, axis=0).T))) > STRAIGHT
        kept = [0, *np.flatnonzero(bends) + 1, -1]
        return [Shape("line", "plan", tuple(points[kept].ravel().tolist()))]

    def describe(self, setpoint: Setpoint) -> str:
        if not setpoint:
            return "no target"
        forward, left, up, turn = drive_of(setpoint)
        if self._body.kind == ACKERMANN:
            return f"{forward:.2f} m/s, steering {turn:.2f} rad"
        flies = self._body.kind == MULTIROTOR
        flight = f" forward, {left:.2f} left, {up:.2f} up" if flies else ""
        return f"{forward:.2f} m/s{flight}, turning {turn:.2f} rad/s"

    def backdrop(self, scenery: Readings) -> list[Shape]:
        settings = self._settings
        shapes = [Shape("area", "forbidden", ring(zone)) for zone in settings.no_go.values()]
        if settings.fence is not None:
            shapes.append(Shape("line", "forbidden", ring(settings.fence)))
        cylinders = scenery.get("cylinders", np.empty(0)).tolist()
        boxes = scenery.get("boxes", np.empty(0)).tolist()
        tallest_m = max((prism[-1] for prism in cylinders + boxes), default=0.0)
        for x_m, y_m, radius_m, bottom_m, top_m in cylinders:
            disc = (x_m, y_m, 0.0, 2 * radius_m, 2 * radius_m)
            shapes.append(Shape("disc", self._role(bottom_m, top_m, tallest_m), disc))
        for *box, bottom_m, top_m in boxes:
            shapes.append(Shape("box", self._role(bottom_m, top_m, tallest_m), (*box,)))
        return shapes

    def goal(self, position: Point) -> list[Shape]:
        return [goal_mark(self._settings, position)]

    def gauges(self, readings: Readings) -> dict[str, float]:
        return {"height, m": float(readings[POSE][2])} if self._body.kind == MULTIROTOR else {}

    def fan(self, readings: Readings, pose: Sequence[float]) -> Shape:
        scan = self._settings.scan
        first, step, nearest_m, farthest_m = readings[GEOMETRY].tolist()
        stride, sign = math.ceil(len(readings[SCAN]) / MOST_RAYS), -1 if scan.upside_down else 1
        ranges = readings[SCAN][::stride]
        met = (ranges < farthest_m) & (ranges != 0)
        lengths = np.where(met, np.maximum(ranges, nearest_m), 0.0).round(2)
        bearing = pose[3] + scan.mount[2] + sign * first
        origin = placed(pose, *map(float, readings.get(SCAN_ORIGIN, scan.mount[:2])))
        last = bearing + sign * step * stride * (len(lengths) - 1)
        return Shape("fan", "sensed", (*origin, bearing, last, *lengths.tolist()))

    def _role(
        self, bottom_m: float, top_m: float, tallest_m: float
    ) -> Literal["obstacle", "passable"]:
        """Mark a prism as passable if the body can go over or under it, as at a window."""
        low_m = high_m = self._settings.height
        if self._body.kind == MULTIROTOR:
            low_m, high_m = self._settings.height_band
        return "passable" if bottom_m > low_m or top_m < min(high_m, tallest_m) else "obstacle"


def _track(readings: Readings, mover: Sequence[float]) -> tuple[float, ...]:
    x, y, _, turned = on_site(readings, (mover[X], mover[Y], 0.0, 0.0))
    return x, y, *placed((0.0, 0.0, 0.0, turned), mover[VX], mover[VY]), mover[RADIUS]


def goal_mark(settings: NavigationSettings, position: Point) -> Shape:
    across_m = 2 * settings.goal_tolerance
    return Shape("disc", "goal", (*position[:2], 0.0, across_m, across_m))


def ring(area: Area) -> tuple[float, ...]:
    corners = outline(area)
    return tuple(np.vstack([corners, corners[:1]]).ravel().tolist())
