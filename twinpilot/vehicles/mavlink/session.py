"""One link, with no I/O: it is given bytes and the time, and gives bytes and a status."""

from __future__ import annotations

from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.mavlink.autopilot import Autopilot
from twinpilot.vehicles.mavlink.codec import HEARTBEAT, Codec
from twinpilot.vehicles.mavlink.firmware import UnfitError, firmware_for
from twinpilot.vehicles.mavlink.incidents import Incidents
from twinpilot.vehicles.mavlink.roster import Roster
from twinpilot.vehicles.mavlink.settings import MavlinkSettings
from twinpilot.vehicles.mavlink.signing import Signer
from twinpilot.vehicles.robot import BodySpec, SensorFusion

HEARTBEAT_S = 1.0
_OUR_HEARTBEAT = (18, 8, 0, 0, 4)  # an onboard computer that is no autopilot, and is active


class Session:
    """There is an `autopilot` once a fitting one has been heard. What is to be sent is in `codec`,
    and where to in `roster`."""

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
        """A datagram from `sender`, or with None a piece of a stream."""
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
        """Why there is not exactly one autopilot to talk to."""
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
