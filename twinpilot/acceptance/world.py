"""Obstacles that exist only in the ranges: where they stand, what is seen of them, and the gap."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from twinpilot.acceptance.frames import Frame, Sender, dialect
from twinpilot.acceptance.simulator import Pose
from twinpilot.domains.navigation.model.body import body_from
from twinpilot.domains.navigation.model.geometry import Fan, cast, distances, placed
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import FloatArray
from twinpilot.sim.bullet.generators import START, WALL_M, generate
from twinpilot.sim.bullet.settings import Noise
from twinpilot.sim.bullet.world import TALL_M, World

BEAMS = 72
WALL_LENGTH_M, BEYOND_WALL_M = 60.0, 5.0
OUTLINE_STEP_M = 0.05
FARTHEST_CM = 65533  # so that one more still means no return, and not unknown

OPEN_FIELD = World(np.empty((0, 5)), np.empty((0, 7)), START, ())


def forest(seed: int) -> World:
    """Return the forest that `twinpilot run uav` has with that seed."""
    return generate("forest", np.random.default_rng(seed).spawn(1)[0])


def wall(ahead_m: float, aslant: float) -> World:
    """Return a world with one wall, and the goal behind it."""
    box = (ahead_m + WALL_M / 2, 0.0, aslant, WALL_M, WALL_LENGTH_M, 0.0, TALL_M)
    return OPEN_FIELD._replace(boxes=np.array([box]), goal=(ahead_m + BEYOND_WALL_M, 0.0))


class Course:
    """Lays a world out from a true pose, and keeps the least gap that the body has left."""

    def __init__(self, world: World, start: Pose, domain: NavigationSettings) -> None:
        self._start, self._radius_m = start, body_from(domain).radius_m
        self._outline, self._scan = _outline(domain), domain.scan
        self.cylinders, self.boxes = world.cylinders.copy(), world.boxes.copy()
        for row in (*self.cylinders, *self.boxes):
            row[:2] = self.place(*row[:2])
        self.boxes[:, 2] += start.yaw
        self.gap_m = self.least_gap_m = math.inf

    def place(self, ahead_m: float, left_m: float) -> tuple[float, float]:
        return placed(self._start[:4], ahead_m, left_m)

    def ranges_m(self, pose: Pose) -> FloatArray:
        """Cast the lidar's beams, which go clockwise from its nose."""
        scan, step, ranges_m = self._scan, math.tau / BEAMS, np.empty(BEAMS)
        fan = Fan(*placed(pose[:4], *scan.mount[:2]), pose.yaw + scan.mount[2], step, scan.range)
        cast(self.cylinders, self.boxes, fan, 0.0, TALL_M, ranges_m)
        return ranges_m[-np.arange(BEAMS)]

    def note(self, pose: Pose) -> None:
        points = (placed(pose[:4], *each) for each in self._outline)
        gaps_m = (distances(self.cylinders, self.boxes, *each) for each in points)
        self.gap_m = min(float(each.min(initial=math.inf)) for each in gaps_m) - self._radius_m
        self.least_gap_m = min(self.least_gap_m, self.gap_m)


class Rangers:
    """Plays a ring lidar and the declared rangers. With a headroom, none of them faces up."""

    def __init__(self, domain: NavigationSettings, lidar: Sender, autopilot: Sender) -> None:
        self._domain, self._lidar, self._autopilot = domain, lidar, autopilot
        self._rng = np.random.default_rng(0)

    def scan(self, course: Course, pose: Pose, boot_ms: int) -> Frame:
        scan = self._domain.scan
        reach_cm = _cm(scan.range)
        return self._lidar.frame(
            "OBSTACLE_DISTANCE",
            time_usec=boot_ms * 1000,
            sensor_type=dialect.MAV_DISTANCE_SENSOR_LASER,
            distances=self._read(course.ranges_m(pose), reach_cm),
            increment=360 // BEAMS,
            min_distance=_cm(scan.min_range),
            max_distance=reach_cm,
            frame=dialect.MAV_FRAME_BODY_FRD,
        )

    def vertical(self, height_m: float, boot_ms: int) -> list[Frame]:
        if self._domain.vertical_range is None:
            return []
        reach_cm = _cm(self._domain.vertical_range)
        ranges_m = np.array([max(height_m, 0.0) + self._domain.height / 2, math.inf])
        facings = dialect.MAV_SENSOR_ROTATION_PITCH_270, dialect.MAV_SENSOR_ROTATION_PITCH_90
        return [
            self._autopilot.frame("DISTANCE_SENSOR", boot_ms, 0, reach_cm, cm, 0, n, facings[n], 0)
            for n, cm in enumerate(self._read(ranges_m, reach_cm))
            if not (n and self._domain.headroom)
        ]

    def _read(self, ranges_m: FloatArray, reach_cm: int) -> list[int]:
        noisy_m = ranges_m + Noise().scan * self._rng.standard_normal(len(ranges_m))
        return [int(each) for each in np.rint(100 * noisy_m).clip(1, reach_cm + 1)]


def _cm(metres: float) -> int:
    return min(round(100 * metres), FARTHEST_CM)


def _outline(domain: NavigationSettings) -> list[tuple[float, float]]:
    """Return points round a rover's edge, or the middle of a drone's disc."""
    body = body_from(domain)
    signs = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1), (1, 1)])
    corners = signs * (body.half_length_m, body.half_width_m) + (body.centre_m, 0.0)
    sides = (
        np.linspace(a, b, math.ceil(math.dist(a, b) / OUTLINE_STEP_M) + 1)
        for a, b in pairwise(corners)
    )
    return list({(x, y) for side in sides for x, y in side.tolist()})
