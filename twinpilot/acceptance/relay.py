"""The link between twinpilot and the simulator, which can be cut and which hides the truth."""

from __future__ import annotations

import socket
import time
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from twinpilot.acceptance.frames import Frame, Splitter
from twinpilot.acceptance.simulator import OUR_COMPONENT, OUR_SYSTEM, Simulator

_TRUTHS = {"SIM_STATE", "HIL_STATE", "HIL_STATE_QUATERNION", "164"}  # the last is SIMSTATE
_WITHHELD = _TRUTHS | {"DISTANCE_SENSOR", "OBSTACLE_DISTANCE"}
_MOST_BYTES = 4096


class Answer(NamedTuple):
    """Holds the autopilot's answer to a command of the pilot's, or else of twinpilot's."""

    command: int
    result: int
    to_pilot: bool


class Relay:
    """Passes frames between the simulator and twinpilot, which connects to `url`.

    `answers` are in the order in which the autopilot gave them. The `log` is a telemetry log of all
    that the simulator and twinpilot said, and of the ranges.
    """

    def __init__(self, simulator: Simulator, log: BinaryIO) -> None:
        self._simulator, self._log = simulator, log
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._socket.bind(("127.0.0.1", 0))
        self._twinpilot: Any = None
        self._sequence = 0
        self.url = f"udpout://127.0.0.1:{self._socket.getsockname()[1]}"
        self.uplink = self.downlink = True
        self.answers: list[Answer] = []

    def pump(self) -> None:
        for frame in self._simulator.receive():
            if frame.name == "COMMAND_ACK" and self._note_answer(frame.message()):
                self._write_log(frame)  # a transmitter's switch sends no answer over the link
            elif frame.name in _TRUTHS:
                self._write_log(frame)
            elif frame.name not in _WITHHELD:
                self.deliver(frame)
        with suppress(OSError):  # there is no more
            while True:
                data, self._twinpilot = self._socket.recvfrom(_MOST_BYTES)
                for frame in Splitter().frames(data) if self.uplink else ():
                    self._simulator.write(frame.raw)
                    self._write_log(frame)

    def deliver(self, frame: Frame) -> None:
        """Send twinpilot a frame, numbered anew so that those withheld do not count as lost."""
        raw = frame.raw
        if (frame.system, frame.component) == (self._simulator.system, self._simulator.component):
            self._sequence += 1
            raw = frame.renumbered(self._sequence)
        self._write_log(frame)
        if self.downlink and self._twinpilot is not None:
            with suppress(OSError):
                self._socket.sendto(raw, self._twinpilot)

    def close(self) -> None:
        self._socket.close()

    def _note_answer(self, answer: Any) -> bool:
        """Keep an answer, and return whether it is for the pilot."""
        if answer is None:
            return False
        to_pilot = (answer.target_system, answer.target_component) == (OUR_SYSTEM, OUR_COMPONENT)
        self.answers.append(Answer(answer.command, answer.result, to_pilot))
        return to_pilot

    def _write_log(self, frame: Frame) -> None:
        self._log.write((time.time_ns() // 1000).to_bytes(8, "big") + frame.raw)
