"""MAVLink frames, read no further than their headers unless somebody asks for the message."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from twinpilot.extras import require

dialect = require("pymavlink.dialects.v20.common")

_V2 = 0xFD
_START = re.compile(b"[\xfd\xfe]")
_V1_OVERHEAD_BYTES, _V2_OVERHEAD_BYTES, _SIGNATURE_BYTES = 8, 12, 13
_decoder = dialect.MAVLink(None)


class Frame(NamedTuple):
    """Holds one frame's bytes, and what its header says."""

    raw: bytes
    system: int
    component: int
    name: str

    def message(self) -> Any:
        """Decode the message, or return None if the frame is damaged."""
        try:
            return _decoder.decode(bytearray(self.raw))
        except dialect.MAVError:
            return None

    def renumbered(self, sequence: int) -> bytes:
        """Change the sequence number. A checksum is linear, so its seed need not be known."""
        raw, at = bytearray(self.raw), 4 if self.raw[0] == _V2 else 2
        raw[at] = sequence % 256
        change = dialect.x25crc(self.raw[1:-2] + b"\0").crc ^ dialect.x25crc(raw[1:-2] + b"\0").crc
        raw[-2:] = (int.from_bytes(raw[-2:], "little") ^ change).to_bytes(2, "little")
        return bytes(raw)


class Splitter:
    """Cuts a stream into frames."""

    def __init__(self) -> None:
        self._rest = b""

    def frames(self, data: bytes) -> list[Frame]:
        frames: list[Frame] = []
        data, at = self._rest + data, 0
        while start := _START.search(data, at):
            at = start.start()
            if at + 3 > len(data) or (end := at + _length(data[at : at + 3])) > len(data):
                self._rest = data[at:]
                return frames
            frames.append(_framed(data[at:end]))
            at = end
        self._rest = b""
        return frames


class Sender:
    """Makes the frames of one component."""

    def __init__(self, system: int, component: int) -> None:
        self._mav = dialect.MAVLink(None, system, component)

    def frame(self, name: str, *fields: Any, **named: Any) -> Frame:
        raw = getattr(self._mav, f"{name.lower()}_encode")(*fields, **named).pack(self._mav)
        self._mav.seq = (self._mav.seq + 1) % 256
        return _framed(raw)


def id_of(name: str) -> int:
    return int(getattr(dialect, f"MAVLINK_MSG_ID_{name}"))


def _length(head: bytes) -> int:
    if head[0] != _V2:
        return _V1_OVERHEAD_BYTES + head[1]
    return _V2_OVERHEAD_BYTES + head[1] + (_SIGNATURE_BYTES if head[2] else 0)


def _framed(raw: bytes) -> Frame:
    system, component, *id_bytes = raw[5:10] if raw[0] == _V2 else raw[3:6]
    number = int.from_bytes(id_bytes, "little")
    kind = dialect.mavlink_map.get(number)
    return Frame(raw, system, component, kind.msgname if kind else str(number))
