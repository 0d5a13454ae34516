"""A quadrotor's motion under thrust and body rates, which both follow their commands with a lag.

The attitude is a unit quaternion that turns the body's axes into the odometry's.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Drive, clip
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.standard_readings import BODY_RATES, POSE, TILT, VELOCITY
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, NAMES
from twinpilot.runtime.types import MEASURED, FloatArray, Readings

Vector = tuple[float, float, float]
Rates = tuple[float, float, float, float]
"""A command: thrust, and the rates of roll, pitch and yaw."""

# What the monitor measures, after the delay and the braking that any body of navigation's has.
GAIN, PUSH_X, PUSH_Y, THRUST = range(2, 6)
ON_THE_GROUND_M = 0.02


class Quad(NamedTuple):
    """Holds a quadrotor's limits and lags, and what has been measured of it.

    `gain` is the thrust that it gets for each m/s² that it asks for, so a heavy one has less than
    1. The push is the level acceleration that the model does not explain, which is mostly wind.
    """

    max_thrust_mps2: float
    max_rate: float
    max_yaw_rate: float
    max_tilt: float
    rate_change_per_s: float
    yaw_rate_change_per_s: float
    rate_lag_s: float
    thrust_lag_s: float
    drag_per_s: float
    acceleration_mps2: float
    braking_mps2: float
    period_s: float
    gain: float = 1.0
    push_x_mps2: float = 0.0
    push_y_mps2: float = 0.0


class Flight(NamedTuple):
    """Holds a place and a velocity in the odometry's frame, an attitude, and the body's rates.

    `thrust` is the command that the rotors have caught up with.
    """

    x: float
    y: float
    z: float
    vx: float
    vy: float
    vz: float
    qw: float
    qx: float
    qy: float
    qz: float
    roll_rate: float
    pitch_rate: float
    yaw_rate: float
    thrust: float


def quad_from(settings: NavigationSettings) -> Quad:
    rates = settings.rates
    assert rates is not None
    return Quad(
        rates.max_thrust,
        rates.max_rate,
        settings.max_turn_rate,
        rates.max_tilt,
        rates.rate_acceleration,
        settings.turn_acceleration,
        rates.rate_lag,
        rates.thrust_lag,
        rates.drag,
        settings.acceleration,
        settings.braking,
        settings.period,
    )


def actions_of(quad: Quad) -> Continuous:
    rates = quad.max_rate, quad.max_rate, quad.max_yaw_rate
    return Continuous(NAMES, (0.0, *(-each for each in rates)), (quad.max_thrust_mps2, *rates))


def as_measured(quad: Quad, readings: Readings) -> Quad:
    if MEASURED not in readings:
        return quad
    gain, push_x, push_y = readings[MEASURED][GAIN:THRUST].tolist()
    return quad._replace(gain=gain, push_x_mps2=push_x, push_y_mps2=push_y)


def flight_in(readings: Readings) -> Flight:
    """Return the flight that the readings show. With no thrust measured, it is a hover's."""
    thrust = float(readings[MEASURED][THRUST]) if MEASURED in readings else GRAVITY_MPS2
    sensed = readings[POSE], readings[TILT], readings[VELOCITY], readings[BODY_RATES]
    return flight_of(*sensed, thrust)


@compiled
def flight_of(
    pose: FloatArray, tilt: FloatArray, velocity: FloatArray, rates: FloatArray, thrust: float
) -> Flight:
    cr, cp, cy = math.cos(tilt[0] / 2), math.cos(tilt[1] / 2), math.cos(pose[3] / 2)
    sr, sp, sy = math.sin(tilt[0] / 2), math.sin(tilt[1] / 2), math.sin(pose[3] / 2)
    vx, vy = rotated(velocity[0], velocity[1], math.cos(pose[3]), math.sin(pose[3]))
    qw, qx = cr * cp * cy + sr * sp * sy, sr * cp * cy - cr * sp * sy
    qy, qz = cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy
    x, y, z, vz = pose[0], pose[1], pose[2], velocity[2]
    return Flight(x, y, z, vx, vy, vz, qw, qx, qy, qz, rates[0], rates[1], rates[2], thrust)


@inlined
def axes_of(flight: Flight) -> tuple[Vector, Vector, Vector]:
    """Return the body's forward, leftward and upward axes, in the odometry's frame."""
    w, x, y, z = flight.qw, flight.qx, flight.qy, flight.qz
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )


@compiled
def angles_of(flight: Flight) -> Vector:
    """Return roll, pitch and yaw."""
    ahead, left, up = axes_of(flight)
    pitch = -math.asin(clip(ahead[2], 1.0))
    return math.atan2(left[2], up[2]), pitch, math.atan2(ahead[1], ahead[0])


@compiled
def velocity_of(flight: Flight) -> Drive:
    """Return the velocity as its reading gives it: forward, leftward, upward, and the yaw rate."""
    (ahead, left, up), yaw = axes_of(flight), angles_of(flight)[2]
    forward, leftward = rotated(flight.vx, flight.vy, math.cos(yaw), -math.sin(yaw))
    turn = flight.roll_rate * ahead[2] + flight.pitch_rate * left[2] + flight.yaw_rate * up[2]
    return forward, leftward, flight.vz, turn


@inlined
def limited(quad: Quad, command: Rates) -> Rates:
    """Return the nearest command within the quadrotor's limits."""
    return (
        min(max(command[0], 0.0), quad.max_thrust_mps2),
        clip(command[1], quad.max_rate),
        clip(command[2], quad.max_rate),
        clip(command[3], quad.max_yaw_rate),
    )


@inlined
def _caught_up(lag_s: float, dt_s: float) -> float:
    return 1 - math.exp(-dt_s / lag_s)


@inlined
def _rates_after(quad: Quad, flight: Flight, command: Rates, dt_s: float) -> Vector:
    """Follow the commanded rates. Rotors that are told to idle have nothing to turn it with."""
    share, grip_s = _caught_up(quad.rate_lag_s, dt_s), min(command[0] / GRAVITY_MPS2, 1.0) * dt_s
    most, most_yaw = quad.rate_change_per_s * grip_s, quad.yaw_rate_change_per_s * grip_s
    return (
        flight.roll_rate + clip(share * (command[1] - flight.roll_rate), most),
        flight.pitch_rate + clip(share * (command[2] - flight.pitch_rate), most),
        flight.yaw_rate + clip(share * (command[3] - flight.yaw_rate), most_yaw),
    )


@inlined
def _turned(flight: Flight, rates: Vector, dt_s: float) -> Flight:
    """Turn the body for `dt_s`, in which its rates change evenly to `rates`."""
    a = (flight.roll_rate + rates[0]) * dt_s / 4
    b = (flight.pitch_rate + rates[1]) * dt_s / 4
    c = (flight.yaw_rate + rates[2]) * dt_s / 4
    w = flight.qw - a * flight.qx - b * flight.qy - c * flight.qz
    x = flight.qx + a * flight.qw + c * flight.qy - b * flight.qz
    y = flight.qy + b * flight.qw + a * flight.qz - c * flight.qx
    z = flight.qz + c * flight.qw + b * flight.qx - a * flight.qy
    size = math.sqrt(w * w + x * x + y * y + z * z)
    return Flight(*flight[:6], w / size, x / size, y / size, z / size, *rates, flight.thrust)


@compiled
def advance(quad: Quad, flight: Flight, command: Rates, dt_s: float) -> Flight:
    """Return the flight after following a command for `dt_s`, which is at most about 0.02 s.

    A drone that stands on the ground stays as it is, until its thrust lifts it.
    """
    thrust = flight.thrust + _caught_up(quad.thrust_lag_s, dt_s) * (command[0] - flight.thrust)
    lift_mps2 = quad.gain * (flight.thrust + thrust) / 2
    if flight.z < ON_THE_GROUND_M and lift_mps2 <= GRAVITY_MPS2:
        return Flight(*flight[:3], 0.0, 0.0, 0.0, *flight[6:10], 0.0, 0.0, 0.0, thrust)
    turned = _turned(flight, _rates_after(quad, flight, command, dt_s), dt_s)
    before, after, drag = axes_of(flight)[2], axes_of(turned)[2], quad.drag_per_s
    ax = lift_mps2 * (before[0] + after[0]) / 2 - drag * flight.vx + quad.push_x_mps2
    ay = lift_mps2 * (before[1] + after[1]) / 2 - drag * flight.vy + quad.push_y_mps2
    az = lift_mps2 * (before[2] + after[2]) / 2 - drag * flight.vz - GRAVITY_MPS2
    return Flight(
        flight.x + (flight.vx + ax * dt_s / 2) * dt_s,
        flight.y + (flight.vy + ay * dt_s / 2) * dt_s,
        flight.z + (flight.vz + az * dt_s / 2) * dt_s,
        flight.vx + ax * dt_s,
        flight.vy + ay * dt_s,
        flight.vz + az * dt_s,
        *turned[6:13],
        thrust,
    )
