"""Follows a journal, and rebuilds what the pilot or the gate knew at each entry.

Displays, reports, guidance and training all learn that here. A replay instead takes the journal as
`turns`, and runs the real pilot and gate.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from twinpilot.records.preferences import is_review
from twinpilot.records.reader import GAP, is_loss
from twinpilot.runtime.domain import Domain, DrawsMovers, Shape
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate import GateEvent
from twinpilot.runtime.journal import Entry, Event
from twinpilot.runtime.pilot import PilotEvent
from twinpilot.runtime.plans import LEAST_RISKY, has_subgoals
from twinpilot.runtime.state_validator import StateValidator, fault_in
from twinpilot.runtime.types import (
    NO_EPISODE,
    POSE_JUMPED,
    Automaton,
    Command,
    Fate,
    Goal,
    Halt,
    Mission,
    Orders,
    Plan,
    PlanChange,
    Point,
    Progress,
    Proposal,
    Readings,
    Reason,
    Reset,
    Setpoint,
    Situation,
    Source,
    Stage,
    State,
    Step,
    Swap,
)

BEFORE_A_CRASH_S = 5.0  # what was done this long before one may have led to it
_INPUTS = {"pilot": PilotEvent, "gate": GateEvent}


class Follower:
    """A journal listener that knows the pilot's latest state, goal, mission and setpoint.

    `stage` is that of a program under way. `swap` is the last change of policy, which outlasts an
    episode.
    """

    state: State | None
    setpoint: Setpoint
    goal: Point
    stage: Stage | None
    _mission: Mission | None
    _automaton: Automaton

    def __init__(self) -> None:
        self.swap: Swap | None = None
        self._begin_episode()

    def __call__(self, entry: Entry) -> None:
        if entry.stream == "pilot":
            self.note(entry.event)

    @property
    def mission(self) -> Mission | None:
        """The mission in force, held to the present stage's limits."""
        mission, stage = self._mission, self.stage
        return mission.tightened(stage.limits) if mission and stage else mission

    def note(self, event: Event) -> None:
        """Take in the next event of the stream that is followed."""
        if isinstance(event, State):
            self.state = event
        elif isinstance(event, Command):
            self.setpoint = event.setpoint
        elif isinstance(event, Reset):
            self._begin_episode()
        elif isinstance(event, Goal):
            self.goal = event.position
        elif isinstance(event, Orders):
            self._mission = event.mission
        elif isinstance(event, Swap):
            self.swap = event
        self._note_stage(event)

    def _note_stage(self, event: Event) -> None:
        stages = self._automaton.stages
        if isinstance(event, Progress | Proposal):
            if event.serial == self._automaton.serial and 0 <= event.stage < len(stages):
                self.stage = stages[event.stage]
        elif isinstance(event, Orders) and event.has_steps:
            self._automaton, self.stage = event.automaton, next(iter(event.automaton.stages), None)
        elif isinstance(event, Halt) and event.cancels:
            self.stage = None
        elif isinstance(event, Goal) and self.stage and self.stage.kind != "land":
            # A goal that is not the stage's own is the operator's, and ends the program.
            self.stage = self.stage if event.position == self.stage.goal else None

    def _begin_episode(self) -> None:
        self.state, self.setpoint, self.goal, self.stage = None, (), (), None
        self._mission, self._automaton = None, Automaton()

    def _situation(self, domain: Domain, readings: Readings) -> Situation:
        setpoint = self.setpoint or domain.envelope.holding(readings)
        return Situation(readings, setpoint, self.goal, self.mission)


class PlanFollower(Follower):
    """Also knows the plan in use, and which of its `steps` lie ahead in the latest state."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        super().__init__()

    def note(self, event: Event) -> None:
        super().note(event)
        if isinstance(event, State):
            self._spend_steps()
        elif isinstance(event, Plan) and not is_review(event):
            self._arrived.append(event)
        elif isinstance(event, Goal | Orders | Halt):
            self._use(None)
        elif isinstance(event, PlanChange) and event.fate is not Fate.REJECTED:
            # A plan that is replaced is dropped before the next is taken.
            self._use(event if event.fate in (Fate.COMMITTED, Fate.GUIDING) else None)
            self._spend_steps()

    def plan_of(self, change: PlanChange) -> Plan | None:
        return next((plan for plan in self._arrived if plan.stamp_ns == change.stamp_ns), None)

    def _begin_episode(self) -> None:
        super()._begin_episode()
        self._arrived: deque[Plan] = deque(maxlen=4)  # a plan's fate follows within a tick
        self._use(None)

    def _use(self, change: PlanChange | None) -> None:
        self._plan = self.plan_of(change) if change else None
        self._committed = change is not None and change.fate is Fate.COMMITTED
        self.steps: Sequence[Step] = self._plan.steps if self._plan else ()

    def _spend_steps(self) -> None:
        domain, plan, state = self._domain, self._plan, self.state
        if not (plan and state and domain.course):
            return
        steps = self.steps if has_subgoals(domain) else plan.steps  # subgoals stay spent
        age_s = (state.stamp_ns - plan.stamp_ns) * 1e-9
        with suppress(Exception):  # the pilot too goes on after a step that it cannot read
            if situation := self._situation_on_course(state):
                self.steps = steps[max(domain.course.spent(steps, situation, age_s), 0) :]

    def _situation_on_course(self, state: State) -> Situation | None:
        if self._domain.sensors.fault(state.readings):
            return None
        return self._situation(self._domain, state.readings)


class PilotTick(NamedTuple):
    """What the pilot knew when the gate screened its proposal.

    `known` is `sensed` with the memory's readings, which are good until the next event. The tick is
    `verified` if a safe, committed plan was in control and the gate passed its action.
    """

    sensed: Situation
    known: Situation
    subgoal: Step
    verified: bool


class PilotFollower(PlanFollower):
    """Also keeps the pilot's memory of what was sensed, for those who learn from a record."""

    def follow(self, entry: Entry) -> PilotTick | None:
        """Take in any entry. Return a tick if it is the command for a screened proposal."""
        if entry.event is GAP:  # no plan is trusted until the next is committed
            self.setpoint, self.state, self._plan_is_safe = (), None, False
            self._arrived.clear()
            self._use(None)
        elif entry.stream == "pilot" and isinstance(entry.event, Command):
            return self.answer(entry.event)
        else:
            self(entry)
        return None

    def note(self, event: Event) -> None:
        if isinstance(event, State):
            self._fault = self._domain.sensors.fault(event.readings)
            if not self._fault:
                self._recalled = self._memory.recall(event.readings, event.stamp_ns * 1e-9)
        elif isinstance(event, PlanChange) and event.fate is Fate.COMMITTED:
            self._plan_is_safe = event.reason != LEAST_RISKY
        super().note(event)

    def answer(self, command: Command) -> PilotTick | None:
        """Take in a command. Return a tick if the gate screened a proposal for the latest state."""
        state, tick = self.state, None
        screened = command.source is not Source.BACKUP and command.reason is not Reason.UNCHECKED
        if screened and state and state.stamp_ns == command.stamp_ns:
            tick = self._tick(state, command)
        self.note(command)
        return tick

    def aimed(self, situation: Situation, subgoal: Step = ()) -> Situation:
        """Put in the goal's place the point that the policy was given to aim for."""
        goals = self._domain.goals
        if goals is None or not situation.goal:
            return situation
        return situation._replace(goal=goals.aim(situation, subgoal))

    def _begin_episode(self) -> None:
        super()._begin_episode()
        self._memory, self._fault, self._plan_is_safe = self._domain.memory(), "", True

    def _situation_on_course(self, state: State) -> Situation | None:
        return None if self._fault else self._situation(self._domain, self._recalled)

    def _tick(self, state: State, command: Command) -> PilotTick:
        if self._fault or not self._domain.actions.contains(command.action):
            problem = self._fault or f"{command.action} is not an action"
            raise InputError(f"it does not fit this scenario's domain settings: {problem}")
        sensed = self._situation(self._domain, state.readings)
        leads = self._committed and has_subgoals(self._domain)
        subgoal = self.steps[0] if leads and self.steps else ()
        planned = command.source in (Source.PLAN, Source.SUBGOAL) and self._plan_is_safe
        verified = planned and command.reason is Reason.PASSED
        return PilotTick(sensed, sensed._replace(readings=self._recalled), subgoal, verified)


class GateFollower(Follower):
    """Follows the gate instead. Its state is `fresh` if it was believed and has no command yet."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        super().__init__()

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Goal):  # a mission's goals are in the pilot's stream alone
            self.note(event)
        elif entry.stream == "gate" and not is_shutdown(event):
            self.note(event)
            if isinstance(event, Command):
                self.fresh = False
            elif isinstance(event, State) and self._validator.admits(event.stamp_ns, entry.now_ns):
                self.fresh = not self._validator.take(event, self.setpoint, entry.now_ns)

    def situation(self) -> Situation:
        """Return what the gate judges by. The readings are copied, as the memory reuses its own."""
        readings = {name: array.copy() for name, array in self._validator.readings.items()}
        return self._domain.confined(self._situation(self._domain, readings))

    def _begin_episode(self) -> None:
        super()._begin_episode()
        self._validator, self.fresh = StateValidator(self._domain), False


def is_shutdown(event: Event) -> bool:
    """Tell whether this is the command with which the gate lets go, which belongs to no tick."""
    return isinstance(event, Command) and event.reason is Reason.SHUTDOWN


@dataclass(slots=True)
class Turn:
    """An input of the pilot or the gate, with the outputs that it caused.

    It is `replayable` if no input has gone missing since its episode began. It is `closed` if the
    next input is there too, and so presumably all of its outputs. Beside a loss it is `torn`: it
    has only those outputs that came before the loss, and is never closed.
    """

    cause: Entry
    replayable: bool
    outputs: list[Event] = field(default_factory=list)
    closed: bool = False
    torn: bool = False


def turns(entries: Iterable[Entry]) -> Iterator[Turn]:
    """Yield each stream's turns in order. Entries may be missing after damage, or under ROS."""
    latest: dict[str, Turn] = {}
    restoring: set[str] = set()  # after a loss come copies of some inputs, with no outputs
    for entry in entries:
        if is_loss(entry.event):
            restoring = set(_INPUTS)
            for turn in latest.values():
                turn.torn = True
        if entry.stream not in _INPUTS:
            continue
        last = latest.get(entry.stream)
        if last is not None and entry.number == last.cause.number:
            if not last.torn:
                last.outputs.append(entry.event)
            continue
        if not isinstance(entry.event, _INPUTS[entry.stream]):
            continue  # an output whose input is missing
        follows = entry.number == (last.cause.number if last else 0) + 1
        if last is not None:
            last.closed = follows and not last.torn
            yield last
        replayable = isinstance(entry.event, Reset) or (
            follows and (last is None or last.replayable)
        )
        if isinstance(entry.event, State):
            restoring.discard(entry.stream)
        latest[entry.stream] = Turn(entry, replayable, torn=entry.stream in restoring)
    yield from sorted(latest.values(), key=lambda turn: turn.cause.stream != "pilot")


class MoverFollower:
    """Draws what moves. A record holds raw readings, so it runs the domain's memory over them.

    States may be missing, but those that it is shown have to be in order.
    """

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._drawing = domain.drawing if isinstance(domain.drawing, DrawsMovers) else None
        self._memory = domain.memory()
        self._episode, self._stamp_ns = NO_EPISODE, 0

    def shapes(self, state: State) -> list[Shape]:
        """Take the next state in, and draw the movers as of then."""
        if self._drawing is None:
            return []
        if state.episode != self._episode:
            self._memory = self._domain.memory()
        elif state.fault == POSE_JUMPED or state.stamp_ns <= self._stamp_ns:
            self._memory.forget()
        self._episode, self._stamp_ns = state.episode, state.stamp_ns
        if state.fault or fault_in(self._domain, state.readings):
            return []
        return self._drawing.movers(self._memory.recall(state.readings, state.stamp_ns * 1e-9))
