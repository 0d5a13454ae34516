"""Holds a quadrotor's readings against its commands, and measures its thrust and the wind."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.rates.control import predicted, schedule_of
from twinpilot.domains.navigation.rates.model import Flight, Quad, flight_in
from twinpilot.runtime.domain import Monitor, SensorMonitor, Sent, Timing
from twinpilot.runtime.standard_readings import BODY_RATES, TILT, VELOCITY
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD
from twinpilot.runtime.types import Readings, Setpoint

AIRBORNE_M = 0.05
LONGEST_GAP_S = 0.2
GAIN_SETTLES_S, PUSH_SETTLES_S = 0.4, 0.3
GAINS, MOST_PUSH_MPS2 = (0.5, 2.0), 5.0
GAIN_PLAY, SAID_AFTER_S = 0.1, 2.0  # a gain that is so far off for so long is worth saying
ASTRAY_RAD, FORGETS_S = 0.6, 0.3  # the turn that the commands do not explain, and how it fades
ALARM_S = 2.0

DISOBEYS = (
    "the body rates do not follow their commands. Check their signs and units, domain.rates and "
    "gate.actuation_delay"
)


class RatesMonitor(Monitor):
    """Runs the model from each state to the next, and learns from what it got wrong.

    `by_velocity` holds the readings against each other. It knows nothing of these commands.
    """

    def __init__(
        self, quad: Quad, by_velocity: Monitor, delay_s: float, measured: tuple[float, ...]
    ) -> None:
        super().__init__(delay_s, measured)
        self._by_velocity = by_velocity
        self._quad = quad._replace(gain=measured[2]) if measured else quad
        self._last: tuple[Flight, float, float] | None = None  # with its stamp, and when it came
        self._astray = np.zeros(2)
        self._off_s, self._alarm_until_s = 0.0, -math.inf

    def check(self, readings: Readings, sent: Sent, stamp_s: float, now_s: float) -> str:
        contradiction = self._by_velocity.check(readings, (), stamp_s, now_s)
        now = flight_in(readings)._replace(thrust=GRAVITY_MPS2 / self._quad.gain)
        if sent and self._last and 0 < (dt_s := stamp_s - self._last[1]) <= LONGEST_GAP_S:
            in_flight = _in_force(sent, self._last[2] - self.delay_s, dt_s)
            schedule = schedule_of(HOLD, Timing(dt_s, 0.0, in_flight))
            expected = predicted(self._quad, self._last[0], schedule)
            now = now._replace(thrust=expected.thrust)
            is_ours = all(setpoint != HOLD for _, setpoint in in_flight)
            if is_ours and not contradiction and min(now.z, self._last[0].z) > AIRBORNE_M:
                self._learn(now, expected, dt_s)
                self._watch_rates(now, expected, dt_s, now_s)
        self._last, quad = (now, stamp_s, now_s), self._quad
        pushed = quad.push_x_mps2, quad.push_y_mps2
        self.measured = self.delay_s, quad.braking_mps2, quad.gain, *pushed, now.thrust
        self.findings = (*self._by_velocity.findings, self._gain_finding)
        return contradiction or (DISOBEYS if now_s < self._alarm_until_s else "")

    def _learn(self, now: Flight, expected: Flight, dt_s: float) -> None:
        quad = self._quad
        gain = quad.gain + (now.vz - expected.vz) / GRAVITY_MPS2 / GAIN_SETTLES_S
        push_x = quad.push_x_mps2 + (now.vx - expected.vx) / PUSH_SETTLES_S
        push_y = quad.push_y_mps2 + (now.vy - expected.vy) / PUSH_SETTLES_S
        self._quad = quad._replace(
            gain=min(max(gain, GAINS[0]), GAINS[1]),
            push_x_mps2=min(max(push_x, -MOST_PUSH_MPS2), MOST_PUSH_MPS2),
            push_y_mps2=min(max(push_y, -MOST_PUSH_MPS2), MOST_PUSH_MPS2),
        )
        self._off_s = self._off_s + dt_s if abs(gain - 1) > GAIN_PLAY else 0.0

    def _watch_rates(self, now: Flight, expected: Flight, dt_s: float, now_s: float) -> None:
        missed = np.array(
            [now.roll_rate - expected.roll_rate, now.pitch_rate - expected.pitch_rate]
        )
        self._astray = self._astray * math.exp(-dt_s / FORGETS_S) + missed * dt_s
        if math.hypot(*self._astray) > ASTRAY_RAD:
            self._astray, self._alarm_until_s = np.zeros(2), now_s + ALARM_S

    @property
    def _gain_finding(self) -> str:
        if self._off_s < SAID_AFTER_S:
            return ""
        return (
            f"the thrust measures {self._quad.gain:.2f} of what is asked for. The gate goes by "
            "that; check the drone's mass, battery and hover thrust"
        )


def _in_force(sent: Sent, from_s: float, for_s: float) -> tuple[tuple[float, Setpoint], ...]:
    """Return the commands that ruled a span of sending times, each with its start in that."""
    legs: list[tuple[float, Setpoint]] = []
    for sent_s, setpoint in reversed(sent):
        start_s = round(sent_s - from_s, 6)
        if start_s < round(for_s, 6):
            legs.insert(0, (start_s, setpoint))
        if start_s <= 0:
            return tuple(legs)
    return ((0.0, HOLD), *legs)


TILT_PLAY_RAD, TILT_PLAY_SHARE = 0.15, 0.5
TURNING_RAD_PER_S = 0.3


class AttitudeMonitor:
    """Doubts a tilt that the body rates do not bear out, beside all that `by_velocity` doubts."""

    def __init__(self, by_velocity: SensorMonitor) -> None:
        self._by_velocity, self.patience_s = by_velocity, by_velocity.patience_s
        self._last: tuple[list[float], float, float] | None = None  # tilt, turning and stamp
        self._stuck = False

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        climbing = 0.0, 0.0, float(readings[VELOCITY][2]), 0.0
        doubt = self._by_velocity.doubt(readings, climbing, stamp_s)
        tilt, turning = readings[TILT].tolist(), math.hypot(*readings[BODY_RATES])
        last, self._last = self._last, (tilt, turning, stamp_s)
        if last is None:
            return doubt
        rolls = math.hypot(*readings[BODY_RATES][:2]) > TURNING_RAD_PER_S
        self._stuck = tilt == last[0] and (rolls or self._stuck)
        most = TILT_PLAY_RAD + (1 + TILT_PLAY_SHARE) * max(turning, last[1]) * (stamp_s - last[2])
        if math.dist(tilt, last[0]) > most:
            return "the tilt jumps, which the body rates do not show"
        return "the tilt is stuck" if self._stuck else doubt
