"""A controller that tracks a velocity with thrust and body rates.

With a velocity of zero it is the recovery controller, which levels, brakes and holds height. Its
gains follow from the quadrotor's lag, and it allows for the measured gain and push.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Drive, clip
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.rates.model import (
    ON_THE_GROUND_M,
    Flight,
    Quad,
    Rates,
    Vector,
    advance,
    angles_of,
    axes_of,
    limited,
)
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD
from twinpilot.runtime.types import FloatArray, Setpoint

STILL: Drive = (0.0, 0.0, 0.0, 0.0)
STEP_S = 0.02
ATTITUDE_GAIN = 0.45  # over the lag of the rates, which damps the attitude well
MOST_ATTITUDE_GAIN_PER_S = 8.0  # a quick loop on the rates may ring, and more would feed that
MOST_YAW_STEP = 0.5  # rad/s; yaw is weak, so a larger error would use up the rotors
LOOPS_APART = 2.5  # the attitude's loop is so many times faster than the velocity's
CLIMB_GAIN, MOST_CLIMB_GAIN_PER_S = 0.25, 6.0  # the first is over the lag of the thrust
LEAST_LIFT_MPS2 = 0.4 * GRAVITY_MPS2  # which leaves the rotors something to steer with
IDLE_MPS2 = 0.1 * GRAVITY_MPS2
THRUST_USED, TILT_USED, TURNING_USED = 0.9, 0.9, 0.5  # of each limit
CLIMB_PER_LEAN_M = 0.5  # of height for each radian, so that the rim stays off the ground
HOLDS, UNTIL = 4, 5  # the columns of a schedule, after the command


@inlined
def _attitude_gain_per_s(quad: Quad) -> float:
    return min(ATTITUDE_GAIN / (quad.rate_lag_s + quad.period_s / 2), MOST_ATTITUDE_GAIN_PER_S)


@inlined
def _wanted_thrust(quad: Quad, flight: Flight, wanted: Drive) -> Vector:
    """Return the thrust that closes on the velocity, in the odometry's frame. Height goes first."""
    most_mps2, drag = THRUST_USED * quad.gain * quad.max_thrust_mps2, quad.drag_per_s
    climb_gain = min(CLIMB_GAIN / (quad.thrust_lag_s + quad.period_s / 2), MOST_CLIMB_GAIN_PER_S)
    z = GRAVITY_MPS2 + climb_gain * (wanted[2] - flight.vz) + drag * flight.vz
    z = min(max(z, LEAST_LIFT_MPS2), most_mps2)
    x, y = wanted[0] - flight.vx, wanted[1] - flight.vy
    limit_mps2 = quad.braking_mps2 if x * flight.vx + y * flight.vy < 0 else quad.acceleration_mps2
    gain = _attitude_gain_per_s(quad) / LOOPS_APART
    gain = min(gain, limit_mps2 / (math.sqrt(x * x + y * y) + 1e-9))
    x = gain * x + drag * flight.vx - quad.push_x_mps2
    y = gain * y + drag * flight.vy - quad.push_y_mps2
    tilt = min(TILT_USED * quad.max_tilt, max(flight.z, 0.0) / CLIMB_PER_LEAN_M)
    level_mps2 = min(z * math.tan(tilt), math.sqrt(most_mps2**2 - z * z))
    share = min(level_mps2 / (math.sqrt(x * x + y * y) + 1e-9), 1.0)
    return share * x, share * y, z


@inlined
def _dot(one: Vector, other: Vector) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@compiled
def track(quad: Quad, flight: Flight, wanted: Drive) -> Rates:
    """Return the command for a velocity along the odometry's axes, and a yaw rate."""
    if flight.z < ON_THE_GROUND_M and wanted[2] <= 0:
        return IDLE_MPS2, 0.0, 0.0, 0.0
    thrust, (ahead, left, up) = _wanted_thrust(quad, flight, wanted), axes_of(flight)
    forward, leftward = _dot(thrust, ahead), _dot(thrust, left)
    across = math.sqrt(forward * forward + leftward * leftward) + 1e-9
    angle = math.atan2(across, _dot(thrust, up))
    # No faster than it can stop turning again.
    stoppable = math.sqrt(2 * TURNING_USED * quad.rate_change_per_s * angle)
    rate = min(_attitude_gain_per_s(quad) * angle, stoppable, quad.max_rate)
    lift_mps2 = thrust[2] / up[2] if up[2] > 0.2 else LEAST_LIFT_MPS2
    command = (
        lift_mps2 / quad.gain,
        wanted[3] * ahead[2] - rate * leftward / across,
        wanted[3] * left[2] + rate * forward / across,
        flight.yaw_rate + clip(wanted[3] * up[2] - flight.yaw_rate, MOST_YAW_STEP),
    )
    return limited(quad, command)


@compiled
def track_drive(quad: Quad, now: Flight, then: Flight, drive: Drive) -> Rates:
    """Return the command that takes effect `then`, for a drive along the heading of `now`."""
    yaw = angles_of(now)[2]
    vx, vy = rotated(drive[0], drive[1], math.cos(yaw), math.sin(yaw))
    return track(quad, then, (vx, vy, drive[2], drive[3]))


def schedule_of(setpoint: Setpoint, timing: Timing) -> FloatArray:
    """Return a row for each command in flight: the command, whether it is a hold, and its end."""
    starts_s, sent = zip(*(timing.in_flight or ((0.0, setpoint),)), strict=True)
    ends_s = [min(start_s, timing.delay_s) for start_s in starts_s[1:]] + [timing.delay_s]
    legs = zip(sent, ends_s, strict=True)
    return np.array([(*each[:4], each == HOLD, end_s) for each, end_s in legs], np.float64)


@inlined
def command_in(quad: Quad, flight: Flight, leg: FloatArray) -> Rates:
    """Return a schedule's command. An autopilot's hold is taken to act as the recovery does."""
    command = leg[0], leg[1], leg[2], leg[3]
    return track(quad, flight, STILL) if leg[HOLDS] else command


@compiled
def predicted(quad: Quad, flight: Flight, schedule: FloatArray) -> Flight:
    """Return the flight at the end of a schedule."""
    time_s = 0.0
    for leg in schedule:
        while leg[UNTIL] - time_s > 1e-6:
            dt_s = min(leg[UNTIL] - time_s, STEP_S)
            flight = advance(quad, flight, command_in(quad, flight, leg), dt_s)
            time_s += dt_s
    return flight
