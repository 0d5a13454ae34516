"""The MAVLink plug-in, and what it tells `twinpilot doctor` of link, sensors and parameters."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

from twinpilot.runtime import thrust_and_rates
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.settings import UnusedKeys, changed
from twinpilot.runtime.standard_readings import SITE
from twinpilot.runtime.types import Setpoint, SkillCall, SkillResult
from twinpilot.runtime.vehicle import Finding, Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.mavlink import codec as ids
from twinpilot.vehicles.mavlink.autopilot import Autopilot
from twinpilot.vehicles.mavlink.commands import Streams
from twinpilot.vehicles.mavlink.ranges import ABOVE, BELOW
from twinpilot.vehicles.mavlink.senses import RANGER_SILENT_S, Battery, Senses
from twinpilot.vehicles.mavlink.session import NOTABLE_LOSS, Session
from twinpilot.vehicles.mavlink.settings import MavlinkSettings, parse_url
from twinpilot.vehicles.mavlink.signing import Signer, signing_key
from twinpilot.vehicles.mavlink.telemetry import FIX_3D, position_m
from twinpilot.vehicles.mavlink.throttle import Rates, Throttle
from twinpilot.vehicles.mavlink.transport import Transport, open_transport
from twinpilot.vehicles.robot import BodySpec, RangingRobot

LONGEST_RATES_S = 0.2


class MavlinkVehicle:
    """Joins a session to the transport that carries its bytes, and does the `mavlink` skills."""

    senses, period_s = True, 0.1

    def __init__(self, context: VehicleContext) -> None:
        settings = self._settings = MavlinkSettings.model_validate(dict(context.block))
        domain = context.domain
        if not isinstance(domain.robot, RangingRobot) or context.drivetrain is None:
            raise SettingError("vehicle.name", "mavlink needs the navigation domain")
        if "tracks" in settings.topics and settings.ranges != "ros":
            problem = "tracks come from ROS only with the ranges; set vehicle.ranges to ros"
            raise SettingError("vehicle.topics.tracks", problem)
        self._body, self._drivetrain = domain.robot.body, context.drivetrain
        if self._body.rates and context.gate.command_timeout > LONGEST_RATES_S:
            problem = (
                f"rates that go on after the gate has died would turn the drone over; set it, and "
                f"the autopilot's own timeout, to {LONGEST_RATES_S:g} or less"
            )
            raise SettingError("vehicle.command_timeout", problem)
        self.ranges = domain.robot.range_sensors(context)
        key = signing_key(settings)
        signer = Signer(key, time.time_ns() - time.monotonic_ns()) if key else None
        self._session = Session(context, self._body, settings, self.ranges.fusion, signer)
        self._transport: Transport | None = None
        self.skills = tuple(context.mavlink_skills)

    @staticmethod
    def unused_keys(_: Domain, block: Mapping[str, Any]) -> Iterator[UnusedKeys]:
        if (settings := MavlinkSettings(**block)).ranges == "ros":
            why = "the ranges come from ROS"
            yield UnusedKeys(changed(settings, "vehicle", "ranger"), why, ("vehicle.ranges",))

    def open(self) -> None:
        self._transport = open_transport(parse_url(self._settings.url), self._session.incidents)

    def poll(self, now_ns: int) -> Status:
        for data, sender in self._transport.read(now_ns) if self._transport else ():
            self._session.receive(data, sender, now_ns)
        status = self._session.poll(now_ns)
        self._flush()
        return status

    def arm(self, now_ns: int) -> str:
        autopilot, objection = self._session.autopilot, self._session.objection(now_ns)
        return objection if objection or autopilot is None else autopilot.arm(now_ns)

    def engage(self, now_ns: int) -> None:
        if autopilot := self._session.autopilot:
            autopilot.engage(now_ns)

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        if autopilot := self._session.autopilot:
            autopilot.send(self._command(setpoint, now_ns), now_ns)
            self._flush()

    def release(self, stop: Setpoint, now_ns: int) -> None:
        if autopilot := self._session.autopilot:
            autopilot.release(now_ns, stopping=bool(stop))
            self._flush()

    def start(self, call: SkillCall, now_ns: int) -> None:
        if autopilot := self._session.autopilot:
            autopilot.payload.start(call, now_ns)

    def results(self, now_ns: int) -> list[SkillResult]:
        autopilot = self._session.autopilot
        return autopilot.payload.take_results() if autopilot else []

    def cancel(self) -> None:
        if autopilot := self._session.autopilot:
            autopilot.payload.break_off("it was called off")
            autopilot.payload.take_results()

    def findings(self, now_ns: int) -> list[Finding]:
        return list(examine(self._session, self._settings, self._body, now_ns))

    def close(self) -> None:
        if autopilot := self._session.autopilot:
            autopilot.leave()
            self._flush()
        transport, self._transport = self._transport, None
        if transport is not None:
            transport.close()

    def _command(self, setpoint: Setpoint, now_ns: int) -> Motion | Rates:
        if self._body.rates is None:
            return self._drivetrain.motion(setpoint, now_ns)
        return Motion() if setpoint == thrust_and_rates.HOLD else Rates(*setpoint)

    def _flush(self) -> None:
        for frame in self._session.codec.take():
            if self._transport is not None:
                self._transport.write(frame, self._session.roster.address)


_BANDWIDTH = "raise the link's baud rate, and see that no ground station on it sets the rates"
_SLOW_STREAM_FIXES = {
    ids.POSITION: f"wait until the autopilot has a position estimate; or {_BANDWIDTH}",
    ids.ATTITUDE: _BANDWIDTH,
    ids.LANDED_STATE: _BANDWIDTH,
}
_TROUBLE_FIXES = {
    "bad_signature": "give the autopilot the same key, and have it sign what it sends",
    "garbage": "check the baud rate, and that the port speaks MAVLink alone",
    "telemetry_late": f"{_BANDWIDTH}; a simulator has to keep real time",
    "other_sender": "end that program, since only one can steer",
    "bad_telemetry": "wait for the autopilot's estimator, or restart it",
}


def examine(
    session: Session, settings: MavlinkSettings, body: BodySpec, now_ns: int
) -> Iterator[Finding]:
    yield _link(session, settings, now_ns)
    for code, fix in _TROUBLE_FIXES.items():
        # A serial port is opened in the middle of a message.
        harmless = code == "garbage" and session.roster.ours and session.roster.loss < NOTABLE_LOSS
        if code in session.incidents.latest and not harmless:
            yield Finding("link", session.incidents.latest[code], fix)
    if session.unfit:
        fix = "take px4 or ardupilot for a multirotor, and ardupilot-rover for a rover"
        yield Finding("firmware", session.unfit, fix)
    if (autopilot := session.autopilot) is None:
        return
    firmware, news, senses = autopilot.firmware, autopilot.heartbeats, autopilot.senses
    armed = "armed" if news.armed else "disarmed"
    yield Finding("firmware", f"{firmware.name}, {armed}, in {firmware.mode_name(news.mode)}")
    yield from _rates(autopilot.streams, now_ns)
    yield _estimate(senses)
    if senses.tie.origin is not None:
        yield _site(senses)
    yield _battery(senses.battery)
    if settings.ranges == "vehicle" and body.has_scan:
        yield _level_ranges(autopilot, now_ns)
    if settings.ranges == "vehicle" and firmware.flies:
        yield _vertical_ranges(senses, body)
    if body.rates:
        yield _hover(autopilot.throttle)
    yield from autopilot.setup.findings()


def _link(session: Session, settings: MavlinkSettings, now_ns: int) -> Finding:
    roster = session.roster
    if objection := roster.objection(now_ns):
        fix = f"see that one autopilot sends to {settings.url}, and that vehicle.system is its id"
        return Finding("link", objection, fix)
    found = f"{settings.url}, {'signed' if settings.signing else 'not signed'}"
    fix = f"check the cable or the radio, or {_BANDWIDTH}" if roster.loss >= NOTABLE_LOSS else ""
    return Finding("link", f"{found}, {roster.loss:.0%} of messages lost", fix)


def _rates(streams: Streams, now_ns: int) -> Iterator[Finding]:
    for each, fix in _SLOW_STREAM_FIXES.items():
        if each in streams.wanted_hz:
            rate_hz = streams.measured_hz(each, now_ns)
            found = f"{rate_hz:.0f} Hz; asked for {streams.wanted_hz[each]:g}"
            yield Finding(ids.NAMES[each], found, fix if streams.is_slow(each, now_ns) else "")


def _estimate(senses: Senses) -> Finding:
    estimator = senses.estimator
    if trouble := estimator.trouble(senses.link_s):
        return Finding("estimator", trouble.text, "wait for a fix in the open, or mend that sensor")
    if estimator.verdict is None:
        return Finding(
            "estimator", "warning: it reports nothing, so a bad estimate would go unseen"
        )
    gps = estimator.gps
    fixed = gps is not None and gps.fix_type >= FIX_3D
    source = f"a GPS fix on {gps.satellites_visible} satellites" if fixed else "no GPS fix"
    return Finding("estimator", f"it has a position, with {source}")


def _site(senses: Senses) -> Finding:
    if objection := senses.tie.objection(senses.link_s):
        return Finding("site", objection, "get a fix in the open, and check domain.origin")
    local_m = (position_m(senses.telemetry.position) + senses.site.offset_m)[:2]
    east_m, north_m = local_m + senses.tie.readings[SITE][:2]
    return Finding("site", f"the vehicle is at {east_m:.1f} m east and {north_m:.1f} m north")


def _battery(battery: Battery) -> Finding:
    return Finding("battery", str(battery), "charge or change it" if battery.is_low else "")


def _hover(throttle: Throttle) -> Finding:
    if throttle.hover is None:
        return Finding("hover thrust", "it is measured once the drone hovers")
    return Finding("hover thrust", f"{throttle.hover:.0%} throttle")


def _level_ranges(autopilot: Autopilot, now_ns: int) -> Finding:
    if not autopilot.senses.rangers.scans(now_ns):
        fix = (
            "set vehicle.ranger to the component that sends OBSTACLE_DISTANCE, or vehicle.ranges "
            "to ros; with no such sensor, set domain.scan.source to none and declare "
            "domain.surveyed"
        )
        return Finding("ranges", "neither OBSTACLE_DISTANCE nor level DISTANCE_SENSORs come", fix)
    if rate_hz := autopilot.streams.measured_hz(ids.OBSTACLE_DISTANCE, now_ns):
        return Finding("ranges", f"OBSTACLE_DISTANCE at {rate_hz:.0f} Hz")
    return Finding("ranges", "the autopilot's own sectors, too coarse for a way between trees")


def _vertical_ranges(senses: Senses, body: BodySpec) -> Finding:
    """Check that a drone can know the room above it to take off, and that below it to land."""
    heard_s = senses.rangers.heard_s
    up, down = (senses.link_s - heard_s.get(n, -math.inf) < RANGER_SILENT_S for n in (ABOVE, BELOW))
    found = ", ".join(
        f"{'a' if heard else 'no'} DISTANCE_SENSOR {way}"
        for way, heard in (("downward", down), ("upward", up))
    )
    fix = ""
    if not body.has_surveyed_area and not (up or body.has_headroom):
        fix = "it cannot take off; declare domain.headroom or domain.surveyed, or fit one upward"
    elif not body.has_surveyed_area and not down:
        fix = "it cannot descend or land; fit one downward, or declare domain.surveyed"
    elif not body.has_vertical_rangers and not body.has_surveyed_area:
        fix = "set domain.vertical_range to how far they reach, in metres"
    return Finding("vertical ranges", found, fix)
