"""Holds a quadrotor's readings against its commands, and measures its thrust, wind and delay."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.monitors.response import DELAY
from twinpilot.domains.navigation.rates.control import predicted, schedule_of
from twinpilot.domains.navigation.rates.model import GAIN, Flight, Quad, flight_in
from twinpilot.runtime.domain import Monitor, Sent, Timing
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD
from twinpilot.runtime.types import Readings, Setpoint

AIRBORNE_M = 0.05
LONGEST_GAP_S = 0.2
GAIN_SETTLES_S, PUSH_SETTLES_S = 0.4, 0.3
GAINS, MOST_PUSH_MPS2 = (0.5, 2.0), 5.0
GAIN_PLAY, SAID_AFTER_S = 0.1, 2.0  # a gain that is so far off for so long is worth saying
MOST_LATE_S, FIT_FADES_S = 0.16, 1.0
BETTER = 0.7  # of the misfit, for another delay to be the true one
NOISE_RAD2_PER_S = 0.003  # a misfit that shows nothing
ASTRAY_RAD, ASTRAY_FADES_S = 0.6, 0.3  # of the turn that the commands do not explain
ALARM_S = 2.0

DISOBEYS = (
    "the body rates do not follow their commands. Check their signs and units, domain.rates and "
    "gate.actuation_delay"
)


class _Seen(NamedTuple):
    flight: Flight
    stamp_s: float
    now_s: float


class RateResponse:
    """Holds the rates of roll and pitch against those that the commands alone would have given.

    Rates that lag more than is declared look late too. Each pair is one complex number.
    """

    def __init__(self, period_s: float, late_periods: int) -> None:
        self.late_periods, count = late_periods, math.ceil(MOST_LATE_S / period_s) + 1
        self._modelled = np.zeros(max(count, late_periods + 1), complex)  # the newest first
        self._misfits, self._astray = np.zeros(len(self._modelled)), 0j

    @property
    def modelled(self) -> complex:
        return complex(self._modelled[0])

    @property
    def is_astray(self) -> bool:
        return abs(self._astray) > ASTRAY_RAD

    def start_from(self, rates: complex) -> None:
        self._modelled[:], self._astray = rates, 0j

    def weigh(self, modelled: complex, rates: complex, dt_s: float) -> None:
        self._modelled[1:], self._modelled[0] = self._modelled[:-1], modelled
        misses = rates - self._modelled
        self._misfits = self._misfits * math.exp(-dt_s / FIT_FADES_S) + np.abs(misses) ** 2 * dt_s
        best = int(self._misfits.argmin())
        if self._misfits[best] + NOISE_RAD2_PER_S < BETTER * self._misfits[self.late_periods]:
            self.late_periods = best
        self._astray *= math.exp(-dt_s / ASTRAY_FADES_S)
        self._astray += misses[self.late_periods] * dt_s


class RatesMonitor(Monitor):
    """Runs the model from each state to the next, and learns from what it got wrong.

    `by_velocity` holds the readings against each other. It knows nothing of these commands.
    """

    def __init__(
        self, quad: Quad, by_velocity: Monitor, delay_s: float, measured: tuple[float, ...]
    ) -> None:
        super().__init__(measured[DELAY] if measured else delay_s, measured)
        self._by_velocity, self._declared_s = by_velocity, delay_s
        self._quad = quad._replace(gain=measured[GAIN]) if measured else quad
        late_periods = max(round((self.delay_s - delay_s) / quad.period_s), 0)
        self._response = RateResponse(quad.period_s, late_periods)
        self._last: _Seen | None = None
        self._off_s = self._late_s = 0.0  # for how long the gain, and the delay, have been off
        self._alarm_until_s = -math.inf

    def check(self, readings: Readings, sent: Sent, stamp_s: float, now_s: float) -> str:
        contradiction = self._by_velocity.check(readings, (), stamp_s, now_s)
        now, last = flight_in(readings)._replace(thrust=GRAVITY_MPS2 / self._quad.gain), self._last
        is_ours = False
        if sent and last and 0 < (dt_s := stamp_s - last.stamp_s) <= LONGEST_GAP_S:
            expected, is_ours = self._after(last.flight, sent, last.now_s - self.delay_s, dt_s)
            now = now._replace(thrust=expected.thrust)
            is_ours = is_ours and not contradiction and min(now.z, last.flight.z) > AIRBORNE_M
            if is_ours:
                self._learn_forces(now, expected, dt_s)
                self._learn_delay(now, last, sent, dt_s)
        if self._response.is_astray:
            self._alarm_until_s, is_ours = now_s + ALARM_S, False
        if not is_ours:
            self._response.start_from(_rates_of(now))
        self._last, quad = _Seen(now, stamp_s, now_s), self._quad
        pushed = quad.push_x_mps2, quad.push_y_mps2
        self.measured = self.delay_s, quad.braking_mps2, quad.gain, *pushed, now.thrust
        self.findings = (*self._by_velocity.findings, *self._not_as_declared())
        return contradiction or (DISOBEYS if now_s < self._alarm_until_s else "")

    def _after(self, flight: Flight, sent: Sent, from_s: float, dt_s: float) -> tuple[Flight, bool]:
        """Fly the commands that were sent from `from_s` on, and say whether none was a hold."""
        in_flight = _in_force(sent, from_s, dt_s)
        after = predicted(self._quad, flight, schedule_of(HOLD, Timing(dt_s, 0.0, in_flight)))
        return after, all(setpoint != HOLD for _, setpoint in in_flight)

    def _learn_forces(self, now: Flight, expected: Flight, dt_s: float) -> None:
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

    def _learn_delay(self, now: Flight, last: _Seen, sent: Sent, dt_s: float) -> None:
        response = self._response
        rates = response.modelled
        before = last.flight._replace(roll_rate=rates.real, pitch_rate=rates.imag)
        after, _ = self._after(before, sent, last.now_s - self._declared_s, dt_s)
        response.weigh(_rates_of(after), _rates_of(now), dt_s)
        self.delay_s = self._declared_s + response.late_periods * self._quad.period_s
        self._late_s = self._late_s + dt_s if response.late_periods else 0.0

    def _not_as_declared(self) -> Iterator[str]:
        if self._off_s > SAID_AFTER_S:
            yield (
                f"the thrust measures {self._quad.gain:.2f} of what is asked for. The gate goes by "
                "that; check the drone's mass, battery and hover thrust"
            )
        if self._late_s > SAID_AFTER_S:
            yield (
                f"the body rates follow {self.delay_s:.2f} s late, where gate.actuation_delay "
                f"declares {self._declared_s:g}. The gate goes by the longer; declare it, or a "
                "longer domain.rates.rate_lag"
            )


def _rates_of(flight: Flight) -> complex:
    return complex(flight.roll_rate, flight.pitch_rate)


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
