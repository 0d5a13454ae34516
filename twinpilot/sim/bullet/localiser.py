"""Simulates a localiser such as AMCL, which ties the drifting odometry to the world in steps."""

from __future__ import annotations

import cmath
import math

import numpy as np
from numpy.random import Generator

from twinpilot.runtime.site_frame import in_odometry, on_site
from twinpilot.runtime.standard_readings import SITE
from twinpilot.runtime.types import Point, Readings
from twinpilot.sim.bullet.client import GroundTruth
from twinpilot.sim.bullet.settings import LocaliserSettings
from twinpilot.sim.bullet.world import wrapped

SLOW_MPS, SLOW_PERIOD_S = 0.15, 0.5  # it keeps up with a slow vehicle, whatever its period
SOON_S = 1e-6  # the clock is a sum of periods, with their rounding


class Localiser:
    """Gives the reading `site`, and puts the odometry's origin where the vehicle starts.

    It takes dead reckoning as `Odometry` gives it, which begins at the true pose in the world.
    """

    def __init__(self, settings: LocaliserSettings, start: GroundTruth, rng: Generator) -> None:
        self._settings, self._rng = settings, rng
        self._start = {SITE: np.array([start.x, start.y, start.yaw])}
        self._errors = self._draw_errors()
        self._correct(start, start, 0.0)

    def by_odometry(self, reckoned: GroundTruth) -> GroundTruth:
        return _at(reckoned, in_odometry(self._start, _pose(reckoned)))

    def located(self, reckoned: GroundTruth) -> GroundTruth:
        """Return where in the world the vehicle takes itself to be."""
        return _at(reckoned, on_site(self.readings, in_odometry(self._start, _pose(reckoned))))

    def update(self, truth: GroundTruth, reckoned: GroundTruth, time_s: float) -> None:
        period_s = self._settings.period
        if math.hypot(truth.vx, truth.vy) < SLOW_MPS:
            period_s = min(period_s, SLOW_PERIOD_S)
        step_m = math.dist(self.located(reckoned)[:2], self._fix(truth)[:2])
        if time_s + SOON_S >= self._corrected_s + period_s or step_m >= self._settings.largest:
            self._correct(truth, reckoned, time_s)

    def _correct(self, truth: GroundTruth, reckoned: GroundTruth, time_s: float) -> None:
        (x, y, yaw), odometry = self._fix(truth), self.by_odometry(reckoned)
        turned = wrapped(yaw - odometry.yaw)
        origin = complex(x, y) - complex(odometry.x, odometry.y) * cmath.rect(1, turned)
        self.readings: Readings = {SITE: np.array([origin.real, origin.imag, turned])}
        self._corrected_s, self._errors = time_s, self._draw_errors()

    def _fix(self, truth: GroundTruth) -> Point:
        """Return the x, y and yaw that a correction would give now."""
        return tuple(np.add((truth.x, truth.y, truth.yaw), self._errors).tolist())

    def _draw_errors(self) -> Point:
        spreads = self._settings.error, self._settings.error, self._settings.yaw_error
        return tuple(self._rng.normal(0.0, spreads).tolist())


def _pose(state: GroundTruth) -> Point:
    return state.x, state.y, state.z, state.yaw


def _at(state: GroundTruth, pose: Point) -> GroundTruth:
    """Give a state in another frame, in which it has this pose."""
    x, y, _, yaw = pose
    velocity = complex(state.vx, state.vy) * cmath.rect(1, yaw - state.yaw)
    return state._replace(x=x, y=y, yaw=yaw, vx=velocity.real, vy=velocity.imag)
