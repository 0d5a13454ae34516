"""Ties a robot's odometry to a site in latitude and longitude, by its `sensor_msgs/NavSatFix`.

A fix has no heading, and odometry may begin facing anywhere. So the turn between the two frames is
the one that best lays the odometry's recent track on that of the fixes, and there is no tie until
the robot has moved. The antenna is taken to be over the pose. Points are complex: x + iy.
"""

from __future__ import annotations

import cmath
import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from twinpilot.runtime.earth import LatLon
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import SITE
from twinpilot.runtime.types import FloatArray, Readings, nanoseconds
from twinpilot.vehicles.topics.messages import stamp_ns_of

FIX_TOPIC, FIX_TYPE = "fix", "sensor_msgs/NavSatFix"
STALE_S = 2.5  # a receiver gives at least one fix a second
START_ANEW_S = 5.0  # of fixes that are not where the odometry has the robot
SMOOTHING_S = 1.0
UNSTATED_ERROR_M, WORST_ERROR_M = 2.0, 5.0  # standard deviations
LEAP_M, LEAP_ERRORS = 2.0, 3.0  # a fix has leapt if it is off by this much, and so many errors
SPACING_M, PAIRS_KEPT = 0.25, 200
SHORTEST_TRACK_M, TRACK_ERRORS = 3.0, 5.0  # so that the first heading is good to about 0.2 rad
SCALE_PLAY = 0.3  # by which the two tracks may differ in size
FIXES_KEPT = 32  # that are ahead of the odometry


class _Fix(NamedTuple):
    stamp_ns: int
    place: complex
    error_m: float


class _Pair(NamedTuple):
    """One point, as the odometry has it and on the site."""

    odometry: complex
    site: complex


class FixTopic:
    """Gives the reading `site`, about an `origin`. All stamps are on one clock."""

    def __init__(self, origin: LatLon) -> None:
        self._origin = origin
        self._waiting = deque[_Fix](maxlen=FIXES_KEPT)
        self._poses = deque[tuple[int, complex]]()
        self._trouble = f"no {FIX_TOPIC} message has come, and domain.origin needs one"
        self._start_anew()

    def receive(self, message: Any) -> None:
        try:
            self._waiting.append(self._read(message))
        except InputError as error:
            self._trouble = str(error)
        else:
            self._trouble = f"{FIX_TOPIC} has fallen silent, or is not on the odometry's clock"

    def note_pose(self, stamp_ns: int, pose: Sequence[float] | FloatArray) -> None:
        poses = self._poses
        if not cmath.isfinite(place := complex(pose[0], pose[1])):
            return
        if poses and stamp_ns < poses[-1][0] - nanoseconds(STALE_S):  # a new clock
            poses.clear()
            self._waiting.clear()
            self._start_anew()
        if not poses or stamp_ns > poses[-1][0]:
            poses.append((stamp_ns, place))
        while poses[0][0] < stamp_ns - nanoseconds(STALE_S):
            poses.popleft()
        while self._waiting and self._waiting[0].stamp_ns <= stamp_ns:
            if (fix := self._waiting.popleft()).stamp_ns >= max(poses[0][0], self._tied_ns):
                self._take(fix, self._odometry_at(fix.stamp_ns))

    def readings(self, stamp_ns: int) -> Readings:
        """Return `site`, or raise `InputError` with the reason why there is none."""
        if self._anchor is None or stamp_ns - self._tied_ns > nanoseconds(STALE_S):
            raise InputError(self._leap or self._trouble)
        if self._turn is None:
            raise InputError(self._why_no_turn)
        origin = self._anchor.site - self._turn * self._anchor.odometry
        return {SITE: np.array([origin.real, origin.imag, cmath.phase(self._turn)])}

    def _start_anew(self) -> None:
        self._pairs = deque[_Pair](maxlen=PAIRS_KEPT)
        self._anchor: _Pair | None = None
        self._turn: complex | None = None
        self._tied_ns, self._leap, self._why_no_turn = -math.inf, "", ""

    def _read(self, message: Any) -> _Fix:
        lat, lon, variances = message.latitude, message.longitude, message.position_covariance
        if message.status.status < 0 or not math.isfinite(lat + lon) or lat == lon == 0:
            raise InputError(f"the receiver on {FIX_TOPIC} has no fix")
        is_stated = message.position_covariance_type > 0
        variance_m2 = max(variances[0], variances[4], 0.0) if is_stated else UNSTATED_ERROR_M**2
        if not (error_m := math.sqrt(variance_m2)) <= WORST_ERROR_M:
            raise InputError(f"the receiver on {FIX_TOPIC} is not sure to {WORST_ERROR_M:g} m")
        place = self._origin.east_north_m(lat, lon, "the vehicle", "domain.origin")
        return _Fix(stamp_ns_of(message), complex(*place), error_m)

    def _odometry_at(self, stamp_ns: int) -> complex:
        after_ns = [each - stamp_ns for each, _ in self._poses]
        return complex(np.interp(0, after_ns, [place for _, place in self._poses]))

    def _take(self, fix: _Fix, odometry: complex) -> None:
        place, elapsed_s = fix.place, (fix.stamp_ns - self._tied_ns) * 1e-9
        if self._anchor and self._turn:
            expected = self._anchor.site + self._turn * (odometry - self._anchor.odometry)
            if abs(place - expected) <= LEAP_M + LEAP_ERRORS * fix.error_m:
                place = expected + (place - expected) * min(elapsed_s / SMOOTHING_S, 1.0)
            elif elapsed_s < START_ANEW_S:
                self._leap = f"the fixes on {FIX_TOPIC} have leapt away from the odometry"
                return
            else:
                self._start_anew()
        self._anchor, self._tied_ns, self._leap = _Pair(odometry, place), fix.stamp_ns, ""
        if not self._pairs or abs(odometry - self._pairs[-1].odometry) >= SPACING_M:
            self._pairs.append(_Pair(odometry, fix.place))
            self._fit_turn(max(SHORTEST_TRACK_M, TRACK_ERRORS * fix.error_m))

    def _fit_turn(self, needed_m: float) -> None:
        """Find the turn if the track is long enough, and otherwise keep the last."""
        odometry, site = (np.array(self._pairs) - np.mean(self._pairs, axis=0)).T
        if np.abs(odometry - odometry[-1]).max() < needed_m:
            self._why_no_turn = (
                f"the odometry's north is not known yet; drive {needed_m:.0f} m straight by hand"
            )
            return
        fit = complex(np.vdot(odometry, site) / np.vdot(odometry, odometry))
        self._turn = fit / abs(fit) if abs(abs(fit) - 1) <= SCALE_PLAY else None
        self._why_no_turn = f"the fixes on {FIX_TOPIC} do not move as far as the odometry does"
