"""The user's DBC file, and its messages and signals by the names that a scenario gives."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from twinpilot.extras import require
from twinpilot.files import read_text
from twinpilot.logs import errors_only
from twinpilot.runtime.errors import InputError, SettingError, suggest

if TYPE_CHECKING:
    from cantools.database.can import Message, Signal

LARGEST_BYTES = 16 << 20
# Vector's tools save Windows-1252. Latin-1 takes any bytes, as of a comment in another code page.
LEGACY_ENCODINGS = ("cp1252", "latin_1")
CLASSIC_BYTES = 8
FILE_KEY = "vehicle.dbc"
BIT_RATE_SWITCH = "CANFD_BRS"


class Address(NamedTuple):
    """Identifies a message. An 11-bit and a 29-bit id differ, even with the same number."""

    frame_id: int
    extended: bool


class Frame(NamedTuple):
    """Holds one frame on the bus."""

    address: Address
    data: bytes
    fd: bool = False


class Dbc:
    """Looks names up in a DBC file. Each `key` is the setting to blame if one is not there."""

    def __init__(self, file: Path) -> None:
        text, cantools = _read(file), require("cantools")
        try:
            # Makers' files often have flaws in messages that we never use; ours are checked below.
            with errors_only("cantools"):  # it warns of every id that is used twice, ours or not
                database = cantools.database.load_string(text, "dbc", strict=False)
        except Exception as error:  # its parser lets ValueError, KeyError and others through
            cause = " ".join(str(error).removeprefix("DBC: ").split())[:200]
            raise SettingError(FILE_KEY, f"{file} cannot be read as a DBC file: {cause}") from None
        self._messages: dict[str, Message] = {each.name: each for each in database.messages}
        if not self._messages:
            raise SettingError(FILE_KEY, f"{file} defines no message")

    def message(self, name: str, key: str) -> Message:
        if name not in self._messages:
            hint = suggest(name, self._messages)
            raise SettingError(key, f"the DBC has no message '{name}'; {hint:.300}")
        try:
            self._messages[name].refresh(strict=True)
        except require("cantools").database.Error as error:
            raise SettingError(key, f"mend the DBC: {error}") from None
        return self._messages[name]

    def signal(self, path: str, key: str) -> tuple[Message, Signal]:
        name, dot, signal = path.partition(".")
        if not dot:
            paths = [f"{m.name}.{s.name}" for m in self._messages.values() for s in m.signals]
            meant = next((each for each in paths if each.endswith(f".{path}")), "MESSAGE.Signal")
            raise SettingError(key, f"name the message too, like {meant}")
        message = self.message(name, key)
        return message, plain_signal(message, signal, key)


def address_of(message: Message) -> Address:
    return Address(message.frame_id, message.is_extended_frame)


def is_fd(message: Message) -> bool:
    return message.is_fd or message.length > CLASSIC_BYTES


def switches_bitrate(message: Message) -> bool:
    """Read the attribute CANFD_BRS, from the message or else from the file's default."""
    dbc = message.dbc
    if dbc is None or not is_fd(message) or BIT_RATE_SWITCH not in dbc.attribute_definitions:
        return False
    own = dbc.attributes.get(BIT_RATE_SWITCH)
    value = dbc.attribute_definitions[BIT_RATE_SWITCH].default_value if own is None else own.value
    return value in (1, "1")  # an enumeration's default is a label, and a message's own an index


def signal_of(message: Message, name: str, key: str) -> Signal:
    signals = {each.name: each for each in message.signals}
    if name not in signals:
        raise SettingError(key, f"{message.name} has no signal '{name}'; {suggest(name, signals)}")
    if signals[name].scale == 0:
        raise SettingError(key, f"mend the DBC: {name} has the factor 0")
    return signals[name]


def plain_signal(message: Message, name: str, key: str) -> Signal:
    """Look up a signal that has to be in every frame of its message."""
    signal = signal_of(message, name, key)
    if signal.multiplexer_ids:
        raise SettingError(key, f"{name} is multiplexed; name a signal that is in every frame")
    return signal


def named_values(signal: Signal) -> dict[str, float]:
    """Return the signal's value table, in its physical unit."""
    table = signal.choices.items() if signal.choices else ()
    return {str(name): raw * signal.scale + signal.offset for raw, name in table}


def span_of(signal: Signal) -> tuple[float, float]:
    """Return the range that both its bits and the file allow. Many state none, or a wide one."""
    count = 1 << signal.length
    raws = (-count // 2, count // 2 - 1) if signal.is_signed else (0, count - 1)
    ends = sorted(raw * signal.scale + signal.offset for raw in raws)
    low, high = (-math.inf, math.inf) if signal.is_float else ends
    return (
        low if signal.minimum is None else max(low, signal.minimum),
        high if signal.maximum is None else min(high, signal.maximum),
    )


def holds(signal: Signal, value: float) -> bool:
    low, high = span_of(signal)
    rounding = abs(signal.scale) * 1e-6
    return math.isfinite(value) and low - rounding <= value <= high + rounding


def _read(file: Path) -> str:
    too_large = f"it is larger than {LARGEST_BYTES >> 20} MiB"
    try:
        return read_text(file, LARGEST_BYTES, too_large, LEGACY_ENCODINGS)
    except InputError as error:
        raise SettingError(FILE_KEY, str(error)) from None
