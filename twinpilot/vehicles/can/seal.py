"""A message's rolling counter and checksum, written into its bytes and read from them.

Each built-in checksum fills one byte, and is taken over the frame's other bytes.
"""

from __future__ import annotations

import operator
import pkgutil
from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Literal

from twinpilot.runtime.errors import SettingError, suggest
from twinpilot.vehicles.can.dbc import plain_signal
from twinpilot.vehicles.can.settings import SealSettings

Checksum = Callable[[int, bytes], int]
"""A checksum is given a frame's id and its data."""


def _crc8(polynomial: int, _: int, data: bytes) -> int:
    crc = 0xFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ polynomial * (crc >> 7)) & 0xFF
    return crc ^ 0xFF


def _toyota(frame_id: int, data: bytes) -> int:
    return (len(data) + 1 + sum(frame_id.to_bytes(4, "big")) + sum(data)) & 0xFF


BUILT_IN: dict[str, Checksum] = {
    "sum8": lambda _, data: sum(data) & 0xFF,
    "xor8": lambda _, data: reduce(operator.xor, data, 0),
    "crc8_j1850": partial(_crc8, 0x1D),
    "crc8_h2f": partial(_crc8, 0x2F),
    "toyota": _toyota,
}


if TYPE_CHECKING:
    from cantools.database.can import Message, Signal


class Bits:
    """Reads and writes a signal's raw bits, whatever scale or sign the DBC gives them."""

    def __init__(self, signal: Signal, frame_bytes: int) -> None:
        self.count, byte = 1 << signal.length, signal.start // 8
        little = signal.byte_order == "little_endian"
        self._order: Literal["little", "big"] = "little" if little else "big"
        # A big-endian signal starts at its highest bit.
        highest = 8 * (frame_bytes - 1 - byte) + signal.start % 8
        self._shift = signal.start if little else highest + 1 - signal.length
        self.whole_byte = byte if signal.length == 8 and self._shift % 8 == 0 else None

    def read(self, data: bytes) -> int:
        return (int.from_bytes(data, self._order) >> self._shift) % self.count

    def written(self, data: bytes, value: int) -> bytes:
        change = (self.read(data) ^ value % self.count) << self._shift
        return (int.from_bytes(data, self._order) ^ change).to_bytes(len(data), self._order)


class Seal:
    """Fills in and checks a message's counter and checksum, which are named in `signals`."""

    def __init__(self, message: Message, settings: SealSettings, key: str) -> None:
        def bits(name: str, its_key: str) -> Bits:
            if name in self.signals:
                raise SettingError(its_key, f"{name} is already the counter")
            self.signals.append(name)
            return Bits(plain_signal(message, name, its_key), message.length)

        self.signals: list[str] = []
        self._frame_id, self._sum_bits = message.frame_id, None
        self.counter = bits(settings.counter, f"{key}.counter") if settings.counter else None
        if (checksum := settings.checksum) is not None:
            self._sum_bits = bits(checksum.signal, f"{key}.checksum.signal")
            key = f"{key}.checksum.algorithm"
            self._checksum = (
                _own(checksum.algorithm, message, key)
                if ":" in checksum.algorithm
                else _built_in(checksum.algorithm, self._sum_bits, key)
            )

    def sealed(self, data: bytes, count: int) -> bytes:
        """Write the counter and then the checksum, so that the checksum covers it."""
        return self._summed(self.counter.written(data, count) if self.counter else data)

    def is_intact(self, data: bytes) -> bool:
        return self._summed(data) == data

    def _summed(self, data: bytes) -> bytes:
        if (bits := self._sum_bits) is None:
            return data
        checksum = self._checksum(self._frame_id, bits.written(data, 0))
        return bits.written(data, operator.index(checksum))


def _built_in(name: str, bits: Bits, key: str) -> Checksum:
    if name not in BUILT_IN:
        hint = suggest(name, [*BUILT_IN, "module:function"])
        raise SettingError(key, f"'{name}' is unknown; {hint}")
    if (at := bits.whole_byte) is None:
        raise SettingError(
            key, f"{name} needs a signal that is one whole byte; use module:function"
        )
    checksum = BUILT_IN[name]
    return lambda frame_id, data: checksum(frame_id, data[:at] + data[at + 1 :])


def _own(name: str, message: Message, key: str) -> Checksum:
    try:
        checksum: Checksum = pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        problem = f"'{name}' cannot be imported ({error}); is it installed, or on PYTHONPATH?"
        raise SettingError(key, problem) from None
    try:
        operator.index(checksum(message.frame_id, bytes(message.length)))
    except Exception as error:
        problem = f"'{name}' should take an id and the data, and return an integer ({error!r})"
        raise SettingError(key, problem) from None
    return checksum
