"""Tells an image that has frozen from one that has good reason to repeat.

With no noise, an image repeats at rest, under an open sky and over flat ground. So does one that a
slow camera has not yet replaced. A repeat is in doubt only if it lasts, and the body has moved in a
way that the image itself would have shown.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.model.body import STILL
from twinpilot.domains.navigation.perception.images import sample_of, strides_of
from twinpilot.runtime.standard_readings import (
    CAMERA_MOUNT,
    DEPTH,
    IMAGE,
    INTRINSICS,
    POSE,
    TILT,
    VELOCITY,
)
from twinpilot.runtime.types import FloatArray, Readings
from twinpilot.vehicles.frames import levelling, turning

LASTS = 0.75  # of the patience, so that it is named before a stuck scan gives the backup manoeuvre
PLAY_M, PLAY_SHARE, FEWEST_MISFITS = 0.05, 0.02, 4
SHOWS_M, SHOWS_RAD = 0.5, 0.1  # of motion, which changes any picture of things
FROZEN = {
    DEPTH: "the depth image is frozen while the body moves. Check the camera and its driver",
    IMAGE: "the image is frozen while the body moves. Check the camera and its driver",
}


class _First(NamedTuple):
    """Holds the readings in which an image was new, and a copy of a sample of its pixels."""

    readings: Readings
    sample: bytes
    stamp_s: float


class FrozenImageCheck:
    """Finds an image that repeats while the body moves. It stays in doubt until it changes."""

    def __init__(self, patience_s: float) -> None:
        self._lasts_s = LASTS * patience_s
        self._firsts: dict[str, _First] = {}
        self._frozen: set[str] = set()

    def doubt(self, readings: Readings, stamp_s: float) -> str:
        for name in FROZEN.keys() & readings.keys():
            self._note(name, readings, stamp_s)
        return FROZEN[min(self._frozen)] if self._frozen else ""

    def _note(self, name: str, now: Readings, stamp_s: float) -> None:
        first, sample = self._firsts.get(name), sample_of(now[name]).tobytes()
        if first is None or sample != first.sample or not _is_same(first.readings[name], now[name]):
            self._firsts[name] = _First(now, sample, stamp_s)
            self._frozen.discard(name)
        elif name not in self._frozen and stamp_s - first.stamp_s > self._lasts_s:
            would_show = _depth_would_show if name == DEPTH else _picture_would_show
            if np.abs(now[VELOCITY]).max() > STILL and would_show(first.readings, now):
                self._frozen.add(name)


def _is_same(then: NDArray[Any], now: NDArray[Any]) -> bool:
    bits = f"u{now.itemsize}"  # so that NaN equals itself
    return then is now or np.array_equal(then.view(bits), now.view(bits))


def _picture_would_show(then: Readings, now: Readings) -> bool:
    """Say whether the body has moved, before anything but level bands such as ground and sky."""
    sample, (before, after) = sample_of(now[IMAGE]), (then[POSE], now[POSE])
    turned = abs(math.remainder(after[3] - before[3], math.tau))
    moved = math.dist(before[:3], after[:3]) > SHOWS_M or turned > SHOWS_RAD
    return moved and bool((sample != sample[:, :1]).any())


def _depth_would_show(then: Readings, now: Readings) -> bool:
    """Say whether the image's points, seen from where the camera is now, are off its surfaces."""
    depths_m, (row_step, column_step) = sample_of(now[DEPTH]), strides_of(now[DEPTH])
    fx, fy, cx, cy = now[INTRINSICS] / (column_step, row_step, column_step, row_step)
    rows, columns = np.nonzero((depths_m > 0) & (depths_m < np.inf))
    rays = np.array([np.ones(len(rows)), (cx - columns) / fx, (cy - rows) / fy])
    (old_place, old_turn), (place, turn) = _camera_at(then), _camera_at(now)
    ahead_m, left_m, up_m = turn.T @ (old_place - place + old_turn @ rays * depths_m[rows, columns])
    with np.errstate(divide="ignore", invalid="ignore"):
        at = np.array([cy - fy * up_m / ahead_m, cx - fx * left_m / ahead_m])
    inside = (ahead_m > 0) & ((at.T >= 0) & (np.subtract(depths_m.shape, 1) > at.T)).all(axis=1)
    (rows, columns), ahead_m = at[:, inside].astype(int), ahead_m[inside]
    around_m = np.array([depths_m[rows + i, columns + j] for i in (0, 1) for j in (0, 1)])
    around_m[around_m == 0] = np.nan  # with which no comparison holds
    play_m = PLAY_M + PLAY_SHARE * ahead_m
    off = (ahead_m + play_m < around_m.min(axis=0)) | (ahead_m - play_m > around_m.max(axis=0))
    return bool(np.count_nonzero(off) >= FEWEST_MISFITS)


def _camera_at(readings: Readings) -> tuple[FloatArray, FloatArray]:
    """Return the camera's place as a column, and its rotation, in the odometry's frame."""
    pose, mount = readings[POSE], readings[CAMERA_MOUNT]
    body = turning(pose[3]) @ levelling(*readings[TILT])
    return (pose[:3] + body @ mount[:3])[:, None], body @ turning(mount[5]) @ levelling(*mount[3:5])
