"""Pilot, gate and planner wired together in one process."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from twinpilot.config.building import (
    build_domain,
    build_gate,
    build_pilot,
    has_planner,
    start_planner,
)
from twinpilot.config.scenario import Scenario
from twinpilot.missions.intake import MissionIntake, Outcome
from twinpilot.planners.process import PlannerProcess
from twinpilot.run.wall_clock import WallClock
from twinpilot.runtime.gate import GateEvent
from twinpilot.runtime.journal import Journal, JournaledGate, JournaledPilot, Listener, Notice
from twinpilot.runtime.notices import gist
from twinpilot.runtime.types import (
    NO_EPISODE,
    Command,
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Orders,
    Plan,
    Point,
    Proposal,
    Readings,
    Request,
    Reset,
    Shutdown,
    State,
    Timer,
    nanoseconds,
)
from twinpilot.sim.faults.processes import Wires
from twinpilot.sim.faults.vehicle import Sensed

COMMAND_WAIT = 0.7  # of a period, that a simulator waits for its command; the rest is for its step

logger = logging.getLogger("twinpilot")


class Loop:
    """Call `reset`, then one of the `tick` methods for every state."""

    def __init__(
        self, scenario: Scenario, *, first_seed: int = 0, listener: Listener | None = None
    ) -> None:
        self.domain = build_domain(scenario)
        self._pilot = JournaledPilot(build_pilot(scenario, self.domain, first_seed), listener)
        self._gate = JournaledGate(build_gate(scenario, self.domain), listener)
        self._planner_journal = Journal("planner", listener)
        self._period_ns = nanoseconds(self.domain.period_s)
        self._delay_s = scenario.settings.planner.delay
        self._held_plan: Plan | None = None  # made, but under the stepped clock not yet due
        self._plan_due_ns = 0
        self._gate_measured: tuple[float, ...] = ()
        self._asked = False
        self._warned: set[str] = set()
        self._first_seed, self._tick_ns = first_seed, -1
        self.now_ns = self.stamp_ns = 0
        self.wires = Wires(self.domain)
        self.episode = NO_EPISODE
        self.goal_fate: GoalFate | None = None
        self.planner: PlannerProcess | None = None
        self._scenario = scenario
        self.desk = MissionIntake(self.domain, confirming=False)
        self._desk_journal = Journal("operator", listener)
        # Two locks, so that a stop from another thread need not wait for a model.
        self.lock, self._reading = threading.RLock(), threading.Lock()
        if has_planner(scenario):
            self._running_planner()

    def reset(self, episode: int | None = None, *, shadow: bool = False) -> None:
        """A numbered episode stands alone. The next in turn keeps what the gate has measured."""
        if episode is not None:
            self._gate_measured = ()
        self.episode = self.episode + 1 if episode is None else episode
        self.goal_fate = None
        self.wires = Wires(self.domain, self._first_seed + self.episode)
        self._forget_request()
        self._gate.handle(Reset(self.episode, shadow, self._gate_measured), self.now_ns)
        self._pilot.handle(Reset(self.episode), self.now_ns)
        self._carry_out(self.desk.begin(self.episode))

    def head_for(self, position: Point) -> None:
        self._order(Goal(self.episode, position))

    def say(self, text: str, readings: Readings, *, opening: bool = False) -> Outcome:
        """The world is held while an instruction is read. Gives all that came of it."""
        hear = self.desk.open_with if opening else self.desk.hear
        with self.lock:
            heard = self._carry_out(hear(text, readings, self.now_ns))
        if heard.instruction is None:
            return heard
        with self._reading:
            self._forget_request()
            briefing = self._running_planner().wait_for_briefing(heard.instruction)
        with self.lock:
            events, reply = self._carry_out(self.desk.receive(briefing, self.now_ns))
        return Outcome(heard.events + events, reply)

    def next_tick_ns(self) -> int:
        """Under the stepped clock."""
        return self.now_ns + self._period_ns if self._tick_ns >= 0 else 0

    def tick_stepped(self, readings: Readings) -> Command:
        """One period after the last tick, holding time still until the planner has caught up."""
        return self.tick_at(self.next_tick_ns(), readings)

    def tick_at(self, now_ns: int, readings: Readings, fault: str = "") -> Command:
        """The same at a given time. The gate's timer fires for any states that were missed."""
        return _answer(self._step_to(now_ns, Sensed(readings), fault))

    def tick_realtime(self, readings: Readings, clock: Callable[[], int]) -> Command:
        """With whatever the planner has ready, and the gate timing the pilot on `clock`."""
        self.collect_plan(clock())
        return _answer(self._tick(Sensed(readings), clock))

    def tick_simulated(self, sensed: Sensed, clock: WallClock | None) -> Command | None:
        """Under faults, the command may come from the gate's timer, or not at all."""
        if clock is None:
            command = self._step_to(self.next_tick_ns(), sensed)
        else:
            self.collect_plan(clock.now_ns())
            command = self._tick(sensed, clock.now_ns)
        if self._gate_due_ns <= self.now_ns + COMMAND_WAIT * self._period_ns:
            due_ns = int(self._gate_due_ns)
            return self._fire_timer(clock.wait_until(due_ns) if clock else due_ns)
        return command

    def collect_plan(self, now_ns: int) -> None:
        if self.planner is not None:
            self.planner.stepped = False
            if plan := self.planner.poll():
                self._deliver(plan, now_ns)

    def close(self) -> None:
        self._tell_gate(Shutdown(), self.now_ns)
        if self.planner is not None:
            self.planner.close()

    def _running_planner(self) -> PlannerProcess:
        """With no planner in the scenario, the process is started by the first instruction."""
        if self.planner is None:
            with ExitStack() as on_failure:
                planner = start_planner(self._scenario, self._on_notice)
                on_failure.callback(planner.close)
                planner.wait_until_ready()
                on_failure.pop_all()
            self.planner = planner
        return self.planner

    def _forget_request(self) -> None:
        self._held_plan = None
        if self.planner is not None:
            if self.planner.stepped:  # or load would decide what its map and caches learn from it
                self.planner.wait_for_plan()
            self.planner.ask(None)

    def _carry_out(self, outcome: Outcome) -> Outcome:
        if outcome.events:
            self._desk_journal.note(self.now_ns, *outcome.events)
        for event in outcome.events:
            if isinstance(event, Orders | Halt):
                self._order(event)
        return outcome

    def _order(self, event: Goal | Orders | Halt) -> None:
        if _changes_the_goal(event):
            self.goal_fate = None
        self._tell_gate(event, self.now_ns)
        self._pilot.handle(event, self.now_ns)

    @property
    def _gate_due_ns(self) -> float:
        return math.inf if self.wires.gate_is_dead else self._gate.due_ns

    def _tell_gate(self, event: GateEvent, now_ns: int) -> Command | None:
        return None if self.wires.gate_is_dead else self._gate.handle(event, now_ns)

    def _fire_timer(self, now_ns: int) -> Command | None:
        if command := self._tell_gate(Timer(), now_ns):
            self._hear(command)
            self._pilot.handle(command, now_ns)
        return command

    def _step_to(self, now_ns: int, sensed: Sensed, fault: str = "") -> Command | None:
        overdue = None
        while self._gate_due_ns < now_ns:
            overdue = self._fire_timer(int(self._gate_due_ns))
        if self.planner is not None:
            self._await_planner(self.planner, now_ns)
        command = self._tick(sensed, lambda: now_ns, fault)
        if self.planner is not None and self._asked:
            self._schedule_plan(self.planner)
        return command or overdue

    def _tick(self, sensed: Sensed, clock: Callable[[], int], fault: str = "") -> Command | None:
        self.now_ns, self._asked = clock(), False
        self._tick_ns = max(self.now_ns, self._tick_ns + 1)
        self.stamp_ns = self._tick_ns + sensed.skew_ns
        for plan in self.wires.late_plans(self.now_ns):
            self._pilot.handle(plan, self.now_ns)
        if sensed.readings is None:
            return None
        state = State(self.episode, self.stamp_ns, sensed.readings, fault)
        command = self._tell_gate(state, self.now_ns)
        for output in () if self.wires.pilot_is_hung else self._pilot.handle(state, self.now_ns):
            if isinstance(output, Proposal):
                command = self._tell_gate(self.wires.proposal(output, state), clock()) or command
            elif isinstance(output, GoalChange) and output.fate is not GoalFate.VISITED:
                self.goal_fate = output.fate
        if self.planner is not None:
            self.planner.show(state)
        if command is not None:
            self._hear(command)
            self._tell_pilot(command, clock())
        return command

    def _tell_pilot(self, command: Command, now_ns: int) -> None:
        for output in self._pilot.handle(command, now_ns):
            asks = isinstance(output, Request) and self.wires.request(output)
            if asks and self.planner is not None:
                self.planner.ask(asks)
                self._asked = True

    def _deliver(self, plan: Plan, now_ns: int) -> None:
        if arrived := self.wires.plan(plan, now_ns):
            self._pilot.handle(arrived, now_ns)

    def _hear(self, command: Command) -> None:
        self._gate_measured = command.measured
        if command.detail:
            self._warn_once(f"backup manoeuvre ({command.reason}): {command.detail}")
        if command.notice:
            self._warn_once(command.notice)

    def _warn_once(self, text: str) -> None:
        if gist(text) not in self._warned:
            self._warned.add(gist(text))
            logger.warning("%s", text)

    def _schedule_plan(self, planner: PlannerProcess) -> None:
        """A delay that is measured is the time that the plan really takes, with the world held."""
        delay_s, self._held_plan = self._delay_s, None
        if delay_s == "measured":
            started_s = time.monotonic()
            self._held_plan = planner.wait_for_plan()
            delay_s = time.monotonic() - started_s
        elif delay_s == 0 and "world_waits" not in self._warned:
            self._warned.add("world_waits")
            self._on_notice(Notice("world_waits", "planner.delay is 0: the world waits for plans"))
        self._plan_due_ns = self.now_ns + nanoseconds(delay_s)

    def _await_planner(self, planner: PlannerProcess, now_ns: int) -> None:
        """Every request is answered before the next tick, so nothing depends on who is faster."""
        planner.stepped = True
        self._held_plan = planner.wait_for_plan() or self._held_plan
        if self._held_plan is not None and self._plan_due_ns <= now_ns:
            plan, self._held_plan = self._held_plan, None
            self._deliver(plan, self._plan_due_ns)

    def _on_notice(self, notice: Notice) -> None:
        self._planner_journal.note(self.now_ns, notice)
        if notice.code not in ("ready", "world_waits"):
            logger.warning("%s", notice.text)


def _changes_the_goal(event: Goal | Orders | Halt) -> bool:
    if isinstance(event, Orders):
        return bool(event.stops)
    return isinstance(event, Goal) or event.cancels


def _answer(command: Command | None) -> Command:
    assert command is not None, "the pilot answers every state, and the gate every answer"
    return command
