"""Runs a mission's automaton in the pilot, so that the mission outlives the planner."""

from __future__ import annotations

import math
from collections.abc import Mapping

from twinpilot.missions.events import Events, Threshold
from twinpilot.missions.goal_keeper import GoalKeeper
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.legs import goal_of
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.types import (
    NO_EPISODE,
    NO_STAGE,
    Automaton,
    Condition,
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Mission,
    Orders,
    Progress,
    Signal,
    Situation,
    SkillCall,
    SkillResult,
    Stage,
    Yield,
)

MOST_STAGES_A_TICK = 16  # a loop of tests alone must not hold the tick up
NO_MISSION = Stage("go")  # in which the goals are the operator's own

News = Goal | GoalChange | Progress | SkillCall


class MissionExecutor:
    """Takes the pilot through a mission's stages, or else to the goals that it was given.

    Its time stands still while the operator has the vehicle stopped, or drives it for a moment.
    """

    def __init__(
        self, domain: Domain, settings: PilotSettings, thresholds: Mapping[str, Threshold]
    ) -> None:
        assert domain.goals is not None
        self._domain, self._goals, self._thresholds = domain, domain.goals, thresholds
        self.keeper = GoalKeeper(domain.goals, settings)
        self.begin(NO_EPISODE)

    def begin(self, episode: int) -> None:
        self._episode, self._events = episode, Events(self._thresholds)
        self._calls, self._is_paused, self._yields = 0, False, False
        self._clock_s = 0.0
        self._heeded: set[Condition] = set()  # those that have interrupted, and still hold
        self._last_ns: int | None = None
        self._take_on(Automaton())

    def _take_on(self, automaton: Automaton) -> None:
        self._automaton, self._index = automaton, 0
        self._failure, self._is_failure_told = "", False
        self._tested: set[int] = set()  # since anything was last done
        self._entered_s: float | None = None
        self._looping_since_s: dict[int, float] = {}
        self._heeded.intersection_update(automaton.inherited)
        self._result: SkillResult | None = None
        self._is_calling = False
        self.keeper.begin()

    @property
    def stage(self) -> Stage:
        return self._automaton.stages[self._index] if self._automaton.stages else NO_MISSION

    @property
    def whereabouts(self) -> tuple[int, int]:
        """The automaton's serial and its present stage, as the gate is told them."""
        return self._automaton.serial, self._index

    @property
    def resting(self) -> bool:
        return self.keeper.resting or self.stage.kind not in ("go", "leave", "land")

    def limits(self, mission: Mission) -> Mission:
        return mission if self.stage is NO_MISSION else mission.tightened(self.stage.limits)

    def obey(self, event: Goal | Orders | Halt | Yield) -> list[Goal]:
        """Follow the operator. The first of a list of goals is news, for whoever shows it."""
        self.keeper.excuse_delay()
        if isinstance(event, Yield):
            self._yields, self._last_ns = event.begins, None
            return []
        if isinstance(event, Goal):
            self._take_on(Automaton())
            self.keeper.begin(event.position)
            return []
        # A repair may have been dropped for these words, so it is asked for again.
        self._is_paused, self._is_failure_told = isinstance(event, Halt), False
        if isinstance(event, Halt):
            self._last_ns = None
            if event.cancels:
                self._take_on(Automaton())
        elif event.has_steps:
            self._take_on(event.automaton)
            if not event.automaton.stages:
                self.keeper.begin(*event.stops)
                return [Goal(self._episode, self.keeper.goal)]
        return []

    def hear(self, news: SkillResult | Signal) -> None:
        if isinstance(news, Signal):
            self._events.take(news)
        elif news.serial == self._calls:
            self._result = news

    def settle(self, situation: Situation, stamp_ns: int, now_ns: int) -> list[News]:
        """Move on as far as this state allows, and say what has changed."""
        self._situation, self._stamp_ns, self._news = situation, stamp_ns, list[News]()
        if self.stage is NO_MISSION:
            if fate := self.keeper.settle(situation, now_ns):
                self._note(fate)
                if fate is GoalFate.VISITED:
                    self._news.append(Goal(self._episode, self.keeper.goal))
        elif not (self._is_paused or self._yields):
            if self._last_ns is not None:
                self._clock_s += (now_ns - self._last_ns) * 1e-9
            self._last_ns = now_ns
            self._events.measure(situation.readings)
            self._heeded = set(filter(self._events.holds, self._heeded))
            if self._entered_s is None:
                self._enter(0)
            for _ in range(MOST_STAGES_A_TICK):
                if not (self._is_interrupted() or self._advances(now_ns)):
                    break
            if self._failure and not self._is_failure_told:
                self._tell_failure()
        return self._news

    def _enter(self, index: int, cause: str = "") -> bool:
        self._index, self._entered_s = index, self._clock_s
        self._failure, self._is_calling = "", False
        if index not in self._tested:  # a loop of tests alone would be news on every tick
            self._progress(cause=cause)
        self._tested = self._tested | {index} if self.stage.kind == "test" else set()
        if goal := goal_of(self.stage, self._domain, self._situation.readings):
            self.keeper.begin(goal)
            self._news.append(Goal(self._episode, goal))
        elif self.keeper.pursuing:
            self.keeper.begin()
        if self.stage.kind == "end":
            self._note(GoalFate.REACHED)
        return True

    def _is_interrupted(self) -> bool:
        """Take the first way out whose condition has come to hold, unless a skill is under way."""
        if self._is_calling:
            return False
        for each in self.stage.interrupts:
            if self._events.holds(each.condition) and each.condition not in self._heeded:
                self._heeded.add(each.condition)
                self._looping_since_s.clear()
                return self._enter(each.stage, f"'{each.condition}'")
        return False

    def _advances(self, now_ns: int) -> bool:
        stage, spent_s = self.stage, self._clock_s - (self._entered_s or 0.0)
        if self._failure or stage.kind == "end":
            return False
        if stage.kind == "do":
            return self._do(stage, spent_s)
        if stage.kind == "test":
            return self._test(stage)
        if stage.kind != "wait":
            return self._travel(stage, now_ns)
        if self._events.holds(stage.condition):
            return self._enter(stage.next)
        if spent_s < stage.seconds:
            return False
        if not stage.condition.event:
            return self._enter(stage.next)
        return self._fail(
            GoalFate.TIMED_OUT, f"'{stage.condition}' did not come in {stage.seconds:g} s"
        )

    def _travel(self, stage: Stage, now_ns: int) -> bool:
        situation = self._situation._replace(goal=self.keeper.goal)
        if (
            stage.origin
            and math.dist(stage.origin[:2], self._goals.position(situation)[:2]) > stage.radius_m
        ):
            return self._enter(stage.next)
        fate = self.keeper.settle(situation, now_ns)
        if fate is not GoalFate.REACHED:
            return bool(fate and self._fail(fate, fate.replace("_", " ")))
        if stage.kind == "go" and self._automaton.stages[stage.next].kind not in ("end", "land"):
            self._note(GoalFate.VISITED)
        return self._enter(stage.next)

    def _do(self, stage: Stage, spent_s: float) -> bool:
        if not self._is_calling:
            self._calls, self._result, self._is_calling = self._calls + 1, None, True
            self._news.append(SkillCall(self._episode, self._calls, stage.name))
        if (result := self._result) is None and spent_s <= stage.seconds:
            return False
        if result is not None and result.success:
            return self._enter(stage.next)
        self._is_calling = False
        why = (
            f"gave no answer in {stage.seconds:g} s"
            if result is None
            else f"failed ({result.text})"
        )
        return self._fail(GoalFate.SKILL_FAILED, f"'{stage.name}' {why.removesuffix(' ()')}")

    def _test(self, stage: Stage) -> bool:
        if self._events.holds(stage.condition):
            self._looping_since_s.pop(stage.number, None)
            return self._enter(stage.next)
        since_s = self._looping_since_s.setdefault(stage.number, self._clock_s)
        if self._clock_s - since_s <= stage.seconds:
            return self._enter(stage.otherwise)
        return self._give_up(
            GoalFate.TIMED_OUT, f"'{stage.condition}' did not come in {stage.seconds:g} s"
        )

    def _fail(self, fate: GoalFate, why: str) -> bool:
        """Take the program's own branch, if it has one."""
        if self.stage.otherwise == NO_STAGE:
            return self._give_up(fate, why)
        return self._enter(self.stage.otherwise, why)

    def _give_up(self, fate: GoalFate, why: str) -> bool:
        """Rest until there are new orders, or a `whenever` that can still break in."""
        self._failure = why
        self._tell_failure()
        self._note(fate)
        return False

    def _tell_failure(self) -> None:
        self._is_failure_told = True
        self._progress(failure=self._failure)

    def _progress(self, cause: str = "", failure: str = "") -> None:
        where = self._episode, self._stamp_ns, *self.whereabouts
        self._news.append(Progress(*where, self.stage.text, cause, failure))

    def _note(self, fate: GoalFate) -> None:
        self._news.append(GoalChange(self._episode, self._stamp_ns, fate))
