"""Carries a scan from where it was taken to where the body is now, in a world that stands still."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.model.body import body_from
from twinpilot.domains.navigation.perception.beams import beams_round
from twinpilot.domains.navigation.perception.cleaning import CODES_UNDER_M
from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN
from twinpilot.domains.navigation.settings import FARTHEST_M, NavigationSettings
from twinpilot.runtime.types import FloatArray, Readings

Places = NDArray[np.complex128]
WORST_MISFIT_M = 0.1
# Less than `own_body` allows for noise, since nothing here tells a part from a wall alongside.
ABOARD_M = 0.005


class Carrier:
    def __init__(self, settings: NavigationSettings) -> None:
        self._scan, self._body = settings.scan, body_from(settings)

    def carried(self, seen: Readings, then: FloatArray, now: FloatArray) -> FloatArray:
        """The ranges that `seen` implies for the same beams at the pose `now`.

        `then` is the pose at which it was taken, or one for each beam. Whatever is no measurement
        keeps its value, since that tells how the driver speaks. What has only come into view since
        then is NaN.
        """
        first, step, nearest_m, farthest_m = seen[GEOMETRY].tolist()
        ranges, count = seen[SCAN], len(seen[SCAN])
        usable = math.isfinite(then.sum() + now.sum() + first + step + nearest_m) and farthest_m > 0
        if not usable or abs(step) < 1e-6:
            return ranges  # the gate refuses a pose or angles that make no sense
        if self._scan.upside_down:
            first, step = -first, -step
        rays = np.exp(1j * (first + step * np.arange(count)))
        (old_place, old_heading), (place, heading) = self._sensor_at(then), self._sensor_at(now)
        near = np.isneginf(ranges) | ((ranges >= CODES_UNDER_M) & (ranges < farthest_m))
        reached_m = np.where(near, ranges.clip(nearest_m), min(farthest_m, FARTHEST_M))
        aboard = near & self._is_aboard(rays * reached_m)
        ends = (old_place + old_heading * rays * reached_m - place) / heading
        lengths_m = np.where(ranges < nearest_m, ranges, np.abs(ends))
        lengths_m[(ranges >= nearest_m) & (lengths_m < nearest_m)] = -np.inf

        met = near & ~aboard
        moved = np.full(count + 1, np.nan)  # the last is for what has left the field of view
        np.fmin.at(moved, _beams(ends[met], first, step, count), lengths_m[met])
        source = _sources(_beams(rays * old_heading / heading, first, step, count))
        was = np.append(np.where(aboard, np.nan, ranges), np.nan)[source]
        moved = moved[:-1]
        # As a wall comes nearer its points spread out, and some beams fall between two of them.
        beside = np.fmin(np.roll(moved, 1), np.roll(moved, -1))
        was = np.where(np.append(met, False)[source] & ~np.isnan(beside), beside, was)
        return np.where(aboard, ranges, np.where(np.isnan(moved), was, moved))

    def misfit_m(
        self, one: tuple[Readings, FloatArray], other: tuple[Readings, FloatArray]
    ) -> float:
        """How far two scans, each with where it was taken, are from showing the same surfaces."""
        pose, shown = np.atleast_2d(other[1]).mean(axis=0), []
        for seen, poses in (one, other):
            ranges_m = self.carried(seen, poses, pose)
            first, step, nearest_m, farthest_m = seen[GEOMETRY].tolist()
            ranges_m = np.where((ranges_m > nearest_m) & (ranges_m < farthest_m), ranges_m, np.nan)
            shown.append((first + step * np.arange(len(ranges_m)), ranges_m))
        (angles, ranges_m), others = shown
        misses_m = np.abs(ranges_m - np.interp(angles, *others, period=math.tau))
        misses_m = misses_m[~np.isnan(misses_m)].clip(max=WORST_MISFIT_M)
        return float(misses_m.sum() / max(len(misses_m), 1))

    def _sensor_at(self, poses: FloatArray) -> tuple[Places, Places]:
        """Its place and its heading, as complex numbers, for one pose or several."""
        ahead_m, left_m, turned = self._scan.mount
        yaw = poses[..., 3]
        place = poses[..., 0] + 1j * poses[..., 1] + np.exp(1j * yaw) * complex(ahead_m, left_m)
        return place, np.exp(1j * (yaw + turned))

    def _is_aboard(self, ends: Places) -> NDArray[np.bool_]:
        """What lies inside the outline goes where the body does."""
        body, (ahead_m, left_m, turned) = self._body, self._scan.mount
        places = ends * np.exp(1j * turned) + complex(ahead_m - body.centre_m, left_m)
        along_m = np.maximum(np.abs(places.real) - body.half_length_m, 0.0)
        across_m = np.maximum(np.abs(places.imag) - body.half_width_m, 0.0)
        return np.asarray(along_m**2 + across_m**2 <= (body.radius_m + ABOARD_M) ** 2)


def _beams(ends: Places, first: float, step: float, count: int) -> NDArray[np.intp]:
    """The beam that points at each end, or `count` if none does."""
    return np.minimum(beams_round(step, np.angle(ends) - first), count).astype(np.intp)


def _sources(targets: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each beam the one that looked its way, or past the last if none did."""
    count = len(targets)
    sources = np.full(count + 1, count)
    sources[targets] = np.arange(count)
    sources = sources[:-1]
    # A sweep during a turn is stretched, and leaves out a beam here and there.
    skipped = (sources == count) & (np.roll(sources, -1) < count)
    return np.where(skipped, np.roll(sources, 1), sources)
