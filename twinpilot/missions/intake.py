"""Decides what an operator's words do. It sits beside the gate, so that "stop" waits for nobody.

Other words go to the planner as an instruction and come back as a briefing. One that is accepted
becomes orders for gate and pilot: at once in simulation, and on a vehicle when it is confirmed.
Any orders end a halt, so those that are not meant to are followed by another.
"""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from twinpilot.missions.calls import call_in
from twinpilot.missions.program import Names
from twinpilot.missions.replies import (
    LONGEST_INSTRUCTION,
    STOPPING,
    answer,
    answer_to,
    chosen,
    says_cancel,
    says_clear,
    says_resume,
)
from twinpilot.missions.stop_words import StopCall
from twinpilot.missions.wording import read_limits
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import DRIVING, Cause, Engagement, Mode
from twinpilot.runtime.legs import Trail
from twinpilot.runtime.state_validator import fault_in
from twinpilot.runtime.types import (
    NO_EPISODE,
    NO_STAGE,
    Automaton,
    Briefing,
    Goal,
    Halt,
    Instruction,
    Mission,
    Orders,
    Point,
    Preference,
    Preferences,
    Progress,
    Readings,
    Reply,
    Situation,
    State,
    nanoseconds,
)

BUSY_S = 10.0  # after this long, an instruction that is still being read may be replaced
CONFIRM_WITHIN_S = 60.0
UNREAD = "the instruction before this one was never read; say it again"
UNCONFIRMED = "The preferences before this were not confirmed, and are dropped."
MOVED_ON = "the mission has moved on meanwhile; say it again"
NOT_ENGAGED = "the vehicle is not engaged"
LATCHED = "The emergency stop holds until 'clear'."
TO_RESUME = "To carry on, say 'resume'."
KEEPS_MOVING = "This vehicle cannot stop: it is given its backup manoeuvre, which keeps it moving."

IntakeEvent = Instruction | Briefing | Orders | Halt | Goal | Preferences


class Outcome(NamedTuple):
    """What the gate's host has to do: press a `button`, pass `events` on, and give a `reply`.

    A `refusal` is for the caller of a service, who is answered directly.
    """

    events: list[IntakeEvent]
    reply: Reply | None = None
    button: Cause | None = None
    refusal: str = ""

    @property
    def instruction(self) -> Instruction | None:
        """The instruction that has to be read now, if there is one."""
        return next((each for each in self.events if isinstance(each, Instruction)), None)


class _Lifts(Enum):
    """Whether an instruction ends a stop, if it is accepted."""

    NEVER = auto()
    IF_IT_HAS_STEPS = auto()
    ALWAYS = auto()


class _Open(NamedTuple):
    instruction: Instruction
    lifts: _Lifts
    since_ns: int
    is_opening: bool = False


class _Unconfirmed(NamedTuple):
    orders: Orders
    lifts: bool
    understood: str
    since_ns: int
    from_stage: int = NO_STAGE  # of the mission under way, if it carries that on
    preferences: tuple[Preference, ...] | None = None  # if it changes them
    is_opening: bool = False


class MissionIntake:
    """Turns the operator's words into outcomes, and keeps the mission and the stop in force.

    While it is `halted`, only the operator's own words can set the vehicle going. Preferences
    outlast episodes.

    With `to_confirm`, which tells the operator how, no mission starts until it is confirmed. With
    `keeps_early_words`, those that come before the vehicle's first state wait for it.
    """

    def __init__(
        self,
        domain: Domain,
        names: Names | None = None,
        *,
        to_confirm: str = "",
        keeps_early_words: bool = False,
    ) -> None:
        self._preferences: tuple[Preference, ...] = ()
        self._has_opened = False  # whether the words that each episode begins with were taken
        self._domain, self._to_confirm = domain, to_confirm
        self._keeps_early_words = keeps_early_words
        self._early: list[str] = []
        self._goal_warning = ""
        self._names = names or Names(domain.missions.places if domain.missions else ())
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

    @property
    def objection_to_goals(self) -> str:
        """Why the vehicle would not set off for a goal now."""
        if self._episode == NO_EPISODE:
            return NOT_ENGAGED
        return f"a goal lifts no stop. {self.hold}" if self.halted else ""

    def begin(self, episode: int) -> Outcome:
        """Begin an episode. An emergency stop holds on, as does a stop that came before any."""
        self.halted = self._latched or (self.halted and self._episode == NO_EPISODE)
        self._episode, self._standing = episode, Mission()
        self._open: _Open | None = None
        self._unconfirmed: _Unconfirmed | None = None
        self._trail = Trail(Automaton())
        self._home: Point = ()
        self._choices: tuple[str, ...] = ()
        self._failed: Progress | None = None
        events = self._halts()
        if self._preferences and episode != NO_EPISODE:
            events.append(Preferences(episode, self._preferences))
        return Outcome(events, Reply(True, self.hold) if self.halted else None)

    def call_in(self, text: str) -> StopCall:
        """Say how surely the words are a call to stop."""
        return call_in(text, self._names)

    def note(self, state: State) -> None:
        """Note where the vehicle is. An episode's first sound state is where it set off."""
        goals, on_a_mission = self._domain.goals, bool(self._trail.automaton.stages)
        is_wanted = on_a_mission or not self._home
        if goals and is_wanted and not (state.fault or fault_in(self._domain, state.readings)):
            position = goals.position(Situation(state.readings, ()))
            self._home = self._home or position
            if on_a_mission:
                self._trail.see(position)

    def follow(self, progress: Progress, readings: Readings, now_ns: int) -> Outcome:
        """Note how far the mission has got, and ask for a repair if it has failed."""
        is_ours = (
            progress.episode == self._episode and progress.serial == self._trail.automaton.serial
        )
        # A repair keeps only the bans that still hold, so the pilot's word is not enough.
        if not (is_ours and self._trail.enter(progress.stage)):
            return Outcome([])
        self._failed = progress if progress.failure else None
        return self._ask_for_a_repair(readings, now_ns)

    def _ask_for_a_repair(self, readings: Readings, now_ns: int) -> Outcome:
        """Ask if a step has failed, unless the operator is speaking: those words come first."""
        failed = self._failed
        is_current = failed and failed.serial == self._trail.automaton.serial
        if not (failed and is_current) or self._is_reading(now_ns) or self._may_confirm(now_ns):
            return Outcome([])
        asking = replace(self._instruction(str(failed), readings), failure=failed.failure)
        self._open = _Open(asking, _Lifts.NEVER, now_ns)
        return Outcome([asking])

    def hear(
        self, text: str, readings: Readings, now_ns: int, engagement: Engagement | None = None
    ) -> Outcome:
        """Take the operator's words. A real vehicle's `engagement` keeps its emergency stop."""
        call, self._goal_warning = self.call_in(text), ""
        if engagement is not None and (outcome := self._for_engagement(text, call, engagement)):
            return outcome
        if self._keeps_early_words and (self._early or not readings) and call < StopCall.CERTAIN:
            self._early.append(text)
            return self._hold_still() if call is StopCall.POSSIBLE else Outcome([])
        dropped, self._early = self._early, []  # or they would set the vehicle off again
        outcome = self._hear(text, readings, now_ns)
        if not (dropped and outcome.reply):
            return outcome
        told = f"{outcome.reply.text} Dropped for this stop: {' / '.join(dropped)}"
        return outcome._replace(reply=Reply(True, told))

    def take_early_words(self, readings: Readings, now_ns: int) -> Outcome | None:
        """Take the next of the words that have waited, if its turn has come.

        The vehicle waits while they are read, or its own task could take it where they bar.
        """
        if not (self._early and readings) or self._is_reading(now_ns):
            return None
        if self.halted:
            return self._hear(self._early.pop(0), readings, now_ns)
        outcome = self.open_with(self._early.pop(0), readings, now_ns, is_opening=False)
        return outcome._replace(events=[Halt(self._episode), *outcome.events])

    def take_goal(self, position: Point) -> Outcome:
        """Pass a goal on. A program that keeps sending one during a stop is told of that once."""
        if self._episode == NO_EPISODE:
            return Outcome([], refusal=NOT_ENGAGED)
        self._trail = Trail(Automaton())
        reply, warned = self.goal_reply(), self._goal_warning
        self._goal_warning = reply.text
        is_news = not reply.accepted and reply.text != warned
        return Outcome([Goal(self._episode, position)], reply if is_news else None)

    def take_stops(self, stops: tuple[Point, ...]) -> Outcome:
        """Pass a row of goals on, under the limits that stand."""
        if refusal := self.objection_to_goals:
            return Outcome([], refusal=refusal)
        if not stops[1:]:
            return self.take_goal(stops[0])
        self._trail = Trail(Automaton())
        return Outcome([Orders(self._episode, self._limits, stops)])

    def drop_goals(self) -> Outcome:
        """Drop the goals, and leave the limits and any stop as they are.

        A vehicle that needs no goal would drive on without one, so that is stopped.
        """
        self._trail, goals = Trail(Automaton()), self._domain.goals
        self.halted |= not (goals and goals.needed)
        dropped = Halt(self._episode, cancels=True)
        if self.halted:
            return Outcome([dropped], Reply(True, self.hold))
        return Outcome([dropped, Orders(self._episode, self._limits)])

    def open_with(
        self, text: str, readings: Readings, now_ns: int, *, is_opening: bool = True
    ) -> Outcome:
        """Take an episode's first words, and hold the vehicle until they are read.

        These words are older than any stop that was said, so they do not lift one. The
        preferences in the scenario's own opening are taken only once.
        """
        call = self.call_in(text)
        if call >= StopCall.CERTAIN:  # a latch would come back with each episode, past clearing
            return self._halt(StopCall.CERTAIN)
        lifts = _Lifts.IF_IT_HAS_STEPS if call else _Lifts.ALWAYS
        lifts, self.halted = _Lifts.NEVER if self.halted else lifts, True
        instruction = self._instruction(text, readings)
        if is_opening and self._has_opened:  # they must not clash with what was said since
            instruction = replace(instruction, preferences=())
        outcome = self._take(_Open(instruction, lifts, now_ns, is_opening))
        # A simulator waits for the answer, and would take a halt for it.
        halts = self._halts() if self._to_confirm else []
        return outcome._replace(events=halts + outcome.events)

    def receive(self, briefing: Briefing, now_ns: int) -> Outcome:
        """Take the planner's answer to an instruction."""
        asked = self._open
        if asked is None or briefing.serial != asked.instruction.serial:
            return Outcome([])
        self._open = None
        if briefing.continues and not self._is_still_at(asked.instruction.stage):
            briefing = replace(briefing, refusal=MOVED_ON)
        if briefing.refusal:
            refused = self._refuse(briefing)
            if briefing.repairs:
                self._failed = None
                return refused
            self._choices = briefing.choices
            repair = self._ask_for_a_repair(asked.instruction.readings, now_ns)
            return refused._replace(events=refused.events + repair.events)
        if asked.is_opening and self._has_opened:
            briefing = replace(briefing, preferences=None)
        return self._accept(briefing, answer_to(briefing), asked, now_ns)

    def confirm(self, now_ns: int) -> Outcome:
        """Put the mission that was read back last in force."""
        waiting = self._unconfirmed if self._may_confirm(now_ns) else None
        self._unconfirmed = None
        if waiting is None:
            refusal = f"no mission was read back in the last {CONFIRM_WITHIN_S:g} s"
            return Outcome([], refusal=refusal)
        if waiting.from_stage != NO_STAGE and not self._is_still_at(waiting.from_stage):
            return Outcome([], refusal=MOVED_ON)
        return self._order(waiting)

    def goal_reply(self) -> Reply:
        """Tell whoever has just sent a goal whether the vehicle heads for it."""
        if self.halted:
            return Reply(False, f"The goal is kept, but a goal lifts no stop. {self.hold}")
        return Reply(True, "Heading for the goal.")

    @property
    def _limits(self) -> Mission:
        return replace(self._standing, visit=(), finish="hold")

    def _for_engagement(self, text: str, call: StopCall, engagement: Engagement) -> Outcome | None:
        """Give the outcome of words that stand for one of a real vehicle's buttons."""
        mode = engagement.mode
        if says_clear(text):
            if refusal := engagement.refusal(Cause.CLEAR):
                return Outcome([], Reply(False, f"Refused: {refusal}."))
            return Outcome([], Reply(True, "Cleared. To drive again, engage."), Cause.CLEAR)
        if call is StopCall.EMERGENCY:
            told = f"{STOPPING} {LATCHED}" if mode in DRIVING else LATCHED
            return Outcome([], Reply(True, told), Cause.STOP)
        if call is StopCall.NONE or self._episode != NO_EPISODE:
            return None
        if mode is Mode.ENGAGING:  # or it would set off in a moment
            return Outcome([], Reply(True, STOPPING), Cause.DISENGAGE)
        return Outcome([], Reply(False, f"Refused: {NOT_ENGAGED}; the mode is {mode}."))

    def _hear(self, text: str, readings: Readings, now_ns: int) -> Outcome:
        call, text, self._choices = self.call_in(text), chosen(text, self._choices), ()
        instruction = self._instruction(text, readings)
        if says_cancel(text):
            return self._cancel()
        if says_clear(text):
            return self._clear(instruction)
        if call is StopCall.NONE:
            lifts = _Lifts.ALWAYS if says_resume(text) else _Lifts.IF_IT_HAS_STEPS
            return self._take(_Open(instruction, lifts, now_ns))
        halt = self._halt(call)
        if call is not StopCall.POSSIBLE:
            return halt
        taken = self._take(_Open(instruction, _Lifts.IF_IT_HAS_STEPS, now_ns))
        return Outcome(halt.events + taken.events, taken.reply or halt.reply)

    def _hold_still(self) -> Outcome:
        """Stop for words that may be a call to, and wait their turn. It drops no instruction."""
        self.halted = True
        if self._open:
            self._open = self._open._replace(lifts=_Lifts.NEVER)
        return Outcome(self._halts())

    def _is_reading(self, now_ns: int) -> bool:
        return self._open is not None and now_ns - self._open.since_ns < nanoseconds(BUSY_S)

    def _may_confirm(self, now_ns: int) -> bool:
        waiting = self._unconfirmed
        return waiting is not None and now_ns - waiting.since_ns <= nanoseconds(CONFIRM_WITHIN_S)

    def _instruction(self, text: str, readings: Readings) -> Instruction:
        self._serial += 1
        kept = text[: LONGEST_INSTRUCTION + 1]
        said = Instruction(self._episode, self._serial, kept, self._standing, readings)
        said = replace(said, home=self._home, preferences=self._preferences)
        automaton, stage = self._trail.automaton, self._trail.index
        if not automaton.stages or automaton.stages[stage].kind == "end":
            return said
        return replace(said, program=automaton.program, stage=stage)

    def _is_still_at(self, stage: int) -> bool:
        return bool(self._trail.automaton.stages) and self._trail.index == stage

    def _halts(self) -> list[IntakeEvent]:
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
        """Drop the mission. That moves nothing, so it needs no confirmation."""
        self._standing, reply = Mission(), self._halt(StopCall.CERTAIN).reply
        self._trail = Trail(Automaton())
        return Outcome([Orders(self._episode, Mission()), Halt(self._episode, cancels=True)], reply)

    def _clear(self, instruction: Instruction) -> Outcome:
        if not self._latched:
            return self._refuse(Briefing.of(instruction, refusal="there is no emergency stop"))
        self._latched = False
        return Outcome([], Reply(True, f"The emergency stop is cleared. {self.hold}"))

    def _take(self, asked: _Open) -> Outcome:
        instruction, now_ns = asked.instruction, asked.since_ns
        resumes = says_resume(instruction.text)
        if objection := self._objection(asked, needs_reading=not resumes):
            return self._refuse(Briefing.of(instruction, refusal=objection))
        if resumes:
            limits = self._limits
            understood = f"Carry on. {read_limits(limits)}".strip()
            return self._accept(Briefing.of(instruction, limits), understood, asked, now_ns)
        lost, waiting = self._open, self._unconfirmed
        self._open, self._unconfirmed = asked, None
        if waiting and waiting.preferences is not None:  # which no later mission stands in for
            return Outcome([instruction], Reply(True, UNCONFIRMED))
        if lost is None or lost.instruction.failure:
            return Outcome([instruction])
        unread = Briefing.of(lost.instruction, refusal=UNREAD)
        return Outcome([instruction, unread], Reply(False, answer("", UNREAD)))

    def _refuse(self, briefing: Briefing) -> Outcome:
        refusal = self._with_hold(answer_to(briefing))
        return Outcome([briefing, *self._halts()], Reply(False, refusal))

    def _accept(self, briefing: Briefing, understood: str, asked: _Open, now_ns: int) -> Outcome:
        lifts = asked.lifts
        orders = Orders(self._episode, briefing.mission, briefing.stops, briefing.automaton)
        is_a_new_task = orders.has_steps and not briefing.continues
        goes = lifts is _Lifts.ALWAYS or (lifts is _Lifts.IF_IT_HAS_STEPS and is_a_new_task)
        from_stage = self._trail.index if briefing.continues else NO_STAGE
        accepted = _Unconfirmed(orders, goes, understood, now_ns, from_stage)
        accepted = accepted._replace(preferences=briefing.preferences, is_opening=asked.is_opening)
        if self._to_confirm:
            self._unconfirmed = accepted
            return Outcome([briefing], Reply(True, f"{understood} {self._to_confirm}"))
        ordered = self._order(accepted)
        return ordered._replace(events=[briefing, *ordered.events])

    def _order(self, accepted: _Unconfirmed) -> Outcome:
        self._standing = accepted.orders.mission
        self._has_opened |= accepted.is_opening
        if accepted.orders.has_steps:
            self._trail = Trail(accepted.orders.automaton)
        self.halted &= not accepted.lifts
        told = f"Confirmed. {accepted.understood}" if self._to_confirm else accepted.understood
        events: list[IntakeEvent] = [accepted.orders, *self._halts()]
        if accepted.preferences is not None:
            self._preferences = accepted.preferences
            events.insert(0, Preferences(self._episode, self._preferences))
        return Outcome(events, Reply(True, self._with_hold(told)))

    def _with_hold(self, text: str) -> str:
        return f"{text} {self.hold}" if self.halted else text

    def _objection(self, asked: _Open, *, needs_reading: bool) -> str:
        instruction = asked.instruction
        if self._latched:
            return "the emergency stop is latched"
        if needs_reading and self._domain.missions is None and not self._names.quantities:
            return f"the domain '{self._domain.name}' takes no instruction but 'stop' and 'cancel'"
        if len(instruction.text) > LONGEST_INSTRUCTION:
            return f"an instruction has at most {LONGEST_INSTRUCTION} characters"
        if self._episode == NO_EPISODE:
            return NOT_ENGAGED
        if not needs_reading:
            return ""
        if not instruction.readings or fault_in(self._domain, instruction.readings):
            return "there is no valid state to check it against"
        if self._is_reading(asked.since_ns) and not (self._open and self._open.instruction.failure):
            return "the last instruction is still being read; say this one again"
        return ""
