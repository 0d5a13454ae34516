"""What is sent and read on the bus: the scenario's names, found in the DBC and checked."""

from __future__ import annotations

from pathlib import Path

from twinpilot.runtime.errors import SettingError
from twinpilot.vehicles.can.commands import CommandMessage, check_drivable
from twinpilot.vehicles.can.dbc import FILE_KEY, Address, Dbc, address_of, is_fd, switches_bitrate
from twinpilot.vehicles.can.quantities import Limits
from twinpilot.vehicles.can.settings import CanSettings, ConditionSettings, WatchSettings
from twinpilot.vehicles.can.watching import Condition, Watched


class Layout:
    def __init__(self, settings: CanSettings, limits: Limits) -> None:
        if settings.dbc is None:
            raise SettingError(FILE_KEY, "give the vehicle's DBC file, like `dbc: car.dbc`")
        self._dbc = dbc = Dbc(Path(settings.dbc))
        self.commands: dict[Address, CommandMessage] = {}
        for name, send in settings.send.items():
            key = f"vehicle.send.{name}"
            command = CommandMessage(dbc.message(name, key), send, limits, key)
            if self.commands.setdefault(command.address, command) is not command:
                raise SettingError(key, "another message that is sent has the same id")
        check_drivable(self.commands.values(), limits)

        self.watched: dict[Address, Watched] = {}
        for name, watch in settings.watch.items():
            self._watch(name, watch, f"vehicle.watch.{name}")
        self.takeovers = {
            name: self._condition(condition, f"vehicle.takeover.{name}")
            for name, condition in settings.takeover.items()
        }
        confirm, manual = settings.confirm, settings.manual
        self.confirm = self._condition(confirm, "vehicle.confirm") if confirm else None
        self.manual = dbc.signal(manual.signal, "vehicle.manual") if manual else None
        self.manual_scale = manual.scale if manual else 0.0

    @property
    def cycle_s(self) -> float | None:
        """The shortest that the DBC states for a message that is sent."""
        cycles_ms = [each.message.cycle_time for each in self.commands.values()]
        return min((each / 1000 for each in cycles_ms if each), default=None)

    @property
    def fd(self) -> bool:
        sent = [each.message for each in self.commands.values()]
        return any(map(is_fd, sent + [each.message for each in self.watched.values()]))

    @property
    def switched(self) -> set[Address]:
        """The messages that are sent with CAN FD's bit rate switch."""
        return {each.address for each in self.commands.values() if switches_bitrate(each.message)}

    def _watch(self, name: str, settings: WatchSettings, key: str) -> Watched:
        message = self._dbc.message(name, key)
        if (address := address_of(message)) in self.commands:
            raise SettingError(key, f"{name} is one that we send; name one of the vehicle's own")
        if address not in self.watched:
            self.watched[address] = Watched(message, settings, f"vehicle.watch.{name}")
        elif self.watched[address].name != name:
            raise SettingError(key, "another message that is watched has the same id")
        return self.watched[address]

    def _condition(self, settings: ConditionSettings, key: str) -> Condition:
        """Its message is watched too, or a dead sensor would pass for a foot off the brake."""
        condition = Condition(self._dbc, settings, key)
        self._watch(condition.message.name, WatchSettings(), key).vital.append(condition.signal)
        return condition
