"""Doubts the readings that level a quadrotor, where they jump or freeze."""

from __future__ import annotations

import math

from twinpilot.domains.navigation.rates.monitor import AIRBORNE_M
from twinpilot.runtime.domain import SensorMonitor
from twinpilot.runtime.standard_readings import BODY_RATES, POSE, TILT, VELOCITY
from twinpilot.runtime.types import Readings, Setpoint

TILT_PLAY_RAD, RATES_PLAY = 0.15, 1.5  # the second is a factor
SETTLES_S = 0.3  # after a jump, so that garbage is not believed for one lucky reading
REPEATS_S = 0.03  # for which a reading may repeat, since its source may be slower than the states
# Each reading, with another that cannot change by so much while it stays exactly the same.
WITNESSES = {TILT: (BODY_RATES, 0.3), BODY_RATES: (TILT, 0.03), VELOCITY: (TILT, 0.03)}

JUMPS = "the tilt jumps, which the body rates do not show"

_Sample = dict[str, list[float]]


class AttitudeMonitor:
    """Holds tilt, body rates and velocity against each other, beside what `by_velocity` doubts."""

    def __init__(self, by_velocity: SensorMonitor) -> None:
        self._by_velocity, self.patience_s = by_velocity, by_velocity.patience_s
        self._new: dict[str, tuple[_Sample, float]] = {}  # where each reading last changed
        self._stuck: set[str] = set()
        self._settled_s = -math.inf

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        climbing = 0.0, 0.0, float(readings[VELOCITY][2]), 0.0
        doubt = self._by_velocity.doubt(readings, climbing, stamp_s)
        now = {name: readings[name].tolist() for name in WITNESSES}
        if self._new and _jumps(*self._new[TILT], now, stamp_s):
            self._settled_s = stamp_s + SETTLES_S
        for name, (witness, change) in WITNESSES.items():
            then, then_s = self._new.get(name, ({}, stamp_s))
            if now[name] != then.get(name) or readings[POSE][2] < AIRBORNE_M:
                self._new[name] = now, stamp_s
                self._stuck.discard(name)
            elif stamp_s - then_s > REPEATS_S and math.dist(now[witness], then[witness]) > change:
                self._stuck.add(name)
        if stamp_s < self._settled_s:
            return JUMPS
        return f"the reading '{min(self._stuck)}' is stuck" if self._stuck else doubt


def _jumps(then: _Sample, then_s: float, now: _Sample, now_s: float) -> bool:
    turning = max(math.hypot(*then[BODY_RATES]), math.hypot(*now[BODY_RATES]))
    return math.dist(now[TILT], then[TILT]) > TILT_PLAY_RAD + RATES_PLAY * turning * (
        now_s - then_s
    )
