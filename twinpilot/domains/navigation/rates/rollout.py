"""Flies the quadrotor's model through a route's rehearsal."""

from __future__ import annotations

import numpy as np

from twinpilot.domains.navigation.model.body import Motion
from twinpilot.domains.navigation.rates.control import predicted, schedule_of
from twinpilot.domains.navigation.rates.model import (
    THRUST,
    angles_of,
    as_measured,
    flight_in,
    quad_from,
    velocity_of,
)
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.standard_readings import BODY_RATES, TILT
from twinpilot.runtime.types import MEASURED, Readings, Setpoint


class FlightRollout:
    """Carries a flight on from some readings, one period at a time."""

    def __init__(self, settings: NavigationSettings, readings: Readings) -> None:
        self._quad, self._readings = as_measured(quad_from(settings), readings), readings
        self._flight, self._tick = flight_in(readings), Timing(settings.period, 0.0)

    def advance(self, setpoint: Setpoint) -> tuple[Motion, Readings]:
        """Give the motion a period later, and the first readings with the attitude of then."""
        flight = predicted(self._quad, self._flight, schedule_of(setpoint, self._tick))
        self._flight, (*tilt, yaw) = flight, angles_of(flight)
        rates = flight.roll_rate, flight.pitch_rate, flight.yaw_rate
        readings = {**self._readings, TILT: np.array(tilt), BODY_RATES: np.array(rates)}
        if MEASURED in readings:
            readings[MEASURED] = np.append(readings[MEASURED][:THRUST], flight.thrust)
        return Motion(flight.x, flight.y, flight.z, yaw, *velocity_of(flight)), readings
