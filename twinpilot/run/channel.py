"""Messages between two processes on one host. Sending never waits."""

from __future__ import annotations

import socket
from collections import deque
from collections.abc import Iterator

from twinpilot.runtime.journal import Entry, Event
from twinpilot.runtime.packing import pack, unpack

LONGEST_BYTES = 1 << 20
LONGEST_BACKLOG = 2000
_TEXT = "'"


def socket_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, LONGEST_BYTES)
    return ends


class Channel:
    """If the other side stops reading, the oldest messages that wait for it are lost."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(False)
        self._socket.set_inheritable(False)
        self._buffer = bytearray(LONGEST_BYTES)
        self._backlog: deque[Entry | str] = deque(maxlen=LONGEST_BACKLOG)
        self.fileno, self.close = self._socket.fileno, self._socket.close
        self.closed = False

    def post(self, message: Entry | str) -> None:
        """It goes out with the next `flush`."""
        self._backlog.append(message)

    def send(self, event: Event) -> None:
        self.post(Entry("gate", 0, 0, event))
        self.flush()

    def flush(self) -> None:
        while self._backlog:
            message = self._backlog[0]
            text = _TEXT + message if isinstance(message, str) else pack(message)
            try:
                self._socket.send(text.encode(errors="replace"))
            except BlockingIOError:
                return
            except OSError:
                pass  # it is too long, or nobody is left to read it
            self._backlog.popleft()

    def receive(self) -> Iterator[Entry | str]:
        while not self.closed:
            try:
                size = self._socket.recv_into(self._buffer)
            except BlockingIOError:
                return
            except ConnectionResetError:
                continue  # said once, ahead of what the other side sent before it left
            self.closed = size == 0
            if text := self._buffer[:size].decode():
                yield text[1:] if text[0] == _TEXT else unpack(text)
