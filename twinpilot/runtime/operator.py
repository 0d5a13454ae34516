"""Carries out what the desk decides, in a shell where the planner's answer comes later."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from twinpilot.missions.intake import (
    CONFIRM_WITHIN_S,
    LATCHED,
    NOT_ENGAGED,
    DeskOutput,
    MissionIntake,
    Outcome,
)
from twinpilot.missions.replies import STOPPING, says_clear
from twinpilot.missions.stop_words import StopCall
from twinpilot.runtime.engagement import DRIVING, Cause, Mode
from twinpilot.runtime.helm import Helm
from twinpilot.runtime.journal import Journal
from twinpilot.runtime.types import NO_EPISODE, Briefing, Instruction, Readings

NO_READER = "no planner is running to read it"


class Wires(NamedTuple):
    """`ask` sends to the planner, and says whether one is there. `order` is for gate and pilot."""

    ask: Callable[[Instruction], bool]
    order: Callable[[DeskOutput], None]
    tell: Callable[[str], None]


class Operator:
    """A real vehicle has a `helm`, which then keeps the emergency stop in the desk's stead."""

    def __init__(
        self, desk: MissionIntake, journal: Journal, wires: Wires, helm: Helm | None = None
    ) -> None:
        self._desk, self._journal, self._wires, self._helm = desk, journal, wires, helm
        self._last_told = ""

    def begin(self, episode: int, now_ns: int) -> None:
        self._carry_out(self._desk.begin(episode), now_ns)

    def hear(self, text: str, readings: Readings, now_ns: int) -> None:
        if self._helm is not None and (told := self._press_for(text, self._helm, now_ns)):
            self._tell(told)
        else:
            self._carry_out(self._desk.hear(text, readings, now_ns), now_ns)

    def hold_still(self, now_ns: int) -> None:
        self._carry_out(self._desk.hold_still(), now_ns)

    def open_with(self, text: str, readings: Readings, now_ns: int) -> None:
        self._carry_out(self._desk.open_with(text, readings, now_ns), now_ns)

    def receive(self, briefing: Briefing, now_ns: int) -> None:
        self._carry_out(self._desk.receive(briefing, now_ns), now_ns)

    def confirm(self, now_ns: int) -> str:
        """Gives the reason if there is nothing to confirm."""
        if (outcome := self._desk.confirm(now_ns)) is None:
            return f"no mission was read back in the last {CONFIRM_WITHIN_S:g} s"
        self._carry_out(outcome, now_ns)
        return ""

    def note_goal(self) -> None:
        """Say why it is not followed, though only once to a program that keeps sending it."""
        reply = self._desk.goal_reply()
        if not reply.accepted and reply.text != self._last_told:
            self._tell(reply.text)

    def _press_for(self, text: str, helm: Helm, now_ns: int) -> str:
        """Gives the answer, if the words are for the helm and not for the desk."""
        call, mode = self._desk.call_in(text), helm.mode
        if says_clear(text):
            refusal = helm.press(Cause.CLEAR, now_ns)
            return f"Refused: {refusal}." if refusal else "Cleared. To drive again, engage."
        if call is StopCall.EMERGENCY:
            helm.press(Cause.STOP, now_ns)
            return f"{STOPPING} {LATCHED}" if mode in DRIVING else LATCHED
        if call is StopCall.NONE or helm.episode != NO_EPISODE:
            return ""
        if mode is Mode.ENGAGING:  # or it would set off in a moment
            helm.press(Cause.DISENGAGE, now_ns)
            return STOPPING
        return f"Refused: {NOT_ENGAGED}; the mode is {mode}."

    def _carry_out(self, outcome: Outcome, now_ns: int) -> None:
        if outcome.events:
            self._journal.note(now_ns, *outcome.events)
        for event in outcome.events:
            if not isinstance(event, Instruction):
                self._wires.order(event)
        if outcome.reply is not None:
            self._tell(outcome.reply.text)
        if (instruction := outcome.instruction) and not self._wires.ask(instruction):
            self.receive(Briefing.of(instruction, refusal=NO_READER), now_ns)

    def _tell(self, text: str) -> None:
        self._last_told = text
        self._wires.tell(text)
