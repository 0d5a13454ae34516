"""Simulates what the sensors would report at another pose, by casting rays among known points."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.navigation.model.body import MULTIROTOR, Body, Motion, Rules, yaw_rate
from twinpilot.domains.navigation.model.geometry import Fan, cast, placed
from twinpilot.domains.navigation.model.shortest_paths import CELL_M
from twinpilot.domains.navigation.perception.beams import is_ring
from twinpilot.domains.navigation.perception.cleaning import ECHOES
from twinpilot.domains.navigation.perception.movers import RADIUS, X, Y
from twinpilot.domains.navigation.perception.scanners import rules_at
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, TRACKS, VELOCITY, VERTICAL
from twinpilot.runtime.types import FloatArray, Readings

BEAMS = 240
POLE_RADIUS_M = CELL_M / 4
_NO_BOXES = np.empty((0, 7))


def poles_at(places: FloatArray) -> FloatArray:
    """Turn points into thin cylinders, which beams can meet."""
    return np.column_stack([places, np.tile((POLE_RADIUS_M, 0.0, 1.0), (len(places), 1))])


def sensed_among(
    body: Body, rules: Rules, real: Readings, motion: Motion, poles: FloatArray, tracks: FloatArray
) -> Readings:
    """Simulate readings with the real sensor's field of view, and only the ground below.

    The `tracks` are in the scan as discs, and among the readings as if perception had given them.
    """
    discs = np.column_stack([tracks[:, [X, Y, RADIUS]], np.tile((0.0, 1.0), (len(tracks), 1))])
    poles, rules = np.concatenate([poles, discs]), rules_at(rules, real)
    first, step, nearest_m, farthest_m = real[GEOMETRY].tolist()
    ring = is_ring(step, len(real[SCAN]))
    step *= len(real[SCAN]) / BEAMS if ring else (len(real[SCAN]) - 1) / (BEAMS - 1)
    (x, y), scan = placed(motion[:4], rules.mount_x_m, rules.mount_y_m), np.empty(BEAMS)
    ends = [motion.yaw + rules.mount_yaw + rules.spin * (first + i * step) for i in (0, BEAMS - 1)]
    cast(poles, _NO_BOXES, Fan(x, y, min(ends), abs(step), rules.reach_m), 0.0, 1.0, scan)
    scan = (scan if ends[0] < ends[1] else scan[::-1]) + POLE_RADIUS_M * 0.75
    if np.isnan(real[SCAN]).all():
        scan[:] = np.nan
    vertical = real[VERTICAL]
    if body.kind == MULTIROTOR:
        vertical = np.where(np.isnan(vertical), np.nan, (motion.z + body.half_height_m, np.inf))
    return {
        **real,
        POSE: np.array(motion[:4]),
        VELOCITY: np.array([*motion[4:7], yaw_rate(body, motion)]),
        SCAN: scan,
        ECHOES: scan,
        GEOMETRY: np.array([first, step, nearest_m, farthest_m]),
        VERTICAL: vertical,
        TRACKS: tracks,
    }
