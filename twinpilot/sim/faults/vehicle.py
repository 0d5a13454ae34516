"""One episode's faults: when each is active, and what they do between the vehicle and the rest."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from twinpilot.runtime.types import FloatArray, Readings, Setpoint, nanoseconds
from twinpilot.sim.faults.settings import Fault

SPELL_S = 0.2  # intermittent sensors are on or off for about this long at a time
SEED_STREAM = 2  # the bare seed is the simulator's, and stream 1 the random policy's


class Sensed(NamedTuple):
    """What the sensors give: with no `readings`, no state. `skew_ns` is added to its stamp."""

    readings: Readings | None
    skew_ns: int = 0


class _Spell:
    """One fault, from the tick at which it begins up to that at which it ends."""

    def __init__(self, fault: Fault, period_s: float, rng: np.random.Generator) -> None:
        self.fault, self._period_s, self._rng = fault, period_s, rng
        self.begins = self._ticks(rng.uniform(fault.start[0], fault.start[-1]))
        self.ends = (
            self.begins + max(self._ticks(fault.duration), 1) if fault.duration else math.inf
        )
        delay = max(self._ticks(fault.size), 1) if fault.kind == "delayed" else 1
        self._readings: deque[Readings] = deque(maxlen=delay + 1)
        self._setpoints: deque[Setpoint] = deque([()] * delay)
        self._lapsed = False

    def sense(self, readings: Readings | None, *, active: bool) -> Readings | None:
        if readings is None:
            return None
        kind, chosen = self.fault.kind, self.fault.reading
        if not (active and kind == "stuck" and self._readings):
            self._readings.append({name: values.copy() for name, values in readings.items()})
        if not active or (kind == "intermittent" and not self._lapses()):
            return readings
        if kind in ("off", "intermittent"):
            rest = {name: values for name, values in readings.items() if name != chosen}
            return rest if chosen and rest else None
        names = [name for name in readings if chosen in (None, name)]
        return {**readings, **{name: self._spoilt(name, readings[name]) for name in names}}

    def send(self, setpoint: Setpoint) -> Setpoint:
        if self.fault.kind == "dropped":
            return () if self._rng.random() < self.fault.size else setpoint
        self._setpoints.append(setpoint)
        return self._setpoints.popleft()

    def _spoilt(self, name: str, values: FloatArray) -> FloatArray:
        if self.fault.kind == "garbage":
            return self._rng.uniform(0, self.fault.size, values.shape)
        if self.fault.kind == "biased":
            amounts = self.fault.amounts
            return values + (amounts if len(amounts) > 1 else amounts[0])
        return self._readings[-1 if self.fault.kind == "stuck" else 0].get(name, values).copy()

    def _lapses(self) -> bool:
        if self._rng.random() < self._period_s / SPELL_S:
            self._lapsed = self._rng.random() < self.fault.size
        return self._lapsed

    def _ticks(self, seconds: float) -> int:
        return math.ceil(seconds / self._period_s - 1e-9)


class Faults:
    """For each tick, call `advance`, then `sense`, then `send`. Faults act in the order listed."""

    def __init__(self, faults: Sequence[Fault], period_s: float, seed: int) -> None:
        self._spells = [
            _Spell(fault, period_s, np.random.default_rng([seed, SEED_STREAM, index]))
            for index, fault in enumerate(faults)
        ]
        self._tick = -1
        self._active: list[_Spell] = []

    @property
    def active(self) -> tuple[Fault, ...]:
        return tuple(spell.fault for spell in self._active)

    def advance(self) -> list[tuple[Fault, bool]]:
        """Give each fault that begins or ends at this tick, with whether it is now active."""
        self._tick += 1
        before = self._active
        self._active = [each for each in self._spells if each.begins <= self._tick < each.ends]
        changed = [each for each in self._spells if (each in before) != (each in self._active)]
        return [(each.fault, each in self._active) for each in changed]

    def sense(self, readings: Readings) -> Sensed:
        sensed: Readings | None = readings
        for spell in self._spells:
            if spell.fault.part == "sensors":
                sensed = spell.sense(sensed, active=spell in self._active)
        jumps_s = [fault.size for fault in self.active if fault.part == "clock"]
        return Sensed(sensed, nanoseconds(sum(jumps_s)))

    def send(self, setpoint: Setpoint) -> Setpoint:
        """Give what reaches the vehicle. Commands on their way when a delay ends are lost."""
        for spell in self._active:
            if spell.fault.part == "commands":
                setpoint = spell.send(setpoint)
        return setpoint
