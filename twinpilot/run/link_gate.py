"""The gate's process: the vehicle's link, the helm, and the operator's words."""

from __future__ import annotations

import math
from time import monotonic_ns

from twinpilot.config.building import build_domain
from twinpilot.config.scenario import Scenario
from twinpilot.config.vehicles import build_helm, build_vehicle, vehicle_context
from twinpilot.missions.intake import DeskOutput, MissionIntake
from twinpilot.run.channel import Channel
from twinpilot.run.link_child import READY, Child
from twinpilot.runtime.engagement import BUTTONS, Cause, Mode, ModeChange
from twinpilot.runtime.helm import HelmNews
from twinpilot.runtime.journal import Event, Journal
from twinpilot.runtime.operator import Operator, Wires
from twinpilot.runtime.types import (
    NO_EPISODE,
    Briefing,
    Command,
    Goal,
    Halt,
    Instruction,
    Orders,
    Proposal,
    Reset,
    State,
)
from twinpilot.runtime.vehicle import Incident

WORDS = f"{', '.join(BUTTONS)}, arm, goal X Y [Z], a mission, confirm or status; Ctrl-C leaves"


class GateProcess(Child):
    name, pulse_s = "gate", 0.002

    def __init__(self, scenario: Scenario, seed: int, console: Channel, peer: Channel) -> None:
        super().__init__(scenario, seed, console, peer)
        domain = build_domain(scenario)
        self._vehicle = build_vehicle(scenario, vehicle_context(scenario, domain))
        self._helm = build_helm(scenario, domain, self._vehicle, console.post, self._on_news)
        self._desk = MissionIntake(domain, confirming=True, to_confirm="To start, type 'confirm'.")
        self._operator = Operator(
            self._desk,
            Journal("operator", console.post),
            Wires(self._ask, self._order, console.post),
            self._helm,
        )
        self._pilot_ready = False
        self._vehicle.open()

    def on_event(self, event: Event) -> None:
        if isinstance(event, Proposal):
            self._helm.handle(event, monotonic_ns())
        elif isinstance(event, Briefing):
            self._operator.receive(event, monotonic_ns())

    def on_text(self, text: str, sender: Channel) -> None:
        if sender is self.console:
            if refusal := self._obey(text, monotonic_ns()):
                self.console.post(f"Refused: {refusal}.")
        elif text == READY and not self._pilot_ready:
            self._pilot_ready = True
            self.console.post(f"standby. Type {WORDS}")
            self._tell_status(monotonic_ns())

    def pulse(self) -> None:
        self._helm.poll(monotonic_ns())

    def close(self) -> None:
        self._helm.close(monotonic_ns())
        self._vehicle.close()

    def _obey(self, text: str, now_ns: int) -> str:
        word, _, rest = text.lower().strip(" .!").partition(" ")
        if word == "goal" and not self._desk.call_in(text):
            return self._head_for(rest)
        if word in BUTTONS and not rest:
            there = self._pilot_ready and not self.peer.closed
            unready = "" if there else "the pilot is still starting, or has ended"
            return self._helm.press(Cause(word), now_ns, unready)
        if word in ("status", "help", "quit", "exit") and not rest:
            self._tell_status(now_ns)
            self.console.post(f"Type {WORDS}")
            return ""
        if word == "arm" and not rest:
            return self._helm.arm(now_ns)
        if word in ("confirm", "confirm_mission") and not rest:
            return self._operator.confirm(now_ns)
        self._operator.hear(text, self._helm.readings, now_ns)
        return ""

    def _tell_status(self, now_ns: int) -> None:
        mode = self._helm.mode
        objection = self._helm.preflight(now_ns) if mode in (Mode.STANDBY, Mode.SHADOW) else ""
        self.console.post(f"{mode}, and not ready: {objection}" if objection else str(mode))

    def _head_for(self, numbers: str) -> str:
        try:
            position = tuple(map(float, numbers.replace(",", " ").split()))
        except ValueError:
            position = ()
        if len(position) not in (2, 3) or not all(map(math.isfinite, position)):
            return "write it like 'goal 12 -3.5', in metres east and north"
        if self._helm.episode == NO_EPISODE:
            return "the vehicle is not engaged"
        self._order(Goal(self._helm.episode, position))
        self._operator.note_goal()
        return ""

    def _order(self, output: DeskOutput | Goal) -> None:
        if isinstance(output, Goal | Orders | Halt):
            self._helm.handle(output, monotonic_ns())
            self.peer.send(output)

    def _ask(self, instruction: Instruction) -> bool:
        self.peer.send(instruction)
        return not self.peer.closed

    def _on_news(self, news: HelmNews) -> None:
        if isinstance(news, ModeChange | Incident):
            self.console.post(str(news))
        elif not (isinstance(news, State) and news.episode == NO_EPISODE):
            self.peer.send(news)
        if isinstance(news, Reset):
            self._operator.begin(news.episode, monotonic_ns())
            if news.episode != NO_EPISODE and (opening := self.scenario.settings.mission.say):
                self._operator.open_with(opening, self._helm.readings, monotonic_ns())
        self.tick_over |= isinstance(news, Command)
