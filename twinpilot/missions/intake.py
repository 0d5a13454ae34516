"""Where an operator's words arrive. It sits beside the gate, so that "stop" waits for nobody.

Other words go to the planner as an instruction and come back as a briefing. One that is accepted
becomes orders for gate and pilot: at once in simulation, and on a vehicle when it is confirmed.
Any orders end a halt, so those that are not meant to are followed by another.
"""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from twinpilot.missions.replies import (
    LONGEST_INSTRUCTION,
    STOPPING,
    Reply,
    answer,
    read_back,
    says_cancel,
    says_clear,
    says_resume,
)
from twinpilot.missions.stop_words import StopCall, stop_call
from twinpilot.runtime.domain import Domain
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
NOT_ENGAGED = "the vehicle is not engaged"
LATCHED = "The emergency stop holds until 'clear'."
TO_RESUME = "To carry on, say 'resume'."
TO_CONFIRM = "To start, call confirm_mission."
KEEPS_MOVING = "This vehicle cannot stop: it is given its backup manoeuvre, which keeps it moving."

DeskOutput = Instruction | Briefing | Orders | Halt


class Outcome(NamedTuple):
    """What to pass on, in order, and what to tell the operator, if anything yet."""

    events: list[DeskOutput]
    reply: Reply | None = None

    @property
    def instruction(self) -> Instruction | None:
        """The one that has to be read now."""
        return next((each for each in self.events if isinstance(each, Instruction)), None)


class _Lifts(Enum):
    """Whether an instruction ends a stop, if it is accepted."""

    NEVER = auto()
    IF_IT_HAS_PLACES = auto()
    ALWAYS = auto()


class _Open(NamedTuple):
    instruction: Instruction
    lifts: _Lifts
    since_ns: int


class _Unconfirmed(NamedTuple):
    orders: Orders
    lifts: bool
    understood: str
    since_ns: int


class MissionIntake:
    """While it is `halted`, only the operator's own words can set the vehicle going."""

    def __init__(self, domain: Domain, *, confirming: bool, to_confirm: str = TO_CONFIRM) -> None:
        self._domain, self.confirming, self._to_confirm = domain, confirming, to_confirm
        self._places = domain.missions.places if domain.missions else ()
        self._stopping = domain.stopping or (KEEPS_MOVING if domain.halted else STOPPING)
        self._serial, self._episode = 0, NO_EPISODE
        self.halted = self._latched = False
        self.begin(NO_EPISODE)

    @property
    def hold(self) -> str:
        """What the vehicle does while it is halted, and what ends that."""
        doing = "It stays stopped." if self._stopping == STOPPING else self._stopping
        if self._unconfirmed and self._unconfirmed.lifts:
            return f"{doing} {self._to_confirm}"
        return f"{doing} {LATCHED if self._latched else TO_RESUME}"

    def begin(self, episode: int) -> Outcome:
        """An emergency stop outlasts its episode, and a stop that came before any is for this."""
        self.halted = self._latched or (self.halted and self._episode == NO_EPISODE)
        self._episode, self._standing = episode, Mission()
        self._open: _Open | None = None
        self._unconfirmed: _Unconfirmed | None = None
        return Outcome(self._halts(), Reply(True, self.hold) if self.halted else None)

    def call_in(self, text: str) -> StopCall:
        return StopCall.NONE if says_clear(text) else stop_call(text, self._places)

    def is_reading(self, now_ns: int) -> bool:
        return self._open is not None and now_ns - self._open.since_ns < nanoseconds(BUSY_S)

    def hold_still(self) -> Outcome:
        """For words that may be a call to stop and wait their turn. It drops no instruction."""
        self.halted = True
        if self._open:
            self._open = self._open._replace(lifts=_Lifts.NEVER)
        return Outcome(self._halts())

    def hear(self, text: str, readings: Readings, now_ns: int) -> Outcome:
        instruction, call = self._instruction(text, readings), self.call_in(text)
        if says_cancel(text):
            return self._cancel()
        if says_clear(text):
            return self._clear(instruction)
        if call is StopCall.NONE:
            lifts = _Lifts.ALWAYS if says_resume(text) else _Lifts.IF_IT_HAS_PLACES
            return self._take(_Open(instruction, lifts, now_ns))
        halt = self._halt(call)
        if call is not StopCall.POSSIBLE:
            return halt
        events, reply = self._take(_Open(instruction, _Lifts.IF_IT_HAS_PLACES, now_ns))
        return Outcome(halt.events + events, reply or halt.reply)

    def open_with(self, text: str, readings: Readings, now_ns: int) -> Outcome:
        """A vehicle must not set off without the limits that it was started with.

        These words are older than any stop that was said, so they do not lift one.
        """
        call = self.call_in(text)
        if call >= StopCall.CERTAIN:  # a latch would come back with each episode, past clearing
            return self._halt(StopCall.CERTAIN)
        lifts = _Lifts.IF_IT_HAS_PLACES if call else _Lifts.ALWAYS
        lifts, self.halted = _Lifts.NEVER if self.halted else lifts, True
        events, reply = self._take(_Open(self._instruction(text, readings), lifts, now_ns))
        # A simulator waits for the answer, and would take a halt for it.
        return Outcome(self._halts() + events if self.confirming else events, reply)

    def receive(self, briefing: Briefing, now_ns: int) -> Outcome:
        asked = self._open
        if asked is None or briefing.serial != asked.instruction.serial:
            return Outcome([])
        self._open = None
        if briefing.refusal:
            return self._refuse(briefing)
        understood = answer(briefing.mission, "", briefing.undone)
        return self._accept(briefing, understood, asked.lifts, now_ns)

    def confirm(self, now_ns: int) -> Outcome | None:
        waiting, self._unconfirmed = self._unconfirmed, None
        if waiting is None or now_ns - waiting.since_ns > nanoseconds(CONFIRM_WITHIN_S):
            return None
        return self._order(waiting)

    def goal_reply(self) -> Reply:
        """For whoever has just sent a goal."""
        if self.halted:
            return Reply(False, f"The goal is kept, but a goal lifts no stop. {self.hold}")
        return Reply(True, "Heading for the goal.")

    def _instruction(self, text: str, readings: Readings) -> Instruction:
        self._serial += 1
        kept = text[: LONGEST_INSTRUCTION + 1]
        return Instruction(self._episode, self._serial, kept, self._standing, readings)

    def _halts(self) -> list[DeskOutput]:
        return [Halt(self._episode)] if self.halted else []

    def _halt(self, call: StopCall) -> Outcome:
        sentences = [self._stopping]
        if self._open or self._unconfirmed:
            sentences.append("The instruction before this one is dropped.")
        self._open = self._unconfirmed = None  # or an earlier mission would set it off again
        self.halted = True
        self._latched |= call is StopCall.EMERGENCY
        if self._latched:
            sentences.append(LATCHED)
        return Outcome(self._halts(), Reply(True, " ".join(sentences)))

    def _cancel(self) -> Outcome:
        """It moves nothing, so it needs no confirmation."""
        self._standing, reply = Mission(), self._halt(StopCall.CERTAIN).reply
        return Outcome([Orders(self._episode, Mission()), Halt(self._episode, cancels=True)], reply)

    def _clear(self, instruction: Instruction) -> Outcome:
        if not self._latched:
            return self._refuse(Briefing.of(instruction, refusal="there is no emergency stop"))
        self._latched = False
        return Outcome([], Reply(True, f"The emergency stop is cleared. {self.hold}"))

    def _take(self, asked: _Open) -> Outcome:
        instruction, lifts, now_ns = asked
        resumes = says_resume(instruction.text)
        if objection := self._objection(asked, needs_reading=not resumes):
            return self._refuse(Briefing.of(instruction, refusal=objection))
        if resumes:
            limits = replace(self._standing, visit=(), finish="hold")
            understood = f"Carry on. {read_back(limits)}".strip()
            return self._accept(Briefing.of(instruction, limits), understood, lifts, now_ns)
        lost, self._open, self._unconfirmed = self._open, asked, None
        if lost is None:
            return Outcome([instruction])
        unread = Briefing.of(lost.instruction, refusal=UNREAD)
        return Outcome([instruction, unread], Reply(False, answer(Mission(), UNREAD)))

    def _refuse(self, briefing: Briefing) -> Outcome:
        refusal = self._with_hold(answer(briefing.mission, briefing.refusal))
        return Outcome([briefing, *self._halts()], Reply(False, refusal))

    def _accept(self, briefing: Briefing, understood: str, lifts: _Lifts, now_ns: int) -> Outcome:
        goes = lifts is _Lifts.ALWAYS or (lifts is _Lifts.IF_IT_HAS_PLACES and bool(briefing.stops))
        orders = Orders(self._episode, briefing.mission, briefing.stops)
        accepted = _Unconfirmed(orders, goes, understood, now_ns)
        if self.confirming:
            self._unconfirmed = accepted
            return Outcome([briefing], Reply(True, f"{understood} {self._to_confirm}"))
        events, reply = self._order(accepted)
        return Outcome([briefing, *events], reply)

    def _order(self, accepted: _Unconfirmed) -> Outcome:
        self._standing = accepted.orders.mission
        self.halted &= not accepted.lifts
        told = f"Confirmed. {accepted.understood}" if self.confirming else accepted.understood
        return Outcome([accepted.orders, *self._halts()], Reply(True, self._with_hold(told)))

    def _with_hold(self, text: str) -> str:
        return f"{text} {self.hold}" if self.halted else text

    def _objection(self, asked: _Open, *, needs_reading: bool) -> str:
        instruction = asked.instruction
        if self._latched:
            return "the emergency stop is latched"
        if needs_reading and self._domain.missions is None:
            return f"the domain '{self._domain.name}' takes no instruction but 'stop' and 'cancel'"
        if len(instruction.text) > LONGEST_INSTRUCTION:
            return f"an instruction has at most {LONGEST_INSTRUCTION} characters"
        if self._episode == NO_EPISODE:
            return NOT_ENGAGED
        if not needs_reading:
            return ""
        if not instruction.readings or self._domain.sensors.fault(instruction.readings):
            return "there is no valid state to check it against"
        if self.is_reading(asked.since_ns):
            return "the last instruction is still being read; say this one again"
        return ""
