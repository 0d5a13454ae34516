"""The `flight` feature set, which a policy that gives thrust and body rates takes.

It has the gaps, the lanes and the aim of `surroundings`, and then the drone's own state. That is
the one in which the command will take effect, so one policy suits any delay that is declared.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.features import BEARING, FAR_M, Features, Surroundings
from twinpilot.domains.navigation.model.body import Body, Rules
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.monitors.response import DELAY
from twinpilot.domains.navigation.perception.memory import POINTS
from twinpilot.domains.navigation.rates.control import predicted, schedule_of, track
from twinpilot.domains.navigation.rates.model import (
    Flight,
    Quad,
    angles_of,
    as_measured,
    flight_in,
    flight_of,
    velocity_of,
)
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import MEASURED, FloatArray, Situation

# The push is the level acceleration from drag and wind. The course is the lane along the velocity,
# as a share of `FAR_M`. Top speed and braking are as declared, and the gain is less 1.
FORWARD, LEFT, UP, ROLL, PITCH, ROLL_RATE, PITCH_RATE, YAW_RATE = range(BEARING + 3, BEARING + 11)
GAIN, PUSH_AHEAD, PUSH_LEFT, COURSE, TOP_SPEED, BRAKING, SIZE = range(YAW_RATE + 1, YAW_RATE + 8)
# The units, in which each is about as large as it matters.
SPEED_MPS, CLIMB_MPS, TILT_RAD, RATE_PER_S, GAIN_SHARE, PUSH_MPS2 = 2.0, 0.5, 0.25, 4.0, 0.2, 3.0
BRAKING_MPS2 = 8.0
SLACK_M = 0.1  # lanes are wider than the margin, as the gate's path grows with its length


def with_slack(rules: Rules) -> Rules:
    return rules._replace(margin_m=rules.margin_m + SLACK_M)


@compiled
def _course_m(flight: Flight, points: FloatArray, radius_m: float) -> float:
    """Return how far a disc could go along the velocity."""
    course, free_m = math.atan2(flight.vy, flight.vx), FAR_M
    cos, sin = math.cos(course), math.sin(course)
    for point in points:
        along_m, across_m = rotated(point[0] - flight.x, point[1] - flight.y, cos, -sin)
        if along_m > 0 and abs(across_m) < radius_m:
            free_m = min(free_m, along_m - math.sqrt(radius_m**2 - across_m**2))
    return max(free_m, 0.0)


@compiled
def fill_flight(
    quad: Quad, flight: Flight, points: FloatArray, radius_m: float, top_mps: float, out: Features
) -> None:
    """Write the drone's own state over the end of `surroundings`, and after it."""
    (roll, pitch, yaw), (forward, left, up, _) = angles_of(flight), velocity_of(flight)
    ahead, leftward = rotated(quad.push_x_mps2, quad.push_y_mps2, math.cos(yaw), -math.sin(yaw))
    out[FORWARD], out[LEFT], out[UP] = forward / SPEED_MPS, left / SPEED_MPS, up / CLIMB_MPS
    out[ROLL], out[PITCH] = roll / TILT_RAD, pitch / TILT_RAD
    out[ROLL_RATE], out[PITCH_RATE] = flight.roll_rate / RATE_PER_S, flight.pitch_rate / RATE_PER_S
    out[YAW_RATE], out[GAIN] = flight.yaw_rate / RATE_PER_S, (quad.gain - 1) / GAIN_SHARE
    out[PUSH_AHEAD] = (ahead - quad.drag_per_s * forward) / PUSH_MPS2
    out[PUSH_LEFT] = (leftward - quad.drag_per_s * left) / PUSH_MPS2
    out[COURSE] = _course_m(flight, points, radius_m) / FAR_M
    out[TOP_SPEED], out[BRAKING] = top_mps / SPEED_MPS, quad.braking_mps2 / BRAKING_MPS2


@compiled
def tracked(quad: Quad, rows: FloatArray, wanted: FloatArray) -> FloatArray:
    """Return the tracking controller's command for each row's state and wanted velocity."""
    commands, aloft = np.empty((len(rows), 4)), np.array([0.0, 0.0, FAR_M, 0.0])
    for i, row in enumerate(rows):
        velocity = np.array([row[FORWARD] * SPEED_MPS, row[LEFT] * SPEED_MPS, row[UP] * CLIMB_MPS])
        tilt, rates = row[ROLL:ROLL_RATE] * TILT_RAD, row[ROLL_RATE:GAIN] * RATE_PER_S
        braking_mps2 = row[BRAKING] * BRAKING_MPS2
        limits = min(quad.acceleration_mps2, braking_mps2), braking_mps2, quad.period_s
        pushed = row[PUSH_AHEAD] * PUSH_MPS2, row[PUSH_LEFT] * PUSH_MPS2
        told = Quad(*quad[:8], 0.0, *limits, 1 + row[GAIN] * GAIN_SHARE, *pushed)
        drive = wanted[i, 0], wanted[i, 1], wanted[i, 2], wanted[i, 3]
        command = track(told, flight_of(aloft, tilt, velocity, rates, 0.0), drive)
        for axis in range(4):
            commands[i, axis] = command[axis]
    return commands


class FlightFeatures:
    """Fills in the `flight` feature set for one situation."""

    shape = (SIZE,)

    def __init__(self, quad: Quad, body: Body, rules: Rules, surveyed: FloatArray) -> None:
        self._quad, self._top_mps = quad, body.max_speed_mps
        self._surroundings = Surroundings(body, with_slack(rules), surveyed)
        self._radius_m = body.radius_m + with_slack(rules).margin_m

    def fill(self, situation: Situation, out: Features) -> None:
        readings, setpoint, _, mission = situation
        self._surroundings.fill(situation, out)
        quad = as_measured(self._quad, readings)
        delay_s = float(readings[MEASURED][DELAY]) if MEASURED in readings else 0.0
        then = predicted(quad, flight_in(readings), schedule_of(setpoint, Timing(delay_s, 0.0)))
        top_mps = float(min(self._top_mps, mission.max_speed_mps if mission else math.inf))
        fill_flight(quad, then, readings[POINTS], self._radius_m, top_mps, out)
