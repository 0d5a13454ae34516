"""The pilot's process, which also looks after the planner's."""

from __future__ import annotations

from time import monotonic_ns

from twinpilot.config.building import build_domain, build_pilot, start_planner
from twinpilot.config.scenario import Scenario
from twinpilot.run.channel import Channel
from twinpilot.run.link_child import READY, Child
from twinpilot.runtime.journal import Event, Journal, JournaledPilot, Notice
from twinpilot.runtime.pilot import PilotEvent
from twinpilot.runtime.types import (
    Command,
    GoalChange,
    Instruction,
    Proposal,
    Request,
    Reset,
    State,
)


class PilotProcess(Child):
    name, pulse_s = "pilot", 0.01

    def __init__(self, scenario: Scenario, seed: int, console: Channel, peer: Channel) -> None:
        super().__init__(scenario, seed, console, peer)
        pilot = build_pilot(scenario, build_domain(scenario), seed)
        self._pilot, self._journal = (
            JournaledPilot(pilot, console.post),
            Journal("planner", console.post),
        )
        self._planner = start_planner(scenario, self._on_notice)

    def on_event(self, event: Event) -> None:
        if isinstance(event, Instruction):
            self._planner.tell(event)
        elif isinstance(event, PilotEvent):
            self._handle(event)
        if isinstance(event, Reset):
            self._planner.ask(None)
        elif isinstance(event, State):
            self._planner.show(event)
        self.tick_over = isinstance(event, Command)

    def on_text(self, text: str, sender: Channel) -> None:
        """Nobody talks to the pilot."""

    def pulse(self) -> None:
        if plan := self._planner.poll():
            self._handle(plan)
        if briefing := self._planner.take_briefing():
            self.peer.send(briefing)

    def close(self) -> None:
        self._planner.close()

    def _handle(self, event: PilotEvent) -> None:
        for output in self._pilot.handle(event, monotonic_ns()):
            if isinstance(output, Proposal):
                self.peer.send(output)
            elif isinstance(output, Request):
                self._planner.ask(output)
            elif isinstance(output, GoalChange):
                self.console.post(output.fate.replace("_", " "))

    def _on_notice(self, notice: Notice) -> None:
        self._journal.note(monotonic_ns(), notice)
        if notice.code == "ready":
            self.peer.post(READY)
        else:
            self.console.post(notice.text)
