"""The CAN plug-in, and what it tells `twinpilot doctor` from listening alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.settings import UnusedKeys, changed
from twinpilot.runtime.types import Setpoint, nanoseconds
from twinpilot.runtime.vehicle import Finding, Incident, Status
from twinpilot.vehicles.can.commands import limits_of
from twinpilot.vehicles.can.layout import Layout, Watched
from twinpilot.vehicles.can.session import Session
from twinpilot.vehicles.can.settings import CanSettings
from twinpilot.vehicles.can.transport import BusError, Transport
from twinpilot.vehicles.context import VehicleContext

USUAL_PERIOD_S = 0.02
FLOODED_S = 0.1


class CanVehicle:
    """Joins a session to the bus. Frames go out only when the gate's host sends a setpoint."""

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
        """Report a backlog: queued frames look fresh when read, and a brake may be among them."""
        if not behind:
            self._behind_since_ns = None
        elif self._behind_since_ns is None:
            self._behind_since_ns = now_ns
        elif now_ns - self._behind_since_ns > nanoseconds(FLOODED_S):
            flooded = Incident("can_flooded", "frames come faster than they can be read")
            self._session.note_trouble(flooded, now_ns)


MOST_FLAWED_SHARE = 0.02
RATE_TOLERANCE = 0.5


def bus_findings(session: Session, name: str, now_ns: int) -> list[Finding]:
    listened_s = max((now_ns - (session.began_ns or now_ns)) * 1e-9, 1e-3)
    return [
        _traffic(session, name, listened_s),
        *(_message(each, listened_s, now_ns) for each in session.layout.watched.values()),
        _takeover(session, now_ns),
    ]


def timeout_finding(stated_s: float, period_s: float) -> Finding:
    if not stated_s:
        return Finding(
            "CAN failsafe",
            "the scenario does not say how long the vehicle keeps a command",
            "on stands, pull the plug while the wheels turn, see that it brakes, and set "
            "vehicle.command_timeout to the time that it took to begin",
        )
    found = f"stated, not measured: it stops {stated_s:g} s after the last command"
    return Finding("CAN failsafe", f"{found}; they go every {period_s:g} s")


def _traffic(session: Session, name: str, listened_s: float) -> Finding:
    frames, errors = session.tally["frames"], session.tally["can_error_frame"]
    found = f"{name}: {frames / listened_s:.0f} frames a second, {errors} error frames"
    wiring = "check the bitrate, the wires and both 120 ohm terminators"
    if session.tally["troubles"]:
        return Finding("CAN bus", f"{found}; {session.trouble}", f"check the adapter; {wiring}")
    if not frames and session.layout.watched:
        return Finding("CAN bus", found, f"switch the vehicle on; {wiring}")
    return Finding("CAN bus", found, wiring if errors > MOST_FLAWED_SHARE * frames else "")


def _message(watched: Watched, listened_s: float, now_ns: int) -> Finding:
    frames, corrupt, skips = (watched.tally[each] for each in ("frames", "corrupt", "skips"))
    key, fault, fix = f"vehicle.watch.{watched.name}", watched.fault(now_ns), ""
    found = f"{frames / listened_s:.0f} Hz of {1 / watched.period_s:g}"
    found += f", {corrupt} corrupt, {skips} counter skips"
    if not frames:
        fix = "check that the DBC is this vehicle's, and that this is the bus with that message"
    elif corrupt > MOST_FLAWED_SHARE * frames:
        found += f" ({watched.flaw})"
        fix = f"check {key}.checksum, and the message in the DBC"
    elif skips > max(MOST_FLAWED_SHARE * frames, 1):
        fix = f"check {key}.counter, and that only one node sends the message"
    elif frames / listened_s < RATE_TOLERANCE / watched.period_s:
        fix = f"if that is its usual rate, set {key}.period to {listened_s / frames:.2g}"
    elif fault is not None:
        found, fix = f"{found}; {fault.text}", "find why its sender stopped"
    return Finding(f"CAN {watched.name}", found, fix)


def _takeover(session: Session, now_ns: int) -> Finding:
    if taken := session.takeover(now_ns):
        fix = "let go of the controls, or stop that node; if neither, check vehicle.takeover"
        return Finding("CAN takeover", f"held now: {taken}", fix)
    if not session.layout.takeovers:
        fix = "name the brake's signal, like vehicle.takeover: {brake: MESSAGE.Signal}"
        return Finding("CAN takeover", "no signal lets a person take over", fix)
    return Finding(
        "CAN takeover", f"by {', '.join(session.layout.takeovers)}; none is seen to be held"
    )
