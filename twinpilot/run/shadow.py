"""Shadow mode over a bag: pilot, planner and gate answer a recorded drive, and nothing is sent."""

from __future__ import annotations

import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.config.building import build_domain, refuse_faults, ros_settings
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.config.vehicles import vehicle_context, vehicle_settings
from twinpilot.run.episodes import Run
from twinpilot.run.loop import GoalFollower, Loop
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Journal, Listener, Result
from twinpilot.runtime.readiness import RATE_TOLERANCE
from twinpilot.runtime.site_frame import site_pose
from twinpilot.runtime.skills import SimulatedSkills
from twinpilot.runtime.standard_readings import forward_speed_mps
from twinpilot.runtime.types import Command, Point, Readings, Setpoint, Source, State, nanoseconds
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.controller import ControlledDrivetrain, Wish
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.topics.bag import Bag, states_in
from twinpilot.vehicles.topics.goals import GOAL_TOPIC, GOAL_TYPE, goal_in
from twinpilot.vehicles.topics.messages import COMMAND_FORMS, StateSource

LONGEST_GAP_S = 5.0  # a longer pause, or a clock that is set back, is cut to this
WAYPOINT_SPACING_M = 0.5
WAYPOINTS_AHEAD = 16
RENEWED_EVERY = 8  # waypoints

SourceFor = Callable[[Scenario, VehicleContext], StateSource]

logger = logging.getLogger("twinpilot")


class _GoalFinder:
    """Passes a bag's states on, and notes where the driver was sent and where it went."""

    def __init__(self, source: StateSource, domain: Domain) -> None:
        self._source, self._domain, self.frame = source, domain, source.frame
        self.topics = {**source.topics, GOAL_TOPIC: GOAL_TYPE}
        self._message: Any = None
        self._given: dict[int, Point] = {}
        self._trail: list[tuple[int, Point]] = []
        self._refusal = ""

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        if topic != GOAL_TOPIC:
            return self._source.receive(topic, message, now_ns)
        self._message = message
        return None

    def note(self, number: int, state: State) -> None:
        message, self._message = self._message, None
        try:
            if message is not None:
                self._given[number] = goal_in(message, self._domain, self._source)
        except InputError as error:
            self._refusal = str(error).partition(";")[0]  # its advice is for a live run
        place, trail = tuple(site_pose(state.readings)[:2].tolist()), self._trail
        moved = not trail or math.dist(place, trail[-1][1]) >= WAYPOINT_SPACING_M
        if moved and np.isfinite(place).all():
            trail.append((number, place))

    def goals(self) -> dict[int, Point]:
        """Return the goals, by the number of the state that each comes with.

        If the bag has none of use, they are where the driver was a few metres later.
        """
        if self._refusal:
            logger.warning("a goal in the bag is ignored: %s", self._refusal)
        trail, ahead = self._trail, dict[int, Point]()
        for index in range(0, len(trail), RENEWED_EVERY):
            ahead[trail[index][0]] = trail[min(index + WAYPOINTS_AHEAD, len(trail) - 1)][1]
            if index + WAYPOINTS_AHEAD >= len(trail) - 1:
                break
        return self._given or ahead


class _Controller:
    """Passes a bag's states on, and keeps the last of its commands for the gate alone to judge.

    They are those of `vehicle.controller` or, if the bag has none, those that the base got.
    """

    def __init__(self, source: StateSource, drive: _Drive, scenario: Scenario) -> None:
        with explaining(scenario.origins):
            self._drivetrain = ControlledDrivetrain(drive.context)
        settings, bag = ros_settings(scenario), drive.bag
        output = COMMAND_FORMS[settings.command].topic
        names = settings.controller, settings.topics.get(output, output)
        for topic in filter(None, map(bag.topic_for, names)):
            if bag.types[topic] in self._drivetrain.message_types:
                break
        else:
            raise InputError(
                f"{bag.path}: it has no commands on {' or '.join(names)}; "
                "set vehicle.controller to the topic that has them"
            )
        self._source, self._topic, self.frame = source, topic, source.frame
        self.topics = {**source.topics, topic: bag.types[topic]}
        self._wish: Wish | None = None

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        if topic != self._topic:
            return self._source.receive(topic, message, now_ns)
        self._wish = self._drivetrain.read(message, topic)
        return None

    def propose(self, loop: Loop) -> None:
        if self._wish is not None:
            loop.propose(self._wish.action, self._wish.fault)
        self._wish = None


class _Comparison:
    """Measures how far the commands in shadow are from what the driver did next.

    A command is held against the state in which it would first have shown in full.
    """

    def __init__(self, context: VehicleContext) -> None:
        self._drivetrain, period_s = context.drivetrain, context.domain.period_s
        self._robot = context.domain.robot
        self._lag_ns = nanoseconds(context.gate.actuation_delay + period_s / 2)
        self._waiting: deque[tuple[int, Setpoint, Motion]] = deque()
        self._values: dict[str, list[float]] = defaultdict(list)

    def note(self, now_ns: int, readings: Readings, command: Command, *, counts: bool) -> None:
        """Take readings and the command that answers them. A backup says not to trust them."""
        if self._drivetrain is None or self._robot is None or not command.setpoint:
            return
        motion, waiting = self._drivetrain.motion(command.setpoint, now_ns), self._waiting
        if command.source is Source.BACKUP:
            waiting.clear()
            return
        while waiting and waiting[0][0] <= now_ns:
            for name, value in self._robot.differences(*waiting.popleft()[1:], readings).items():
                self._values[name].append(value)
        if counts:
            waiting.append((now_ns + self._lag_ns, command.setpoint, motion))

    def figures(self) -> Readings:
        return {name: np.array(values, np.float64) for name, values in self._values.items()}


class _Drive:
    """Reads a bag as the states of one scenario."""

    def __init__(self, scenario: Scenario, path: Path, source_for: SourceFor) -> None:
        self.context = vehicle_context(scenario, build_domain(scenario))
        self.source = partial(source_for, scenario, self.context)
        self.bag, self._renamed = Bag(path), vehicle_settings(scenario).topics
        self._needs_goals = self.context.domain.goals is not None and not scenario.gate_alone

    def survey(self) -> dict[int, Point]:
        """Read it all, so that a bad bag is refused before the run, and return the goals."""
        source, domain = self.source(), self.context.domain
        finder = _GoalFinder(source, domain) if self._needs_goals else None
        times_ns = []
        for number, (now_ns, state) in enumerate(self.states(finder or source)):
            times_ns.append(now_ns)
            if finder is not None:
                finder.note(number, state)
        gaps_s = np.diff(times_ns) * 1e-9
        gaps_s = gaps_s[gaps_s < 3 * np.median(gaps_s)] if len(gaps_s) else gaps_s
        if len(gaps_s) and abs(gaps_s.mean() / domain.period_s - 1) > RATE_TOLERANCE:
            text = "states come every %.3g s, not every %g s; a vehicle could not be engaged so"
            logger.warning(text, gaps_s.mean(), domain.period_s)
        return finder.goals() if finder else {}

    def states(self, source: StateSource) -> Iterator[tuple[int, State]]:
        """Yield the states from the first with no fault, each with the time since that one."""
        now_ns, stamp_ns, longest_ns = 0, None, nanoseconds(LONGEST_GAP_S)
        fault = "its messages give no pose or first reading; check vehicle.pose and vehicle.frames"
        for state in states_in(self.bag, source, self._renamed):
            if stamp_ns is None:
                if fault := state.fault or self.context.domain.sensors.fault(state.readings):
                    continue
            elif -longest_ns < state.stamp_ns - stamp_ns <= 0:
                continue
            else:
                now_ns += min(abs(state.stamp_ns - stamp_ns), longest_ns)
            stamp_ns = state.stamp_ns
            yield now_ns, state
        if not now_ns:
            why = fault or "its stamps do not advance, or it is shorter than two periods"
            raise InputError(f"{self.bag.path}: it holds no drive to shadow: {why}")


def shadow_bag(run: Run, path: Path, listener: Listener, source_for: SourceFor) -> None:
    """Run a scenario over the bag at `path`, and tell `listener` the journal."""
    scenario, journal = run.scenario, Journal("vehicle", listener)
    refuse_faults(scenario, "--bag")
    drive = _Drive(scenario, path, source_for)
    goals, comparison = drive.survey(), _Comparison(drive.context)
    source, domain = drive.source(), drive.context.domain
    controller = _Controller(source, drive, scenario) if scenario.gate_alone else None
    text = None if controller else scenario.settings.mission.say
    speed_of = domain.robot.speed_mps if domain.robot else forward_speed_mps
    loop = Loop(scenario, first_seed=run.seed, listener=listener, has_simulator=not controller)
    with closing(loop):
        # So that a mission may name the vehicle's own skills. In shadow, none is ever started.
        declared = dict.fromkeys(scenario.settings.mission.skills, "failure")
        loop.gate.skills.add(SimulatedSkills(declared))
        goal = GoalFollower()
        loop.overhear = goal.overhear
        loop.reset(shadow=True)
        journal.note(0, ModeChange(Mode.SHADOW, Cause.SHADOW, path.name))
        # With nowhere to go a policy stands still, which says nothing about it.
        aimed = not goals or not (domain.goals and domain.goals.needed)
        for number, (now_ns, state) in enumerate(drive.states(controller or source)):
            readings = state.readings
            if number == 0 and text is not None:
                loop.say(text, readings)
            if goal.has_places:
                goals, aimed = {}, True
            if number in goals:
                loop.head_for(goals[number])
                aimed = True
            if controller is not None:
                controller.propose(loop)
            command = loop.tick_at(now_ns, readings, state.fault)
            comparison.note(now_ns, readings, command, counts=aimed and goal.fate is None)
            speed_mps = float(np.nan_to_num(abs(speed_of(readings)), posinf=0))
            journal.note(now_ns, Result(0, command.stamp_ns, 0.0, speed_mps, commanded=True))
        ending = Ending(0, run.seed, False, False, readings, "bag_ended", comparison.figures())
        journal.note(loop.now_ns, ending)
