"""Messages between two processes on one host, and lines from a terminal."""

from __future__ import annotations

import os
import select
import socket
from collections import deque
from collections.abc import Iterable

from twinpilot.runtime import codec
from twinpilot.runtime.messages import Damage, Message

LONGEST_BACKLOG_BYTES = 256 << 20
LONGEST_LINE_BYTES = 1 << 20
_BUFFER_BYTES = 4 << 20  # the kernel gives less, unless `net.core.wmem_max` allows this
_READ_BYTES = 1 << 16
_LENGTH_BYTES = 4


class Channel:
    """One end of a socket pair, on which each of the codec's packets follows its length.

    If the other side stops reading, the oldest messages that wait for it give way to `Damage`.
    """

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        end.set_inheritable(False)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self._socket, self.fileno, self.close = end, end.fileno, end.close
        self._posted: list[Message] = []
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._going_out = memoryview(b"")
        self._come_in = bytearray()
        self.closed = False

    @property
    def has_backlog(self) -> bool:
        return bool(self._going_out or self._backlog or self._posted)

    def post(self, message: Message) -> None:
        """Keep a message for the next `flush`, so that encoding it delays no command."""
        self._posted.append(message)

    def send(self, message: Message) -> None:
        self.post(message)
        self.flush()

    def flush(self) -> None:
        """Send as much as the other side has room for."""
        posted, self._posted = self._posted, []
        for message in posted:
            self._queue(frame(message))
        while self._going_out or self._backlog:
            if not self._going_out:
                self._going_out = memoryview(self._backlog.popleft())
                self._backlog_bytes -= len(self._going_out)
            try:
                self._going_out = self._going_out[self._socket.send(self._going_out) :]
            except BlockingIOError:
                return
            except OSError:  # nobody is left to read it, which `receive` finds out
                self._going_out = memoryview(b"")

    def drain(self, timeout_s: float | None = None) -> None:
        """Send everything, unless the other side takes nothing for `timeout_s`."""
        self.flush()
        while self.has_backlog and _poll({self.fileno(): select.POLLOUT}, timeout_s):
            self.flush()

    def receive(self) -> list[Message]:
        """Give the messages that have come whole."""
        while not self.closed and len(self._come_in) <= codec.LARGEST_PACKET_BYTES + _READ_BYTES:
            try:
                data = self._socket.recv(_READ_BYTES)
            except BlockingIOError:
                break
            except ConnectionResetError:
                continue  # said once, ahead of what the other side sent before it left
            self._come_in += data
            self.closed = not data
        return self._take_messages()

    def _queue(self, data: bytes) -> None:
        self._backlog.append(data)
        self._backlog_bytes += len(data)
        if self._backlog_bytes > LONGEST_BACKLOG_BYTES:
            while self._backlog_bytes > LONGEST_BACKLOG_BYTES // 2:
                self._backlog_bytes -= len(self._backlog.popleft())
            self._backlog.appendleft(frame(Damage("messages were lost, since nobody read them")))
            self._backlog_bytes += len(self._backlog[0])

    def _take_messages(self) -> list[Message]:
        messages: list[Message] = []
        data = self._come_in
        while len(data) >= _LENGTH_BYTES:
            length = int.from_bytes(data[:_LENGTH_BYTES], "little")
            if length > codec.LARGEST_PACKET_BYTES + _LENGTH_BYTES:
                self.closed = True  # there is no telling where the next one begins
                data.clear()
                return [*messages, Damage("a message between processes has a damaged length")]
            if len(data) < (end := _LENGTH_BYTES + length):
                break
            messages += codec.decode(data[_LENGTH_BYTES:end])
            del data[:end]
        return messages


def frame(message: Message) -> bytes:
    """Give the bytes that stand for a message on a channel."""
    packet = codec.encode(message)
    return len(packet).to_bytes(_LENGTH_BYTES, "little") + packet


def wait_for(channels: Iterable[Channel | LineReader], timeout_s: float | None) -> None:
    """Wait until any of them has something to read, or room for its backlog."""
    wanted = {}
    for each in channels:
        if not each.closed:
            sending = isinstance(each, Channel) and each.has_backlog
            wanted[each.fileno()] = select.POLLIN | (select.POLLOUT if sending else 0)
    _poll(wanted, timeout_s)


class LineReader:
    """Gives whole lines from a pipe or a terminal, and never waits for the rest of one."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._partial = descriptor, b""
        self.closed = False

    def fileno(self) -> int:
        return self._descriptor

    def lines(self, timeout_s: float | None = 0.0) -> list[bytes]:
        if not _poll({self._descriptor: select.POLLIN}, timeout_s):
            return []
        data = os.read(self._descriptor, _READ_BYTES)
        *lines, self._partial = (self._partial + data).split(b"\n")
        self.closed = not data or len(self._partial) > LONGEST_LINE_BYTES
        return lines


def _poll(wanted: dict[int, int], timeout_s: float | None) -> bool:
    poll = select.poll()
    for descriptor, events in wanted.items():
        poll.register(descriptor, events)
    return bool(poll.poll(None if timeout_s is None else timeout_s * 1000))
