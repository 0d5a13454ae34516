"""Connects to pybullet, and defines what the simulator asks of a body in it."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

from twinpilot.domains.navigation.model.body import Drive, Motion
from twinpilot.extras import require
from twinpilot.runtime.errors import InputError
from twinpilot.sim.display import NO_DISPLAY

GRAVITY_MPS2 = 9.81


class Client:
    """One quiet connection to pybullet, with its constants and its functions bound to that.

    Used directly, pybullet keeps a global connection and prints as it goes.
    """

    def __init__(self, *, window: bool) -> None:
        if window and sys.platform == "linux" and not _has_display():
            raise InputError(NO_DISPLAY)
        with _silenced():
            self._module = require("pybullet")
            self._id = self._module.connect(self._module.GUI if window else self._module.DIRECT)
            self.resetSimulation()  # waits for the window's thread, which prints as it starts

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        if callable(found) and not isinstance(found, type):
            found = partial(found, physicsClientId=self._id)
        setattr(self, name, found)
        return found

    def close(self) -> None:
        # pybullet gives a closed connection's number to the next one.
        if self._id is not None and self.isConnected():
            with _silenced():
                self.disconnect()
        self._id = None


def _has_display() -> bool:
    """Say whether X11 has a display, since pybullet ends the process if it cannot open one."""
    try:
        x11 = ctypes.CDLL("libX11.so.6")
    except OSError:
        return False
    x11.XOpenDisplay.restype = ctypes.c_void_p
    if display := x11.XOpenDisplay(None):
        x11.XCloseDisplay(ctypes.c_void_p(display))
    return bool(display)


@contextmanager
def _silenced() -> Iterator[None]:
    """Discard what C code prints, which would otherwise spoil `--json`."""
    flush = ctypes.CDLL(None).fflush
    flush(None)
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for stream in saved:
                os.dup2(nowhere.fileno(), stream)
        yield
    finally:
        flush(None)
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


AT_REST = Motion(*[0.0] * 8)
STOP: Drive = (0.0, 0.0, 0.0, 0.0)
COLOUR = (0.95, 0.45, 0.1, 1.0)


class GroundTruth(NamedTuple):
    """The noise-free state of the point that odometry follows, in the world's frame."""

    x: float
    y: float
    z: float
    roll: float
    pitch: float
    yaw: float
    vx: float
    vy: float
    vz: float
    yaw_rate: float


class Chassis(Protocol):
    """A vehicle's body in pybullet, with its own low-level controller."""

    @property
    def id(self) -> int:
        """The body's number in pybullet. Its base link has the body's outline."""

    def actuate(self, command: Any, /) -> None:
        """Run the body's own controller for one step of the physics, on its link's command."""

    def truth(self) -> GroundTruth: ...
