"""One link, with no I/O: it is given bytes and the time, and gives bytes and a status."""

from __future__ import annotations

import math
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.mavlink.autopilot import Autopilot
from twinpilot.vehicles.mavlink.codec import HEARTBEAT, SETPOINTS, Codec, Frame, Incidents
from twinpilot.vehicles.mavlink.firmware import UnfitError, firmware_for
from twinpilot.vehicles.mavlink.settings import MavlinkSettings
from twinpilot.vehicles.mavlink.signing import Signer
from twinpilot.vehicles.robot import BodySpec, SensorFusion

HEARTBEAT_S = 1.0
_OUR_HEARTBEAT = (18, 8, 0, 0, 4)  # an onboard computer that is no autopilot, and is active


class Session:
    """Finds the autopilot on a link, and passes its messages on.

    There is an `autopilot` once a fitting one has been heard. What is to be sent is in `codec`, and
    where to in `roster`.
    """

    def __init__(
        self,
        context: VehicleContext,
        body: BodySpec,
        settings: MavlinkSettings,
        fusion: SensorFusion,
        signer: Signer | None,
    ) -> None:
        self._context, self._settings, self._fusion = context, settings, fusion
        self._body = body
        self.incidents = Incidents()
        self.codec = Codec(settings.component, signer, self.incidents)
        self.codec.join(settings.system or 1)
        self.roster = Roster(settings.system, settings.component, self.incidents)
        self.autopilot: Autopilot | None = None
        self.unfit = ""
        self._heartbeat_due_ns = 0

    def receive(self, data: bytes, sender: Any, now_ns: int) -> None:
        """Take a datagram from `sender`, or with None a piece of a stream."""
        for frame in self.codec.read(data, now_ns, whole=sender is not None):
            idle = self.autopilot is None or self.autopilot.control is None
            if not (self.roster.admits(frame, sender, now_ns, may_move=idle) and frame.message):
                continue
            who = frame.system, frame.component
            if self.autopilot is None and frame.id == HEARTBEAT and who == self.roster.ours:
                self._greet(who, frame.message, now_ns)
            if self.autopilot is not None:
                self.autopilot.receive(frame, now_ns)

    def poll(self, now_ns: int) -> Status:
        if now_ns >= self._heartbeat_due_ns:
            self.codec.write("heartbeat", now_ns, *_OUR_HEARTBEAT)
            self._heartbeat_due_ns = now_ns + nanoseconds(HEARTBEAT_S)
        self.roster.tick(now_ns)
        status = self.autopilot.poll(now_ns, lost=self.roster.lost) if self.autopilot else Status()
        return status._replace(
            objection=self.objection(now_ns) or status.objection,
            fault=self.roster.fault(now_ns) or status.fault,
            news=self.incidents.take(),
        )

    def objection(self, now_ns: int) -> str:
        """Say why there is not exactly one autopilot to talk to, if there is not."""
        objection = self.roster.objection(now_ns)
        if self.roster.ours is None:
            return f"{objection} (at {self._settings.url})"
        return objection or self.unfit

    def _greet(self, who: tuple[int, int], heartbeat: Any, now_ns: int) -> None:
        self.codec.join(who[0])
        try:
            firmware = firmware_for(heartbeat.autopilot, heartbeat.type, self._body.kind)
        except UnfitError as error:
            self.unfit = str(error)
            self.incidents.note("wrong_vehicle", self.unfit, now_ns)
            return
        parts = self._context, self._body, self._settings, self._fusion, self.codec, self.incidents
        self.autopilot, self.unfit = Autopilot(firmware, who, *parts, now_ns), ""
        self.incidents.note("connected", f"{firmware.name}, system {who[0]}", now_ns)


LOST_S = 1.5
TWIN_S = 5.0
RIVAL_S = 1.5  # for which another sender's setpoint counts
LOSS_COUNTED_OVER, NOTABLE_LOSS = 200, 0.1
OVERTAKEN_BY = 16  # at most; a longer step back in the count is a gap that has wrapped round
_NO_AUTOPILOT, _GROUND_STATION = 8, 6
_NO_VEHICLES = (_GROUND_STATION, 18, 26, 27, 30)  # and computer, gimbal, transponder, camera
MOST_STATIONS = 8


def _is_autopilots(frame: Frame) -> bool:
    heartbeat = frame.message if frame.id == HEARTBEAT else None
    return heartbeat is not None and (
        heartbeat.autopilot != _NO_AUTOPILOT and heartbeat.type not in _NO_VEHICLES
    )


class Roster:
    """Keeps track of who is on the link: our autopilot, how well it is heard, and who else.

    `ours` is a system and a component. `address` is where to send, or None on a serial port.
    """

    def __init__(self, system: int | None, component: int, incidents: Incidents) -> None:
        self._wanted, self._component, self._incidents = system, component, incidents
        self._stations: set[tuple[int, int]] = set()
        self._rival, self._rival_ns = "", -math.inf
        self.ours: tuple[int, int] | None = None
        self.address: Any = None
        self.lost, self.loss = False, 0.0
        self._others: set[int] = set()
        self._heard_ns, self._twin_ns = 0, -math.inf
        self._sequence: int | None = None
        self._came = self._missed = 0

    def admits(self, frame: Frame, sender: Any, now_ns: int, *, may_move: bool) -> bool:
        """Whether it is from our vehicle. A lost link `may_move` to its autopilot's new address."""
        if self.ours is None:
            self.address = sender  # one that signs may need our time before we can believe it
        if _is_autopilots(frame):
            self._meet(frame, sender, now_ns, may_move)
        elif frame.message is not None and sender == self.address:
            self._overhear(frame, now_ns)
        if self.ours is None or frame.system != self.ours[0] or sender != self.address:
            return False
        if frame.component == self.ours[1]:
            self._count(frame.sequence, now_ns)
            if frame.message is not None:
                self._hear(now_ns)
        return True

    def tick(self, now_ns: int) -> None:
        if self.ours and not self.lost and now_ns - self._heard_ns > nanoseconds(LOST_S):
            self.lost, self._sequence = True, None
            self._incidents.note("link_lost", f"the autopilot is silent for {LOST_S:g} s", now_ns)

    def objection(self, now_ns: int) -> str:
        others = ", ".join(map(str, sorted(self._others)[:8]))
        if self.ours is None:
            only = f" from system {self._wanted}, only from {others}" if others else ""
            return f"no autopilot's heartbeat has come{only}"
        if self.lost:
            return "the link to the autopilot is lost"
        if others and self._wanted is None:
            return f"systems {self.ours[0]} and {others} are autopilots; set vehicle.system to one"
        if now_ns - self._twin_ns < nanoseconds(TWIN_S):
            return f"two autopilots are system {self.ours[0]}; give each an id of its own"
        return ""

    def fault(self, now_ns: int) -> str:
        if self.lost:
            return "the link to the autopilot is lost"
        return self._rival if now_ns - self._rival_ns < nanoseconds(RIVAL_S) else ""

    def _overhear(self, frame: Frame, now_ns: int) -> None:
        """Name a ground station, and whoever else sends our vehicle setpoints."""
        who = frame.system, frame.component
        name = f"system {frame.system}, component {frame.component},"
        if frame.id == HEARTBEAT and frame.message.type == _GROUND_STATION:
            if who not in self._stations and len(self._stations) < MOST_STATIONS:
                self._stations.add(who)
                self._incidents.tell("ground_station", f"{name} shares the link")
        elif frame.id in SETPOINTS and self.ours is not None:
            system = self.ours[0]
            if frame.message.target_system in (0, system) and who != (system, self._component):
                self._rival, self._rival_ns = f"{name} also sends the vehicle setpoints", now_ns
                self._incidents.note("other_sender", self._rival, now_ns)

    def _meet(self, frame: Frame, sender: Any, now_ns: int, may_move: bool) -> None:
        who = frame.system, frame.component
        if self.ours is None and frame.system and self._wanted in (None, frame.system):
            self.ours = who
        elif self.ours is None or frame.system != self.ours[0]:
            self._others.add(frame.system)
            text = f"system {frame.system} is another autopilot, and is ignored"
            self._incidents.note("stranger", text, now_ns)
        elif who == self.ours and sender != self.address:
            if self.lost and may_move:
                self.address, self._twin_ns = sender, -math.inf
                self._incidents.note("link_moved", f"the autopilot is now at {sender}", now_ns)
            else:
                self._twin_ns = now_ns
                text = f"{sender} also claims to be system {frame.system}, and is ignored"
                self._incidents.note("stranger", text, now_ns)

    def _hear(self, now_ns: int) -> None:
        if self.lost:
            silent_s = (now_ns - self._heard_ns) * 1e-9
            self._incidents.note("link_back", f"after {silent_s:.1f} s", now_ns)
        self.lost, self._heard_ns = False, now_ns

    def _count(self, sequence: int, now_ns: int) -> None:
        missed = 0 if self._sequence is None else (sequence - self._sequence - 1) % 256
        if missed >= 256 - OVERTAKEN_BY:
            return
        self._sequence, self._came, self._missed = sequence, self._came + 1, self._missed + missed
        if (sent := self._came + self._missed) >= LOSS_COUNTED_OVER:
            self.loss, self._came, self._missed = self._missed / sent, 0, 0
            if self.loss >= NOTABLE_LOSS:
                text = f"about {round(self.loss, 1):.0%} of the autopilot's messages are lost"
                self._incidents.note("packet_loss", text, now_ns)
