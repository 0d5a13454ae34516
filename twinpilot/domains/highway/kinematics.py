"""Rebuilds highway-env's default observation of each road, for policies that were trained on it.

It has the ego, and then the nearest vehicles along the ego's lane that are not well behind.
The readings have no headings, so on the intersection a car that backs is shown turned round.
"""

from __future__ import annotations

import cmath
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.highway.lanes.layouts import JUNCTION_M, RING_RADII_M
from twinpilot.domains.highway.road import CAR_LENGTH_M, LANE_WIDTH_M
from twinpilot.domains.highway.sensors import CARS
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.runtime.domain import Computed
from twinpilot.runtime.types import FloatArray, Readings

SENSOR_RANGE_M = 200.0
BEHIND_M = 2 * CAR_LENGTH_M
# Where the roundabout's arcs begin, and how far across and out an arm's lanes end.
_RING_STARTS = [cmath.rect(1, math.radians(90 * arm + by)) for arm in range(4) for by in (-24, 24)]
_MOUTH_M = (5.5, 25.5)


class _Form(NamedTuple):
    """Holds an observation's shape, and the x, y, vx and vy that are scaled to 1."""

    shape: tuple[int, int]
    ranges: tuple[float, float, float, float]
    is_relative: bool


def _relative_form(lanes: int) -> _Form:
    return _Form((5, 5), (SENSOR_RANGE_M, LANE_WIDTH_M * lanes, 80.0, 80.0), is_relative=True)


_FORMS = {
    "merge": _relative_form(2),
    "roundabout": _Form((5, 5), (100.0, 100.0, 15.0, 15.0), is_relative=False),
    "intersection": _Form((15, 7), (100.0, 100.0, 20.0, 20.0), is_relative=False),
}


def kinematics(settings: HighwaySettings) -> dict[str, Computed]:
    """Give the feature set by its name, or none for a road that highway-env does not have."""
    road = settings.road if isinstance(settings.road, str) else ""
    form = _relative_form(settings.lanes) if road == STRAIGHT else _FORMS.get(road)
    return {"kinematics": Computed(form.shape, partial(_observation, road, form))} if form else {}


def _observation(road: str, form: _Form, readings: Readings) -> FloatArray:
    cars = readings[CARS]
    places = cars[:, :2] @ (1, 1j)
    along_m = _ahead_m(road, places)[1:]
    seen = (along_m > -BEHIND_M) & (np.abs(places[1:] - places[0]) < SENSOR_RANGE_M)
    others = cars[1:][seen][np.argsort(np.abs(along_m[seen]), kind="stable")]
    rows = np.vstack([cars[:1], others - form.is_relative * cars[0]])[: form.shape[0]]
    rows = rows * (1, -1, 1, -1)  # back to highway-env's y, which points right
    headings = np.arctan2(rows[:, 3], rows[:, 2])
    columns = (
        np.ones(len(rows)),
        (rows / form.ranges).clip(-1, 1),
        np.cos(headings),
        np.sin(headings),
    )
    table = np.zeros(form.shape)
    table[: len(rows)] = np.column_stack(columns)[:, : form.shape[1]]
    return table


def _ahead_m(road: str, places: NDArray[Any]) -> Any:
    """Measure from the first place to each, along the line or circle that the first one is on."""
    here = complex(places[0])
    if road == "roundabout" and _is_on_the_ring(here):
        radius_m = min(RING_RADII_M, key=lambda each: abs(each - abs(here)))
        start = min(_RING_STARTS, key=lambda each: cmath.phase(here / each) % math.tau)
        return _round_m(places / start, radius_m)
    if road == "intersection" and max(abs(here.real), abs(here.imag)) < JUNCTION_M:
        return _round_m(places + JUNCTION_M * (1 + 1j), JUNCTION_M + LANE_WIDTH_M / 2)
    direction = 1 + 0j
    if road in ("roundabout", "intersection"):  # in from the south, and out by any arm
        direction = 1j if abs(here.imag) > abs(here.real) else complex(math.copysign(1, here.real))
    return np.real((places - here) / direction)


def _round_m(places: NDArray[Any], radius_m: float) -> Any:
    """Measure round the origin. A circular lane reaches half a turn each way from its start."""
    return (np.angle(places) - np.angle(places[0])) * radius_m


def _is_on_the_ring(here: complex) -> bool:
    """Say whether the ring is nearer than the mouth of an arm, where its lanes end."""
    across_m, out_m = sorted((abs(here.real), abs(here.imag)))
    off_the_arm_m = abs(across_m - _MOUTH_M[0]) + _MOUTH_M[1] - out_m
    return out_m < _MOUTH_M[1] and abs(here) - RING_RADII_M[1] < off_the_arm_m
