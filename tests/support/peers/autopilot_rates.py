"""The test autopilot's drone under SET_ATTITUDE_TARGET. Axes are forward, right and down.

The lags are fitted to steps that were flown on each firmware's own simulator.
"""

import cmath
import math
from typing import NamedTuple

from support.peers.autopilot_motion import GRAVITY_MPS2, TICK_S, Lag, limited
from support.peers.autopilot_telemetry import tilt

ONLY_RATES_AND_THRUST = 128


class Handling(NamedTuple):
    """`hover` is the throttle that hovers. For each axis, there is a lag and most acceleration."""

    hover: float
    thrust_lag_s: float
    lags_s: tuple[float, float, float]
    accelerations: tuple[float, float, float]


PX4_HANDLING = Handling(0.49, 0.03, (0.04, 0.04, 0.1), (60.0, 60.0, 1.5))
COPTER_HANDLING = Handling(0.365, 0.012, (0.015, 0.015, 0.06), (19.2, 19.2, 4.7))


def is_sound(target):
    finite = all(map(math.isfinite, target.rates))
    return finite and target.mask == ONLY_RATES_AND_THRUST and 0 <= target.thrust <= 1


class RateLoops:
    """It turns the body as it is told, and nothing keeps that upright."""

    def __init__(self, handling, airframe):
        self._airframe = airframe
        self._roll, self._pitch = tilt(airframe)
        self._ramps = [0.0, 0.0, airframe.turn]
        self._lags = [Lag(*each) for each in zip(handling.lags_s, self._ramps, strict=True)]
        self._thrust = Lag(handling.thrust_lag_s, GRAVITY_MPS2)

    @property
    def uprightness(self):
        return math.cos(self._roll) * math.cos(self._pitch)

    def step(self, handling, rates, throttle):
        airframe = self._airframe
        for axis, most in enumerate(handling.accelerations):
            self._ramps[axis] += limited(rates[axis] - self._ramps[axis], most * TICK_S)
        p, q, r = (lag.follow(ramp) for lag, ramp in zip(self._lags, self._ramps, strict=True))
        cos, sin = math.cos(self._roll), math.sin(self._roll)
        turn = (q * sin + r * cos) / math.cos(self._pitch)
        self._roll += (p + turn * math.sin(self._pitch)) * TICK_S
        self._pitch += (q * cos - r * sin) * TICK_S
        thrust = self._thrust.follow(GRAVITY_MPS2 * throttle / handling.hover)
        level = complex(-math.sin(self._pitch) * math.cos(self._roll), math.sin(self._roll))
        push = thrust * level * cmath.rect(1, airframe.heading)
        airframe.fly(push, thrust * self.uprightness - GRAVITY_MPS2, turn)
        airframe.leaning, airframe.body_rates = (self._roll, self._pitch), (p, q, r)
