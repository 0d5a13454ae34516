"""What `twinpilot doctor` says of the link and of the autopilot's failsafes."""

from __future__ import annotations

from collections.abc import Iterator

from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.vehicle import Finding
from twinpilot.vehicles.mavlink import codec as ids
from twinpilot.vehicles.mavlink.autopilot import Autopilot
from twinpilot.vehicles.mavlink.roster import NOTABLE_LOSS
from twinpilot.vehicles.mavlink.session import Session
from twinpilot.vehicles.mavlink.settings import MavlinkSettings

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
    "bad_telemetry": "wait for the autopilot's estimator, or restart it",
}


def examine(
    session: Session, settings: MavlinkSettings, domain: NavigationSettings, now_ns: int
) -> Iterator[Finding]:
    yield _link(session, settings, now_ns)
    for code, fix in _TROUBLE_FIXES.items():
        # A serial port is opened in the middle of a message.
        harmless = code == "garbage" and session.roster.ours and session.roster.loss < NOTABLE_LOSS
        if code in session.incidents.latest and not harmless:
            yield Finding("link", session.incidents.latest[code], fix)
    if session.unfit:
        yield Finding("firmware", session.unfit, "take the scenario that is meant for this vehicle")
    if (autopilot := session.autopilot) is None:
        return
    firmware, armed = autopilot.firmware, "armed" if autopilot.armed else "disarmed"
    yield Finding("firmware", f"{firmware.name}, {armed}, in {firmware.mode_name(autopilot.mode)}")
    yield from _rates(autopilot, domain, now_ns)
    yield from _failsafes(autopilot)
    if firmware.flies:
        yield _stale_turn(domain, autopilot.allowed_s)


def _link(session: Session, settings: MavlinkSettings, now_ns: int) -> Finding:
    roster = session.roster
    if objection := roster.objection(now_ns):
        fix = f"see that one autopilot sends to {settings.url}, and that vehicle.system is its id"
        return Finding("link", objection, fix)
    found = f"{settings.url}, {'signed' if settings.signing else 'not signed'}"
    fix = f"check the cable or the radio, or {_BANDWIDTH}" * (roster.loss >= NOTABLE_LOSS)
    return Finding("link", f"{found}, {roster.loss:.0%} of messages lost", fix)


def _rates(autopilot: Autopilot, domain: NavigationSettings, now_ns: int) -> Iterator[Finding]:
    streams = autopilot.streams
    for each, wanted_hz in streams.wanted_hz.items():
        found = f"{streams.measured_hz.get(each, 0.0):.0f} Hz; asked for {wanted_hz:g}"
        yield Finding(
            ids.NAMES[each], found, _SLOW_STREAM_FIXES.get(each, "") * streams.is_slow(each)
        )
    if ids.DISTANCE_SENSOR in streams.wanted_hz:
        found = f"OBSTACLE_DISTANCE at {streams.measured_hz.get(ids.OBSTACLE_DISTANCE, 0.0):.0f} Hz"
        fix = "set vehicle.ranger to the component that sends it, or `vehicle.ranges: ros`"
        lacking = domain.scan.source != "none" and not autopilot.rangers.scans(now_ns)
        yield Finding("ranges", found, fix * lacking)


def _failsafes(autopilot: Autopilot) -> Iterator[Finding]:
    firmware, parameters = autopilot.firmware, autopilot.parameters
    stands_s = parameters.values.get(firmware.timeout)
    found = "unread" if stands_s is None else f"{stands_s:g}: seconds for which a setpoint stands"
    yield Finding(firmware.timeout, found, parameters.timeout_objection(autopilot.allowed_s))
    for each in firmware.parameters:
        if (value := parameters.values.get(each.name)) is None:
            yield Finding(each.name, f"warning: it could not be read; check {each.meaning}")
        else:
            yield Finding(each.name, f"{value:g}: {each.meaning}", each.fix * (not each.fit(value)))


def _stale_turn(domain: NavigationSettings, stands_s: float) -> Finding:
    """The gate takes a velocity to turn with the body, but an autopilot holds its direction."""
    off_m_per_turn = domain.max_speed * stands_s**2 / 2
    off_m = off_m_per_turn * domain.max_turn_rate
    found = f"if the link fails in a turn, the drone may end {off_m:.2f} m off the checked path"
    fix = (
        f"lower domain.max_turn_rate to {domain.margin / off_m_per_turn:.2g}, or else lower "
        "domain.max_speed or vehicle.command_timeout, or raise domain.margin"
    )
    return Finding("turning", found, fix * (off_m > domain.margin + 0.01))
