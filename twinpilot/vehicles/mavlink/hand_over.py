"""Leaves a vehicle that twinpilot has let go of in the autopilot's own hold."""

from __future__ import annotations

import math

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.commands import SET_MODE, Commands, Request
from twinpilot.vehicles.mavlink.estimator import velocity_mps
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.heartbeats import Heartbeats
from twinpilot.vehicles.mavlink.telemetry import Telemetry

AT_REST_MPS = 0.2
LONGEST_STOP_S = 3.0
BEFORE_FAILSAFE_S = 0.7  # PX4 keeps a stop for 1 s at most


class HandOver:
    """It lets the stop take effect first, since the hold brakes later than the gate allows for."""

    def __init__(
        self, firmware: Firmware, commands: Commands, news: Heartbeats, telemetry: Telemetry
    ) -> None:
        self._firmware, self._commands = firmware, commands
        self._news, self._telemetry = news, telemetry
        self._latest_ns: int | None = None
        self._request: Request | None = None

    @property
    def _is_in_our_mode(self) -> bool:
        return self._news.armed and self._news.mode == self._firmware.our_mode

    def begin(self, now_ns: int) -> None:
        landed = self._firmware.flies and self._telemetry.is_landed(now_ns)
        if self._is_in_our_mode and not landed:
            waits_s = BEFORE_FAILSAFE_S if self._firmware.is_px4 else LONGEST_STOP_S
            self._latest_ns, self._request = now_ns + nanoseconds(waits_s), None

    def call_off(self) -> None:
        if self._latest_ns is not None:
            self._commands.cancel(SET_MODE)
        self._latest_ns = None

    def is_under_way(self, now_ns: int) -> bool:
        """Whether the hold has just been asked for, and no heartbeat has shown it yet."""
        request = self._request
        return request is not None and request.tries > 0 and now_ns < request.due_ns

    def on_heartbeat(self) -> None:
        if not self._is_in_our_mode:
            self.call_off()
            self._request = None

    def tick(self, now_ns: int, *, leaving: bool = False) -> None:
        """ArduPilot keeps a stop for good, so one that is left while it moves is better left so."""
        if self._latest_ns is None or self._request is not None:
            return
        at_rest = math.hypot(*velocity_mps(self._telemetry.position)) < AT_REST_MPS
        firmware = self._firmware
        if at_rest or now_ns >= self._latest_ns or (leaving and firmware.is_px4):
            what = f"for {firmware.mode_name(firmware.hold_mode)}"
            request = Request(what, SET_MODE, firmware.mode_request(firmware.hold_mode))
            self._request = self._commands.ask(request, now_ns)
