"""Mends the heading of a car whose odometry reckons it from the steering, with the wrong wheelbase.

Owners often have that right, so the odometry is taken as it is until the scans say otherwise.
"""

from __future__ import annotations

import cmath
import math

import numpy as np

from twinpilot.domains.navigation.robot.motion_compensation import Carrier
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.runtime.types import FloatArray, Point, Readings
from twinpilot.vehicles.frames import wrapped

TELLING_RAD, FARTHEST_APART_M = 0.04, 0.5
SURE_M = 0.01  # of misfit summed over pairs of scans


class SteeredOdometry:
    """`share` is the odometry's wheelbase over the true one, and so the true part of its turns."""

    def __init__(self, share: float, carrier: Carrier) -> None:
        self._share, self._carrier = share, carrier
        self._anchor: Readings | None = None
        self._for_share_m = 0.0
        self._poses: tuple[FloatArray, FloatArray] | None = None  # the last as given, and mended

    def note_scan(self, taken: Readings) -> None:
        """`taken` has the pose as given, since this is asked only until it is sure."""
        if self._share == 1 or abs(self._for_share_m) >= SURE_M:
            return
        anchor = self._anchor or taken
        then, now = anchor[POSE], taken[POSE]
        if abs(wrapped(now[3] - then[3])) > TELLING_RAD:
            as_given, mended = (
                self._carrier.misfit_m((anchor, then), (taken, pose))
                for pose in (now, self._followed(then, now, then))
            )
            self._for_share_m += as_given - mended
            anchor = taken
        self._anchor = anchor if math.dist(then[:2], now[:2]) < FARTHEST_APART_M else taken

    def mended(self, odometry: Readings) -> Readings:
        given = odometry[POSE]
        if self._for_share_m < SURE_M or not np.isfinite(given).all():
            return odometry
        last_given, last = self._poses or (given, given)
        self._poses = given, self._followed(last_given, given, last)
        velocity = odometry[VELOCITY] * (1, 1, 1, self._share)
        return {**odometry, POSE: self._poses[1], VELOCITY: velocity}

    def placed(self, point: Point) -> Point:
        """A point of the odometry's frame in the mended one, where it is the same from the car."""
        if self._poses is None:
            return point
        given, mended = self._poses
        away = complex(point[0] - given[0], point[1] - given[1])
        away *= cmath.rect(1, mended[3] - given[3])
        return float(mended[0] + away.real), float(mended[1] + away.imag), *point[2:]

    def _followed(self, then: FloatArray, now: FloatArray, start: FloatArray) -> FloatArray:
        """Where the step from `then` to `now` leads from `start`, with its turn made true."""
        turned = wrapped(now[3] - then[3])
        step = complex(now[0] - then[0], now[1] - then[1])
        step *= cmath.rect(1, start[3] - then[3] + (self._share - 1) * turned / 2)
        yaw = wrapped(start[3] + self._share * turned)
        return np.array([start[0] + step.real, start[1] + step.imag, now[2], yaw])
