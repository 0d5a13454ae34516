"""The pilot's transmitter. It has a radio of its own, so a cut in twinpilot's link spares it."""

from __future__ import annotations

import time

from twinpilot.acceptance.firmwares import FlightMode
from twinpilot.acceptance.frames import dialect
from twinpilot.acceptance.simulator import Simulator

STICKS_EVERY_S = 0.04
FULL = 1000


class Transmitter:
    """`sticks` has those that are not let go, by their names in MANUAL_CONTROL."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._due_s = simulator, 0.0
        self.sticks: dict[str, int] = {}

    def tick(self) -> None:
        if time.monotonic() < self._due_s:
            return
        self._due_s = time.monotonic() + STICKS_EVERY_S
        simulator, firmware = self._simulator, self._simulator.firmware
        throttle = firmware.neutral_throttle if simulator.armed else firmware.arming_throttle
        sticks = {"x": 0, "y": 0, "z": throttle, "r": 0} | self.sticks
        simulator.send("MANUAL_CONTROL", target=simulator.system, buttons=0, **sticks)

    def switch_to(self, mode: FlightMode) -> None:
        """It is a command, since no stock switch has two modes in which the vehicle stands."""
        custom = dialect.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
        self._simulator.command(dialect.MAV_CMD_DO_SET_MODE, custom, *mode.request)

    def disarm(self) -> None:
        self._simulator.command(dialect.MAV_CMD_COMPONENT_ARM_DISARM, 0)
