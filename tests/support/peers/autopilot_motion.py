"""The test autopilot's vehicles as point masses, and the control loops that each firmware flies.

A level vector is a complex number, north + east * 1j, so a heading is its angle. The lags and the
drag are fitted to the logs in tests/samples/firmware.
"""

import cmath
import math
from typing import NamedTuple

TICK_S, GRAVITY_MPS2, GENTLE_MPS = 0.025, 9.81, 1.0


class Target(NamedTuple):
    """What a mode asks of the loops. With no `velocity` the vehicle is only kept level."""

    velocity: complex | None = 0j
    climb: float = 0.0
    turn: float = 0.0
    position: complex | None = None
    height: float | None = None
    heading: float | None = None
    acceleration: complex = 0j


def limited(value, most):
    size = abs(value)
    return value if size <= most else value * most / size


def approach(error, gain, braking):
    """The speed at which to close an error: in proportion, but slow enough to brake in time."""
    size, linear = abs(error), braking / gain**2
    if size <= linear:
        return gain * error
    return error / size * math.sqrt(2 * braking * (size - linear / 2))


class Lag:
    """Two first-order lags in a row."""

    def __init__(self, each_s, value=0.0):
        self._share, self._first, self.value = 1 - math.exp(-TICK_S / each_s), value, value

    def follow(self, wanted):
        self._first += self._share * (wanted - self._first)
        self.value += self._share * (self._first - self.value)
        return self.value


class Airframe:
    """The truth. `drag` is per second, `wind` is the air's velocity, and `push` comes of tilt.

    While it is flown by rates, it also has its `leaning`, as roll and pitch, and `body_rates`.
    """

    def __init__(self, position, heading):
        self.position, self.velocity, self.push, self.acceleration = position, 0j, 0j, 0j
        self.height, self.climb, self.heading, self.turn = 0.0, 0.0, heading, 0.0
        self.wind, self.drag, self.hit_the_ground = 0j, 0.0, False
        self.lift, self.leaning, self.body_rates = -GRAVITY_MPS2, None, None

    def fly(self, push=0j, lift=-GRAVITY_MPS2, turn=0.0):
        """`lift` is beyond the weight. Left out, the motors are off."""
        self.lift, self.leaning, self.body_rates = lift, None, None
        self.climb += (lift - self.drag * self.climb) * TICK_S
        self.height += self.climb * TICK_S
        if self.height <= 0:
            self.hit_the_ground |= math.hypot(abs(self.velocity), self.climb) > GENTLE_MPS
            self.height = self.climb = self.turn = 0.0
            self.velocity = self.push = self.acceleration = 0j
            return
        self.push, self.acceleration = push, push + self.drag * (self.wind - self.velocity)
        self._move(self.velocity + self.acceleration * TICK_S, turn)

    def roll(self, speed, turn):
        self._move(cmath.rect(speed, self.heading + turn * TICK_S), turn)

    def _move(self, velocity, turn):
        self.position += (self.velocity + velocity) / 2 * TICK_S
        self.velocity, self.turn = velocity, turn
        self.heading = math.remainder(self.heading + turn * TICK_S, math.tau)


def turn_for(target, estimate, gain):
    if target.heading is None:
        return target.turn
    return target.turn + gain * math.remainder(target.heading - estimate.heading, math.tau)


class Px4Loops:
    """Position into velocity into tilt, with nothing smoothed. With no position to go to, nothing
    undoes what the integrator and the wind do to it."""

    def __init__(self, parameters, estimate, push=0j):
        self._p, self._estimate, self._sum, self._sum_up = parameters, estimate, 0j, 0.0
        self._push, self._lift, self._turn = Lag(0.13, push), Lag(0.03), Lag(0.12)

    def step(self, target, most_climb):
        turn = limited(turn_for(target, self._estimate, 2.8), math.radians(200))
        return (
            self._push.follow(self._level(target)),
            self._lift.follow(self._vertical(target, most_climb)),
            self._turn.follow(turn * (1 - 0.05 * abs(turn))),
        )

    def _level(self, target):
        p, estimate = self._p, self._estimate
        if target.velocity is None:
            self._sum = 0j
            return 0j
        velocity = target.velocity
        if target.position is not None:
            velocity += p["MPC_XY_P"] * (target.position - estimate.position)
        error = limited(velocity, p["MPC_XY_VEL_MAX"]) - estimate.velocity
        self._sum += p["MPC_XY_VEL_I_ACC"] * error * TICK_S
        push = target.acceleration + p["MPC_XY_VEL_P_ACC"] * error + self._sum
        push -= p["MPC_XY_VEL_D_ACC"] * estimate.acceleration
        return limited(push, GRAVITY_MPS2 * math.tan(math.radians(p["MPC_TILTMAX_AIR"])))

    def _vertical(self, target, most_climb):
        p, climb = self._p, target.climb
        if target.height is not None:
            climb += p["MPC_Z_P"] * (target.height - self._estimate.height)
        error = min(max(climb, -p["MPC_Z_VEL_MAX_DN"]), most_climb) - self._estimate.climb
        lift = p["MPC_Z_VEL_P_ACC"] * error + self._sum_up
        if abs(lift) < GRAVITY_MPS2:
            self._sum_up += p["MPC_Z_VEL_I_ACC"] * error * TICK_S
        return limited(lift, GRAVITY_MPS2)


class Guide:
    """A point that ArduCopter moves within its limits of jerk and acceleration, and follows."""

    def __init__(self, position, velocity):
        self.position, self.velocity, self.acceleration = position, velocity, 0.0

    def step(self, position, velocity, most, jerk):
        self.position += (self.velocity + self.acceleration * TICK_S / 2) * TICK_S
        self.velocity += self.acceleration * TICK_S
        if position is not None:
            velocity += approach(position - self.position, jerk / most / 2, most / 2)
        wanted = limited(approach(velocity - self.velocity, jerk / most, jerk), most)
        self.acceleration += limited(wanted - self.acceleration, jerk * TICK_S)


class CopterLoops:
    """It holds the guide's position even when it is sent only a velocity."""

    def __init__(self, parameters, estimate, push=0j):
        self._p, self._estimate, self._sum, self._turning = parameters, estimate, 0j, 0.0
        self.level = Guide(estimate.position, estimate.velocity)
        self.up = Guide(estimate.height, estimate.climb)
        self._push, self._lift, self._turn = Lag(0.1, push), Lag(0.05), Lag(0.04)

    def step(self, target):
        p = self._p
        turn = limited(turn_for(target, self._estimate, 4.5), math.radians(p["ATC_SLEW_YAW"] / 100))
        change = math.radians(p["ATC_ACCEL_Y_MAX"] / 100) * TICK_S
        self._turning += limited(turn - self._turning, change)
        return (
            self._push.follow(self._level(target)),
            self._lift.follow(self._vertical(target)),
            self._turn.follow(self._turning),
        )

    def _level(self, target):
        p, estimate, guide = self._p, self._estimate, self.level
        if target.velocity is None:
            self.level, self._sum = Guide(estimate.position, estimate.velocity), 0j
            return 0j
        guide.step(target.position, target.velocity, p["WPNAV_ACCEL"] / 100, p["PSC_JERK_XY"])
        error = guide.velocity - estimate.velocity
        error += p["PSC_POSXY_P"] * (guide.position - estimate.position)
        self._sum += p["PSC_VELXY_I"] * error * TICK_S
        push = guide.acceleration + p["PSC_VELXY_P"] * error + self._sum
        push += p["PSC_VELXY_D"] * (guide.acceleration - estimate.acceleration)
        return limited(push, GRAVITY_MPS2 * math.tan(math.radians(p["ANGLE_MAX"] / 100)))

    def _vertical(self, target):
        p, estimate, guide = self._p, self._estimate, self.up
        guide.step(target.height, target.climb, p["WPNAV_ACCEL_Z"] / 100, p["PSC_JERK_Z"])
        error = guide.velocity - estimate.climb
        error += p["PSC_POSZ_P"] * (guide.position - estimate.height)
        return limited(guide.acceleration + p["PSC_VELZ_P"] * error, GRAVITY_MPS2)


class RoverLoops:
    """Speed and turn rate are ramped, and the motors follow the speed's ramp a little late."""

    def __init__(self, parameters):
        self._p, self._ramp, self._sum, self._speed, self._turn = parameters, 0.0, 0.0, 0.0, 0.0

    def step(self, speed, turn):
        p = self._p
        slowing = abs(speed) < abs(self._ramp) and p["ATC_DECEL_MAX"]
        self._ramp += limited(speed - self._ramp, (slowing or p["ATC_ACCEL_MAX"]) * TICK_S)
        error = self._ramp - self._speed
        self._sum = self._sum + 0.8 * error * TICK_S if self._ramp else 0.0
        self._speed += 3.5 * (1.4 * error + self._sum) * TICK_S
        turn = limited(turn, math.radians(p["ATC_STR_RAT_MAX"]))
        self._turn += limited(turn - self._turn, math.radians(p["ATC_STR_ACC_MAX"]) * TICK_S)
        return self._speed, self._turn
