"""Simulated episodes: the bookkeeping that both shells share, and the in-process shell."""

from __future__ import annotations

from contextlib import closing
from typing import NamedTuple

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.faults import check_faults
from twinpilot.config.scenario import Scenario
from twinpilot.run.loop import Loop, logger
from twinpilot.run.wall_clock import WallClock
from twinpilot.runtime.journal import Ending, Injection, Journal, Listener, Result, Scenery
from twinpilot.runtime.types import Briefing, Goal, GoalFate, Orders, Point, Setpoint
from twinpilot.runtime.vehicle import Simulator, Taskmaster, Umpire
from twinpilot.sim.faults.vehicle import Faults, Sensed

MISSION_REFUSED = "mission_refused"


class Run(NamedTuple):
    """What to run. Episode i is reset with seed `seed + i`."""

    scenario: Scenario
    episodes: int = 1
    seed: int = 0
    realtime: bool = False
    render: bool = False


class Episode:
    """Steps a simulator through one episode, and tells the journal how it goes."""

    def __init__(
        self,
        simulator: Simulator,
        journal: Journal,
        index: int,
        seed: int,
        faults: Faults | None = None,
    ) -> None:
        self._simulator, self._journal, self._seed = simulator, journal, seed
        self.index, self.faults = index, faults or Faults((), 1.0, seed)
        self.readings = simulator.reset(seed)
        self.done = False
        self._taskmaster = simulator if isinstance(simulator, Taskmaster) else None
        self._goal: Point = ()
        self._begun = self._on_mission = self._refused = False

    def new_goal(self) -> Goal | None:
        """The simulator's goal, if it has changed since the last call."""
        if self._taskmaster is None or self._taskmaster.goal == self._goal or self._on_mission:
            return None
        self._goal = self._taskmaster.goal
        return Goal(self.index, self._goal)

    def note_orders(self, orders: Orders) -> None:
        self._on_mission |= bool(orders.stops)
        if isinstance(self._simulator, Umpire):
            self._simulator.assign(orders)

    def note_refusal(self) -> None:
        """Of the mission that it was to begin with. The simulator's own task is not what was asked
        for, so the vehicle never sets off, and the episode fails after its first state."""
        self._refused = True

    def note_fate(self, fate: GoalFate | None) -> None:
        if self._taskmaster is not None and fate not in (None, GoalFate.VISITED, GoalFate.REACHED):
            self._taskmaster.give_up(str(fate))

    def sense(self, now_ns: int) -> Sensed:
        """Begin a tick: the readings, as the faults that are then active leave them."""
        for fault, active in self.faults.advance():
            self._journal.note(now_ns, Injection(self.index, fault.part, fault.kind, active))
        return self.faults.sense(self.readings)

    def step(self, setpoint: Setpoint, stamp_ns: int, now_ns: int) -> None:
        if self._taskmaster is not None and not self._begun:
            self._journal.note(now_ns, Scenery(self.index, self._taskmaster.scenery))
        self._begun = True
        if self._refused:
            self.done, outcome = True, (False, False, self.readings, MISSION_REFUSED)
            self._journal.note(now_ns, Ending(self.index, self._seed, *outcome))
            return
        setpoint = self.faults.send(setpoint)
        after = self._simulator.step(setpoint)
        self.readings, self.done = after.readings, after.done
        result = Result(self.index, stamp_ns, after.reward, after.speed_mps, bool(setpoint))
        self._journal.note(now_ns, result)
        if after.done:
            outcome = (after.success, after.crashed, after.readings, after.reason)
            self._journal.note(
                now_ns, Ending(self.index, self._seed, *outcome, after.figures or {})
            )


def _pass_goal_on(episode: Episode, loop: Loop) -> None:
    if goal := episode.new_goal():
        loop.head_for(goal.position)


def _open_with(text: str, episode: Episode, loop: Loop) -> None:
    events, reply = loop.say(text, episode.readings, opening=True)
    for event in events:
        if isinstance(event, Orders):
            episode.note_orders(event)
        elif isinstance(event, Briefing) and event.refusal:
            episode.note_refusal()
    if reply is not None and reply.accepted and loop.desk.halted:
        logger.warning("mission.say: %s", reply.text)


def drive(episode: Episode, loop: Loop, text: str | None, clock: WallClock | None = None) -> None:
    """To the episode's end. `text` is said before the first tick."""
    loop.reset(episode.index)
    _pass_goal_on(episode, loop)  # which stands, unless a mission names other places
    if text is not None:
        _open_with(text, episode, loop)
    while not episode.done:
        if clock is not None:
            clock.wait_for_tick()
        sensed = episode.sense(clock.now_ns() if clock else loop.next_tick_ns())
        loop.wires.active = episode.faults.active
        command = loop.tick_simulated(sensed, clock)
        episode.note_fate(loop.goal_fate)
        episode.step(command.setpoint if command else (), loop.stamp_ns, loop.now_ns)
        _pass_goal_on(episode, loop)


def run_in_process(run: Run, listener: Listener) -> None:
    scenario, journal = run.scenario, Journal("vehicle", listener)
    domain = build_domain(scenario)
    check_faults(scenario, domain)
    with (
        closing(build_simulator(scenario, domain, render=run.render)) as simulator,
        closing(Loop(scenario, first_seed=run.seed, listener=listener)) as loop,
    ):
        clock = WallClock(domain.period_s, loop.collect_plan) if run.realtime else None
        for index in range(run.episodes):
            faults = Faults(scenario.settings.faults, domain.period_s, run.seed + index)
            episode = Episode(simulator, journal, index, run.seed + index, faults)
            drive(episode, loop, scenario.settings.mission.say, clock)
