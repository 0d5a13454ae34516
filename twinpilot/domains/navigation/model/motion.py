"""The motion model: velocities ramp toward the setpoint, within the body's limits."""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.domains.compiled import compilable, compiled, inlined
from twinpilot.domains.navigation.model.body import ACKERMANN, MULTIROTOR, Body, Drive, clip
from twinpilot.runtime.types import FloatArray

STILL = 0.06  # m/s and rad/s; less than this is taken for the odometry's noise
STEERING_SHOWS_MPS = 1.0


class Motion(NamedTuple):
    """Holds a pose, and velocities along and across the heading. `turn` is as in a `Drive`."""

    x: float
    y: float
    z: float
    yaw: float
    forward: float
    left: float
    up: float
    turn: float


@inlined
def _beyond_noise(rate: float) -> float:
    return rate if abs(rate) > STILL else 0.0


@compiled
def measured(body: Body, pose: FloatArray, velocity: FloatArray, steering: float) -> Motion:
    """Return the motion that the odometry shows, less its noise.

    A car's yaw rate shows its steering only at speed. Below that, the last command does.
    """
    forward, turn = _beyond_noise(velocity[0]), _beyond_noise(velocity[3])
    left, up = _beyond_noise(velocity[1]), _beyond_noise(velocity[2])
    if body.kind != MULTIROTOR:
        left = up = 0.0
    if body.kind == ACKERMANN:
        shows = abs(forward) > STEERING_SHOWS_MPS
        turn = math.atan(velocity[3] * body.wheelbase_m / forward) if shows else steering
    return Motion(pose[0], pose[1], pose[2], pose[3], forward, left, up, turn)


@inlined
def yaw_rate(body: Body, motion: Motion) -> float:
    if body.kind == ACKERMANN:
        return motion.forward * math.tan(motion.turn) / body.wheelbase_m
    return motion.turn


@compilable
def standing(body: Body, drive: Drive, turned: float) -> Drive:
    """Return what a drive asks of a body that has `turned` since the state that it answered."""
    if not body.holds_course:
        return drive
    cos, sin = math.cos(turned), math.sin(turned)
    return cos * drive[0] + sin * drive[1], cos * drive[1] - sin * drive[0], drive[2], drive[3]


@inlined
def _velocities(body: Body, motion: Motion, drive: Drive, dt_s: float) -> Drive:
    forward, left, up = drive[0] - motion.forward, drive[1] - motion.left, drive[2] - motion.up
    slowing = forward * motion.forward + left * motion.left < 0
    most_mps = (body.braking_mps2 if slowing else body.acceleration_mps2) * dt_s
    eased = dt_s / max(body.response_s, dt_s)
    share = min(eased, most_mps / max(math.sqrt(forward * forward + left * left), 1e-9))
    # A Twist cannot ask a car at rest to steer, so a stop leaves the wheels as they are.
    held = body.kind == ACKERMANN and drive[0] == 0
    turn = 0.0 if held else clip(drive[3] - motion.turn, body.turn_change_per_s * dt_s)
    return (
        motion.forward + share * forward,
        motion.left + share * left,
        motion.up + clip(eased * up, body.climb_mps2 * dt_s),
        motion.turn + turn,
    )


@inlined
def advance(body: Body, motion: Motion, drive: Drive, dt_s: float) -> Motion:
    """Return the motion after following a drive for `dt_s`."""
    forward, left, up, turn = _velocities(body, motion, drive, dt_s)
    after = Motion(motion.x, motion.y, motion.z, motion.yaw, forward, left, up, turn)
    turned = (yaw_rate(body, motion) + yaw_rate(body, after)) / 2 * dt_s
    ahead_m, left_m = (motion.forward + forward) / 2 * dt_s, (motion.left + left) / 2 * dt_s
    heading = motion.yaw + turned / 2
    if body.kind == MULTIROTOR:  # it turns about its velocity, where wheels take theirs along
        heading, cos, sin = motion.yaw, math.cos(turned), math.sin(turned)
        forward, left = cos * forward + sin * left, cos * left - sin * forward
    cos, sin = math.cos(heading), math.sin(heading)
    return Motion(
        motion.x + cos * ahead_m - sin * left_m,
        motion.y + sin * ahead_m + cos * left_m,
        motion.z + (motion.up + up) / 2 * dt_s,
        motion.yaw + turned,
        forward,
        left,
        up,
        turn,
    )
