"""Speeds and turns, which every real vehicle takes, and how a setpoint is turned into them."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

from twinpilot.runtime.types import Setpoint


class Motion(NamedTuple):
    """Holds the speeds and turns to ask of a vehicle, level with the ground and along its heading.

    Left and counter-clockwise are positive. `steering` is the angle of a car's front wheels, and
    `curvature` that of the arc which it gives. Both are 0 on any other body.
    """

    forward_mps: float = 0.0
    left_mps: float = 0.0
    up_mps: float = 0.0
    yaw_rate: float = 0.0
    steering: float = 0.0
    curvature: float = 0.0


class MotionLimits(NamedTuple):
    """Holds the largest value of each part of a motion, which is 0 if the body has no such part."""

    largest: Motion
    reverse_mps: float = 0.0


def car_motion(speed_mps: float, steering: float, wheelbase_m: float) -> Motion:
    """Return the motion of a car, by the bicycle model."""
    curvature = math.tan(steering) / wheelbase_m
    return Motion(speed_mps, 0.0, 0.0, speed_mps * curvature, steering, curvature)


class Drivetrain(Protocol):
    """Turns a domain's setpoints into motion.

    `period_s` is how often that has to be done anew for the same setpoint, and may be infinite.
    """

    period_s: float
    steers: bool

    def motion(self, setpoint: Setpoint, now_ns: int) -> Motion: ...
