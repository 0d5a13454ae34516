"""Steps a simulator through its episodes, for the in-process loop and for the simulator's node."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import closing
from typing import NamedTuple

from twinpilot.config.building import build_domain, build_simulator, check_faults
from twinpilot.config.missions import photo_skills
from twinpilot.config.scenario import Scenario
from twinpilot.run.loop import Loop, WallClock, logger
from twinpilot.runtime.journal import Ending, Injection, Journal, Listener, Photo, Result, Scenery
from twinpilot.runtime.messages import Message, Start
from twinpilot.runtime.state_validator import sendable
from twinpilot.runtime.types import (
    Briefing,
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Orders,
    Point,
    Progress,
    Setpoint,
    SkillCall,
    State,
)
from twinpilot.runtime.vehicle import (
    Camera,
    MissionJudge,
    ProgramJudge,
    ServesOperators,
    Simulator,
    Taskmaster,
)
from twinpilot.sim.faults.vehicle import Faults, Sensed

MISSION_REFUSED = "mission_refused"
_Overheard = Orders | Halt | Briefing | GoalChange | Progress | SkillCall


class Run(NamedTuple):
    """What to run. Episode i is reset with seed `seed + i`."""

    scenario: Scenario
    episodes: int = 1
    seed: int = 0
    realtime: bool = False
    render: bool = False


class Episode:
    """Steps a simulator through one episode, and tells the journal how it goes.

    It takes a photo whenever one of the `photo_skills` is called.
    """

    def __init__(
        self,
        simulator: Simulator,
        journal: Journal,
        index: int,
        seed: int,
        faults: Faults | None = None,
        photo_skills: Collection[str] = (),
    ) -> None:
        self._photo_skills, self._now_ns = photo_skills, 0
        self._failure = ""  # of a mission, until it is known whether that can be repaired
        self._may_be_repaired = False
        self.simulator, self._journal, self._seed = simulator, journal, seed
        self.index, self.faults = index, faults or Faults((), 1.0, seed)
        self.readings = simulator.reset(seed)
        self.done = self.awaits_mission = False
        self._taskmaster = simulator if isinstance(simulator, Taskmaster) else None
        self._goal: Point = ()
        self._begun = self._on_mission = self._refused = False

    def start(self, opening: str | None) -> Start:
        """Give the message that engages the gate. The goal stands unless a mission has places."""
        self.awaits_mission = opening is not None
        goal = self.new_goal()
        readings = sendable(State(self.index, 0, self.readings)).readings
        return Start(self.index, readings, goal.position if goal else (), opening)

    def new_goal(self) -> Goal | None:
        """Give the simulator's goal, if it has changed since the last call."""
        if self._taskmaster is None or self._taskmaster.goal == self._goal or self._on_mission:
            return None
        self._goal = self._taskmaster.goal
        return Goal(self.index, self._goal)

    def serve_operator(self) -> None:
        """Drop the simulator's own task, if it can, since an operator has given a goal."""
        if isinstance(self.simulator, ServesOperators):
            self._on_mission = True
            self.simulator.serve_operator()

    def overhear(self, message: Message) -> None:
        """Learn from the hosts' messages what the episode is to be judged by."""
        if not isinstance(message, _Overheard) or message.episode != self.index:
            return
        if isinstance(message, GoalChange):
            if message.fate not in (GoalFate.VISITED, GoalFate.REACHED):
                self._failure = str(message.fate)
                self._give_up(unless=self._may_be_repaired)
        elif isinstance(message, Progress):
            self._may_be_repaired = bool(message.failure)
            if isinstance(self.simulator, ProgramJudge):
                self.simulator.follow(message)
        elif isinstance(message, SkillCall):
            if message.skill in self._photo_skills and isinstance(self.simulator, Camera):
                photo = Photo(self.index, message.skill, {"image": self.simulator.photo()})
                self._journal.note(self._now_ns, photo)
        elif isinstance(message, Briefing):
            self._on_briefing(message)
        else:
            self.awaits_mission = False
            if isinstance(message, Orders):
                self._assign(message)

    def sense(self, now_ns: int) -> Sensed:
        """Begin a tick, and give the readings as the faults that are then active leave them."""
        self._now_ns = now_ns
        for fault, active in self.faults.advance():
            self._journal.note(now_ns, Injection(self.index, fault.part, fault.kind, active))
        return self.faults.sense(self.readings)

    def step(self, setpoint: Setpoint, stamp_ns: int, now_ns: int) -> None:
        """End a tick: move the world on by one period."""
        if self._taskmaster is not None and not self._begun:
            self._journal.note(now_ns, Scenery(self.index, self._taskmaster.scenery))
        self._begun = True
        if self._refused:
            self.done, outcome = True, (False, False, self.readings, MISSION_REFUSED)
            self._journal.note(now_ns, Ending(self.index, self._seed, *outcome))
            return
        setpoint = self.faults.send(setpoint)
        after = self.simulator.step(setpoint)
        self.readings, self.done = after.readings, after.done
        result = Result(self.index, stamp_ns, after.reward, after.speed_mps, bool(setpoint))
        self._journal.note(now_ns, result)
        if after.done:
            outcome = (after.success, after.crashed, after.readings, after.reason)
            self._journal.note(
                now_ns, Ending(self.index, self._seed, *outcome, after.figures or {})
            )

    def _assign(self, orders: Orders) -> None:
        self._on_mission |= orders.has_steps
        if isinstance(self.simulator, MissionJudge):
            self.simulator.assign(orders)

    def _on_briefing(self, briefing: Briefing) -> None:
        if briefing.repairs:
            self._give_up(unless=not briefing.refusal)
            if not briefing.refusal and isinstance(self.simulator, ProgramJudge):
                self.simulator.note_repair()
        elif briefing.refusal and self.awaits_mission:
            # Its own task is not what was asked for, so the episode fails after its first state.
            self._refused, self.awaits_mission = True, False

    def _give_up(self, *, unless: bool) -> None:
        if self._taskmaster and not unless:
            self._taskmaster.give_up(self._failure)


def drive(episode: Episode, loop: Loop, text: str | None, clock: WallClock | None = None) -> None:
    """Drive to the episode's end. `text` is said before the first tick."""
    begin(episode, loop, text)
    while not episode.done:
        tick(episode, loop, clock)


def begin(episode: Episode, loop: Loop, text: str | None) -> None:
    loop.overhear = episode.overhear
    reply = loop.start(episode.start(text))
    if reply is not None and reply.accepted and loop.gate.intake.halted:
        logger.warning("mission.say: %s", reply.text)


def tick(episode: Episode, loop: Loop, clock: WallClock | None = None) -> None:
    if clock is not None:
        clock.wait_for_tick()
    sensed = episode.sense(clock.now_ns() if clock else loop.next_tick_ns())
    loop.faults.inject(episode.index, episode.faults.active)
    setpoint = loop.tick_simulated(sensed, clock)
    episode.step(setpoint, loop.stamp_ns, loop.now_ns)
    if goal := episode.new_goal():
        loop.head_for(goal.position)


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
            episode = Episode(
                simulator, journal, index, run.seed + index, faults, photo_skills(scenario)
            )
            drive(episode, loop, scenario.settings.mission.say, clock)
