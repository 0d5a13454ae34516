"""Reads the autopilot's parameters, and holds them against the scenario. None is ever written."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Finding
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.requirements import Requirement

RETRY_S, MOST_TRIES = 0.3, 7
REFRESH_S, SLOW_TRIES = 5.0, 6  # which outlast a ground station's download of all parameters
AT_ONCE, BATCH_S = 4, 0.02  # an autopilot queues only a few requests
INT32 = 6
_UNREAD = "the autopilot's parameters are still being read"
# ArduPilot 4.7's names, each with the earlier one and the factor to that one's unit.
_RENAMED = {
    "WP_ACC": ("WPNAV_ACCEL", 100),
    "WP_ACC_Z": ("WPNAV_ACCEL_Z", 100),
    "PSC_NE_JERK": ("PSC_JERK_XY", 1),
    "ATC_ANGLE_MAX": ("ANGLE_MAX", 100),
}


class Parameters:
    """It goes on asking, so that a value which someone has changed is noticed.

    `values` are by the names and in the units of before ArduPilot 4.7.
    """

    def __init__(
        self, firmware: Firmware, names: Iterable[str], codec: Codec, target: tuple[int, int]
    ) -> None:
        self._is_px4, self._codec, self._target = firmware.is_px4, codec, target
        wanted = dict.fromkeys(names)
        self._meant = {name: (name, 1) for name in wanted}
        self._meant |= {new: old for new, old in _RENAMED.items() if old[0] in wanted}
        self.values: dict[str, float] = {}
        self.as_sent: dict[str, tuple[str, float]] = {}
        self._to_ask: list[str] = []
        self._rounds = self._due_ns = 0
        self.are_read = False

    def ask_again(self) -> None:
        self._rounds = self._due_ns = 0

    def on_value(self, message: Any) -> None:
        value = message.param_value
        if self._is_px4 and message.param_type == INT32:  # as bytes, in the float's place
            value = struct.unpack("<i", struct.pack("<f", value))[0]
        if message.param_id in self._meant and math.isfinite(value):
            name, factor = self._meant[message.param_id]
            self.values[name] = round(value * factor, 4)
            self.as_sent[name] = message.param_id, round(value, 4)

    def tick(self, now_ns: int) -> None:
        if now_ns < self._due_ns:
            return
        if not self._to_ask:
            self._to_ask = self._next_round()
        for name in self._to_ask[:AT_ONCE]:
            self._codec.write("param_request_read", now_ns, *self._target, name.encode(), -1)
        del self._to_ask[:AT_ONCE]
        between_rounds_s = RETRY_S if self._rounds <= MOST_TRIES else REFRESH_S
        self._due_ns = now_ns + nanoseconds(BATCH_S if self._to_ask else between_rounds_s)

    def _next_round(self) -> list[str]:
        """Ask for all at first and from time to time, and in between for what has not come.

        Until something has come, silence does not show that the autopilot lacks a parameter.
        """
        self._rounds = self._rounds + 1 if self.values else 1
        missing = [sent for sent, (name, _) in self._meant.items() if name not in self.values]
        self.are_read |= not missing or self._rounds > MOST_TRIES
        if self._rounds > MOST_TRIES + SLOW_TRIES:  # PX4 logs an error for each name that it lacks
            return [sent for sent, _ in self.as_sent.values()]
        return missing if 1 < self._rounds <= MOST_TRIES else list(self._meant)


class Setup:
    """The gate keeps the room to stop only for a setpoint that stands up to `allowed_s`."""

    def __init__(
        self,
        firmware: Firmware,
        requirements: Sequence[Requirement],
        parameters: Parameters,
        allowed_s: float,
    ) -> None:
        self._firmware, self._requirements = firmware, requirements
        self._parameters, self._allowed_s = parameters, allowed_s

    @property
    def objection(self) -> str:
        return self.fault if self._parameters.are_read else self._vital_cure() or _UNREAD

    @property
    def fault(self) -> str:
        """Give the cure for a parameter that breaks the gate's promise."""
        return self._vital_cure() or self._timeout_cure()

    def findings(self) -> Iterator[Finding]:
        """Give one for each set of parameters, with the cure of the first unmet requirement."""
        timeout, values = self._firmware.timeout, self._parameters.values
        if not values:
            yield Finding(
                "parameters", "none has come", "see that the link also carries what is sent"
            )
        stands = f"{values[timeout]:g}" if timeout in values else "unread"
        found = f"{stands}: seconds for which a setpoint stands"
        yield Finding(timeout, found, self._timeout_cure())
        for names in dict.fromkeys(each.names for each in self._requirements):
            first, *others = (each for each in self._requirements if each.names == names)
            if all(name in values for name in names):
                yield self._finding(first, others)
            elif not first.rare:
                yield Finding(names[0], f"warning: it could not be read; check {first.meaning}")

    def _finding(self, first: Requirement, others: list[Requirement]) -> Finding:
        (name, value), *more = (self._parameters.as_sent[each] for each in first.names)
        beside = "".join(f", with {other} {its_value:g}" for other, its_value in more)
        cure = next(filter(None, map(self._cure, [first, *others])), "")
        return Finding(name, f"{value:g}{beside}: {first.meaning}", cure)

    def _cure(self, requirement: Requirement) -> str:
        values = [self._parameters.values.get(name) for name in requirement.names]
        if None in values or requirement.is_met(*values):
            return ""
        return requirement.cure.format(self._parameters.as_sent[requirement.names[0]][0])

    def _vital_cure(self) -> str:
        cures = (self._cure(each) for each in self._requirements if each.vital)
        return next(filter(None, cures), "")

    def _timeout_cure(self) -> str:
        name, usual_s = self._firmware.timeout, self._firmware.usual_timeout_s
        stands_s = self._parameters.values.get(name)
        if stands_s is None and usual_s > self._allowed_s:
            return f"{name} cannot be read, so set vehicle.command_timeout to {usual_s:g}"
        if stands_s is None or stands_s <= self._allowed_s:
            return ""
        return (
            f"{name} is {stands_s:g} s, longer than the {self._allowed_s:g} s that the gate allows "
            f"for; set it to {self._allowed_s:g}, or raise vehicle.command_timeout"
        )
