"""Shadow mode over a bag: pilot, planner and gate answer a recorded drive, and nothing is sent."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from twinpilot.config.building import build_domain
from twinpilot.config.faults import refuse_faults
from twinpilot.config.scenario import Scenario
from twinpilot.config.vehicles import vehicle_context, vehicle_settings
from twinpilot.domains.navigation.robot.bag_goals import GoalWatch
from twinpilot.domains.navigation.robot.goals import goal_source
from twinpilot.run.episodes import Run
from twinpilot.run.loop import GoalFollower, Loop
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Journal, Listener, Result
from twinpilot.runtime.readiness import RATE_TOLERANCE
from twinpilot.runtime.types import Point, State, nanoseconds
from twinpilot.vehicles.comparing import Comparison
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.topics.bag import Bag
from twinpilot.vehicles.topics.drive import forward_speed_mps, states_in
from twinpilot.vehicles.topics.fields import StateSource

LONGEST_GAP_S = 5.0  # a longer pause, or a clock that is set back, is cut to this

SourceFor = Callable[[Scenario, VehicleContext], StateSource]

logger = logging.getLogger("twinpilot")


class _Drive:
    """A bag as one scenario sees it."""

    def __init__(self, scenario: Scenario, path: Path, source_for: SourceFor) -> None:
        self.context = vehicle_context(scenario, build_domain(scenario))
        self.source = partial(source_for, scenario, self.context)
        self._bag, self._renamed = Bag(path), vehicle_settings(scenario).topics

    def survey(self) -> dict[int, Point]:
        """Reads it all, so that a bad bag is refused before the run. Gives the goals."""
        source, domain = self.source(), self.context.domain
        watch = GoalWatch(source, goals) if (goals := goal_source(domain)) else None
        times_ns = []
        for number, (now_ns, state) in enumerate(self.states(watch or source)):
            times_ns.append(now_ns)
            if watch is not None:
                watch.note(number, state)
        gaps_s = np.diff(times_ns) * 1e-9
        gaps_s = gaps_s[gaps_s < 3 * np.median(gaps_s)] if len(gaps_s) else gaps_s
        if len(gaps_s) and abs(gaps_s.mean() / domain.period_s - 1) > RATE_TOLERANCE:
            text = "states come every %.3g s, not every %g s; a vehicle could not be engaged so"
            logger.warning(text, gaps_s.mean(), domain.period_s)
        return watch.goals() if watch else {}

    def states(self, source: StateSource) -> Iterator[tuple[int, State]]:
        """From the first that has no fault, as on engaging. Each with the time since that one."""
        now_ns, stamp_ns, longest_ns = 0, None, nanoseconds(LONGEST_GAP_S)
        fault = "its messages give no pose or first reading; check vehicle.pose and vehicle.frames"
        for state in states_in(self._bag, source, self._renamed):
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
            raise InputError(f"{self._bag.path}: it holds no drive to shadow: {why}")


def shadow_bag(run: Run, path: Path, listener: Listener, source_for: SourceFor) -> None:
    scenario, journal = run.scenario, Journal("vehicle", listener)
    refuse_faults(scenario, "--bag")
    drive = _Drive(scenario, path, source_for)
    goals, comparison = drive.survey(), Comparison(drive.context)
    text = scenario.settings.mission.say
    with closing(Loop(scenario, first_seed=run.seed, listener=listener)) as loop:
        goal = GoalFollower()
        loop.overhear = goal.overhear
        loop.reset(shadow=True)
        journal.note(0, ModeChange(Mode.SHADOW, Cause.SHADOW, path.name))
        # With nowhere to go a policy stands still, which says nothing about it.
        aimed = not goals or not getattr(loop.domain.settings, "needs_goal", True)
        for number, (now_ns, state) in enumerate(drive.states(drive.source())):
            readings = state.readings
            if number == 0 and text is not None:
                loop.say(text, readings)
            if goal.has_places:
                goals, aimed = {}, True
            if number in goals:
                loop.head_for(goals[number])
                aimed = True
            command = loop.tick_at(now_ns, readings, state.fault)
            comparison.note(now_ns, readings, command, counts=aimed and goal.fate is None)
            speed_mps = float(np.nan_to_num(abs(forward_speed_mps(readings)), posinf=0))
            journal.note(now_ns, Result(0, command.stamp_ns, 0.0, speed_mps, commanded=True))
        ending = Ending(0, run.seed, False, False, readings, "bag_ended", comparison.figures())
        journal.note(loop.now_ns, ending)
