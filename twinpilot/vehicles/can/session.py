"""All that happens on the bus, with no I/O: frames and the time go in, frames and a status out."""

from __future__ import annotations

import math
from collections import Counter, deque
from contextlib import suppress

from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Incident, Manual, Status
from twinpilot.vehicles.can.commands import Quantities
from twinpilot.vehicles.can.dbc import Frame, address_of, holds
from twinpilot.vehicles.can.layout import CorruptFrameError, Layout, Watched, decoded
from twinpilot.vehicles.drivetrain import Motion

SILENT_S = 0.5
TROUBLE_S = 0.25  # how long a failure of the adapter stays a fault
HANDS_OFF_S = 0.25  # how long a takeover outlasts its cause, so that a tap is not missed
STARTING_S = 1.0  # until then, a message that has not come yet is no news
REPEAT_S = 1.0  # between two reports of the same incident
ECHOES_KEPT = 64


class Session:
    """Follows the bus, and makes the frames that we send on it.

    `tally` counts frames and incidents since `began_ns`. `trouble` is the adapter's last.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self._quantities = layout, Quantities()
        self.tally: Counter[str] = Counter()
        self.began_ns: int | None = None
        self._heard_ns = self._troubled_until_ns = self._taken_until_ns = -math.inf
        self.trouble, self._taken = Incident("", ""), ""
        self._asked = self._granted = False
        self._sent: deque[Frame] = deque(maxlen=ECHOES_KEPT)
        self._news: list[Incident | Manual] = []
        self._reported_ns: dict[str, int] = {}
        self._reported_fault: Incident | None = None

    def engage(self) -> None:
        self._asked, self._granted = True, False

    def release(self) -> None:
        self._asked = self._granted = False

    def frames(self, motion: Motion) -> list[Frame]:
        quantities = self._quantities.of(motion)
        frames = [command.frame(quantities) for command in self.layout.commands.values()]
        self._sent.extend(frames)
        return frames

    def receive(self, frame: Frame, now_ns: int) -> None:
        if frame in self._sent:  # some interfaces give our own frames back, each of them once
            self._sent.remove(frame)
            return
        self.tally["frames"] += 1
        self._heard_ns, layout = now_ns, self.layout
        if command := layout.commands.get(frame.address):
            self._take_over(f"another node sends {command.message.name}", now_ns)
        watched = layout.watched.get(frame.address)
        if watched is None or self._read(watched, frame.data, now_ns):
            self._note_manual(frame)

    def note(self, incident: Incident, now_ns: int, subject: str = "") -> None:
        self.tally[incident.code] += 1
        kind = f"{incident.code} {subject}"
        if now_ns - self._reported_ns.get(kind, -math.inf) >= nanoseconds(REPEAT_S):
            self._reported_ns[kind] = now_ns
            self._news.append(incident)

    def note_trouble(self, incident: Incident, now_ns: int) -> None:
        """Note that the adapter could not send, or could not read all that came."""
        self.trouble, self._troubled_until_ns = incident, now_ns + nanoseconds(TROUBLE_S)
        self.tally["troubles"] += 1

    def status(self, now_ns: int) -> Status:
        self.began_ns = now_ns if self.began_ns is None else self.began_ns
        fault, confirm = self.fault(now_ns), self.layout.confirm
        if self._asked or now_ns - self.began_ns >= nanoseconds(STARTING_S):
            self._report(fault, now_ns)
        self._granted |= self._asked and confirm is None and fault is None
        objection = str(fault or "")
        if confirm is not None and self._asked and not self._granted:
            objection = objection or f"{confirm.path} does not confirm that we have control"
        news, self._news = tuple(self._news), []
        takeover = self.takeover(now_ns)
        return Status(objection, self._granted, takeover, fault=str(fault or ""), news=news)

    def takeover(self, now_ns: int) -> str:
        return self._taken if now_ns <= self._taken_until_ns else ""

    def fault(self, now_ns: int) -> Incident | None:
        watched = self.layout.watched.values()
        if now_ns < self._troubled_until_ns:
            return self.trouble
        if watched and now_ns - self._heard_ns > nanoseconds(SILENT_S):
            return Incident("can_silent", f"no frame for over {SILENT_S:g} s")
        return next(filter(None, (each.fault(now_ns) for each in watched)), None)

    def _read(self, watched: Watched, data: bytes, now_ns: int) -> bool:
        try:
            if not watched.accepts(data, now_ns):
                return False
        except CorruptFrameError as error:
            incident = Incident("can_corrupt", f"{watched.name} was dropped: {error}")
            self.note(incident, now_ns, watched.name)
            return False
        for name, condition in self.layout.takeovers.items():
            if condition.message.name == watched.name and condition.holds(watched.values):
                self._take_over(f"{name} ({condition.path})", now_ns)
        confirm = self.layout.confirm
        if self._asked and confirm is not None and confirm.message.name == watched.name:
            if confirm.holds(watched.values):
                self._granted = True
            elif self._granted:
                self._take_over(f"{confirm.path} no longer confirms our control", now_ns)
        return True

    def _take_over(self, reason: str, now_ns: int) -> None:
        # The first cause is the one to name: a brake also makes the vehicle leave our control.
        self._taken = self.takeover(now_ns) or reason
        self._taken_until_ns = now_ns + nanoseconds(HANDS_OFF_S)

    def _note_manual(self, frame: Frame) -> None:
        """Note the driver's speed, except while we drive and the vehicle does not obey it."""
        if self.layout.manual is None or self._asked:
            return
        message, signal = self.layout.manual
        if frame.address == address_of(message):
            with suppress(CorruptFrameError):
                if holds(signal, value := decoded(message, frame.data)[signal.name]):
                    self._news.append(Manual(value * self.layout.manual_scale))

    def _report(self, fault: Incident | None, now_ns: int) -> None:
        if fault != self._reported_fault:
            self.note(fault or Incident("can_recovered", "the bus is sound again"), now_ns)
            self._reported_fault = fault
