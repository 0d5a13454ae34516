"""Decides which states to believe. Pilot and gate each do so alone, anew in every episode."""

from __future__ import annotations

import operator
from dataclasses import replace

import numpy as np

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.types import (
    LARGEST_STATE_BYTES,
    NUMERIC_KINDS,
    POSE_JUMPED,
    Readings,
    Setpoint,
    State,
    nanoseconds,
)

# Older stamps that go on rising for this long come from a clock that was set back.
NEW_CLOCK_NS = nanoseconds(1.0)


def sendable(state: State) -> State:
    """Turn a state that no transport would carry into a named fault, the same in all of them."""
    readings, size = {}, 0
    for name, values in state.readings.items():
        if not (isinstance(values, np.ndarray | np.generic) and values.dtype.kind in NUMERIC_KINDS):
            fault = f"the reading '{name}' is no array of numbers, but {type(values).__name__}"
            return replace(state, readings={}, fault=fault)
        readings[name], size = np.asarray(values), size + values.nbytes
    if size > LARGEST_STATE_BYTES:
        fault = f"the readings have {size:,} bytes, and a state holds {LARGEST_STATE_BYTES:,}"
        return replace(state, readings={}, fault=fault)
    return replace(state, readings=readings)


def fault_in(domain: Domain, readings: Readings) -> str:
    """Say why readings cannot be trusted, by the domain's own checks or by what it declares."""
    try:
        return domain.sensors.fault(readings) or _undeclared(domain, readings)
    except Exception as error:  # a domain that raises must not take the gate with it
        return repr(error)


def _undeclared(domain: Domain, readings: Readings) -> str:
    for name, (shape, dtype, _, optional) in domain.readings.items():
        if (values := readings.get(name)) is None:
            if optional:
                continue
            return f"the reading '{name}' is missing"
        if values.ndim != len(shape) or any(map(operator.gt, values.shape, shape)):
            return f"the reading '{name}' has the shape {values.shape}, past its declared {shape}"
        if not np.can_cast(values.dtype, dtype):
            return f"the reading '{name}' holds {values.dtype}, and is declared as {dtype}"
    return ""


class StateValidator:
    """Keeps the last `readings` that were believed, with what is remembered, as of `read_ns`."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._memory, self._monitor = domain.memory(), domain.sensor_monitor()
        self._older: tuple[int, int] | None = None  # the last older stamp, and since when they rise
        self.stamp_ns = -1
        self._first_stamp_ns = self._first_ns = 0
        self.readings: Readings = {}
        self.read_ns = 0
        self.believes_the_last = False

    @property
    def stamps_went_back(self) -> bool:
        return self._older is not None

    def admits(self, stamp_ns: int, now_ns: int) -> bool:
        """Whether a state is new, and so a sign of life. If it is, it becomes the present one."""
        older, self._older = self._older, None
        if stamp_ns == self.stamp_ns:
            return False
        if stamp_ns < self.stamp_ns:
            since_ns = older[1] if older is not None and stamp_ns > older[0] else now_ns
            if now_ns - since_ns < NEW_CLOCK_NS:
                self._older = stamp_ns, since_ns
                return False
            self._forget()  # or what is remembered would lie in the future
        if self.stamp_ns == -1:
            self._first_stamp_ns, self._first_ns = stamp_ns, now_ns
        self.stamp_ns = stamp_ns
        return True

    @property
    def stamp_s(self) -> float:
        """The present state's stamp, counted from the episode's first."""
        return (self.stamp_ns - self._first_stamp_ns) * 1e-9

    def seconds(self, now_ns: int) -> float:
        """Count from the episode's first state, so that no rounding depends on when it began."""
        return (now_ns - self._first_ns) * 1e-9

    def take(self, state: State, setpoint: Setpoint, now_ns: int) -> str:
        """Take a state in, and give the reason if there is nothing to drive on.

        Readings in doubt are left out, and for a while the last good ones stand in for them.
        """
        self.believes_the_last = False
        if state.fault == POSE_JUMPED:
            self._forget()
        if fault := state.fault or fault_in(self._domain, state.readings):
            return fault
        stamp_s = state.stamp_ns * 1e-9
        doubt = self._monitor.doubt(state.readings, setpoint, self.stamp_s)
        if doubt == POSE_JUMPED:
            self._memory.forget()
        if not doubt:
            self.readings, self.read_ns = self._memory.recall(state.readings, stamp_s), now_ns
            self.believes_the_last = True
        return "" if self.may_stand_in(now_ns) else doubt

    def may_stand_in(self, now_ns: int) -> bool:
        patience_ns = nanoseconds(self._monitor.patience_s)
        return bool(self.readings) and now_ns - self.read_ns < patience_ns

    def _forget(self) -> None:
        self._memory.forget()
        self._monitor = self._domain.sensor_monitor()
