"""Bytes to messages and back. pymavlink lays out the fields, and the frames are found here.

Its own parser throws away the whole length that a false start claims, good frames included.
"""

from __future__ import annotations

import re
import struct
from typing import Any, NamedTuple

from twinpilot.extras import require
from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Incident
from twinpilot.vehicles.mavlink.signing import SIGNATURE_BYTES, Signer

QUIET_S = 10.0
MOST_TEXTS = 3  # of one code in that time


class Incidents:
    """Collects what goes wrong on the link, seldom enough that a flood cannot fill the record."""

    def __init__(self) -> None:
        self._told_ns: dict[str, dict[str, int]] = {}
        self._news: list[Incident] = []
        self.latest: dict[str, str] = {}

    def note(self, code: str, text: str, now_ns: int) -> None:
        self.latest[code] = text
        since_ns = now_ns - nanoseconds(QUIET_S)
        told = {each: at for each, at in self._told_ns.get(code, {}).items() if at > since_ns}
        if text not in told and len(told) < MOST_TEXTS:
            self._told_ns[code] = told | {text: now_ns}
            self.tell(code, text)

    def tell(self, code: str, text: str) -> None:
        """Tell it however lately it was told, as befits an answer to a person."""
        self._news.append(Incident(code, text))

    def take(self) -> tuple[Incident, ...]:
        news, self._news = tuple(self._news), []
        return news


HEARTBEAT, SYSTEM_STATUS, PARAM_VALUE, GPS, ATTITUDE, POSITION, ORIGIN = 0, 1, 22, 24, 31, 32, 49
COMMAND_ACK, DISTANCE_SENSOR, BATTERY, EKF_STATUS, ESTIMATOR_STATUS = 77, 132, 147, 193, 230
TIMESYNC, LANDED_STATE, STATUSTEXT, OBSTACLE_DISTANCE, EVENT = 111, 245, 253, 330, 410
GLOBAL_POSITION, ATTITUDE_TARGET = 33, 83
SETPOINTS = {
    82: "SET_ATTITUDE_TARGET",
    84: "SET_POSITION_TARGET_LOCAL_NED",
    86: "SET_POSITION_TARGET_GLOBAL_INT",
}
NAMES = SETPOINTS | {
    HEARTBEAT: "HEARTBEAT",
    SYSTEM_STATUS: "SYS_STATUS",
    PARAM_VALUE: "PARAM_VALUE",
    GPS: "GPS_RAW_INT",
    ATTITUDE: "ATTITUDE_QUATERNION",
    POSITION: "LOCAL_POSITION_NED",
    GLOBAL_POSITION: "GLOBAL_POSITION_INT",
    ORIGIN: "GPS_GLOBAL_ORIGIN",
    COMMAND_ACK: "COMMAND_ACK",
    ATTITUDE_TARGET: "ATTITUDE_TARGET",
    TIMESYNC: "TIMESYNC",
    DISTANCE_SENSOR: "DISTANCE_SENSOR",
    BATTERY: "BATTERY_STATUS",
    EKF_STATUS: "EKF_STATUS_REPORT",
    ESTIMATOR_STATUS: "ESTIMATOR_STATUS",
    LANDED_STATE: "EXTENDED_SYS_STATE",
    STATUSTEXT: "STATUSTEXT",
    OBSTACLE_DISTANCE: "OBSTACLE_DISTANCE",
    EVENT: "EVENT",
}
"""The messages that are read."""

V2, SIGNED = 0xFD, 1
V1_HEADER_BYTES, V2_HEADER_BYTES, CHECKSUM_BYTES = 6, 10, 2
MOST_IDS = 1 << 16  # no dialect goes beyond
_START = re.compile(b"[\xfd\xfe]")
_EVENT_FIELDS, _EVENT_CRC_EXTRA = struct.Struct("<I8xB40s"), 160


class Event(NamedTuple):
    """Holds PX4's EVENT, which pymavlink leaves out as work in progress."""

    id: int
    severity: int
    arguments: bytes


class Frame(NamedTuple):
    """Holds one frame. `message` is None if it is of no use to us, or is not to be believed."""

    sequence: int
    system: int
    component: int
    id: int
    message: Any = None


class Codec:
    """Reads MAVLink 1 and 2, and writes 2. What is written waits for `take`."""

    def __init__(self, component: int, signer: Signer | None, incidents: Incidents) -> None:
        # Not `mavutil`, which picks the protocol's version by the environment.
        self._dialect = require("pymavlink.dialects.v20.ardupilotmega")
        self._crc_extras = {n: kind.crc_extra for n, kind in self._dialect.mavlink_map.items()}
        self._crc_extras[EVENT] = _EVENT_CRC_EXTRA
        self._mav = self._dialect.MAVLink(None, 1, component)
        self._signer, self._incidents = signer, incidents
        self._unfinished = b""
        self._written: list[bytes] = []

    def join(self, system: int) -> None:
        self._mav.srcSystem = system

    def write(self, name: str, now_ns: int, *fields: Any) -> None:
        mav = self._mav
        message = getattr(mav, f"{name}_encode")(*fields)
        packed: bytes = message.pack(mav)
        mav.seq = (mav.seq + 1) % 256
        if self._signer is not None:
            flagged = packed[:2] + bytes([SIGNED]) + packed[3:-CHECKSUM_BYTES]
            packed = self._signer.sign(flagged + self._checksum(flagged, message.crc_extra), now_ns)
        self._written.append(packed)

    def take(self) -> list[bytes]:
        written, self._written = self._written, []
        return written

    def read(self, data: bytes, now_ns: int, *, whole: bool) -> list[Frame]:
        """Find the frames in a datagram, which is `whole`, or in the next piece of a stream."""
        data, frames = self._unfinished + data, []
        at = framed = 0
        self._unfinished = b""
        while start := _START.search(data, at):
            at = start.start()
            end = at + _length(data[at : at + 3])
            if end > len(data) and not whole:
                self._unfinished = data[at:]
                break
            if at < end <= len(data) and (frame := self._frame(data, at, end, now_ns)):
                frames.append(frame)
                at, framed = end, framed + end - at
            else:
                at += 1
        if framed + len(self._unfinished) < len(data):
            self._incidents.note("garbage", "bytes that are no MAVLink were skipped", now_ns)
        return frames

    def _frame(self, data: bytes, at: int, end: int, now_ns: int) -> Frame | None:
        raw = data[at:end]
        v2 = raw[0] == V2
        sequence, system, component, *id_bytes = raw[4:10] if v2 else raw[2:6]
        frame = Frame(sequence, system, component, int.from_bytes(id_bytes, "little"))
        if (crc_extra := self._crc_extras.get(frame.id)) is None:
            # Another dialect's checksum cannot be checked, but a frame is followed by a frame.
            followed = end == len(data) or _START.match(data, end)
            return frame if followed and frame.id < MOST_IDS else None
        signed = v2 and raw[2] == SIGNED
        checked = raw[:-SIGNATURE_BYTES] if signed else raw
        if checked[-CHECKSUM_BYTES:] != self._checksum(checked[:-CHECKSUM_BYTES], crc_extra):
            return None
        if frame.id not in NAMES:
            return frame
        if self._signer is not None:
            objection = self._signer.objection(raw, now_ns) if signed else "is not signed"
            if objection:
                text = f"a message from system {frame.system} {objection}"
                self._incidents.note("bad_signature", text, now_ns)
                return frame
        if frame.id == EVENT:
            return frame._replace(message=_read_event(checked[V2_HEADER_BYTES:-CHECKSUM_BYTES]))
        return frame._replace(message=self._mav.decode(bytearray(raw)))

    def _checksum(self, head_and_payload: bytes, crc_extra: int) -> bytes:
        checksum: int = self._dialect.x25crc(head_and_payload[1:] + bytes([crc_extra])).crc
        return checksum.to_bytes(CHECKSUM_BYTES, "little")


def _read_event(payload: bytes) -> Event:
    """Read an EVENT's payload, whose trailing zeros MAVLink 2 leaves out."""
    number, levels, arguments = _EVENT_FIELDS.unpack_from(payload.ljust(_EVENT_FIELDS.size, b"\0"))
    return Event(number, levels & 0xF, arguments)


def _length(head: bytes) -> int:
    """Return the length of a frame that begins so, or the least it can have, or 0 if none can."""
    if len(head) < 3:
        return V1_HEADER_BYTES
    if head[0] != V2:
        return V1_HEADER_BYTES + head[1] + CHECKSUM_BYTES
    if head[2] > SIGNED:
        return 0
    return V2_HEADER_BYTES + head[1] + CHECKSUM_BYTES + SIGNATURE_BYTES * head[2]
