"""Where an operator's words arrive. It sits beside the gate, so that "stop" waits for nobody.

Other words go to the planner as an instruction and come back as a briefing. One that is accepted
becomes orders for gate and pilot: at once in simulation, and on a vehicle when it is confirmed.
"""

from __future__ import annotations

from dataclasses import replace

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.mission import LONGEST_INSTRUCTION, says_cancel, says_resume, says_stop
from twinpilot.runtime.types import (
    NO_EPISODE,
    Briefing,
    Halt,
    Instruction,
    Mission,
    Orders,
    Readings,
    nanoseconds,
)

BUSY_S = 10.0  # after this long, an instruction that is still being read may be replaced
CONFIRM_WITHIN_S = 60.0
UNREAD = "the instruction before this one was never read; say it again"

DeskOutput = Instruction | Briefing | Orders | Halt


class Desk:
    def __init__(self, domain: Domain, *, confirming: bool) -> None:
        self._domain, self.confirming = domain, confirming
        self._serial = 0
        self.begin(NO_EPISODE)

    def begin(self, episode: int) -> None:
        self._episode, self._standing = episode, Mission()
        self._open: tuple[Instruction, int] | None = None  # being read, since then
        self._unconfirmed: tuple[Orders, int] | None = None

    def hear(self, text: str, readings: Readings, now_ns: int) -> list[DeskOutput]:
        self._serial += 1
        kept = text[: LONGEST_INSTRUCTION + 1]
        instruction = Instruction(self._episode, self._serial, kept, self._standing, readings)
        if says_stop(kept) or says_cancel(kept):
            self._open = self._unconfirmed = None  # or an earlier mission would set it off again
            return self._cancel(instruction) if says_cancel(kept) else [Halt(self._episode)]
        if says_resume(kept) and self._episode != NO_EPISODE:
            limits = replace(self._standing, visit=(), finish="hold")
            return self._accept(Briefing.of(instruction, limits), now_ns)
        if objection := self._objection(instruction, now_ns):
            return [Briefing.of(instruction, refusal=objection)]
        unread = [Briefing.of(self._open[0], refusal=UNREAD)] if self._open else []
        self._open, self._unconfirmed = (instruction, now_ns), None
        return [instruction, *unread]

    def receive(self, briefing: Briefing, now_ns: int) -> list[DeskOutput]:
        if self._open is None or briefing.serial != self._open[0].serial:
            return []
        self._open = None
        return [briefing] if briefing.refusal else self._accept(briefing, now_ns)

    def confirm(self, now_ns: int) -> Orders | None:
        waiting, self._unconfirmed = self._unconfirmed, None
        if waiting is None or now_ns - waiting[1] > nanoseconds(CONFIRM_WITHIN_S):
            return None
        self._standing = waiting[0].mission
        return waiting[0]

    def _cancel(self, instruction: Instruction) -> list[DeskOutput]:
        """It moves nothing, so it needs no confirmation. Orders lift a halt, so that comes last."""
        self._standing = Mission()
        return [Orders(instruction.episode, Mission()), Halt(instruction.episode)]

    def _accept(self, briefing: Briefing, now_ns: int) -> list[DeskOutput]:
        self._unconfirmed = Orders(self._episode, briefing.mission, briefing.stops), now_ns
        orders = None if self.confirming else self.confirm(now_ns)
        return [briefing] if orders is None else [briefing, orders]

    def _objection(self, instruction: Instruction, now_ns: int) -> str:
        if self._domain.missions is None:
            return f"the domain '{self._domain.name}' takes no instruction but 'stop' and 'cancel'"
        if len(instruction.text) > LONGEST_INSTRUCTION:
            return f"an instruction has at most {LONGEST_INSTRUCTION} characters"
        if self._episode == NO_EPISODE:
            return "the vehicle is not engaged"
        if not instruction.readings or self._domain.sensors.fault(instruction.readings):
            return "there is no valid state to check it against"
        if self._open is not None and now_ns - self._open[1] < nanoseconds(BUSY_S):
            return "the last instruction is still being read; say this one again"
        return ""
