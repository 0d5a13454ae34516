"""Carries out what the desk decides, in a shell where the planner's answer comes later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from twinpilot.runtime.desk import CONFIRM_WITHIN_S, Desk, DeskOutput
from twinpilot.runtime.journal import Journal
from twinpilot.runtime.mission import STOPPING, answer
from twinpilot.runtime.types import Briefing, Halt, Instruction, Readings

NO_READER = "no planner is running to read it"


class Wires(NamedTuple):
    """`ask` sends to the planner, and says whether one is there. `order` is for gate and pilot."""

    ask: Callable[[Instruction], bool]
    order: Callable[[DeskOutput], None]
    tell: Callable[[str], None]


class Operator:
    def __init__(self, desk: Desk, journal: Journal, wires: Wires) -> None:
        self._desk, self._journal, self._wires = desk, journal, wires
        self.begin = desk.begin
        self._to_halt_if_refused: Halt | None = None

    def hear(self, text: str, readings: Readings, now_ns: int) -> None:
        self._carry_out(self._desk.hear(text, readings, now_ns), now_ns)

    def open_with(self, text: str, episode: int, readings: Readings, now_ns: int) -> None:
        """A vehicle must not set off before it has the limits that it was started with."""
        if self._desk.confirming:
            self._wires.order(Halt(episode))
        else:  # a simulator waits for the answer, and would take a halt for it
            self._to_halt_if_refused = Halt(episode)
        self.hear(text, readings, now_ns)

    def receive(self, briefing: Briefing, now_ns: int) -> None:
        self._carry_out(self._desk.receive(briefing, now_ns), now_ns)

    def confirm(self, now_ns: int) -> str:
        """Gives the reason if there is nothing to confirm."""
        if (orders := self._desk.confirm(now_ns)) is None:
            return f"no mission was read back in the last {CONFIRM_WITHIN_S:g} s"
        self._carry_out([orders], now_ns)
        self._wires.tell(f"Confirmed. {answer(orders.mission, '')}")
        return ""

    def _carry_out(self, outputs: Sequence[DeskOutput], now_ns: int) -> None:
        if outputs:
            self._journal.note(now_ns, *outputs)
        for output in outputs:
            if not isinstance(output, Instruction):
                self._wires.order(output)
            elif not self._wires.ask(output):
                self.receive(Briefing.of(output, refusal=NO_READER), now_ns)
            if isinstance(output, Halt):
                self._wires.tell(STOPPING)
            elif isinstance(output, Briefing):
                waits = self._desk.confirming and not output.refusal
                hint = " To start, call confirm_mission." * waits
                self._wires.tell(answer(output.mission, output.refusal) + hint)
            if not isinstance(output, Instruction):
                self._settle_opening(output)

    def _settle_opening(self, output: DeskOutput) -> None:
        halt, self._to_halt_if_refused = self._to_halt_if_refused, None
        if halt is not None and isinstance(output, Briefing) and output.refusal:
            self._wires.order(halt)
