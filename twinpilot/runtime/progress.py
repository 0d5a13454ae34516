"""Follows the goal or mission in force, by the messages between the gate and the pilot."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.messages import Heartbeat, Message, Receipt
from twinpilot.runtime.site_frame import on_site
from twinpilot.runtime.state_validator import fault_in
from twinpilot.runtime.types import (
    Automaton,
    Code,
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Orders,
    Point,
    Progress,
    Reset,
    Situation,
    State,
    Step,
    Yield,
)

NO_MISSION, STARTING = "no mission", "starting"
LONGEST_WAY_M = 1e38  # that a message's float32 holds
_NO_AUTOMATON = Automaton()


class TaskOutcome(Code):
    """How a goal or mission stands, unless the pilot has given it a `GoalFate`."""

    NONE = "none"
    UNDER_WAY = "under_way"
    PAUSED = "paused"
    CANCELLED = "cancelled"
    REPLACED = "replaced"
    INTERRUPTED = "interrupted"
    REFUSED = "refused"
    UNPLACED = "unplaced"  # refused, since its frame is not known


@dataclass
class Task:
    """A goal, a row of them or a mission. `goals` are those that are left, or the stage's own."""

    goals: tuple[Point, ...] = ()
    automaton: Automaton = _NO_AUTOMATON
    step: str = STARTING
    visited: int = 0
    end: TaskOutcome | GoalFate | None = None

    def __str__(self) -> str:
        if isinstance(self.end, TaskOutcome):
            return NO_MISSION
        if self.automaton.stages:
            return self.step
        count = self.visited + len(self.goals)
        goal = f"goal {self.visited + 1} of {count}" if count > 1 else "the goal"
        if self.end is None:
            return f"heading for {goal}"
        return f"{goal.removeprefix('the ')} {self.end.removeprefix('goal_')}"


def receipt_for(message: Message) -> Receipt | None:
    """Give what the pilot's node answers to a message from the gate, if that begins a task."""
    if isinstance(message, Goal):
        return Receipt(message.episode, message.position)
    if isinstance(message, Orders) and message.has_steps:
        return Receipt(message.episode, message.stops[-1] if message.stops else ())
    return None


class TaskFollower:
    """Knows the `task` in force. Show it each message in the order in which the gate had it.

    Until the pilot's receipt for a task has come, what the pilot says is about the one before.
    """

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._state: State | None = None
        self._halted = self._yields = False
        self._awaited: Receipt | None = None
        self._route: tuple[Step, ...] = ()
        self.task = Task(end=TaskOutcome.NONE)

    @property
    def outcome(self) -> TaskOutcome | GoalFate:
        held = self._halted or self._yields
        return self.task.end or (TaskOutcome.PAUSED if held else TaskOutcome.UNDER_WAY)

    @property
    def text(self) -> str:
        is_paused = self.outcome is TaskOutcome.PAUSED
        return f"{TaskOutcome.PAUSED}: {self.task}" if is_paused else str(self.task)

    def sound_state(self) -> State | None:
        state = self._state
        return None if state is None or fault_in(self._domain, state.readings) else state

    def left_m(self) -> float:
        """Measure the level way that is left: along the plan in use, and from its end straight."""
        if not self.task.goals or self.task.end is GoalFate.REACHED:
            return 0.0
        if (state := self.sound_state()) is None or self._domain.goals is None:
            return math.nan
        here = self._domain.goals.position(Situation(state.readings, ()))
        route = [on_site(state.readings, step[:2]) for step in self._route if step[1:]]
        legs = pairwise((here, *route, *self.task.goals))
        left_m = sum(math.dist(before[:2], after[:2]) for before, after in legs)
        return left_m if left_m < LONGEST_WAY_M else math.inf

    def from_gate(self, message: Message) -> None:
        if isinstance(message, State):
            self._state = self._state if message.fault else message
        elif isinstance(message, Goal):
            self._begin(Task((message.position,)), message)
        elif isinstance(message, Orders):
            self._halted = False
            if message.has_steps:
                stops = () if message.automaton.stages else message.stops
                self._begin(Task(stops, message.automaton), message)
        elif isinstance(message, Halt):
            self._halted = True
            if message.cancels:
                self._end(TaskOutcome.CANCELLED)
        elif isinstance(message, Yield):
            self._yields = message.begins
        elif isinstance(message, Reset):
            self._halted = self._yields = False
            if self.task.end is None:
                self._end(TaskOutcome.INTERRUPTED)
            else:
                self.task = Task(end=TaskOutcome.NONE)

    def from_pilot(self, message: Message) -> None:
        task = self.task
        if self._awaited is not None or isinstance(task.end, TaskOutcome):
            self._awaited = None if message == self._awaited else self._awaited
        elif isinstance(message, Heartbeat):
            self._route = message.route
        elif isinstance(message, Progress) and message.serial == task.automaton.serial:
            stages = task.automaton.stages[message.stage :][:1]  # a faulty pilot may name any
            task.goals = tuple(each.goal for each in stages if each.goal)
            task.step, self._route = str(message), ()
            task.end = task.end if message.failure else None  # a `whenever` may still break in
        elif isinstance(message, GoalChange) and message.fate is not GoalFate.VISITED:
            task.end = message.fate
        elif isinstance(message, GoalChange) and not task.automaton.stages:
            task.goals, task.visited, self._route = task.goals[1:], task.visited + 1, ()

    def _begin(self, task: Task, message: Goal | Orders) -> None:
        self._end(self.task.end or TaskOutcome.REPLACED)
        self.task, self._awaited = task, receipt_for(message)

    def _end(self, end: TaskOutcome | GoalFate) -> None:
        self.task.end, self._route = end, ()
        if isinstance(end, TaskOutcome):
            self.task.goals = ()
