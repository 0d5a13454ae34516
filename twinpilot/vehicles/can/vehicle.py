"""Joins the session to the bus. Frames go out only when the helm sends a setpoint."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.settings import UnusedKeys, changed
from twinpilot.runtime.types import Setpoint, nanoseconds
from twinpilot.runtime.vehicle import Finding, Incident, Status
from twinpilot.vehicles.can.findings import bus_findings, timeout_finding
from twinpilot.vehicles.can.layout import Layout
from twinpilot.vehicles.can.quantities import limits_of
from twinpilot.vehicles.can.session import Session
from twinpilot.vehicles.can.settings import CanSettings
from twinpilot.vehicles.can.transport import BusError, Transport
from twinpilot.vehicles.context import VehicleContext

USUAL_PERIOD_S = 0.02
FLOODED_S = 0.1


class CanVehicle:
    senses = False

    def __init__(self, context: VehicleContext) -> None:
        settings = self._settings = CanSettings(**context.block)
        if (robot := context.domain.robot) is None or context.drivetrain is None:
            problem = f"CAN takes speeds and turns, and the domain '{context.domain.name}' has none"
            raise SettingError("vehicle.name", problem)
        self._drivetrain, self._transport = context.drivetrain, Transport(settings)
        layout = Layout(settings, limits_of(robot.motion_limits(settings)))
        self._session = Session(layout)
        period_s = settings.period or layout.cycle_s or USUAL_PERIOD_S
        self.period_s = min(period_s, context.drivetrain.period_s)
        if 0 < settings.command_timeout <= self.period_s:
            raise SettingError(
                "vehicle.period",
                f"a command every {self.period_s:g} s is too few for vehicle.command_timeout "
                f"({settings.command_timeout:g} s); set a shorter period",
            )
        self._behind_since_ns: int | None = None

    @staticmethod
    def unused_keys(_: Domain, block: Mapping[str, Any]) -> Iterator[UnusedKeys]:
        if (settings := CanSettings(**block)).interface == "socketcan":
            why = "SocketCAN's is set with `ip link`"
            yield UnusedKeys(changed(settings, "vehicle", "bitrate"), why, ("vehicle.interface",))

    def open(self) -> None:
        layout = self._session.layout
        self._transport.open(fd=layout.fd, switched=layout.switched)

    def poll(self, now_ns: int) -> Status:
        session, arrivals = self._session, self._transport.receive()
        for frame in arrivals.frames:
            session.receive(frame, now_ns)
        for _ in range(arrivals.error_frames):
            session.note(Incident("can_error_frame", "the controller reports bus errors"), now_ns)
        if arrivals.failure:
            session.note_trouble(Incident("can_read_failed", arrivals.failure), now_ns)
        self._watch_backlog(arrivals.more, now_ns)
        return session.status(now_ns)

    def engage(self, now_ns: int) -> None:
        self._session.engage()

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        for frame in self._session.frames(self._drivetrain.motion(setpoint, now_ns)):
            try:
                self._transport.send(frame)
            except BusError as error:
                self._session.note_trouble(Incident("can_send_failed", str(error)), now_ns)

    def release(self, stop: Setpoint, now_ns: int) -> None:
        self._session.release()
        if stop:
            self.send(stop, now_ns)

    def close(self) -> None:
        self._transport.close()

    def findings(self, now_ns: int) -> list[Finding]:
        return [
            *bus_findings(self._session, self._transport.name, now_ns),
            timeout_finding(self._settings.command_timeout, self.period_s),
        ]

    def _watch_backlog(self, behind: bool, now_ns: int) -> None:
        """Frames that wait in a queue look fresh when read, and a brake may be among them."""
        if not behind:
            self._behind_since_ns = None
        elif self._behind_since_ns is None:
            self._behind_since_ns = now_ns
        elif now_ns - self._behind_since_ns > nanoseconds(FLOODED_S):
            flooded = Incident("can_flooded", "frames come faster than they can be read")
            self._session.note_trouble(flooded, now_ns)
