"""The journal: everything that happens in a run, as numbered entries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.gate import Gate, GateEvent
from twinpilot.runtime.pilot import Pilot, PilotEvent, PilotOutput
from twinpilot.runtime.types import Briefing, Command, Instruction, Readings
from twinpilot.runtime.vehicle import STRUCK, Incident, Manual


@dataclass(frozen=True, slots=True)
class Result:
    """What the simulator made of a tick. For the summary only: pilot and gate never see it."""

    episode: int
    stamp_ns: int
    reward: float
    speed_mps: float
    commanded: bool


@dataclass(frozen=True, slots=True)
class Ending:
    """How a simulator's episode ended, with its last readings and its figures by name."""

    episode: int
    seed: int
    success: bool
    crashed: bool
    readings: Readings
    reason: str = ""
    figures: Readings = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The first records, and simulators of others, do not call being struck a crash.
        if self.reason == STRUCK:
            object.__setattr__(self, "crashed", True)


@dataclass(frozen=True, slots=True)
class Scenery:
    """What stands still in an episode's world. Like `Result`, it is for people only."""

    episode: int
    parts: Readings


@dataclass(frozen=True, slots=True)
class Photo:
    """What a simulator's camera saw for a skill, as the reading `image`. It is for people only."""

    episode: int
    skill: str
    readings: Readings


@dataclass(frozen=True, slots=True)
class Injection:
    """A fault that the scenario asked for begins, or ends. Pilot and gate are never told."""

    episode: int
    part: str
    kind: str
    active: bool


@dataclass(frozen=True, slots=True)
class Notice:
    """News of the planner's process. For `ready`, the text is the proposer in use."""

    code: Literal["ready", "refused", "warning", "restart", "wait_ran_out", "world_waits"]
    text: str


SimulatorNews = Result | Ending | Scenery | Photo | Injection
News = SimulatorNews | Instruction | Briefing | Notice | ModeChange | Incident | Manual
Event = PilotEvent | PilotOutput | GateEvent | News
Stream = Literal["pilot", "gate", "vehicle", "planner", "operator"]


@dataclass(frozen=True, slots=True)
class Entry:
    """An event in a stream. Inputs are numbered from 1, and an output has its cause's number."""

    stream: Stream
    number: int
    now_ns: int
    event: Event


Listener = Callable[[Entry], None]


class Journal:
    """One stream's entries, passed to a listener that must not block."""

    def __init__(self, stream: Stream, listener: Listener | None) -> None:
        self._stream: Stream = stream
        self._listener = listener
        self._number = 0

    def note(self, now_ns: int, event: Event, *outputs: Event) -> None:
        if self._listener is not None:
            self._number += 1
            for each in (event, *outputs):
                self._listener(Entry(self._stream, self._number, now_ns, each))


class JournaledPilot:
    """A pilot whose inputs and outputs go into the journal."""

    def __init__(self, pilot: Pilot, listener: Listener | None) -> None:
        self._pilot, self._journal = pilot, Journal("pilot", listener)
        self.offer, self.route = pilot.offer, pilot.route
        self.is_overdue, self.await_policy = pilot.is_overdue, pilot.await_policy

    def handle(self, event: PilotEvent, now_ns: int) -> list[PilotOutput]:
        outputs = self._pilot.handle(event, now_ns)
        self._journal.note(now_ns, event, *outputs)
        return outputs


class JournaledGate:
    """A gate whose inputs and outputs go into the journal."""

    def __init__(self, gate: Gate, listener: Listener | None) -> None:
        self._gate, self._journal = gate, Journal("gate", listener)

    @property
    def due_ns(self) -> float:
        return self._gate.due_ns

    def handle(self, event: GateEvent, now_ns: int) -> Command | None:
        command = self._gate.handle(event, now_ns)
        self._journal.note(now_ns, event, *([command] if command else []))
        return command
