"""Shadow mode over a bag: pilot, planner and gate answer a recorded drive, and nothing is sent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from twinpilot.assembly.episodes import Run
from twinpilot.assembly.loop import Loop
from twinpilot.assembly.scenario import Scenario
from twinpilot.assembly.vehicles import vehicle_context, vehicle_settings
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Journal, Listener, Result
from twinpilot.runtime.types import Orders, State, nanoseconds
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.topics.bag import Bag
from twinpilot.vehicles.topics.drive import Trail, forward_speed_mps, states_in
from twinpilot.vehicles.topics.fields import StateSource

LONGEST_GAP_S = 5.0  # a longer pause, or a clock that is set back, is cut to this

SourceFor = Callable[[Scenario, VehicleContext], StateSource]


def shadow_bag(run: Run, path: Path, listener: Listener, source_for: SourceFor) -> None:
    scenario, bag, journal = run.scenario, Bag(path), Journal("vehicle", listener)
    with closing(Loop(scenario, first_seed=run.seed, listener=listener)) as loop:

        def states() -> Iterator[State]:
            source = source_for(scenario, vehicle_context(scenario, loop.domain))
            return states_in(bag, source, vehicle_settings(scenario).topics)

        trail = Trail(states()) if loop.domain.goals is not None else None
        loop.reset()
        journal.note(0, ModeChange(Mode.SHADOW, Cause.SHADOW, path.name))
        last = _follow(loop, _timed(states()), trail, scenario.settings.mission.say, journal)
        if last is None:
            raise InputError(f"{path}: its messages make no state; are they stamped?")
        journal.note(loop.now_ns, Ending(0, run.seed, True, False, last.readings, "bag_ended"))


def _timed(states: Iterator[State]) -> Iterator[tuple[int, State]]:
    """Each with the time since the first."""
    now_ns, stamp_ns, longest_ns = 0, None, nanoseconds(LONGEST_GAP_S)
    for state in states:
        gap_ns = 0 if stamp_ns is None else state.stamp_ns - stamp_ns
        if stamp_ns is None or not -longest_ns < gap_ns <= 0:
            now_ns, stamp_ns = now_ns + min(abs(gap_ns), longest_ns), state.stamp_ns
            yield now_ns, state


def _follow(
    loop: Loop,
    timed: Iterator[tuple[int, State]],
    trail: Trail | None,
    text: str | None,
    journal: Journal,
) -> State | None:
    state = None
    for now_ns, state in timed:
        if text is not None and not state.fault:
            outputs, text = loop.say(text, state.readings), None
            trail = None if any(isinstance(o, Orders) and o.stops for o in outputs) else trail
        if trail is not None and (goal := trail.new_goal(state.stamp_ns)):
            loop.head_for(goal)
        command = loop.tick_at(now_ns, state.readings, state.fault)
        speed_mps = float(np.nan_to_num(abs(forward_speed_mps(state.readings)), posinf=0))
        journal.note(now_ns, Result(0, command.stamp_ns, 0.0, speed_mps, commanded=True))
    return state
