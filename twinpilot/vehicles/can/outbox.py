"""Sends for the interfaces whose `send` waits on the adapter, whatever timeout it is given.

It carries only what the gate has just handed over, so frames still cease when the gate hangs.
"""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

STALE_S = 0.1  # a frame that has waited this long is no longer what the gate would send
CLOSING_S = 0.5


class Outbox:
    """It takes a python-can bus over, and shuts it down after the last frame."""

    def __init__(self, bus: Any) -> None:
        self._bus = bus
        self._waiting: SimpleQueue[tuple[Any, float] | None] = SimpleQueue()
        self._sending_since_s: float | None = None
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, message: Any) -> None:
        """It never waits, but raises if the adapter is stuck or has refused an earlier frame."""
        now_s, since_s = time.monotonic(), self._sending_since_s
        if since_s is not None and now_s - since_s > STALE_S:
            raise BufferError("the adapter takes no more frames")
        self._waiting.put((message, now_s))
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(CLOSING_S)

    def _run(self) -> None:
        for message, handed_s in iter(self._waiting.get, None):
            self._sending_since_s = now_s = time.monotonic()
            try:
                if now_s - handed_s > STALE_S:
                    raise BufferError("the adapter takes frames too slowly")
                self._bus.send(message)  # with a timeout, slcan could leave half a frame
            except Exception as error:  # each interface's driver raises its own
                self._failure = error
            self._sending_since_s = None
        with suppress(Exception):  # an adapter that was pulled out cannot be told
            self._bus.shutdown()
