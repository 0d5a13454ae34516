"""The in-process transport: a queue between the two hosts, on a clock that the caller keeps."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from twinpilot.config.building import build_domain, has_planner, refuse_external
from twinpilot.config.hosts import build_pilot_host, build_simulator_host, start_planner
from twinpilot.config.missions import build_intake, function_skills, simulated_skills
from twinpilot.config.scenario import Scenario
from twinpilot.planners.process import PlannerProcess
from twinpilot.runtime.gate_alone import proposal_of
from twinpilot.runtime.gate_host import GatePorts, OperatorNews
from twinpilot.runtime.journal import Listener, Notice
from twinpilot.runtime.messages import Message, Start, Withdrawal
from twinpilot.runtime.notices import gist
from twinpilot.runtime.pilot_host import PilotHost, PilotNews, PilotPorts
from twinpilot.runtime.types import (
    Action,
    Briefing,
    Command,
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Instruction,
    Orders,
    Plan,
    Point,
    Progress,
    Readings,
    Reply,
    Request,
    Reset,
    Setpoint,
    State,
    nanoseconds,
)
from twinpilot.runtime.vehicle import Incident, SimulatorLink
from twinpilot.sim.faults.processes import ProcessFaults
from twinpilot.sim.faults.vehicle import Sensed

COMMAND_WAIT = 0.7  # of a period, that a simulator waits for its command; the rest is for its step
POLL_S = 0.01

logger = logging.getLogger("twinpilot")


class WallClock:
    """Lets the world move on at its own pace. While it waits, it gives `poll` the time."""

    def __init__(self, period_s: float, poll: Callable[[int], None]) -> None:
        self._period_ns, self._poll = nanoseconds(period_s), poll
        self._start_ns = time.monotonic_ns()
        self._next_tick_ns = 0

    def now_ns(self) -> int:
        return time.monotonic_ns() - self._start_ns

    def wait_for_tick(self) -> None:
        self._next_tick_ns = max(self._next_tick_ns, self.now_ns())
        self.wait_until(self._next_tick_ns)
        self._next_tick_ns += self._period_ns

    def wait_until(self, due_ns: int) -> int:
        while (left_ns := due_ns - self.now_ns()) > 0:
            time.sleep(min(left_ns * 1e-9, POLL_S))
            self._poll(self.now_ns())
        return self.now_ns()


class GoalFollower:
    """Overhears the hosts, and knows why the goal is no longer pursued, if it is not."""

    def __init__(self) -> None:
        self.fate: GoalFate | None = None
        self.progress: str | None = None
        self.has_places = False  # whether a mission has said where to go

    def overhear(self, message: Message) -> None:
        if isinstance(message, Progress | Reset):
            self.progress = str(message) if isinstance(message, Progress) else None
        if isinstance(message, GoalChange) and message.fate is not GoalFate.VISITED:
            self.fate = message.fate
        elif isinstance(message, Progress) and not message.failure:
            self.fate = None  # a `whenever` may take a mission on that had failed
        elif isinstance(message, Orders) and message.has_steps:
            self.fate, self.has_places = None, True
        elif isinstance(message, Reset | Goal) or (isinstance(message, Halt) and message.cancels):
            self.fate = None


class Loop:
    """Both hosts in this process, with the planner's process beside them.

    Call `reset` or `start`, then one of the `tick` methods for every state. `overhear` is shown
    each message between the hosts, as a simulator's node is under ROS. Only a loop that
    `has_simulator` can do the simulated skills. The gate alone has no pilot's host, and its caller
    has to `propose` before each tick. Its messages name the controller's topic if it `has_topics`.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        first_seed: int = 0,
        listener: Listener | None = None,
        has_simulator: bool = True,
        has_topics: bool = True,
    ) -> None:
        self.domain, self._scenario = build_domain(scenario), scenario
        self._period_ns = nanoseconds(self.domain.period_s)
        self.faults = ProcessFaults(self.domain)
        self.overhear: Callable[[Message], None] = lambda _: None
        self._for_gate, self._for_pilot = deque[Message](), deque[Message]()
        to_gate, to_pilot = self._for_gate.append, self._for_pilot.append
        pilot_ports = PilotPorts(to_gate, self._to_planner, self._on_pilot_news, listener)
        self._pilot: PilotHost | None = None
        if not scenario.gate_alone:
            self._pilot = build_pilot_host(
                scenario, self.domain, first_seed, pilot_ports, self.faults
            )
        elif has_simulator:
            refuse_external(scenario)
        self._proposed: tuple[Action, str] | None = None
        self.gate = build_simulator_host(
            scenario,
            build_intake(scenario, self.domain),
            SimulatorLink(self._on_setpoint),
            GatePorts(to_pilot, self._on_gate_news, listener),
            self.faults,
            has_topics=has_topics,
        )
        self._functions = function_skills(scenario)
        if has_simulator:
            self.gate.skills.add(simulated_skills(scenario))
        self.gate.skills.add(self._functions)
        self._setpoint: Setpoint = ()
        self._command: Command | None = None
        self._reply: Reply | None = None
        self._unread: Instruction | None = None
        self._repairing: Instruction | None = None
        self._held_plan: Plan | None = None  # made, but under the stepped clock not yet due
        self._plan_due_ns, self._asked = 0, False
        self._warned: set[str] = set()
        self._tick_ns, self.now_ns, self.stamp_ns = -1, 0, 0
        # Two locks, so that a stop from another thread need not wait for a model.
        self.lock, self._reading = threading.RLock(), threading.Lock()
        self.planner: PlannerProcess | None = None
        if has_planner(scenario):
            self._running_planner()

    @property
    def episode(self) -> int:
        return self.gate.episode

    @property
    def pilot(self) -> PilotHost:
        assert self._pilot is not None, "the gate alone has none"
        return self._pilot

    def propose(self, action: Action, fault: str = "") -> None:
        """Give the gate alone the controller's answer to the next state."""
        self._proposed = action, fault

    def reset(self, *, shadow: bool = False) -> None:
        """Begin the next episode of the same vehicle, which keeps what the gate has measured."""
        self.start(Start(self.episode + 1, shadow=shadow, same_vehicle=True))

    def start(self, start: Start) -> Reply | None:
        """Begin an episode, and give the answer to its opening mission."""
        return self._converse(lambda: self.gate.receive(start, self.now_ns))

    def say(self, text: str, readings: Readings, *, opening: bool = False) -> Reply | None:
        """Hold the world until the words are read, and give the answer."""

        def speak() -> None:
            self.gate.readings = readings
            (self.gate.open_with if opening else self.gate.hear)(text, self.now_ns)

        return self._converse(speak)

    def head_for(self, position: Point) -> None:
        if warning := self._converse(lambda: self.gate.head_for(position, self.now_ns)):
            logger.warning("%s", warning.text)

    def next_tick_ns(self) -> int:
        """Give the time of the next tick under the stepped clock."""
        return self.now_ns + self._period_ns if self._tick_ns >= 0 else 0

    def tick_stepped(self, readings: Readings) -> Command:
        """Tick one period after the last, holding time still until the planner has caught up."""
        return self.tick_at(self.next_tick_ns(), readings)

    def tick_at(self, now_ns: int, readings: Readings, fault: str = "") -> Command:
        """Do the same at a given time. The gate's timer fires for any states that were missed."""
        self._step_to(now_ns, Sensed(readings), fault)
        return self._take_command()

    def tick_realtime(self, readings: Readings, clock: Callable[[], int]) -> Command:
        """Tick with whatever the planner has ready, while the gate times the pilot on `clock`."""
        self.collect_plan(clock())
        self._tick(Sensed(readings), clock)
        return self._take_command()

    def tick_simulated(self, sensed: Sensed, clock: WallClock | None) -> Setpoint:
        """Tick, and give what the simulator was sent. Under faults that may be nothing."""
        self._setpoint = ()
        if clock is None:
            self._step_to(self.next_tick_ns(), sensed)
        else:
            self.collect_plan(clock.now_ns())
            self._tick(sensed, clock.now_ns)
        if self.gate.due_ns <= self.now_ns + COMMAND_WAIT * self._period_ns:
            due_ns = int(self.gate.due_ns)
            self._fire_timer(clock.wait_until(due_ns) if clock else due_ns)
        return self._setpoint

    def collect_plan(self, now_ns: int) -> None:
        if self.planner is not None:
            self.planner.stepped = False
            if plan := self.planner.poll():
                self.pilot.from_planner(plan, now_ns)
            if self._repairing:
                self._collect_repair(self.planner, now_ns)

    def close(self) -> None:
        self.gate.close(self.now_ns)
        if self.planner is not None:
            self.planner.close()

    def _deliver(self, clock: Callable[[], int]) -> None:
        """Carry messages between the hosts until neither has more to say."""
        while self._for_gate or self._for_pilot:
            if self._for_gate:
                self.gate.receive(message := self._for_gate.popleft(), clock())
            else:
                message = self._for_pilot.popleft()
                if self._pilot is not None:
                    self._pilot.from_gate(message, clock())
            if isinstance(message, Command):
                self._on_command(message)
            self.overhear(message)

    def _converse(self, speak: Callable[[], object]) -> Reply | None:
        """Let the operator speak, have any instruction read, and give the last reply."""
        with self.lock:
            self._poll_pilot()
            self._deliver(lambda: self.now_ns)
            self._reply = None
            speak()
            self._deliver(lambda: self.now_ns)
            instruction, self._unread = self._unread, None
            if instruction is None:
                return self._reply
        with self._reading:
            self._to_planner(Withdrawal())
            briefing = self._running_planner().wait_for_briefing(instruction)
        return self._converse(lambda: self.pilot.from_planner(briefing, self.now_ns))

    def _step_to(self, now_ns: int, sensed: Sensed, fault: str = "") -> None:
        while self.gate.due_ns < now_ns:
            self._fire_timer(int(self.gate.due_ns))
        if self.planner is not None:
            self._await_planner(self.planner, now_ns)
        self._functions.wait()
        if self._pilot is not None:
            self._pilot.await_policy()
        self._tick(sensed, lambda: now_ns, fault)
        if self.planner is not None and self._asked:
            self._schedule_plan(self.planner)

    def _tick(self, sensed: Sensed, clock: Callable[[], int], fault: str = "") -> None:
        self.now_ns, self._asked = clock(), False
        self._tick_ns = max(self.now_ns, self._tick_ns + 1)
        self.stamp_ns = self._tick_ns + sensed.skew_ns
        self._poll_pilot()  # or the gate's host would take it for gone, and not repair
        if (proposed := self._proposed) is not None:
            self._proposed = None
            self.gate.receive(proposal_of(self.episode, self.stamp_ns, *proposed), self.now_ns)
        if sensed.readings is not None:
            state = State(self.episode, self.stamp_ns, sensed.readings, fault)
            self.gate.receive(state, self.now_ns)
            self._deliver(clock)

    def _poll_pilot(self) -> None:
        if self._pilot is not None:
            self._pilot.poll(self.now_ns)

    def _fire_timer(self, now_ns: int) -> None:
        self.gate.poll(now_ns)
        self._deliver(lambda: now_ns)

    def _take_command(self) -> Command:
        command, self._command = self._command, None
        assert command is not None, "the pilot answers every state, and the gate every answer"
        return command

    # The planner, whose time is the simulator's under the stepped clock.

    def _running_planner(self) -> PlannerProcess:
        """Start the process. With no planner in the scenario, the first instruction does that."""
        if self.planner is None:
            with ExitStack() as on_failure:
                planner = start_planner(self._scenario, self._on_notice)
                on_failure.callback(planner.close)
                planner.wait_until_ready()
                on_failure.pop_all()
            self.planner = planner
        return self.planner

    def _to_planner(self, message: Message) -> bool:
        if isinstance(message, Instruction) and not message.failure:
            self._unread, self._repairing = message, None  # it is read with the lock let go
        elif isinstance(message, Instruction):
            self._repairing = message
            if not self._running_planner().stepped:
                self._running_planner().send(message)
        elif self.planner is not None:
            if isinstance(message, Withdrawal):
                self._held_plan = None
                if self.planner.stepped:  # or load would decide what its map and caches learn
                    self.planner.wait_for_plan()
            self._asked |= isinstance(message, Request)
            self.planner.send(message)
        return True

    def _collect_repair(self, planner: PlannerProcess, now_ns: int) -> None:
        for answer in planner.receive():
            if isinstance(answer, Briefing):
                self._repairing = None
            self.pilot.from_planner(answer, now_ns)

    def _schedule_plan(self, planner: PlannerProcess) -> None:
        """Set when the plan arrives. A measured delay is the time that it really takes."""
        delay_s, self._held_plan = self._scenario.settings.planner.delay, None
        if delay_s == "measured":
            started_s = time.monotonic()
            self._held_plan = planner.wait_for_plan()
            delay_s = time.monotonic() - started_s
        elif delay_s == 0 and "world_waits" not in self._warned:
            self._warned.add("world_waits")
            self._on_notice(Notice("world_waits", "planner.delay is 0: the world waits for plans"))
        self._plan_due_ns = self.now_ns + nanoseconds(delay_s)

    def _await_planner(self, planner: PlannerProcess, now_ns: int) -> None:
        """Have every request answered before the next tick, so that nothing depends on speed."""
        planner.stepped = True
        self._held_plan = planner.wait_for_plan() or self._held_plan
        if self._held_plan is not None and self._plan_due_ns <= now_ns:
            plan, self._held_plan = self._held_plan, None
            self.pilot.from_planner(plan, self._plan_due_ns)
        if self._repairing is not None:
            asking, self._repairing = self._repairing, None
            self.pilot.from_planner(planner.wait_for_briefing(asking), now_ns)
            self._deliver(lambda: now_ns)

    def _on_notice(self, notice: Notice) -> None:
        self.pilot.from_planner(notice, self.now_ns)

    # What the hosts have for the simulator and the operator.

    def _on_setpoint(self, setpoint: Setpoint) -> None:
        self._setpoint = setpoint

    def _on_command(self, command: Command) -> None:
        self._command = command
        if command.detail:
            self._warn_once(f"backup manoeuvre ({command.reason}): {command.detail}")

    def _on_gate_news(self, news: OperatorNews) -> None:
        if isinstance(news, Reply):
            self._reply = news
        elif isinstance(news, Incident):
            self._warn_once(news.text)

    def _on_pilot_news(self, news: PilotNews) -> None:
        if isinstance(news, Notice):
            logger.warning("%s", news.text)

    def _warn_once(self, text: str) -> None:
        if gist(text) not in self._warned:
            self._warned.add(gist(text))
            logger.warning("%s", text)
