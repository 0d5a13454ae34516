"""Rebuilds highway-env's default observation of each road, for policies that were trained on it.

It has the ego, and then the nearest vehicles along the ego's lane that are not well behind.
"""

from __future__ import annotations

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
    if road == "roundabout" and abs(here) < RING_RADII_M[1] + LANE_WIDTH_M / 4:
        return np.angle(places / here) * abs(here)
    if road == "intersection" and max(abs(here.real), abs(here.imag)) < JUNCTION_M:
        corner = complex(-JUNCTION_M, -JUNCTION_M)
        return np.angle((places - corner) / (here - corner)) * abs(here - corner)
    direction = 1 + 0j
    if road in ("roundabout", "intersection"):  # in from the south, and out by any arm
        direction = 1j if abs(here.imag) > abs(here.real) else complex(math.copysign(1, here.real))
    return np.real((places - here) / direction)
