"""Sorts a journal into episodes, and puts each episode's streams on the gate's clock."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from twinpilot.records.following import PlanFollower
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.journal import Ending, Entry, Event, Notice, Result, Scenery, Stream
from twinpilot.runtime.types import (
    NO_EPISODE,
    Command,
    Mission,
    Orders,
    Plan,
    PlanChange,
    Point,
    Proposal,
    Readings,
    Reason,
    Reset,
    State,
    Step,
)
from twinpilot.runtime.vehicle import GATE_NOTICE, Incident

UNPROMPTED = (Reason.STATE_TIMEOUT, Reason.SHUTDOWN)  # such a command answers no state
_STARTING = (Mode.ENGAGING, Mode.ENGAGED, Mode.SHADOW)


@dataclass(slots=True)
class Tick:
    """All that names one state. Under ROS the streams reach the record in any order."""

    state: State
    received_ns: int | None = None  # by the gate
    answered: bool = False
    proposal: Proposal | None = None
    steps: Sequence[Step] = ()  # what is left of the plan in use
    goal: Point = ()


class Sent(NamedTuple):
    """A command, with the state that it answers and the proposal that the gate just took up."""

    now_ns: int
    command: Command
    tick: Tick | None
    proposal: Proposal | None


class Arrival(NamedTuple):
    """A plan's change, with the plan and the pilot's state at the time."""

    change: PlanChange
    plan: Plan | None
    state: State | None


Happening = Event | Tick | Arrival
Timeline = list[tuple[int, Happening]]


@dataclass
class Chapter:
    """One episode. `news` is on each stream's own clock."""

    ticks: dict[tuple[int, int], Tick] = field(default_factory=dict)
    counts: Counter[tuple[Stream, int]] = field(default_factory=Counter)
    sent: list[Sent] = field(default_factory=list)
    news: dict[Stream, Timeline] = field(default_factory=lambda: defaultdict(list))
    missions: list[Mission] = field(default_factory=list)
    scenery: Readings = field(default_factory=dict)
    ending: Ending | None = None

    def open_tick(self, stream: Stream, now_ns: int, state: State) -> Tick:
        """A clock that is set back gives a stamp again, so each stream counts how often it came."""
        self.counts[stream, state.stamp_ns] += 1
        name = state.stamp_ns, self.counts[stream, state.stamp_ns]
        tick = self.ticks.setdefault(name, Tick(state))
        self.news[stream].append((now_ns, tick))
        return tick

    def latest_tick(self, stream: Stream, stamp_ns: int) -> Tick | None:
        return self.ticks.get((stamp_ns, self.counts[stream, stamp_ns]))

    def timeline(self) -> Timeline:
        """The news by the gate's clock. A state that two streams name ties their clocks together.

        Stamps themselves are no measure of time, since a vehicle's clock may jump or stand still.
        """
        timed: Timeline = []
        for news in self.news.values():
            offsets_ns = self._offsets_ns(news)
            offset_ns = next(iter(offsets_ns.values()), 0)
            for position, (now_ns, happening) in enumerate(news):
                offset_ns = offsets_ns.get(position, offset_ns)
                timed.append((now_ns + offset_ns, happening))
        return sorted(timed, key=lambda pair: pair[0])

    def _offsets_ns(self, news: Timeline) -> dict[int, int]:
        offsets_ns, named = {}, set()
        for position, (now_ns, event) in enumerate(news):
            tick = event if isinstance(event, Tick) else None
            if isinstance(event, Result) and event.stamp_ns not in named:
                named.add(event.stamp_ns)
                tick = self.ticks.get((event.stamp_ns, 1))
            if tick is not None and tick.received_ns is not None:
                offsets_ns[position] = tick.received_ns - now_ns
        return offsets_ns


class Chapters:
    """`unplaced` is the news of a run that had no episode, as when it was never engaged."""

    def __init__(self, domain: Domain, entries: Iterable[Entry]) -> None:
        self.by_episode: dict[int, Chapter] = defaultdict(Chapter)
        self.unplaced: Timeline = []
        self._plans = PlanFollower(domain)
        self._episode = self._last_episode = NO_EPISODE
        self._gate_ns = self._ended_ns = 0
        self._cause: Event | None = None
        self._pilots_tick: Tick | None = None
        for entry in entries:
            if entry.stream == "gate":
                self._take_from_gate(entry)
            elif entry.stream == "pilot":
                self._take_from_pilot(entry)
            else:
                self._take_news(entry)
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
            tick = self.by_episode[event.episode].open_tick("gate", entry.now_ns, event)
            tick.received_ns = entry.now_ns
        elif isinstance(event, Command):
            self._take_command(entry.now_ns, event)
        elif isinstance(event, Orders):
            self.by_episode[event.episode].missions.append(event.mission)
        self._cause = event

    def _take_command(self, now_ns: int, command: Command) -> None:
        chapter = self.by_episode[command.episode]
        tick = chapter.latest_tick("gate", command.stamp_ns)
        if tick is None or tick.answered or command.reason in UNPROMPTED:
            tick = None
        else:
            tick.answered = True
        proposal = self._cause if isinstance(self._cause, Proposal) else None
        chapter.sent.append(Sent(now_ns, command, tick, proposal))
        if command.notice:
            chapter.news["gate"].append((now_ns, Incident(GATE_NOTICE, command.notice)))

    def _take_from_pilot(self, entry: Entry) -> None:
        event, latest = entry.event, self._pilots_tick
        self._plans(entry)
        episode = getattr(event, "episode", latest.state.episode if latest else NO_EPISODE)
        chapter = self.by_episode[episode]
        if isinstance(event, State):
            tick = self._pilots_tick = chapter.open_tick("pilot", entry.now_ns, event)
            tick.steps, tick.goal = self._plans.steps, self._plans.goal
        elif isinstance(event, Proposal):
            if answered := chapter.latest_tick("pilot", event.stamp_ns):
                answered.proposal = event
        elif isinstance(event, PlanChange):
            if latest is not None:
                latest.steps = self._plans.steps
            arrival = Arrival(event, self._plans.plan_of(event), latest.state if latest else None)
            chapter.news["pilot"].append((entry.now_ns, arrival))
        elif not isinstance(event, Command | Reset):
            chapter.news["pilot"].append((entry.now_ns, event))

    def _take_news(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Notice):
            self._place(self._gate_ns or entry.now_ns, event)
        elif isinstance(event, ModeChange | Incident):
            self._place(entry.now_ns, event)  # the helm's clock is the gate's
        elif isinstance(event, Scenery):
            self.by_episode[event.episode].scenery = event.parts
        elif (episode := getattr(event, "episode", None)) is not None:
            self.by_episode[episode].news[entry.stream].append((entry.now_ns, event))
            if isinstance(event, Ending):
                self.by_episode[episode].ending = event

    def _place(self, now_ns: int, event: Event) -> None:
        """What comes between episodes goes with the next, unless it is what ended the last."""
        self.unplaced.append((now_ns, event))
        ended_it = now_ns == self._ended_ns and not _begins(event)
        if self._episode != NO_EPISODE or (ended_it and self._last_episode != NO_EPISODE):
            self._place_in(self._last_episode)

    def _place_in(self, episode: int) -> None:
        self.by_episode[episode].news["gate"] += self.unplaced
        self.unplaced = []


def _begins(event: Event) -> bool:
    return isinstance(event, ModeChange) and event.mode in _STARTING
