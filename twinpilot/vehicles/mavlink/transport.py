"""A UDP or TCP socket, or a serial port. Nothing waits, and a read takes in only so much."""

from __future__ import annotations

import os
import socket
import struct
from contextlib import suppress
from typing import Any, Protocol

from twinpilot.extras import require
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import Incidents
from twinpilot.vehicles.mavlink.settings import Url

MOST_BYTES, MOST_DATAGRAMS = 4096, 64
REOPEN_S = 0.5
DEAD_S = 3.0  # of silence on a TCP connection, or of waiting for one
_DISCARD_ON_CLOSE = struct.pack("ii", 1, 0)  # linger, for no time


class Transport(Protocol):
    """Carries a link's bytes."""

    def read(self, now_ns: int) -> list[tuple[bytes, Any]]:
        """Return each piece that has come with its sender, which in a stream is None."""

    def write(self, frame: bytes, address: Any) -> None:
        """Send a frame. What cannot go at once is lost, as it might be on the way."""

    def close(self) -> None: ...


class Udp:
    """Listens on a UDP port, or sends to one."""

    def __init__(self, url: Url) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._connected = url.scheme == "udpout"
        try:
            (self._socket.connect if self._connected else self._socket.bind)(url[1:])
        except (OSError, UnicodeError) as error:
            self.close()
            fix = "check the host" if self._connected else "give twinpilot a port of its own"
            raise InputError(
                f"vehicle.url: cannot use {url.place}:{url.number} ({error}); {fix}"
            ) from None

    def read(self, now_ns: int) -> list[tuple[bytes, Any]]:
        datagrams: list[tuple[bytes, Any]] = []
        size = 0
        with suppress(OSError):  # there is no more, or nobody listens at the far end
            while len(datagrams) < MOST_DATAGRAMS and size < MOST_BYTES:
                data, sender = self._socket.recvfrom(MOST_BYTES)
                datagrams.append((data, sender))
                size += len(data)
        return datagrams

    def write(self, frame: bytes, address: Any) -> None:
        with suppress(OSError):
            if self._connected:
                self._socket.send(frame)
            elif address is not None:
                self._socket.sendto(frame, address)

    def close(self) -> None:
        self._socket.close()


class Tcp:
    """Connects to a TCP server, and does so again whenever it has gone or fallen silent."""

    def __init__(self, url: Url, incidents: Incidents) -> None:
        self._name, self._incidents = f"{url.place}:{url.number}", incidents
        try:
            self._address = socket.gethostbyname(url.place), url.number
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"vehicle.url: cannot use {self._name} ({error}); check the host"
            ) from None
        self._socket: socket.socket | None = None
        self._due_ns, self._heard, self._lost = 0, False, False

    def read(self, now_ns: int) -> list[tuple[bytes, Any]]:
        if self._socket is None:
            if now_ns >= self._due_ns:
                self._connect(now_ns)
            return []
        try:
            data = self._socket.recv(MOST_BYTES)
        except BlockingIOError:
            if now_ns < self._due_ns:
                return []
            data = b""
        except OSError:
            data = b""
        if not data:
            self._hang_up(now_ns)
            return []
        if self._lost:
            self._incidents.note("port_back", f"{self._name} is open again", now_ns)
        self._due_ns, self._heard, self._lost = now_ns + nanoseconds(DEAD_S), True, False
        return [(data, None)]

    def write(self, frame: bytes, address: Any) -> None:
        if self._socket is not None:
            with suppress(OSError):
                self._socket.send(frame)

    def close(self) -> None:
        connection, self._socket = self._socket, None
        if connection is not None:
            connection.close()

    def _connect(self, now_ns: int) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.connect_ex(self._address)  # a failure shows in the next read
        self._due_ns = now_ns + nanoseconds(DEAD_S)

    def _hang_up(self, now_ns: int) -> None:
        """Close, and throw away what is undelivered, or old setpoints would arrive later."""
        assert self._socket is not None
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _DISCARD_ON_CLOSE)
        self.close()
        self._due_ns = now_ns + nanoseconds(REOPEN_S)
        if self._heard and not self._lost:
            self._lost = True
            self._incidents.note("port_lost", f"{self._name} has gone", now_ns)


class Serial:
    """Uses a serial port, and reopens it, since a USB one vanishes as the autopilot restarts."""

    def __init__(self, url: Url, incidents: Incidents) -> None:
        self._url, self._incidents, self._reopen_ns = url, incidents, 0
        try:
            self._port: Any = self._opened()
        except (OSError, ValueError) as error:
            raise InputError(
                f"vehicle.url: {error}; check the device and its baud rate, that no other program "
                "has it, and that you are in the group dialout"
            ) from None

    def read(self, now_ns: int) -> list[tuple[bytes, Any]]:
        if self._port is None and now_ns >= self._reopen_ns:
            self._reopen_ns = now_ns + nanoseconds(REOPEN_S)
            with suppress(OSError, ValueError):
                self._port = self._opened()
                self._incidents.note("port_back", f"{self._url.place} is open again", now_ns)
        try:
            data = self._port.read(MOST_BYTES) if self._port else b""
        except OSError:
            self.close()
            self._incidents.note("port_lost", f"{self._url.place} has gone", now_ns)
            return []
        return [(data, None)] if data else []

    def write(self, frame: bytes, address: Any) -> None:
        if self._port is not None:
            with suppress(OSError):  # pyserial's own write spins on a full buffer
                os.write(self._port.fileno(), frame)

    def close(self) -> None:
        port, self._port = self._port, None
        if port is not None:
            with suppress(OSError):
                port.close()

    def _opened(self) -> Any:
        return require("serial").Serial(*self._url[1:], timeout=0, exclusive=True)


def open_transport(url: Url, incidents: Incidents) -> Transport:
    if url.scheme == "tcp":
        return Tcp(url, incidents)
    return Serial(url, incidents) if url.scheme == "serial" else Udp(url)
