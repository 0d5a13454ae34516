"""What is sent and read on the bus, by the scenario's names as they are found in the DBC.

The rules for trusting a message that is read are those of opendbc.
"""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Incident
from twinpilot.vehicles.can.commands import CommandMessage, Limits, check_drivable
from twinpilot.vehicles.can.dbc import (
    FILE_KEY,
    Address,
    Dbc,
    address_of,
    holds,
    is_fd,
    named_values,
    span_of,
    switches_bitrate,
)
from twinpilot.vehicles.can.seal import Seal
from twinpilot.vehicles.can.settings import (
    SLOWEST_WATCHED_S,
    CanSettings,
    ConditionSettings,
    WatchSettings,
)

if TYPE_CHECKING:
    from cantools.database.can import Message, Signal

STALE_PERIODS = 10
INVALID_SCORE = 5


class CorruptFrameError(Exception):
    """A frame cannot be believed, for the reason that this gives."""


class Condition:
    """Tests one signal of a watched message, such as a brake pedal."""

    def __init__(self, dbc: Dbc, settings: ConditionSettings, key: str) -> None:
        self.message, self.signal = dbc.signal(settings.signal, key)
        self.path, self._above = settings.signal, settings.above
        table, equals = named_values(self.signal), settings.equals
        if isinstance(equals, str) and equals not in table:
            hint = suggest(equals, table) if table else "give a number"
            raise SettingError(f"{key}.equals", f"{self.path} has no value '{equals}'; {hint}")
        self._equals = table[equals] if isinstance(equals, str) else equals
        low, high = span_of(self.signal)
        if not (
            max(-low, high) > self._above
            if self._equals is None
            else is_possible(self.signal, self._equals)
        ):
            raise SettingError(key, f"it can never hold: the DBC allows {low:g} to {high:g}")

    def holds(self, values: dict[str, float]) -> bool:
        value = values[self.signal.name]
        if self._equals is None:
            return abs(value) > self._above
        return abs(value - self._equals) < abs(self.signal.scale) / 2


class Watched:
    """Follows one message that we read, and judges whether it can be trusted.

    `values` are those of the last good frame. `vital` signals have to be within their range.
    """

    def __init__(self, message: Message, settings: WatchSettings, key: str) -> None:
        self.name, self.message, self._seal = message.name, message, Seal(message, settings, key)
        self.period_s = settings.period or (message.cycle_time or math.inf) / 1000
        if self.period_s > SLOWEST_WATCHED_S:
            raise SettingError(
                f"{key}.period",
                f"a watched message has to come every {SLOWEST_WATCHED_S:g} s or faster, and the "
                "DBC does not say that this one does; give its real period, or watch another",
            )
        self.vital: list[Signal] = []
        self.values: dict[str, float] = {}
        self.tally: Counter[str] = Counter()
        self.flaw = ""  # of the last corrupt frame
        self._good_ns, self._count, self._score = 0, -1, 0

    def accepts(self, data: bytes, now_ns: int) -> bool:
        """Take a frame. One that is refused, or raises `CorruptFrameError`, is no sign of life."""
        self.tally["frames"] += 1
        try:
            values = self._checked(data[: self.message.length])
        except CorruptFrameError as error:
            self.tally["corrupt"] += 1
            self.flaw = str(error)
            raise
        self._follow_counter(data[: self.message.length])
        if self._score < INVALID_SCORE:
            self.values, self._good_ns = values, now_ns
        return self._score < INVALID_SCORE

    def fault(self, now_ns: int) -> Incident | None:
        if self._score >= INVALID_SCORE:
            return Incident("can_counter", f"the counter of {self.name} skips or stands still")
        if not self.values:
            return Incident("can_stale", f"no good {self.name} has come")
        if now_ns - self._good_ns > nanoseconds(stale_s := STALE_PERIODS * self.period_s):
            return Incident("can_stale", f"no good {self.name} for over {stale_s:g} s")
        return None

    def _checked(self, data: bytes) -> dict[str, float]:
        if len(data) == self.message.length and not self._seal.is_intact(data):
            raise CorruptFrameError("its checksum is wrong")
        values = decoded(self.message, data)
        for signal in self.vital:
            if not is_possible(signal, values[signal.name]):
                raise CorruptFrameError(f"{signal.name} is outside its range")
        return values

    def _follow_counter(self, data: bytes) -> None:
        if (counter := self._seal.counter) is None:
            return
        before, self._count = self._count, counter.read(data)
        skipped = before >= 0 and self._count != (before + 1) % counter.count
        self.tally["skips"] += skipped
        self._score = min(max(self._score + (1 if skipped else -1), 0), INVALID_SCORE)


def decoded(message: Message, data: bytes) -> dict[str, Any]:
    if len(data) < message.length:
        raise CorruptFrameError(f"it has {len(data)} bytes of {message.length}")
    try:
        return dict(message.decode_simple(data, decode_choices=False))
    except Exception as error:
        raise CorruptFrameError(str(error)) from None


def is_possible(signal: Signal, value: float) -> bool:
    return holds(signal, value) or value in named_values(signal).values()


class Layout:
    """Holds the messages that a scenario sends and watches, and its conditions on them."""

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
        """The shortest cycle time that the DBC states for a message that is sent."""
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
        """Make a condition and watch its message, or a dead sensor would pass for no braking."""
        condition = Condition(self._dbc, settings, key)
        self._watch(condition.message.name, WatchSettings(), key).vital.append(condition.signal)
        return condition
