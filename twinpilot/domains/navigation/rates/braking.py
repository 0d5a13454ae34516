"""What the recovery controller goes by as it brakes, and how it goes on when a ranger fails.

It needs no ranges. The gate has checked the whole of its path, and none that an autopilot's own
hold might take, so it flies that path to the end.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.monitors.sensor_monitor import OF_A_RANGER
from twinpilot.domains.navigation.rates.control import STILL, predicted, schedule_of, track
from twinpilot.domains.navigation.rates.model import Flight, Quad, Rates, as_measured, flight_in
from twinpilot.domains.navigation.sensors import VERTICAL
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.standard_readings import BODY_RATES, POSE, SCAN, TILT, VELOCITY
from twinpilot.runtime.types import RANGER_SILENT, Readings, Setpoint

UNDER_WAY_MPS, SETTLED_RAD_PER_S = 0.3, 0.5
FLOWN_BY = {POSE: (4,), TILT: (2,), VELOCITY: (4,), BODY_RATES: (3,)}


def unaided(quad: Quad, flight: Flight) -> Quad:
    """Leave out a push against the motion. It may be drag, which would fade as the drone slows."""
    push, velocity = complex(quad.push_x_mps2, quad.push_y_mps2), complex(flight.vx, flight.vy)
    way = velocity / max(abs(velocity), UNDER_WAY_MPS)
    push -= min((push * way.conjugate()).real, 0.0) * way
    return quad._replace(push_x_mps2=push.real, push_y_mps2=push.imag)


def has_lost_only_ranges(fault: str, readings: Readings) -> bool:
    """Whether a state's fault is a ranger's, and it still shows how the drone flies."""
    is_lost = fault.endswith(RANGER_SILENT) or not {SCAN, VERTICAL} <= readings.keys()
    return (is_lost or fault in OF_A_RANGER) and all(
        name in readings and readings[name].shape == shape and np.isfinite(readings[name]).all()
        for name, shape in FLOWN_BY.items()
    )


def braking_blind(
    quad: Quad, readings: Readings, setpoint: Setpoint, timing: Timing
) -> Rates | None:
    """Return the recovery's command, or None once the drone is at rest and has settled."""
    now = flight_in(readings)._replace(thrust=setpoint[0])  # no monitor follows it meanwhile
    quad = unaided(as_measured(quad, readings), now)
    command = track(quad, predicted(quad, now, schedule_of(setpoint, timing)), STILL)
    is_slow = math.hypot(now.vx, now.vy, now.vz) < UNDER_WAY_MPS
    return None if is_slow and math.hypot(*command[1:3]) < SETTLED_RAD_PER_S else command
