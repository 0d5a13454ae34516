"""Finds the full stops in a recorded drive, and measures each one's delay and braking.

Times are those at which messages arrived, since that is where the gate starts counting too.

The speed is fitted with three straight lines: still changing, steady, and braking. The delay runs
from the command to where the last begins. The braking is the constant deceleration that would have
stopped the vehicle in the same distance from there, so a slow tail counts as the gate needs it to.
A stop that does not end at rest has no braking, and is a drift.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinpilot.config.scenario import ROS_ROBOT, Scenario
from twinpilot.config.vehicles import vehicle_settings
from twinpilot.records.finding import readable, records_of
from twinpilot.records.reader import GAP, Record
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import DRIVING, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.standard_readings import forward_speed_mps, ground_speed_mps
from twinpilot.runtime.types import Command, FloatArray, Readings, Reset, State
from twinpilot.runtime.vehicle import Manual
from twinpilot.vehicles.topics.bag import Bag, states_in
from twinpilot.vehicles.topics.messages import COMMAND_FORMS
from twinpilot.vehicles.topics.poses import poses_for

MASKED_S = 0.25  # for which a mux ignores other commands after the driver's
_FORMS = {form.message_type: form for form in COMMAND_FORMS.values()}

Samples = list[tuple[float, float]]
"""Seconds, and speeds in m/s: forward ones, or a drone's in any level direction."""


class Drive(NamedTuple):
    """Holds a recorded drive, as the speeds that were measured and those that were commanded."""

    speeds: Samples
    commands: Samples
    flies: bool = False

    def note_speed(self, at_s: float, readings: Readings) -> None:
        speed_of = ground_speed_mps if self.flies else forward_speed_mps
        self.speeds.append((at_s, speed_of(readings)))


def drives_in(path: Path, scenario: Scenario, domain: Domain, *, flies: bool) -> list[Drive]:
    """Read the drives at a path. A bag is one, and so is each episode of a record."""
    path = path.expanduser()
    if not path.exists():
        raise InputError(f"{path}: there is no such bag or record")
    if _is_record(path):
        records = records_of(domain, [path])
        return [drive for record in records for drive in _episodes(readable(record), flies)]
    bag = Bag(path)
    drive = Drive([], _commands_in(bag, scenario), flies)
    list(states_in(bag, _Speedometer(scenario, drive), vehicle_settings(scenario).topics))
    return [drive]


def _is_record(path: Path) -> bool:
    if (path / "metadata.yaml").exists():
        return False
    with suppress(InputError):
        return bool(Record(path))
    return False


def _episodes(entries: Iterable[Entry], flies: bool) -> Iterator[Drive]:
    """Split a record into drives. On a vehicle, the gate's commands count only while it drives."""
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
    """Stands in for a source of states. It needs no ranges, and notes every pose's speed."""

    frame = ""

    def __init__(self, scenario: Scenario, drive: Drive) -> None:
        self._poses = poses_for(vehicle_settings(scenario))
        self.topics = self._poses.types
        self._drive = drive

    def receive(self, topic: str, message: Any, now_ns: int) -> None:
        if fix := self._poses.receive(topic, message):
            self._drive.note_speed(now_ns * 1e-9, fix.readings)


def _commands_in(bag: Bag, scenario: Scenario) -> Samples:
    """Read a bag's commands, each topic by its own type, since a joystick's may not be ours."""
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


STOP_MPS = 0.01  # a command under this is a stop
LETTING_GO_S = 0.2  # in which the command has to fall to nothing, or the driver sets the pace
LEAD_S = 0.4  # of speeds before the command
LONGEST_STOP_S = 10.0
LONGEST_GAP_S = 0.25
LONGEST_DELAY_S = 2.5
GRID_S, MOST_FITTED = 0.002, 200
STEADY_S = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 1.0)  # tried between speeding up and braking
NOISES = 8  # a stop from a speed under this many standard deviations shows nothing
FITTED_DOWN_TO, RESTING_SHARE = 0.25, 0.02  # of the speed
HOVERING_MPS = 0.06  # a drone is never quite still
# A stop that has stood for so long, and is still so fast in its last second, is a drift.
DRIFT_SHOWS_S, DRIFTING_MPS = 5.0, 0.1


class Stop(NamedTuple):
    """Holds one measured stop. `delay_s` is NaN if the drive has no commands."""

    speed_mps: float
    braking_mps2: float
    delay_s: float


class Drift(NamedTuple):
    """Holds how far a vehicle went under a stop, in the time that it was watched."""

    distance_m: float
    lasted_s: float


class _Series(NamedTuple):
    times_s: FloatArray
    mps: FloatArray

    def between(self, from_s: float, to_s: float) -> _Series:
        part = slice(*np.searchsorted(self.times_s, [from_s, to_s]))
        return _Series(self.times_s[part], self.mps[part])


def stops_in(drive: Drive, slowest_mps: float) -> list[Stop]:
    """Measure the stops from `slowest_mps` or more, forward or backward."""
    if (speeds := _speeds(drive)) is None:
        return []
    commands, noise_mps = _series(drive.commands), _noise_mps(speeds.mps)
    slowest_mps = max(slowest_mps, NOISES * noise_mps)
    commanded = bool((np.abs(commands.mps) > STOP_MPS).any())
    spells = _commanded(commands) if commanded else _seen(speeds, slowest_mps)
    stops = [_measured(speeds, *spell, _resting_mps(drive, speeds)) for spell in spells]
    return [
        stop if commanded else stop._replace(delay_s=math.nan)
        for stop in stops
        if stop and stop.speed_mps >= slowest_mps
    ]


def drifts_in(drive: Drive) -> list[Drift]:
    """Find the commanded stops under which the vehicle never came to rest, or set off again."""
    if (speeds := _speeds(drive)) is None:
        return []
    resting_mps, drifts = _resting_mps(drive, speeds), []
    for from_s, until_s in _commanded(_series(drive.commands)):
        times_s, mps = speeds.between(from_s, min(from_s + LONGEST_STOP_S, until_s))
        if not len(mps) or (lasted_s := times_s[-1] - from_s) < DRIFT_SHOWS_S:
            continue
        rested = (mps * np.sign(mps[0]) < max(RESTING_SHARE * abs(mps[0]), resting_mps)).any()
        overdue = not rested and lasted_s > LONGEST_STOP_S - LONGEST_GAP_S
        if overdue or abs(mps[times_s > times_s[-1] - 1].mean()) > DRIFTING_MPS:
            ways_m = np.cumsum(np.diff(times_s, prepend=from_s) * mps)
            drifts.append(Drift(float(np.abs(ways_m).max()), float(lasted_s)))
    return drifts


def _speeds(drive: Drive) -> _Series | None:
    """Return the speeds without spikes, or None if there are too few to tell anything by."""
    times_s, mps = _series(drive.speeds)
    return _Series(times_s, _without_spikes(mps)) if len(mps) >= 10 else None


def _resting_mps(drive: Drive, speeds: _Series) -> float:
    return max(_noise_mps(speeds.mps), HOVERING_MPS if drive.flies else 0.0)


def _series(samples: Samples) -> _Series:
    rows = np.array(samples, np.float64).reshape(-1, 2)
    rows = rows[np.isfinite(rows).all(axis=1)]
    return _Series(*rows[np.argsort(rows[:, 0], kind="stable")].T)


def _noise_mps(mps: FloatArray) -> float:
    """Estimate the noise from second differences, which a steady speed or ramp lacks."""
    return float(1.4826 * np.median(np.abs(np.diff(mps, 2))) / math.sqrt(6))


def _without_spikes(mps: FloatArray) -> FloatArray:
    padded = np.pad(mps, 2, mode="edge")
    medians = np.median(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1)
    return np.where(np.abs(mps - medians) > 5 * _noise_mps(mps) + 0.2, medians, mps)


def _commanded(commands: _Series) -> Iterator[tuple[float, float]]:
    """Yield when each sudden stop was commanded, and until when it stood."""
    times_s, asked_mps = commands.times_s, np.abs(commands.mps)
    changes = np.flatnonzero(np.diff(asked_mps > STOP_MPS)) + 1
    for at, until in pairwise([*changes, None]):
        if asked_mps[at] > STOP_MPS:
            continue
        # A stick takes a few samples to spring back. The one before them is the command in force.
        held = max(int(np.searchsorted(times_s, times_s[at] - LETTING_GO_S)) - 1, 0)
        earlier = max(int(np.searchsorted(times_s, times_s[held] - LETTING_GO_S)) - 1, 0)
        top_mps = asked_mps[earlier:at].max()
        if len(high := np.flatnonzero(asked_mps[held:at] >= 0.9 * top_mps)):
            yield times_s[held + high[-1] + 1], math.inf if until is None else times_s[until]


def _seen(speeds: _Series, slowest_mps: float) -> Iterator[tuple[float, float]]:
    """Yield a time shortly before each fall to rest began, for a drive with no commands."""
    times_s, mps, moved = speeds.times_s, np.abs(speeds.mps), False
    for at, speed_mps in enumerate(mps.tolist()):
        moved |= speed_mps >= slowest_mps
        if moved and speed_mps < 0.2 * slowest_mps:
            moved, top = False, at
            while (earlier := int(np.searchsorted(times_s, times_s[top] - LEAD_S / 2))) < top:
                fall_mps2 = (mps[top] - mps[at]) / max(times_s[at] - times_s[top], GRID_S)
                if mps[earlier] - mps[top] <= 0.3 * fall_mps2 * (times_s[top] - times_s[earlier]):
                    break
                top = earlier
            yield times_s[top] - LEAD_S / 2, math.inf


def _measured(speeds: _Series, from_s: float, until_s: float, resting_mps: float) -> Stop | None:
    """Measure a stop, if the vehicle came to rest before `until_s` with no gap in the readings."""
    times_s, mps = speeds.between(from_s - LEAD_S, min(from_s + LONGEST_STOP_S, until_s))
    times_s, lead = times_s - from_s, mps[times_s <= from_s]
    if len(lead) < 2:
        return None
    mps, start_mps = mps * np.sign(lead[-1]), abs(lead[-2:].mean())
    slow = np.flatnonzero((times_s > 0) & (mps < FITTED_DOWN_TO * start_mps))
    still = np.flatnonzero((times_s > 0) & (mps < max(RESTING_SHARE * start_mps, resting_mps)))
    if not (len(slow) and len(still)) or np.diff(times_s[: still[0] + 1]).max() > LONGEST_GAP_S:
        return None
    onset_s, speed_mps = _onset(times_s[: slow[0] + 1], mps[: slow[0] + 1])
    braking = (times_s > onset_s) & (times_s <= times_s[still[0]])
    path_s, path_mps = np.append(onset_s, times_s[braking]), np.append(speed_mps, mps[braking])
    distance_m = float(np.diff(path_s) @ (path_mps[1:] + path_mps[:-1]) / 2)
    return Stop(speed_mps, speed_mps**2 / (2 * distance_m), onset_s) if distance_m > 0 else None


def _onset(times_s: FloatArray, mps: FloatArray) -> tuple[float, float]:
    """Fit when braking sets in, and the speed then, by least squares over a grid of corners."""
    every = math.ceil(len(mps) / MOST_FITTED)
    corners_s = np.arange(0, np.clip(times_s[-2], GRID_S, LONGEST_DELAY_S), GRID_S)
    since_s, mps = times_s[::every] - corners_s[:, None], mps[::every]
    fits = []
    for steady_s in STEADY_S:
        lines = np.stack([since_s**0, (since_s + steady_s).clip(max=0), since_s.clip(min=0)], -1)
        weights = np.linalg.pinv(lines) @ mps
        misses = ((np.einsum("cti,ci->ct", lines, weights) - mps) ** 2).sum(axis=1)
        best = misses.argmin()
        fits.append((float(misses[best]), float(corners_s[best]), float(weights[best, 0])))
    return min(fits)[1:]
