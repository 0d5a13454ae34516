"""python-can's bus, used so that it never keeps the gate waiting."""

from __future__ import annotations

import select
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from twinpilot.extras import require
from twinpilot.runtime.errors import RunError, SettingError, suggest
from twinpilot.vehicles.can.dbc import Address, Frame
from twinpilot.vehicles.can.settings import CanSettings

MOST_FRAMES = 256  # in one poll; a full bus at 1 Mbit/s has about 100 in 5 ms
SERIAL_PATIENCE_S = 0.005  # for the rest of a frame that has begun
MOST_WAITING_S = 0.002  # in one poll; gs_usb waits up to 1 ms for each frame, even if told not to
SLOW_SENDERS = ("slcan", "gs_usb")  # the interfaces that need an `Outbox`


class BusError(Exception):
    """The adapter failed, perhaps only for a moment."""


class Arrivals(NamedTuple):
    """Holds what one poll has read. `more` says that frames are still waiting."""

    frames: list[Frame]
    error_frames: int
    more: bool
    failure: str


class Transport:
    """Opens a python-can bus, and reads and writes it without waiting."""

    def __init__(self, settings: CanSettings) -> None:
        self._can, self._settings = require("can"), settings
        self.name = f"{settings.interface} {settings.channel}"
        if settings.interface not in (known := self._can.VALID_INTERFACES):
            hint = suggest(settings.interface, known)
            raise SettingError("vehicle.interface", f"python-can has no such interface; {hint}")
        for key in settings.options.keys() & {"interface", "channel", "bitrate"}:
            raise SettingError(f"vehicle.options.{key}", f"write it as vehicle.{key}")
        self._bus: Any = None
        self._outbox: Outbox | None = None
        self._descriptors: list[int] = []
        self._switched: Collection[Address] = ()

    def open(self, *, fd: bool, switched: Collection[Address]) -> None:
        """Open the bus. The data of the `switched` messages goes at CAN FD's higher bit rate."""
        settings, self._switched = self._settings, switched
        options = {"fd": True} if fd else {}
        options |= settings.model_dump(include={"interface", "bitrate"}, exclude_none=True)
        try:
            # A ~/.canrc must not change which bus a scenario drives, or how.
            bus = self._can.Bus(settings.channel, ignore_config=True, **options | settings.options)
        except Exception as error:  # each interface's driver raises its own
            raise RunError(f"cannot open {self.name} ({error}); {self._advice(fd)}") from None
        self._bus, self._descriptors = bus, []
        with suppress(NotImplementedError, self._can.CanError):
            self._descriptors = [bus.fileno()] if bus.fileno() >= 0 else []
        # Interfaces on a serial port ignore a call's timeout, and would write without any.
        for port in vars(bus).values():
            if hasattr(port, "write_timeout"):
                port.timeout = port.write_timeout = SERIAL_PATIENCE_S
        if settings.interface in SLOW_SENDERS:
            self._outbox = Outbox(bus)

    def receive(self) -> Arrivals:
        frames: list[Frame] = []
        error_frames, give_up_s = 0, _time_waited_s() + MOST_WAITING_S
        for _ in range(MOST_FRAMES):
            try:
                if self._descriptors and not select.select(self._descriptors, [], [], 0)[0]:
                    break
                if _time_waited_s() > give_up_s:
                    # With no descriptor to say otherwise, having had to wait shows an empty queue.
                    return Arrivals(frames, error_frames, bool(self._descriptors), "")
                message = self._bus.recv(0)
            except Exception as error:  # noise on a serial line gives struct.error and the like
                return Arrivals(frames, error_frames, False, str(error) or repr(error))
            if message is None:
                if not self._descriptors:
                    break
            elif message.is_error_frame:
                error_frames += 1
            elif not message.is_remote_frame:
                address = Address(message.arbitration_id, message.is_extended_id)
                frames.append(Frame(address, bytes(message.data), message.is_fd))
        else:
            return Arrivals(frames, error_frames, True, "")
        return Arrivals(frames, error_frames, False, "")

    def send(self, frame: Frame) -> None:
        message = self._can.Message(
            arbitration_id=frame.address.frame_id,
            is_extended_id=frame.address.extended,
            is_fd=frame.fd,
            bitrate_switch=frame.address in self._switched,
            data=frame.data,
        )
        try:
            if self._descriptors and not select.select([], self._descriptors, [], 0)[1]:
                raise BufferError("the adapter's queue is full")
            if self._outbox is None:
                self._bus.send(message, timeout=0)
            else:
                self._outbox.send(message)
        except Exception as error:
            raise BusError(str(error) or repr(error)) from None

    def close(self) -> None:
        bus, outbox, self._bus, self._outbox = self._bus, self._outbox, None, None
        if outbox is not None:
            outbox.close()
        elif bus is not None:
            with suppress(Exception):  # an adapter that was pulled out cannot be told
                bus.shutdown()

    def _advice(self, fd: bool) -> str:
        settings = self._settings
        if settings.interface != "socketcan":
            return "check vehicle.channel and vehicle.options, and that its driver is installed"
        rates = f"bitrate {settings.bitrate or 500_000}"
        if fd:
            rates += " dbitrate 2000000 fd on"
        return f"bring it up with: sudo ip link set {settings.channel} up type can {rates}"


def _time_waited_s() -> float:
    """Read a clock that runs only while this thread does not."""
    return time.monotonic() - time.thread_time()


STALE_S = 0.1  # a frame that has waited this long is no longer what the gate would send
CLOSING_S = 0.5


class Outbox:
    """Sends from a thread, for the interfaces whose `send` waits whatever timeout it is given.

    It carries only what the gate has just handed over, so frames still cease when the gate hangs.
    It takes the bus over, and shuts it down after the last frame.
    """

    def __init__(self, bus: Any) -> None:
        self._bus = bus
        self._waiting: SimpleQueue[tuple[Any, float] | None] = SimpleQueue()
        self._sending_since_s: float | None = None
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, message: Any) -> None:
        """Queue a frame, but raise if the adapter is stuck or has refused an earlier one."""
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
