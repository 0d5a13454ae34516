"""The reading `movers`, which has a row for each thing that moves, in the odometry's frame.

A mover is a disc with a velocity. The two spreads are the standard deviations of its position and
of its velocity, along any one direction. Movers come from the tracker, and from the user's own
perception as the reading `tracks`, whose rows are x, y, vx, vy, radius and age.

`ERRATIC` runs from 0, for one that keeps its velocity as people mostly do, to 1, for one that has
lately swerved as hard as a robot can.

A row whose `MOVES` is 0 is a bystander: something that has stopped, or that is of a person's size
and stands near a mover. It stays an obstacle like any other, and gets a berth too.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.given_tracks import (
    AGE,
    FASTEST_MPS,
    LARGEST_M,
    OLDEST_S,
    PERSON_M,
)
from twinpilot.domains.navigation.model.body import Body, Motion, gap_m
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.perception.views import MOVING, SEEN, STAMP
from twinpilot.runtime.types import FloatArray

MOVERS = "movers"
X, Y, VX, VY, RADIUS, SPREAD_M, SPREAD_MPS, MOVES, ERRATIC = range(9)
MOVER_SIZE = 9
NO_MOVERS = np.empty((0, MOVER_SIZE))

GIVEN_SPREAD_M, GIVEN_SPREAD_MPS = 0.03, 0.15
UNDER_WAY_MPS = 0.2  # the returns of anything slower are remembered, like those of a post
ON_IT_M = 0.1  # a return this near a mover's disc is taken to be from it


@inlined
def _from_track(track: FloatArray, unknown_mps: float, mover: FloatArray) -> None:
    """Carry a given track on to the present. What it gets wrong is taken as unknown."""
    known = math.hypot(track[VX], track[VY]) <= FASTEST_MPS
    age_s = max(track[AGE], 0.0) if math.isfinite(track[AGE]) else 0.0
    mover[VX], mover[VY] = (track[VX], track[VY]) if known else (0.0, 0.0)
    mover[X], mover[Y] = track[X] + mover[VX] * age_s, track[Y] + mover[VY] * age_s
    mover[RADIUS] = track[RADIUS] if 0 < track[RADIUS] <= LARGEST_M else PERSON_M
    mover[SPREAD_MPS] = GIVEN_SPREAD_MPS * (1 + age_s) if known else unknown_mps
    mover[SPREAD_M] = GIVEN_SPREAD_M + mover[SPREAD_MPS] * age_s
    mover[MOVES], mover[ERRATIC] = 1.0, 0.0


@inlined
def is_within(movers: FloatArray, x: float, y: float, beyond_m: float) -> bool:
    within = False
    for row in range(len(movers)):
        apart_m2 = (x - movers[row, X]) ** 2 + (y - movers[row, Y]) ** 2
        within |= apart_m2 < (movers[row, RADIUS] + beyond_m) ** 2
    return within


@compiled
def with_given(
    found: FloatArray, tracks: FloatArray, unknown_mps: float, view: FloatArray, points: FloatArray
) -> FloatArray:
    """Return the movers of the given `tracks`, and those `found` that are not among them.

    A track with no place, or older than `OLDEST_S`, is left out. One that is under way replaces a
    mover that the tracker found, and the `points` that the `view` has on it are marked as moving.
    """
    movers, count = np.empty((len(tracks) + len(found), MOVER_SIZE)), 0
    for track in tracks:
        if math.isfinite(track[X] + track[Y]) and not track[AGE] > OLDEST_S:
            _from_track(track, unknown_mps, movers[count])
            count += 1
    given = movers[:count]
    given = given[given[:, VX] ** 2 + given[:, VY] ** 2 > UNDER_WAY_MPS**2]
    for row in range(len(points)):
        in_sight = points[row, SEEN] == view[STAMP]
        if in_sight and is_within(given, points[row, 0], points[row, 1], ON_IT_M):
            points[row, MOVING] = 1.0
    for mover in found:
        if not is_within(given, mover[X], mover[Y], 0.0):
            movers[count] = mover
            count += 1
    return movers[:count]


@compiled
def touches(body: Body, motion: Motion, tracks: FloatArray, within_m: float) -> bool:
    """Say whether the body's outline is so near to the disc of any track or mover."""
    cos, sin, meets = math.cos(motion.yaw), math.sin(motion.yaw), False
    for track in tracks:
        ahead_m, left_m = rotated(track[X] - motion.x, track[Y] - motion.y, cos, -sin)
        meets |= gap_m(body, ahead_m, left_m) <= track[RADIUS] + within_m
    return meets


def moving(movers: FloatArray) -> FloatArray:
    """Leave the bystanders out."""
    return movers[movers[:, MOVES] > 0]


def as_tracks(movers: FloatArray, after_s: float) -> FloatArray:
    """Predict what moves `after_s` from now, as the reading `tracks`."""
    movers = moving(movers)
    tracks = movers[:, : AGE + 1].copy()
    tracks[:, [X, Y]] += after_s * movers[:, [VX, VY]]
    tracks[:, AGE] = 0.0
    return tracks
