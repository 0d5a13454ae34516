"""What `twinpilot doctor` is told about the bus, from listening alone."""

from __future__ import annotations

from twinpilot.runtime.vehicle import Finding
from twinpilot.vehicles.can.session import Session
from twinpilot.vehicles.can.watching import Watched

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
