"""The teacher of a policy that gives thrust and body rates. It sees only the policy's features.

It picks a lane that leads toward the aim and a speed from which it could stop there, and has the
tracking controller fly that velocity. All is smooth in the features, so that a network can learn
it. Vectors are complex numbers, with the heading along the real axis.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.navigation.features import BEARING, FAR_M, LANES, SECTORS, Features
from twinpilot.domains.navigation.rates import features as flight
from twinpilot.domains.navigation.rates.model import Quad
from twinpilot.runtime.types import FloatArray

Vectors = NDArray[np.complex128]
_LANES, _SECTORS = (np.exp(1j * np.arange(count) * math.tau / count) for count in (LANES, SECTORS))

LEAST_LOOK_M = 1.5
SHARPNESS, AIM_PULL, COURSE_PULL_S_PER_M = 9.0, 1.3, 0.03
TOP_USED, BRAKING_USED, REACTION_S, CRAWL_MPS = 0.93, 0.8, 0.7, 0.6
SHY_WITHIN_M, SHY_MPS = 0.6, 1.0
BRAKING_GAIN, DRIFT_GAIN = 1.0, 0.5
CLIMB_MPS = 0.6
TURN_GAIN_PER_S, MOST_TURN = 1.0, 0.4  # yaw is a drone's weakest axis, and a ring sees all round
SLOWEST_LAG_S = 0.045  # the gains are those for a slow drone, so that the policy flies that too


def coached(quad: Quad, features: Features) -> FloatArray:
    """Return the thrust and rates for each row of `flight` features."""
    rows = features.astype(np.float64)
    level, bearing = _velocity(rows), math.pi * rows[:, BEARING]
    turn = (TURN_GAIN_PER_S * bearing).clip(-MOST_TURN, MOST_TURN)
    wanted = np.column_stack([level.real, level.imag, CLIMB_MPS * rows[:, BEARING + 2], turn])
    lags = {
        name: max(getattr(quad, name), SLOWEST_LAG_S) for name in ("rate_lag_s", "thrust_lag_s")
    }
    return flight.tracked(quad._replace(**lags), rows, wanted)


def _velocity(rows: FloatArray) -> Vectors:
    forward, left = flight.SPEED_MPS * rows[:, flight.FORWARD : flight.UP].T
    moving: Vectors = forward + 1j * left
    way, free_m = _way(rows, moving)
    top_mps = TOP_USED * flight.SPEED_MPS * rows[:, flight.TOP_SPEED]
    speed_mps = np.minimum(_stoppable_mps(rows, free_m), top_mps)
    excess_mps = (np.abs(moving) - _stoppable_mps(rows, FAR_M * rows[:, flight.COURSE])).clip(0)
    braking = BRAKING_GAIN * excess_mps * np.exp(1j * np.angle(moving))
    drift_mps = (moving / way).imag
    wanted = (speed_mps - 1j * DRIFT_GAIN * drift_mps) * way - braking + _shying(rows)
    return np.asarray(wanted / np.maximum(np.abs(wanted) / top_mps, 1.0))


def _way(rows: FloatArray, moving: Vectors) -> tuple[Vectors, FloatArray]:
    """Return a blend of the lanes that gain the most toward the aim, and how far it is free."""
    aim = np.exp(1j * math.pi * rows[:, BEARING, None])
    lanes = np.column_stack([np.tile(_LANES, (len(rows), 1)), aim])
    free_m = _distance_m(rows[:, SECTORS : SECTORS + LANES + 1])
    look_m = np.maximum(FAR_M * rows[:, BEARING + 1, None], LEAST_LOOK_M)
    toward, onward_mps = (lanes / aim).real, (moving[:, None] / lanes).real
    gained = np.minimum(free_m / look_m, 1.0) * (1 + toward) / 2
    worth = gained + AIM_PULL * toward + COURSE_PULL_S_PER_M * onward_mps
    shares = np.exp(SHARPNESS * worth)
    shares /= shares.sum(axis=1, keepdims=True)
    way = (shares * lanes).sum(axis=1)
    return np.exp(1j * np.angle(way)), (shares * free_m).sum(axis=1)


def _shying(rows: FloatArray) -> Vectors:
    """Return a velocity away from what is close by."""
    closeness = (1 - _distance_m(rows[:, :SECTORS]) / SHY_WITHIN_M).clip(0) ** 2
    away = -(closeness @ _SECTORS) / np.maximum(closeness.sum(axis=1), 1.0)
    return np.asarray(SHY_MPS * away)


def _stoppable_mps(rows: FloatArray, free_m: FloatArray) -> FloatArray:
    braking_mps2 = BRAKING_USED * flight.BRAKING_MPS2 * rows[:, flight.BRAKING]
    lost_mps = braking_mps2 * REACTION_S
    return np.maximum(np.sqrt(lost_mps**2 + 2 * braking_mps2 * free_m) - lost_mps, CRAWL_MPS)


def _distance_m(nearness: FloatArray) -> FloatArray:
    return FAR_M * (1 - nearness) ** 2
