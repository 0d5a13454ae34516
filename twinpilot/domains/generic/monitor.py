"""The generic sensor monitor doubts a reading that stays the same for over its `stuck_after`."""

from __future__ import annotations

from twinpilot.domains.generic.settings import GenericSettings
from twinpilot.runtime.types import Readings, Setpoint


class GenericSensorMonitor:
    """Checks the readings that set `stuck_after`: only the user knows which never rest."""

    patience_s = 0.0

    def __init__(self, settings: GenericSettings) -> None:
        readings = settings.readings.items()
        self._longest_s = {name: each.stuck_after for name, each in readings if each.stuck_after}
        self._since: dict[str, tuple[bytes, float]] = {}

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        doubt = ""
        for name, longest_s in self._longest_s.items():
            values = readings[name].tobytes()
            if name not in self._since or values != self._since[name][0]:
                self._since[name] = values, stamp_s
            elif stamp_s - self._since[name][1] > longest_s:
                doubt = doubt or f"{name} is stuck"
        return doubt
