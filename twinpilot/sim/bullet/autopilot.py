"""A quadrotor's flight controller: velocity, then attitude, then body rates, then the mixer.

Everything is for one kilogram. The rotors are front left, rear left, rear right and front right.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.runtime.types import FloatArray

VELOCITY_GAIN, PUSH_GAIN, ATTITUDE_GAIN, RATE_GAIN = 4.0, 3.0, 20.0, 55.0
HEADING_GAIN = 8.0
LEAST_LIFT_MPS2 = 3.0
LEANING_SHARE = 0.8  # of each rotor's thrust
STOPPING_SHARE = 0.12  # of the angular acceleration that the whole thrust could give

# What each rotor adds to thrust, roll, pitch and yaw.
MIXER = np.array([(1, 1, -1, 1), (1, 1, 1, -1), (1, -1, 1, 1), (1, -1, -1, -1)], np.float64)


class Airframe(NamedTuple):
    """`arm_m` is a rotor's offset along x and along y, and `twist_m` its torque for its thrust."""

    radius_m: float
    arm_m: float
    twist_m: float
    inertia_m2: float
    yaw_inertia_m2: float
    most_thrust_mps2: float
    most_tilt: float


@compiled
def learn_push(push: FloatArray, surprise_mps: FloatArray) -> None:
    """Estimate the wind's push from how the velocity differs from what the last step foresaw.

    An integral of the velocity's error would do it too, but overshoots after every manoeuvre.
    """
    for axis in range(3):
        push[axis] += PUSH_GAIN * surprise_mps[axis]


@compiled
def wanted_thrust(frame: Airframe, ahead: FloatArray, error: FloatArray, z: float) -> FloatArray:
    """The velocity loop, in the world's frame. `ahead` is the thrust that is known to be needed."""
    thrust: FloatArray = ahead + VELOCITY_GAIN * error
    thrust[2] = max(thrust[2], LEAST_LIFT_MPS2)
    # Near the ground, leaning would put the rim into it.
    tilt = min(frame.most_tilt, max(z, 0.0) / frame.radius_m)
    thrust[:2] *= min(thrust[2] * math.tan(tilt) / (math.hypot(thrust[0], thrust[1]) + 1e-9), 1.0)
    return thrust


@compiled
def rotor_thrusts(
    frame: Airframe, axes: FloatArray, spin: FloatArray, thrust: FloatArray, yaw_rate: float
) -> FloatArray:
    """The inner loops and the mixer. `axes` has the body's own as rows, in the world's frame."""
    lean = (axes * thrust).sum(axis=1) / math.sqrt((thrust**2).sum())
    # No faster than it can stop turning again, or commands that jump about would flip it over.
    stopping = STOPPING_SHARE * thrust[2] * frame.arm_m / frame.inertia_m2
    gain = min(ATTITUDE_GAIN, math.sqrt(2 * stopping / (math.hypot(lean[0], lean[1]) + 1e-9)))
    wanted_rates = axes[:, 2] * yaw_rate
    wanted_rates[0] -= gain * lean[1]
    wanted_rates[1] += gain * lean[0]
    # Pitching while rolled would turn the heading too.
    wanted_rates[2] -= gain * lean[0] * axes[1, 2] / max(axes[2, 2], 0.3)
    change = RATE_GAIN * (wanted_rates - (axes * spin).sum(axis=1))
    lift = thrust[2] / max(axes[2, 2], 0.3) / 4
    leaning = (
        (MIXER[:, 1] * change[0] + MIXER[:, 2] * change[1]) * frame.inertia_m2 / frame.arm_m / 4
    )
    # Staying upright comes first, then height; yaw gets the thrust that is left.
    most = frame.most_thrust_mps2 / 4
    leaning *= min(LEANING_SHARE * min(lift, most / 2) / (np.abs(leaning).max() + 1e-9), 1.0)
    thrusts: FloatArray = np.clip(lift + leaning, 0.0, most)
    yawing = change[2] * frame.yaw_inertia_m2 / frame.twist_m / 4
    spare = np.where(MIXER[:, 3] * yawing > 0, most - thrusts, thrusts).min()
    thrusts += MIXER[:, 3] * min(max(yawing, -spare), spare)
    return thrusts
