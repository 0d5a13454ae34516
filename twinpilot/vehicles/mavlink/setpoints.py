"""Writes a motion, or thrust and body rates, as the setpoint that each firmware takes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from twinpilot.runtime.types import FloatArray
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.frames import turning
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.commands import REPORT_CHECKS, Commands
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.telemetry import IN_AIR, Telemetry, position_m, velocity_mps
from twinpilot.vehicles.mavlink.throttle import Rates, Throttle

LOCAL_NED, BODY_NED = 1, 8
# What each setpoint gives beside a yaw rate. In these masks a set bit means ignore.
POSITION_AND_VELOCITY, VELOCITY, SPEED = 1472, 1479, 1511
RATES_AND_THRUST = 128  # of an attitude target, whose attitude is ignored
_UNUSED, _NO_ROTATION = (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0)
NUDGES = 2  # since PX4 may take the first before the setpoint that it goes with


class Setpoints:
    """Writes setpoints. `parameters` are the autopilot's, as far as they have been read."""

    def __init__(
        self,
        firmware: Firmware,
        codec: Codec,
        target: tuple[int, int],
        commands: Commands,
        telemetry: Telemetry,
        throttle: Throttle,
        parameters: Mapping[str, float],
    ) -> None:
        self._firmware, self._codec, self._target = firmware, codec, target
        self._telemetry, self._parameters = telemetry, parameters
        self._commands, self._throttle = commands, throttle
        self._hold: PositionHold | None = None
        self._by_rates, self._nudges = False, 0
        self.checked_yaw = 0.0  # of the last state, by which the gate has checked the motion

    def begin_anew(self) -> None:
        """Hold no earlier place, as when control begins or the estimate is reset."""
        self._hold = None

    def write(self, command: Motion | Rates, now_ns: int) -> None:
        """Write a setpoint. Rates give way to a stop if the hover thrust is not known."""
        hover = self._throttle.hover
        if isinstance(command, Rates) and hover is not None:
            self._write_rates(command, hover, now_ns)
        else:
            self._write_motion(command if isinstance(command, Motion) else Motion(), now_ns)

    def _write_rates(self, rates: Rates, hover: float, now_ns: int) -> None:
        self.begin_anew()
        throttle = self._throttle.command(rates.thrust_mps2, hover, now_ns)
        head = now_ns // 10**6 % 2**32, *self._target, RATES_AND_THRUST, _NO_ROTATION
        forward_right_down = rates.roll, -rates.pitch, -rates.yaw
        self._codec.write("set_attitude_target", now_ns, *head, *forward_right_down, throttle)
        self._nudge(now_ns, by_rates=True)

    def _nudge(self, now_ns: int, *, by_rates: bool) -> None:
        """Have PX4 change between its rate and position controllers at once.

        By itself it does so only twice a second, and until then the last rates go on. It also does
        so after any command, and this one has no other effect.
        """
        if by_rates != self._by_rates and self._firmware.is_px4:
            self._by_rates, self._nudges = by_rates, NUDGES
        if self._nudges:
            self._nudges -= 1
            self._commands.write(REPORT_CHECKS, now_ns)

    def _write_motion(self, motion: Motion, now_ns: int) -> None:
        if not self._firmware.flies:
            self._write(BODY_NED, SPEED, _UNUSED, (motion.forward_mps, 0, 0), motion, now_ns)
            return
        wanted_mps = turning(self.checked_yaw) @ motion[:3]
        # On the ground, a position that is a little high would make PX4 take off.
        if self._firmware.is_px4 and self._telemetry.landed_state == IN_AIR:
            mask, place = POSITION_AND_VELOCITY, _ned(self._target_m(wanted_mps, now_ns))
        else:
            mask, place, self._hold = VELOCITY, _UNUSED, None
        self._write(LOCAL_NED, mask, place, _ned(wanted_mps), motion, now_ns)
        self._nudge(now_ns, by_rates=False)

    def _target_m(self, wanted_mps: FloatArray, now_ns: int) -> FloatArray:
        last, now_s = self._telemetry.position, now_ns * 1e-9
        if self._hold is None:
            gains = [self._parameters.get(name) or stock for name, stock in STOCK_GAINS.items()]
            self._hold = PositionHold(gains, position_m(last), velocity_mps(last), now_s)
        if self._telemetry.is_stale(now_ns):
            return self._hold.reckoned_m(wanted_mps, now_s)
        return self._hold.target_m(position_m(last), velocity_mps(last), wanted_mps, now_s)

    def _write(
        self,
        frame: int,
        mask: int,
        place: Sequence[float],
        velocity: Sequence[float],
        motion: Motion,
        now_ns: int,
    ) -> None:
        head = now_ns // 10**6 % 2**32, *self._target, frame, mask
        fields = *head, *place, *velocity, *_UNUSED, 0.0, -motion.yaw_rate
        self._codec.write("set_position_target_local_ned", now_ns, *fields)


def _ned(vector: FloatArray) -> tuple[float, float, float]:
    east, north, up = vector.tolist()
    return north, east, -up


STOCK_GAINS = {"MPC_XY_VEL_P_ACC": 1.8, "MPC_XY_VEL_I_ACC": 0.4}
NO_MOTION_MPS, AT_REST_MPS = 0.01, 0.05
LONGEST_STOP_S = 3.0
LEASH_M = 2.0  # which bounds the speed at which PX4 makes up for an error
LONGEST_STEP_S = 0.2
SPEEDING_UP_SHARE = 0.65  # of the loop's rate; a target that ran ahead would make it overshoot


class PositionHold:
    """Works out the position that goes to PX4 with each velocity, so that a stop holds its place.

    Given only a velocity, PX4 runs no position loop. Its integrator, wound up by drag or wind, then
    carries the drone on for metres after a stop. ArduPilot keeps such a target by itself.

    The level target moves as the commands should move the drone. It also slides toward an anchor,
    at the rate at which PX4's integrator unwinds: toward the drone while that moves, and toward the
    place where it came to rest after a stop. A stop therefore neither creeps on nor backs up.

    Positions and velocities are east, north and up. `gains` are as in `STOCK_GAINS`.
    """

    def __init__(
        self, gains: Sequence[float], position_m: FloatArray, velocity_mps: FloatArray, now_s: float
    ) -> None:
        self._response_per_s, self._unwinding_per_s = gains[0], gains[1] / gains[0]
        self._level_m, self._height_m = position_m[:2], position_m[2:]
        self._expected_mps, self._sent_s = velocity_mps[:2], now_s
        self._level, self._vertical = _Stop(), _Stop()

    def target_m(
        self, position_m: FloatArray, velocity_mps: FloatArray, wanted_mps: FloatArray, now_s: float
    ) -> FloatArray:
        here_m = position_m[:2]
        anchor_m = self._level.anchor_m(here_m, velocity_mps[:2], wanted_mps[:2], now_s)
        lead_m = self._moved_m(wanted_mps, anchor_m, now_s) - here_m
        self._level_m = here_m + lead_m * LEASH_M / max(math.hypot(*lead_m), LEASH_M)
        vertical = position_m[2:], velocity_mps[2:], wanted_mps[2:]
        self._height_m = self._vertical.anchor_m(*vertical, now_s)
        return np.concatenate([self._level_m, self._height_m])

    def reckoned_m(self, wanted_mps: FloatArray, now_s: float) -> FloatArray:
        """Give the target while the drone's position is not heard."""
        self._level_m = self._moved_m(wanted_mps, self._level_m, now_s)
        return np.concatenate([self._level_m, self._height_m])

    def _moved_m(self, wanted_mps: FloatArray, anchor_m: FloatArray, now_s: float) -> FloatArray:
        elapsed_s, self._sent_s = min(now_s - self._sent_s, LONGEST_STEP_S), now_s
        change_mps = wanted_mps[:2] - self._expected_mps
        share = SPEEDING_UP_SHARE if change_mps @ self._expected_mps >= 0 else 1.0
        followed = 1 - math.exp(-share * self._response_per_s * elapsed_s)
        self._expected_mps = self._expected_mps + followed * change_mps
        sliding_mps = self._unwinding_per_s * (anchor_m - self._level_m)
        return self._level_m + (self._expected_mps + sliding_mps) * elapsed_s


class _Stop:
    """Finds where the drone comes to rest, along some of its axes."""

    def __init__(self) -> None:
        self._began: tuple[float, FloatArray] | None = None  # when, and at what velocity
        self._rest_m: FloatArray | None = None

    def anchor_m(
        self, position_m: FloatArray, velocity_mps: FloatArray, wanted_mps: FloatArray, now_s: float
    ) -> FloatArray:
        if math.hypot(*wanted_mps) > NO_MOTION_MPS:
            self._began = self._rest_m = None
        elif self._rest_m is None:
            began_s, from_mps = self._began = self._began or (now_s, velocity_mps)
            goes_on = velocity_mps @ from_mps > AT_REST_MPS * math.hypot(*from_mps)
            if not goes_on or now_s - began_s > LONGEST_STOP_S:
                self._rest_m = position_m
        return position_m if self._rest_m is None else self._rest_m
