"""A recorded drive, as the speeds that were measured and those that were commanded.

Times are those at which messages arrived, since that is where the gate starts counting too.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from twinpilot.config.scenario import ROS_ROBOT, Scenario
from twinpilot.config.vehicles import vehicle_settings
from twinpilot.records.finding import readable, records_of
from twinpilot.records.reader import GAP, Record
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import DRIVING, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.standard_readings import forward_speed_mps, ground_speed_mps
from twinpilot.runtime.types import Command, Readings, Reset, State
from twinpilot.runtime.vehicle import Manual
from twinpilot.vehicles.topics.bag import Bag
from twinpilot.vehicles.topics.commands import COMMAND_FORMS
from twinpilot.vehicles.topics.drive import states_in
from twinpilot.vehicles.topics.poses import poses_for

MASKED_S = 0.25  # for which a mux ignores other commands after the driver's
_FORMS = {form.message_type: form for form in COMMAND_FORMS.values()}

Samples = list[tuple[float, float]]
"""Seconds, and speeds in m/s: forward ones, or a drone's in any level direction."""


class Drive(NamedTuple):
    speeds: Samples
    commands: Samples
    flies: bool = False

    def note_speed(self, at_s: float, readings: Readings) -> None:
        speed_of = ground_speed_mps if self.flies else forward_speed_mps
        self.speeds.append((at_s, speed_of(readings)))


def drives_in(path: Path, scenario: Scenario, domain: Domain, *, flies: bool) -> list[Drive]:
    """A bag is one drive, and so is each episode of a record, or of a folder's records."""
    path = path.expanduser()
    if not path.exists():
        raise InputError(f"{path}: there is no such bag or record")
    if _is_record(path):
        records = records_of(domain, [path])
        return [drive for record in records for drive in _episodes(readable(record), flies)]
    bag = Bag(path)
    drive = Drive([], _commanded(bag, scenario), flies)
    list(states_in(bag, _Speedometer(scenario, drive), vehicle_settings(scenario).topics))
    return [drive]


def _is_record(path: Path) -> bool:
    if (path / "metadata.yaml").exists():
        return False
    with suppress(InputError):
        return bool(Record(path))
    return False


def _episodes(entries: Iterable[Entry], flies: bool) -> Iterator[Drive]:
    """A simulation has no modes. On a vehicle, the gate's commands count only while it drives."""
    drive, mode = Drive([], [], flies), Mode.ENGAGED
    for entry in entries:
        event, at_s = entry.event, entry.now_ns * 1e-9
        if isinstance(event, ModeChange):
            if mode in DRIVING and event.mode not in DRIVING:  # its last stop stands no longer
                yield drive
                drive = Drive([], [], flies)
            mode = event.mode
        elif isinstance(event, Manual) and mode not in DRIVING:
            drive.commands.append((at_s, event.speed_mps))
        elif event is GAP:  # a command that is missing must not count as a slow answer
            yield drive
            drive = Drive([], [], flies)
        elif entry.stream != "gate":
            continue
        elif isinstance(event, State):
            drive.note_speed(at_s, event.readings)
        elif isinstance(event, Command) and event.setpoint and mode in DRIVING:
            level_mps = math.hypot(*event.setpoint[:2]) if flies else event.setpoint[0]
            drive.commands.append((at_s, level_mps))
        elif isinstance(event, Reset):
            yield drive
            drive = Drive([], [], flies)
    yield drive


class _Speedometer:
    """A source of states that gives none. It needs no ranges, and notes every pose's speed."""

    frame = ""

    def __init__(self, scenario: Scenario, drive: Drive) -> None:
        self._poses = poses_for(vehicle_settings(scenario))
        self.topics = self._poses.types
        self._drive = drive

    def receive(self, topic: str, message: Any, now_ns: int) -> None:
        if fix := self._poses.receive(topic, message):
            self._drive.note_speed(now_ns * 1e-9, fix.readings)


def _commanded(bag: Bag, scenario: Scenario) -> Samples:
    """Each topic is read as what it holds: a joystick may send another type than we do."""
    vehicle, renamed = scenario.settings.vehicle, vehicle_settings(scenario).topics
    takeover = vehicle.own.get("takeover") if vehicle.name == ROS_ROBOT else None
    own_form = COMMAND_FORMS.get(str(vehicle.own.get("command")))
    names = [form.topic for form in ([own_form] if own_form else COMMAND_FORMS.values())]
    driver = _first_held(bag, [str(takeover)] if takeover else [])
    ours = _first_held(bag, [renamed.get(name, name) for name in names])
    commands, masked_until_s = [], -math.inf
    for topic, message, at_ns in bag.messages({t: bag.types[t] for t in (driver, ours) if t}):
        if topic == driver:
            masked_until_s = at_ns * 1e-9 + MASKED_S
        if topic == driver or at_ns * 1e-9 > masked_until_s:
            commands.append((at_ns * 1e-9, float(_FORMS[bag.types[topic]].speed_of(message))))
    return commands


def _first_held(bag: Bag, names: list[str]) -> str | None:
    return next((t for t in map(bag.topic_for, names) if t and bag.types[t] in _FORMS), None)
