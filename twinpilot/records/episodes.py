"""Sorts a journal into episodes, and puts each episode's streams on the gate's clock.

A state is drawn as it is read, and its readings are not kept, since a camera's would fill the
memory.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from twinpilot.records.following import PlanFollower
from twinpilot.records.pictures import Picture, Pictures, Shapes
from twinpilot.records.preferences import Commentary, Remark, is_review
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.journal import Ending, Entry, Event, Notice, Photo, Result, Scenery, Stream
from twinpilot.runtime.types import (
    NO_EPISODE,
    Command,
    Fate,
    GoalChange,
    Instruction,
    Mission,
    Orders,
    Plan,
    PlanChange,
    Progress,
    Proposal,
    Readings,
    Reason,
    Request,
    Reset,
    Source,
    State,
    Yield,
)
from twinpilot.runtime.vehicle import GATE_NOTICE, Incident

UNPROMPTED = (Reason.STATE_TIMEOUT, Reason.SHUTDOWN)  # such a command answers no state
_STARTING = (Mode.ENGAGING, Mode.ENGAGED, Mode.SHADOW)


@dataclass(slots=True)
class Tick:
    """All that the streams say of one state. Under ROS they reach the record in any order."""

    stamp_ns: int
    picture: Picture
    received_ns: int | None = None  # by the gate
    answered: bool = False
    proposal: Proposal | None = None
    heeded: str = ""  # the preferences for which guidance changed the proposal, in words


class Sent(NamedTuple):
    """A command, with the state that it answers and the proposal that the gate just took up."""

    now_ns: int
    command: Command
    tick: Tick | None
    proposal: Proposal | None


class PlanEvent(NamedTuple):
    """A change in a plan's fate, with the plan and, if it has just arrived, its drawing."""

    change: PlanChange
    plan: Plan | None
    shapes: Shapes


class Leg(NamedTuple):
    """From here on, these limits are in force. `text` is the stage's, if a program is under way."""

    text: str = ""
    limits: Mission = Mission()


class Snapshot(NamedTuple):
    """A photo, made small. With no `jpeg`, it is not shown."""

    skill: str
    jpeg: bytes


TimelineItem = Event | Tick | PlanEvent | Leg | Snapshot | Remark
Timeline = list[tuple[int, TimelineItem]]


@dataclass
class EpisodeLog:
    """What the journal holds of one episode. `items` are on each stream's own clock."""

    ticks: dict[tuple[int, int], Tick] = field(default_factory=dict)
    counts: Counter[tuple[Stream, int]] = field(default_factory=Counter)
    sent: list[Sent] = field(default_factory=list)
    items: dict[Stream, Timeline] = field(default_factory=lambda: defaultdict(list))
    missions: list[Mission] = field(default_factory=list)
    leg: Leg = field(default_factory=Leg)
    scenery: Readings = field(default_factory=dict)
    ending: Ending | None = None
    last_picture: Picture = field(default_factory=dict)

    def open_tick(self, stream: Stream, now_ns: int, state: State, pictures: Pictures) -> Tick:
        """Find or make a state's tick. A clock that is set back repeats stamps, so they are
        counted.
        """
        self.counts[stream, state.stamp_ns] += 1
        name = state.stamp_ns, self.counts[stream, state.stamp_ns]
        if name not in self.ticks:
            drawn = not state.fault and state.episode != NO_EPISODE
            self.ticks[name] = Tick(state.stamp_ns, pictures.state(state.readings) if drawn else {})
        tick = self.ticks[name]
        self.items[stream].append((now_ns, tick))
        return tick

    def latest_tick(self, stream: Stream, stamp_ns: int) -> Tick | None:
        return self.ticks.get((stamp_ns, self.counts[stream, stamp_ns]))

    def timeline(self) -> Timeline:
        """Merge the streams on the gate's clock. A state that two streams name ties their clocks.

        Stamps themselves are no measure of time, since a vehicle's clock may jump or stand still.
        """
        timed: Timeline = []
        for items in self.items.values():
            offsets_ns = self._offsets_ns(items)
            offset_ns = next(iter(offsets_ns.values()), 0)
            for position, (now_ns, item) in enumerate(items):
                offset_ns = offsets_ns.get(position, offset_ns)
                timed.append((now_ns + offset_ns, item))
        return sorted(timed, key=lambda pair: pair[0])

    def _offsets_ns(self, items: Timeline) -> dict[int, int]:
        offsets_ns, named = {}, set()
        for position, (now_ns, event) in enumerate(items):
            tick = event if isinstance(event, Tick) else None
            if isinstance(event, Result) and event.stamp_ns not in named:
                named.add(event.stamp_ns)
                tick = self.ticks.get((event.stamp_ns, 1))
            if tick is not None and tick.received_ns is not None:
                offsets_ns[position] = tick.received_ns - now_ns
        return offsets_ns


class EpisodeLogs:
    """Reads a journal into one log for each episode.

    `unplaced` has the events of a run that had no episode, as when it was never engaged.
    """

    def __init__(self, domain: Domain, pictures: Pictures, entries: Iterable[Entry]) -> None:
        self.by_episode: dict[int, EpisodeLog] = defaultdict(EpisodeLog)
        self.unplaced: Timeline = []
        self._pictures, self._pilot = pictures, PlanFollower(domain)
        self._commentary = Commentary(domain)
        self._episode = self._last_episode = NO_EPISODE
        self._gate_ns = self._ended_ns = 0
        self._cause: Event | None = None
        self._standing: Proposal | None = None  # the last of an external controller
        self._pilots_last: Event | None = None
        self._pilots_tick: Tick | None = None
        self._pilots_episode = NO_EPISODE
        for entry in entries:
            if entry.stream == "gate":
                self._take_from_gate(entry)
            elif entry.stream == "pilot":
                self._take_from_pilot(entry)
            else:
                self._take_other(entry)
        if self._last_episode != NO_EPISODE:
            self._place_in(self._last_episode)
        self.by_episode.pop(NO_EPISODE, None)

    def _take_from_gate(self, entry: Entry) -> None:
        event, self._gate_ns = entry.event, entry.now_ns
        if isinstance(event, Reset):
            self._episode, self._ended_ns = NO_EPISODE, entry.now_ns
        elif isinstance(event, State) and event.episode != NO_EPISODE:
            self._episode = self._last_episode = event.episode
            self._place_in(event.episode)
            log = self.by_episode[event.episode]
            tick = log.open_tick("gate", entry.now_ns, event, self._pictures)
            tick.received_ns = entry.now_ns
            self._pictures.add_movers(tick.picture, event)
        elif isinstance(event, Proposal) and event.source is Source.EXTERNAL:
            self._standing = event
        elif isinstance(event, Command):
            self._take_command(entry.now_ns, event)
        elif isinstance(event, Orders):
            self.by_episode[event.episode].missions += _missions_in(event)
        self._cause = event

    def _take_command(self, now_ns: int, command: Command) -> None:
        log = self.by_episode[command.episode]
        tick = log.latest_tick("gate", command.stamp_ns)
        if tick is None or tick.answered or command.reason in UNPROMPTED:
            tick = None
        else:
            tick.answered = True
        proposal = self._cause if isinstance(self._cause, Proposal) else self._standing
        # A controller may be far faster than the states, and most of its commands only pass.
        if tick is not None or command.source is not Source.EXTERNAL:
            log.sent.append(Sent(now_ns, command, tick, proposal))
        if command.notice:
            log.items["gate"].append((now_ns, Incident(GATE_NOTICE, command.notice)))

    def _take_from_pilot(self, entry: Entry) -> None:
        event = entry.event
        self._pilot(entry)
        log = self.by_episode[getattr(event, "episode", self._pilots_episode)]
        for remark in self._commentary.remarks_on(event):
            log.items["pilot"].append((entry.now_ns, remark))
        if isinstance(event, State):
            tick = log.open_tick("pilot", entry.now_ns, event, self._pictures)
            self._pilots_tick, self._pilots_episode = tick, event.episode
            stage = self._pilot.stage  # any goal from before its mission no longer counts
            self._pictures.add_goal(tick.picture, stage.goal if stage else self._pilot.goal)
            self._draw_route()
        elif isinstance(event, Proposal):
            if answered := log.latest_tick("pilot", event.stamp_ns):
                answered.proposal, answered.heeded = event, self._commentary.heeded_in(event)
        elif isinstance(event, PlanChange):
            self._draw_route()
            log.items["pilot"].append((entry.now_ns, self._plan_event(event)))
        elif not (_is_unremarkable(event) or _repeats(event, self._pilots_last)):
            log.items["pilot"].append((entry.now_ns, _without_readings(event)))
            self._note_leg(log, entry.now_ns)
        self._pilots_last = event

    def _note_leg(self, log: EpisodeLog, now_ns: int) -> None:
        stage, mission = self._pilot.stage, self._pilot.mission
        leg = Leg(stage.text if stage else "", mission or Mission())
        if leg != log.leg:
            log.leg = leg
            log.items["pilot"].append((now_ns, leg))

    def _draw_route(self) -> None:
        if self._pilots_tick and (state := self._pilot.state):
            self._pictures.set_route(self._pilots_tick.picture, state.readings, self._pilot.steps)

    def _plan_event(self, change: PlanChange) -> PlanEvent:
        plan, state = self._pilot.plan_of(change), self._pilot.state
        if not (plan and state) or change.fate in (Fate.DROPPED, Fate.FINISHED):
            return PlanEvent(change, plan, [])
        taken = change.fate is not Fate.REJECTED
        return PlanEvent(change, plan, self._pictures.plan(state.readings, plan, taken=taken))

    def _take_other(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Notice):
            self._place(self._gate_ns or entry.now_ns, event)
        elif isinstance(event, ModeChange | Incident):
            self._place(entry.now_ns, event)  # the host's clock is the gate's
        elif isinstance(event, Scenery):
            self.by_episode[event.episode].scenery = event.parts
        elif isinstance(event, Photo):
            snapshot = Snapshot(event.skill, self._pictures.photo(event.readings))
            self.by_episode[event.episode].items[entry.stream].append((entry.now_ns, snapshot))
        elif (episode := getattr(event, "episode", None)) is not None:
            log = self.by_episode[episode]
            log.items[entry.stream].append((entry.now_ns, _without_readings(event)))
            if isinstance(event, Ending):
                log.ending = replace(event, readings={})
                log.last_picture = self._pictures.state(event.readings)

    def _place(self, now_ns: int, event: Event) -> None:
        """File an event. One between episodes goes with the next, unless it ended the last."""
        self.unplaced.append((now_ns, event))
        ended_it = now_ns == self._ended_ns and not _begins(event)
        if self._episode != NO_EPISODE or (ended_it and self._last_episode != NO_EPISODE):
            self._place_in(self._last_episode)

    def _place_in(self, episode: int) -> None:
        self.by_episode[episode].items["gate"] += self.unplaced
        self.unplaced = []


def _missions_in(orders: Orders) -> list[Mission]:
    """Return the mission, and what its stages add to it, on any branch."""
    stages = orders.automaton.stages
    visits = Mission(visit=tuple(each.name for each in stages if each.kind == "go"))
    return [orders.mission, visits, *dict.fromkeys(each.limits for each in stages)]


def _is_unremarkable(event: Event) -> bool:
    return isinstance(event, Command | Reset | Yield) or is_review(event)


def _repeats(event: Event, before: Event | None) -> bool:
    """Tell whether a goal's fate only repeats a stage's failure, which says more."""
    return isinstance(event, GoalChange) and isinstance(before, Progress) and bool(before.failure)


def _without_readings(event: Event) -> Event:
    if isinstance(event, Request | Instruction | Ending):
        return replace(event, readings={})
    return event


def _begins(event: Event) -> bool:
    return isinstance(event, ModeChange) and event.mode in _STARTING


class Latencies:
    """Measures how long each state waited for its command.

    In real time it goes by the gate's clock. That stands still in a stepped tick, so there it goes
    by log time. The key of `by_state_ms` is a state's episode and time of receipt.
    """

    def __init__(self, *, realtime: bool) -> None:
        self._realtime = realtime
        self._waiting: dict[int, tuple[int, int]] = {}  # by stamp, its receipt on both clocks
        self.by_state_ms: dict[tuple[int, int], float] = {}

    def note(self, entry: Entry, logged_ns: int) -> None:
        event, at_ns = entry.event, entry.now_ns if self._realtime else logged_ns
        if entry.stream != "gate" or not isinstance(event, State | Command):
            return
        if isinstance(event, State):
            self._waiting[event.stamp_ns] = entry.now_ns, at_ns
        elif event.stamp_ns in self._waiting and event.reason not in UNPROMPTED:
            received_ns, since_ns = self._waiting[event.stamp_ns]
            self.by_state_ms[event.episode, received_ns] = max(at_ns - since_ns, 0) * 1e-6
            self._waiting.clear()

    def summary_rows(self) -> list[tuple[str, str]]:
        if not self.by_state_ms:
            return []
        name = "latency" if self._realtime else "compute time"
        figures_ms = np.percentile([*self.by_state_ms.values()], [50, 99, 100])
        labels = (f"{name}, {which} (ms)" for which in ("median", "99 %", "most"))
        return [(label, f"{ms:.2f}") for label, ms in zip(labels, figures_ms, strict=True)]
