"""Ties the autopilot's odometry to a site in latitude and longitude."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from twinpilot.runtime.earth import LatLon
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import SITE
from twinpilot.runtime.types import FloatArray, Point, Readings
from twinpilot.vehicles.mavlink.telemetry import position_m, velocity_mps

SILENT_S = 3.0
MOST_APART_S = 0.25  # between the stamps of the two positions that are compared
PLAY_M = 0.05  # by which the tie may be off before it is moved, since degrees come in centimetres
NEAR_M = 5000.0  # to the origin or a place, at first; from farther off, it is another site
UNHEARD = "the autopilot gives no latitude and longitude, which domain.origin needs; wait for GPS"


class GpsTie:
    """Gives the reading `site`, by the autopilot's global and local positions of one moment.

    Both firmwares reckon their local metres on a sphere, and so are up to 6 m out in a kilometre.
    A tie at the vehicle stays right however far it flies, and wherever the autopilot moves its
    origin. Times are seconds for which the link has been heard. With no `origin` it does nothing.
    """

    def __init__(self, origin: LatLon | None, places: Iterable[Point]) -> None:
        self.origin, self._marks = origin, [(0.0, 0.0), *(each[:2] for each in places)]
        self._was_near = False
        self.forget()

    def forget(self) -> None:
        self._offset_m: FloatArray | None = None
        self._tied_s, self._trouble = -math.inf, UNHEARD

    def on_global_position(self, fix: Any, local: Any, shift_m: FloatArray, now_s: float) -> None:
        """Take a GLOBAL_POSITION_INT. The odometry is the last `local` position plus `shift_m`."""
        if self.origin is None or local is None or fix.lat == fix.lon == 0:
            return
        if abs(since_s := (fix.time_boot_ms - local.time_boot_ms) * 1e-3) > MOST_APART_S:
            return
        try:
            at_m = self.origin.east_north_m(
                fix.lat * 1e-7, fix.lon * 1e-7, "the vehicle", "domain.origin or the plan's home"
            )
            self._check_near(at_m)
        except InputError as error:
            self._offset_m, self._trouble = None, str(error)
            return
        offset_m = at_m - (position_m(local) + velocity_mps(local) * since_s + shift_m)[:2]
        if self._offset_m is None or math.dist(offset_m, self._offset_m) > PLAY_M:
            self._offset_m = offset_m
        self._tied_s, self._trouble = now_s, UNHEARD

    def _check_near(self, at_m: Point) -> None:
        """Refuse the site until the vehicle has been on it. After that it may go anywhere."""
        if not self._was_near and (away_m := min(math.dist(at_m, x) for x in self._marks)) > NEAR_M:
            raise InputError(
                f"the vehicle is {away_m / 1000:.1f} km from domain.origin or the nearest place; "
                "if this is the right site, add the place of take-off to domain.places"
            )
        self._was_near = True

    def objection(self, now_s: float) -> str:
        is_tied = self._offset_m is not None and now_s - self._tied_s <= SILENT_S
        return "" if is_tied or self.origin is None else self._trouble

    @property
    def readings(self) -> Readings:
        return {} if self._offset_m is None else {SITE: np.append(self._offset_m, 0.0)}
