"""The battery, as the autopilot reports it. Its verdict counts, since a percentage is a guess."""

from __future__ import annotations

from typing import Any

from twinpilot.runtime.vehicle import Incident

LOW, CRITICAL, UNHEALTHY = 2, 3, 6  # of MAV_BATTERY_CHARGE_STATE, which rises with the danger
LOW_PERCENT = 20
UNKNOWN_MV = (0, 65535)


class Battery:
    def __init__(self) -> None:
        self._percent: int | None = None
        self._volts: float | None = None
        self._charge_states: dict[int, int] = {}  # by battery

    def __str__(self) -> str:
        figures = [] if self._percent is None else [f"{self._percent} %"]
        figures += [] if self._volts is None else [f"{self._volts:.1f} V"]
        return ", ".join(figures) or "not measured"

    def on_system_status(self, status: Any) -> None:
        self._percent = status.battery_remaining if status.battery_remaining >= 0 else None
        self._volts = None if status.voltage_battery in UNKNOWN_MV else status.voltage_battery / 1e3

    def on_battery_status(self, status: Any) -> None:
        self._charge_states[status.id] = status.charge_state
        if status.id == min(self._charge_states) and status.battery_remaining >= 0:
            self._percent = status.battery_remaining

    @property
    def is_low(self) -> bool:
        return any(LOW <= each <= UNHEALTHY for each in self._charge_states.values())

    @property
    def is_critical(self) -> bool:
        return any(CRITICAL <= each <= UNHEALTHY for each in self._charge_states.values())

    @property
    def trouble(self) -> Incident | None:
        if self.is_critical:
            return Incident("battery_critical", f"the battery is nearly empty or failing ({self})")
        if self.is_low or (self._percent is not None and self._percent <= LOW_PERCENT):
            return Incident("battery_low", f"the battery is low ({self})")
        return None
