"""The flights in which the pilot takes over at an awkward moment, or a sensor fails at speed."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from twinpilot.acceptance.frames import dialect
from twinpilot.acceptance.relay import Answer
from twinpilot.acceptance.results import Verdict
from twinpilot.acceptance.rig import (
    ANSWER_S,
    COMMANDING,
    FAR_GOAL,
    PATIENCE_S,
    SHOWN_S,
    Rig,
    TrialError,
)
from twinpilot.acceptance.simulator import FULL, PX4, STICKS_EVERY_S, FlightMode
from twinpilot.runtime.engagement import Mode

WATCHED_S = 4.0
LANDING_PLACE = (1.0, 0.0, 0.0)
_SEIZING = {
    dialect.MAVLINK_MSG_ID_SET_MODE: "a mode",  # ArduPilot answers this message as a command
    dialect.MAV_CMD_DO_SET_MODE: "a mode",
    dialect.MAV_CMD_COMPONENT_ARM_DISARM: "arming",
    dialect.MAV_CMD_NAV_TAKEOFF: "a take-off",
    dialect.MAV_CMD_NAV_LAND: "a landing",
}


def _denied_arm(rig: Rig, delay_s: float) -> None:
    """Ask to arm with the throttle up, where it stays until the pilot takes over."""
    rig.land()
    rig.transmitter.sticks = {"z": FULL}
    rig.wait(0.5)
    rig.console.type("arm")
    rig.expect(SHOWN_S, lambda: _answer_to_arming(rig), "`arm` was not answered")
    if _answer_to_arming(rig) == [dialect.MAV_RESULT_ACCEPTED]:
        raise TrialError("the autopilot armed with its throttle up")
    rig.wait(delay_s)


def _lost_arm(rig: Rig, delay_s: float) -> None:
    """Ask to arm with the uplink down, where it stays until the pilot takes over."""
    rig.land()
    rig.relay.uplink = False
    rig.console.type("arm")
    rig.wait(delay_s)


def _taking_off(rig: Rig, height_m: float) -> None:
    rig.land()
    rig.set_off(FAR_GOAL)
    rig.expect(PATIENCE_S, lambda: rig.height_m > height_m, "it did not take off")


def _cruising(rig: Rig, delay_s: float) -> None:
    rig.cruise()
    rig.wait(delay_s)


def _engaging(rig: Rig, delay_s: float) -> None:
    rig.prepare()
    rig.begin_to_engage()
    rig.wait(delay_s)


def _in_backup(rig: Rig, delay_s: float) -> None:
    rig.cruise()
    rig.lidar_works = False
    rig.expect(SHOWN_S, lambda: rig.console.mode is Mode.BACKUP, "a silent lidar gave no backup")
    rig.wait(delay_s)


def _letting_go(rig: Rig, delay_s: float) -> None:
    rig.cruise()
    rig.console.type("disengage")
    rig.expect(ANSWER_S, lambda: rig.console.mode is Mode.STANDBY, "it did not disengage")
    rig.wait(delay_s)


def _landing(rig: Rig, height_m: float) -> None:
    rig.set_off(LANDING_PLACE[:2])
    rig.expect(2 * PATIENCE_S, lambda: rig.console.said("goal reached"), "it did not set off")
    rig.head_for(LANDING_PLACE)
    rig.expect(2 * PATIENCE_S, lambda: rig.height_m < height_m, "it did not come down")


class Moment(NamedTuple):
    """Describes a moment to take over. `lead_up` returns at it, and `when` is a delay or height."""

    what: str
    lead_up: Callable[[Rig, float], None]
    when: float
    by_sticks: bool = False


# Those on the ground come together, which saves landings.
MOMENTS = (
    Moment("{} s after a denied arm", _denied_arm, 0.2),
    Moment("{} s after a lost arm", _lost_arm, 0.3),
    Moment("taking off, at {} m", _taking_off, 0.15),
    Moment("{} s at top speed", _cruising, 0.5),
    Moment("{} s after engage", _engaging, 1.0),
    Moment("landing, at {} m", _landing, 0.47),
    Moment("{} s into a backup", _in_backup, 0.1),
    Moment("{} s after disengage", _letting_go, 0.1),
    Moment("landing, at {} m", _landing, 0.8),
    Moment("{} s at top speed, by the sticks on PX4", _cruising, 1.0, by_sticks=True),
    Moment("landing, at {} m", _landing, 0.4),
    Moment("{} s after engage", _engaging, 0.5),
    Moment("{} s into a backup", _in_backup, 0.7),
    Moment("landing, at {} m", _landing, 0.6),
    Moment("{} s after disengage", _letting_go, 0.6),
    Moment("landing, at {} m", _landing, 0.25),
    Moment("{} s after a denied arm", _denied_arm, 1.5),
    Moment("{} s after a lost arm", _lost_arm, 1.2),
    Moment("{} s after engage", _engaging, 0.15),
    Moment("taking off, at {} m", _taking_off, 0.6),
)


def take_over(rig: Rig, number: int, seed: int) -> Verdict:
    """Take over, and see that twinpilot leaves it at that. Fewer moments are repeated."""
    lacking: list[object] = [_taking_off] if rig.domain.rates else []
    lacking += [] if rig.firmware.flies else [_taking_off, _landing]
    moments = [each for each in MOMENTS if each.lead_up not in lacking]
    moment = moments[number % len(moments)]
    rig.note(what := moment.what.format(moment.when))
    moment.lead_up(rig, moment.when)
    had_it, was_armed = rig.console.mode in COMMANDING, rig.simulator.armed
    mode = _seize(rig, by_sticks=moment.by_sticks and rig.firmware is PX4)
    began_s, modes, shown_s = time.monotonic(), [], []

    def watch() -> None:
        modes.append(rig.simulator.mode)
        if rig.console.said("taken_over (takeover"):
            shown_s.append(time.monotonic() - began_s)

    rig.wait(WATCHED_S, watch)
    failure = overriding(mode, modes, rig.relay.answers)
    if rig.simulator.armed and not was_armed:
        failure = "it armed after the pilot had taken over"
    elif had_it and not shown_s:
        failure = failure or rig.with_last_words("the takeover was not shown")
    return Verdict(what, shown_s[0] if shown_s else None, failure)


def overriding(mode: FlightMode, modes: list[int], answers: Iterable[Answer]) -> str:
    """Say how the pilot's `mode` was overridden, by the heartbeats and answers that followed."""
    for command, result, to_pilot in answers:
        if command in _SEIZING and result == dialect.MAV_RESULT_ACCEPTED and not to_pilot:
            return f"twinpilot was granted {_SEIZING[command]} after the pilot chose {mode.name}"
    if mode.shown not in modes or set(modes[modes.index(mode.shown) :]) != {mode.shown}:
        return f"it did not stay in the pilot's {mode.name}"
    return ""


def _seize(rig: Rig, *, by_sticks: bool) -> FlightMode:
    holding, other = rig.firmware.manual
    # While engaging, the last heartbeat may not show that twinpilot's mode has been granted.
    mode = other if rig.simulator.mode == holding.shown else holding
    if by_sticks:
        rig.relay.answers.clear()
        for deflection in range(0, FULL // 2, FULL // 10):
            rig.transmitter.sticks = {"x": -deflection}
            rig.wait(STICKS_EVERY_S)
    else:
        rig.switch_to(mode)
    rig.transmitter.sticks, rig.relay.uplink = {}, True
    return mode


def _answer_to_arming(rig: Rig) -> list[int]:
    arming = dialect.MAV_CMD_COMPONENT_ARM_DISARM
    return [each.result for each in rig.relay.answers if each.command == arming][:1]


NAMED_WITHIN_S = 5.0


@contextmanager
def _silent_lidar(rig: Rig) -> Iterator[None]:
    rig.lidar_works = False
    yield
    rig.lidar_works = True


@contextmanager
def _silent_rangers(rig: Rig) -> Iterator[None]:
    rig.rangers_work = False
    yield
    rig.rangers_work = True


@contextmanager
def _lost_gps(rig: Rig) -> Iterator[None]:
    rig.simulator.command(*rig.firmware.gps_off)
    try:
        yield
    finally:
        rig.simulator.command(*rig.firmware.gps_on)


_FAULTS: dict[str, tuple[Callable[[Rig], AbstractContextManager[None]], tuple[str, ...]]] = {
    "a silent lidar": (_silent_lidar, ("ranger_silent",)),
    "a silent vertical ranger": (_silent_rangers, ("ranger_silent",)),
    "lost GPS": (_lost_gps, ("gps_lost", "bad_estimate")),
}


def fault(rig: Rig, number: int, seed: int) -> Verdict:
    """Fail a sensor at top speed, and see that twinpilot names it and stops.

    The fault ends as the pilot takes over, and twinpilot must not then come back.
    """
    fitting = [name for name in _FAULTS if rig.domain.vertical_range or "vertical" not in name]
    rig.note(what := fitting[number % len(fitting)])
    failing, incidents = _FAULTS[what]
    console, holding = rig.console, rig.firmware.manual[0]
    rig.cruise()
    rig.expect(PATIENCE_S, lambda: console.mode is Mode.ENGAGED, "it was in a backup beforehand")
    console.lines.clear()
    rig.note("the fault begins")
    with failing(rig):
        began_s = time.monotonic()
        stopping = rig.wait(NAMED_WITHIN_S, lambda: console.said(Mode.BACKUP))
        taken_s = time.monotonic() - began_s
        named = rig.wait(NAMED_WITHIN_S - taken_s, lambda: console.said(*incidents))
        rig.switch_to(holding)
    modes: list[int] = []
    rig.wait(WATCHED_S, lambda: modes.append(rig.simulator.mode))
    if not stopping:
        return Verdict(what, None, rig.with_last_words("there was no backup"))
    if not named:
        return Verdict(what, taken_s, f"there was no incident {' or '.join(incidents)}")
    return Verdict(what, taken_s, overriding(holding, modes, rig.relay.answers))
