"""The test autopilot's end of a link. Every address is one that it has bound itself."""

import os
import socket
import tty
from contextlib import suppress

from support.peers.autopilot_wire import split


def bound_socket():
    made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.bind(("127.0.0.1", 0))
    made.setblocking(False)
    return made


class Udp:
    """It answers whoever spoke last. If twinpilot `listens`, it speaks first."""

    def __init__(self, listens=False):
        self.socket, self.far_end = bound_socket(), None
        self.url = f"udpout://127.0.0.1:{self.socket.getsockname()[1]}"
        if listens:
            with bound_socket() as spare:
                self.far_end = spare.getsockname()
            self.url = f"udpin://127.0.0.1:{self.far_end[1]}"

    def read(self):
        frames = []
        with suppress(BlockingIOError):
            while True:
                frame, self.far_end = self.socket.recvfrom(4096)
                frames.append(frame)
        return frames

    def write(self, data):
        if self.far_end:
            self.socket.sendto(data, self.far_end)

    def close(self):
        self.socket.close()


class Pty:
    """A pseudo-terminal behind a link at `path`, which can be unplugged like a USB cable."""

    def __init__(self, path):
        self._path, self.url = path, f"serial://{path}:921600"
        self.plug()

    def plug(self):
        self._ends, self._rest = os.openpty(), b""
        tty.setraw(self._ends[1])
        os.set_blocking(self._ends[0], False)
        self._path.symlink_to(os.ttyname(self._ends[1]))

    def read(self):
        with suppress(BlockingIOError):
            while self._ends:
                self._rest += os.read(self._ends[0], 4096)
        frames, self._rest = split(self._rest)
        return frames

    def write(self, data):
        with suppress(BlockingIOError):
            if self._ends:
                os.write(self._ends[0], data)

    def close(self):
        self._path.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()
