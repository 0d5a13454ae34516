"""The drive unit of the DBCs in examples/can. It shares no code with twinpilot or cantools."""

import math
import os
import struct
from contextlib import suppress

import can

DRIVE, STEER, STATUS, DRIVER = (0x120, False), (0x18FF1021, True), (0x200, False), (0x210, False)
TIMEOUT_NS, REPORT_NS = 150_000_000, 25_000_000


def j1850(data):
    """By long division. Starting from 0xFF is the same as inverting the first byte."""
    rest = int.from_bytes(bytes([data[0] ^ 0xFF, *data[1:], 0]), "big")
    while rest > 0xFF:
        rest ^= 0x11D << rest.bit_length() - 9
    return rest ^ 0xFF


def toyota(frame_id, data):
    return (len(data) + 1 + (frame_id >> 8) + frame_id + sum(data)) % 256


def message(address, data):
    return can.Message(arbitration_id=address[0], is_extended_id=address[1], data=data)


class Slcan:
    """A serial adapter's own end of a pseudo-terminal, which speaks Lawicel's lines of text."""

    def __init__(self):
        self._far, self._near = os.openpty()
        os.set_blocking(self._far, False)
        self.channel, self._text, self._open = os.ttyname(self._near), b"", False

    def recv(self, _):
        with suppress(BlockingIOError):
            self._text += os.read(self._far, 4096)
        while b"\r" in self._text:
            line, _, self._text = self._text.partition(b"\r")
            self._open = {b"O": True, b"C": False}.get(line, self._open)
            if digits := {b"t": 3, b"T": 8}.get(line[:1]):
                address = int(line[1 : 1 + digits], 16), digits == 8
                return message(address, bytes.fromhex(line[2 + digits :].decode()))
        return None

    def send(self, frame):
        line = f"t{frame.arbitration_id:03X}{frame.dlc}{frame.data.hex()}\r"
        with suppress(BlockingIOError):
            os.write(self._far, line.encode() * self._open)

    def shutdown(self):
        os.close(self._far)
        os.close(self._near)


class Ecu:
    """It obeys while both commands keep coming, sealed and in order, and nobody brakes.

    `tamper` may change or withhold each frame that it sends.
    """

    def __init__(self, bus):
        self.bus, self.heard, self.refused, self.longest_gap_ns = bus, [], [], 0
        self.braking, self.stick, self.wanted_mps, self.willing = False, 0, 0.0, True
        self.tamper = lambda address, data: data
        self.setpoint, self.obeying = (0.0, 0.0), False
        self._speed_mps = self._steering = 0.0
        self._good_ns, self._counts = dict.fromkeys([DRIVE, STEER], -math.inf), {}
        self._reports, self._report_ns = 0, 0

    def advance(self, now_ns):
        while frame := self.bus.recv(0):
            self._receive((frame.arbitration_id, frame.is_extended_id), bytes(frame.data), now_ns)
        fresh = now_ns - min(self._good_ns.values()) <= TIMEOUT_NS
        self.obeying = fresh and self.willing and not self.braking
        self.setpoint = (self._speed_mps if self.obeying else self.wanted_mps, self._steering)
        if now_ns >= self._report_ns:
            self._report_ns = max(self._report_ns + REPORT_NS, now_ns + REPORT_NS // 2)
            self._report()

    def _receive(self, address, data, now_ns):
        if address == DRIVE and len(data) == 5 and data[4] == toyota(0x120, data[:4]):
            speed, request, count = struct.unpack("<hBB", data[:4])
            if request == 1 and self._in_order(DRIVE, count, 16, now_ns):
                self._speed_mps = speed / 360
                self.heard.append(speed != 0)
                return
        elif address == STEER and len(data) == 4 and data[3] == j1850(data[:3]):
            angle, count = struct.unpack(">hB", data[:3])
            if self._in_order(STEER, count, 64, now_ns):
                self._steering = -math.radians(angle / 100)
                return
        self.refused.append((address, data))

    def _in_order(self, address, count, counts, now_ns):
        expected, self._counts[address] = self._counts.get(address, count), (count + 1) % counts
        if count == expected:
            if self._good_ns[address] > 0:
                self.longest_gap_ns = max(self.longest_gap_ns, now_ns - self._good_ns[address])
            self._good_ns[address] = now_ns
        return count == expected

    def _report(self):
        self._reports += 1
        count = self._reports % 16
        status = bytes([count, self.obeying])
        driver = struct.pack("<hbBB", round(self.wanted_mps * 360), self.stick, self.braking, count)
        frames = {DRIVER: [*driver, toyota(0x210, driver)], STATUS: [j1850(status), *status]}
        for address, data in frames.items():
            if (sent := self.tamper(address, bytes(data))) is not None:
                self.bus.send(message(address, sent))
