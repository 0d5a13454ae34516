"""Reads the parameters of the autopilot's failsafes. None is ever written."""

from __future__ import annotations

import math
import struct
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.incidents import Incidents

RETRY_S, MOST_TRIES, REFRESH_S = 0.4, 7, 5.0
INT32 = 6


class Parameters:
    """It goes on asking, so that a value which someone has mended is noticed."""

    def __init__(
        self, firmware: Firmware, codec: Codec, target: tuple[int, int], incidents: Incidents
    ) -> None:
        self._firmware, self._codec, self._target = firmware, codec, target
        self._incidents = incidents
        self._names = (firmware.timeout, *(each.name for each in firmware.parameters))
        self.values: dict[str, float] = {}
        self._tries = self._due_ns = 0

    def ask_again(self) -> None:
        self._tries = self._due_ns = 0

    def on_value(self, message: Any) -> None:
        value = message.param_value
        if self._firmware.is_px4 and message.param_type == INT32:  # as bytes, in the float's place
            value = struct.unpack("<i", struct.pack("<f", value))[0]
        if message.param_id in self._names and math.isfinite(value):
            self.values[message.param_id] = round(value, 4)

    def tick(self, now_ns: int) -> None:
        if now_ns < self._due_ns:
            return
        timeout = self._firmware.timeout
        if self._tries == MOST_TRIES and timeout not in self.values:
            self._incidents.note("parameter_unread", self.unread_timeout, now_ns)
        missing = [name for name in self._names if name not in self.values]
        retrying = bool(missing) and self._tries < MOST_TRIES
        for name in missing if retrying else dict.fromkeys([timeout, *self.values]):
            self._codec.write("param_request_read", now_ns, *self._target, name.encode(), -1)
        self._tries += 1
        self._due_ns = now_ns + nanoseconds(RETRY_S if retrying else REFRESH_S)

    @property
    def unread_timeout(self) -> str:
        return (
            f"{self._firmware.timeout} could not be read; see that vehicle.command_timeout covers "
            "how long a setpoint stands, which on an ArduPilot without that parameter is 3 s"
        )

    def objection(self, allowed_s: float) -> str:
        for each in self._firmware.parameters:
            if each.vital and each.name in self.values and not each.fit(self.values[each.name]):
                return each.fix
        return self.timeout_objection(allowed_s)

    def timeout_objection(self, allowed_s: float) -> str:
        """The gate keeps the room to stop only for a setpoint that stands up to `allowed_s`."""
        name, usual_s = self._firmware.timeout, self._firmware.usual_timeout_s
        if (stands_s := self.values.get(name)) is None:
            if self._tries <= MOST_TRIES:
                return f"{name} is still being read"
            advice = f"{name} cannot be read, so set vehicle.command_timeout to {usual_s:g}"
            return advice if usual_s > allowed_s else ""
        if stands_s <= allowed_s:
            return ""
        return (
            f"{name} is {stands_s:g} s, longer than the {allowed_s:g} s that the gate allows for; "
            f"set it to {allowed_s:g}, or raise vehicle.command_timeout"
        )
