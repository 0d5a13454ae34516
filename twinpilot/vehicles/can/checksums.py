"""Checksums. Each built-in one fills a byte, and is taken over the frame's other bytes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

Checksum = Callable[[int, bytes], int]
"""Given a frame's id and its data."""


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
