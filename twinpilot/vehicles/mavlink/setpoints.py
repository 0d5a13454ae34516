"""Writes a motion as the setpoint that each firmware takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from twinpilot.runtime.types import FloatArray
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.frames import turning
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.estimator import position_m, velocity_mps
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.position_hold import STOCK_GAINS, PositionHold
from twinpilot.vehicles.mavlink.telemetry import IN_AIR, Telemetry

LOCAL_NED, BODY_NED = 1, 8
# What each setpoint gives beside a yaw rate. In these masks a set bit means ignore.
POSITION_AND_VELOCITY, VELOCITY, SPEED = 1472, 1479, 1511
_UNUSED = (0.0, 0.0, 0.0)


class Setpoints:
    """`parameters` are the autopilot's, as far as they have been read."""

    def __init__(
        self,
        firmware: Firmware,
        codec: Codec,
        target: tuple[int, int],
        telemetry: Telemetry,
        parameters: Mapping[str, float],
    ) -> None:
        self._firmware, self._codec, self._target = firmware, codec, target
        self._telemetry, self._parameters = telemetry, parameters
        self._hold: PositionHold | None = None
        self.checked_yaw = 0.0  # of the last state, by which the gate has checked the motion

    def begin_anew(self) -> None:
        """Hold no earlier place, as when control begins or the estimate is reset."""
        self._hold = None

    def write(self, motion: Motion, now_ns: int) -> None:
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
