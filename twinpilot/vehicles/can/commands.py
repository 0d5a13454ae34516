"""The messages that we send, which are checked against the body's limits once and then filled."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.vehicles.can.dbc import (
    Frame,
    address_of,
    holds,
    is_fd,
    named_values,
    signal_of,
    span_of,
)
from twinpilot.vehicles.can.seal import Seal
from twinpilot.vehicles.can.settings import SendSettings, SignalSettings
from twinpilot.vehicles.drivetrain import Motion, MotionLimits

SPEEDS = ("forward_mps", "speed_mps")
TURNS = ("steering", "curvature", "yaw_rate")
Limits = dict[str, tuple[float, float]]


class Quantities:
    """Works out what a signal can carry: a `Motion`, and for gears its speed and direction."""

    def __init__(self) -> None:
        self._reversing = False

    def of(self, motion: Motion) -> dict[str, float]:
        if motion.forward_mps:  # a stop must not change gear while the vehicle still rolls
            self._reversing = motion.forward_mps < 0
        geared = {"speed_mps": abs(motion.forward_mps), "reversing": float(self._reversing)}
        return motion._asdict() | geared


def limits_of(motion: MotionLimits) -> Limits:
    """Return the lowest and highest value of each quantity that a body has."""
    forward_mps, reverse_mps = motion.largest.forward_mps, motion.reverse_mps
    limits = {
        "forward_mps": (0 - reverse_mps, forward_mps),
        "speed_mps": (0.0, max(reverse_mps, forward_mps)),
        "reversing": (0.0, float(reverse_mps > 0)),
    }
    for name in ("left_mps", "up_mps", *TURNS):
        if most := getattr(motion.largest, name):
            limits[name] = (-most, most)
    return limits


if TYPE_CHECKING:
    from cantools.database.can import Message, Signal


class _Carried(NamedTuple):
    quantity: str
    scale: float
    offset: float
    limits: tuple[float, float]

    def value(self, quantities: Mapping[str, float]) -> float:
        if not math.isfinite(value := quantities[self.quantity]):
            raise ValueError(f"{self.quantity} is {value}")
        return min(max(value, self.limits[0]), self.limits[1]) * self.scale + self.offset


class CommandMessage:
    """Fills one message with constants and with the quantities of a motion."""

    def __init__(self, message: Message, settings: SendSettings, limits: Limits, key: str) -> None:
        self.message, self.address = message, address_of(message)
        self._seal, self._counts = Seal(message, settings, key), itertools.count()
        self._constants: dict[str, float] = {}
        self._carried: dict[str, _Carried] = {}
        for name, source in settings.signals.items():
            its_key = f"{key}.signals.{name}"
            signal = signal_of(message, name, its_key)
            if name in self._seal.signals:
                raise SettingError(its_key, "it is the counter or the checksum; leave it out here")
            if source.value in limits and not signal.is_multiplexer:
                self._carried[name] = _carried(signal, source, limits, its_key)
            else:
                self._constants[name] = _constant(signal, source, limits, its_key)
        self._check_complete(f"{key}.signals")
        # Any value that fits will do, since the seal writes over them.
        self._constants |= {n: signal_of(message, n, key).offset for n in self._seal.signals}

    @property
    def quantities(self) -> set[str]:
        return {each.quantity for each in self._carried.values()}

    def frame(self, quantities: Mapping[str, float]) -> Frame:
        values = {name: each.value(quantities) for name, each in self._carried.items()}
        data = self.message.encode(self._constants | values, strict=False)
        return Frame(self.address, self._seal.sealed(data, next(self._counts)), is_fd(self.message))

    def _check_complete(self, key: str) -> None:
        """Refuse a signal that has no value, since on a vehicle 0 may mean anything."""
        given, signals = {*self._constants, *self._carried, *self._seal.signals}, []
        for each in self.message.signals:
            page = self._constants.get(each.multiplexer_signal or "")
            if not each.multiplexer_ids or page in each.multiplexer_ids:
                signals.append(each.name)
        if missing := [name for name in signals if name not in given]:
            raise SettingError(key, f"give a quantity or a constant for {', '.join(missing)}")
        for name in sorted(given - set(signals)):
            raise SettingError(f"{key}.{name}", "it is not sent with this value of the multiplexer")
        try:
            self.message.gather_signals(dict.fromkeys(given, 0) | self._constants)
        except Exception as error:
            raise SettingError(key, str(error)) from None


def check_drivable(messages: Iterable[CommandMessage], limits: Limits) -> None:
    """Refuse messages that leave out a part of the motion, since the gate checks it whole."""
    sent = {quantity for message in messages for quantity in message.quantities}
    needed = [SPEEDS, TURNS, *[(name,) for name in ("left_mps", "up_mps") if name in limits]]
    if limits["reversing"][1] and "speed_mps" in sent:
        needed.append(("forward_mps", "reversing"))
    for choices in needed:
        if sent.isdisjoint(choices):
            names = " or ".join(name for name in choices if name in limits)
            raise SettingError("vehicle.send", f"no signal carries {names}; map one")


def _carried(signal: Signal, source: SignalSettings, limits: Limits, key: str) -> _Carried:
    quantity = str(source.value)
    if source.scale == 0:
        raise SettingError(f"{key}.scale", "should not be 0")
    low, high = sorted(limit * source.scale + source.offset for limit in limits[quantity])
    if not (holds(signal, low) and holds(signal, high)):
        raise SettingError(
            key,
            f"{quantity} takes it from {low:g} to {high:g}, and {_span_in_words(signal)}; "
            "mend the scale, or lower the domain's limits",
        )
    steps = (source.offset - signal.offset) / signal.scale
    if quantity in SPEEDS and not signal.is_float and abs(steps - round(steps)) > 0.01:
        nearest = round(steps) * signal.scale + signal.offset
        raise SettingError(
            key,
            f"a stop falls between two of its steps, so the vehicle would creep; "
            f"if it stands still at {nearest:g}, give that as the offset",
        )
    return _Carried(quantity, source.scale, source.offset, limits[quantity])


def _constant(signal: Signal, source: SignalSettings, limits: Limits, key: str) -> float:
    table = named_values(signal)
    if source.value in limits:
        raise SettingError(key, "a multiplexer takes a constant")
    if isinstance(source.value, str) and source.value not in table:
        hint = suggest(source.value, [*limits, *table])
        problem = "is neither a quantity of this body nor in the signal's value table"
        raise SettingError(key, f"'{source.value}' {problem}; {hint}")
    if (source.scale, source.offset) != (1, 0):
        raise SettingError(key, "a constant takes no scale or offset")
    if isinstance(source.value, str):
        return table[source.value]
    if not holds(signal, source.value):
        raise SettingError(key, f"it is {source.value:g}, and {_span_in_words(signal)}")
    return float(source.value)


def _span_in_words(signal: Signal) -> str:
    low, high = span_of(signal)
    return f"the DBC allows {low:g} to {high:g} {signal.unit or ''}".rstrip()
